//! The server's limits and deadlines: the demo's own, then the file's, then the flags'.

use super::flags::ServeFlags;
use super::saved;
use anyhow::{Context, Result, anyhow};
use waypost::Config;

pub fn defaults(spreads: bool) -> Config {
    let mut config = Config::default();
    // Any client can create players and timers, and they outlive its session.
    config.max_actors = 1 << 20;
    config.max_per_actor = 1 << 16;
    config.rebalance = spreads;
    config
}

pub fn resolve(flags: &ServeFlags) -> Result<Config> {
    let mut config = defaults(flags.spread);
    // Nodes on loopback share a machine, and would all pin themselves to its first cores.
    config.pin = !flags.node.is_on_loopback();
    if let Some(path) = &flags.config {
        config = overlay(&config, &saved::read(path)?).with_context(|| format!("in {path:?}"))?;
    }
    config.shards = flags.shards.unwrap_or(config.shards);
    config.lease = flags.node.lease().unwrap_or(config.lease);
    config.validate()?;
    Ok(config)
}

fn overlay(base: &Config, file: &[u8]) -> Result<Config> {
    // Bytes of another encoding are harmless in a comment, and an error anywhere else.
    let text = String::from_utf8_lossy(file);
    let mut table = toml::Table::try_from(base)?;
    table.extend(text.parse::<toml::Table>().map_err(|error| {
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
        let number = before.iter().filter(|&&byte| byte == b'\n').count();
        let line: String = text.lines().nth(number).unwrap_or_default().chars().take(60).collect();
        anyhow!("line {}, {line:?}: {}", number + 1, error.message())
    })?);
    serde_path_to_error::deserialize(table).map_err(|error| {
        // A key may hold a line break.
        let text = format!("invalid setting `{}`: {}", error.path(), error.inner().message());
        anyhow!(text.replace(char::is_control, " "))
    })
}
