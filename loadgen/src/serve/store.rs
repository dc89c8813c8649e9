//! The value of `--store`.

use anyhow::{Result, ensure};
use std::ffi::{OsStr, OsString};
use waypost::Builder;
use waypost::durable::Sqlite;

/// A SQLite file or a PostgreSQL URL. It cannot be printed, since it may hold a password.
#[derive(Clone)]
pub struct StoreAddress(OsString);

impl From<OsString> for StoreAddress {
    fn from(text: OsString) -> Self {
        Self(text)
    }
}

impl StoreAddress {
    pub fn argument(&self) -> OsString {
        [OsStr::new("--store="), &self.0].into_iter().collect()
    }

    pub fn kind(&self) -> &'static str {
        if self.url().is_some() { "postgres" } else { "sqlite" }
    }

    /// A mistyped URL would become a file's name, and show in its errors.
    pub fn check(&self, is_native: bool) -> Result<()> {
        ensure!(is_native, "--store needs --codec native: ET's demo keeps nothing");
        let text = self.0.to_string_lossy();
        let is_file = !(text.is_empty() || text.contains(":/") || text.contains("password="));
        ensure!(
            is_file || self.url().is_some(),
            "--store takes a SQLite file, or a URL that starts with postgres://"
        );
        Ok(())
    }

    pub(super) fn open(&self, builder: Builder) -> Result<Builder> {
        Ok(match self.url() {
            None => builder.store(Sqlite::open(&self.0)?),
            #[cfg(feature = "postgres")]
            Some(url) => builder.store(waypost::durable::Postgres::connect(url)?),
            #[cfg(not(feature = "postgres"))]
            Some(_) => anyhow::bail!("a postgres:// store needs the cargo feature `postgres`"),
        })
    }

    fn url(&self) -> Option<&str> {
        let is_url =
            |text: &&str| ["postgres://", "postgresql://"].iter().any(|it| text.starts_with(it));
        self.0.to_str().filter(is_url)
    }
}
