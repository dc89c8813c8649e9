//! Settings as people write them.

use crate::support::*;
use std::collections::BTreeSet;
use waypost::{Config, StartError};

const SAMPLE: &str = include_str!("../../docs/waypost.toml");

#[test]
fn the_sample_file_has_every_key_at_its_default() {
    assert_eq!(toml::from_str(SAMPLE), Ok(Config::default()));
    // Some defaults are no value that TOML can hold, so they are comments.
    let lines = SAMPLE.lines().map(|line| line.trim_start_matches("# "));
    let listed: BTreeSet<_> = lines.filter_map(|line| Some(line.split_once(" = ")?.0)).collect();
    let mut all = Config::default();
    (all.shutdown_timeout, all.drain_timeout) = (secs(1), secs(1));
    let all = serde_json::to_value(all).unwrap();
    assert_eq!(listed, all.as_object().unwrap().keys().map(String::as_str).collect());
}

#[test]
fn durations_and_sizes_take_units_and_come_back_the_same() {
    let text = "turn = '1.5ms'\nspin = '20 µs'\nlease = '1m 30s'
        window_bytes = '1.5 MiB'\nmax_output_bytes = '2MB'\nmax_frame_bytes = 4097";
    let config: Config = toml::from_str(text).unwrap();
    let micros = [config.turn, config.spin, config.lease].map(|time| time.as_micros());
    assert_eq!(micros, [1500, 20, 90_000_000]);
    let sizes = [config.window_bytes, config.max_output_bytes, config.max_frame_bytes];
    assert_eq!(sizes, [3 << 19, 2_000_000, 4097]);
    assert_eq!(toml::from_str(&toml::to_string(&config).unwrap()), Ok(config));
}

#[test]
fn no_number_is_unchecked() {
    let defaults = toml::Table::try_from(Config::default()).unwrap();
    for (name, value) in defaults.iter().filter(|(_, value)| !value.is_bool()) {
        let wrong = match name.as_str() {
            "retries" => "31",
            _ if value.is_str() => "'2 years'",
            _ => "0",
        };
        let config = toml::from_str(&format!("{name} = {wrong}")).unwrap();
        match Engine::builder().config(config).start() {
            Err(StartError::Setting { key, .. }) => assert_eq!(key, name),
            other => panic!("{name}: {other:?}"),
        }
    }
}
