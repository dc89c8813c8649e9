//! The files of `--out`, opened before the load so that no run is wasted on a path that cannot be
//! written.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::summary::Summary;
use super::{interval_log, plot};

pub const SUMMARY_FILE: &str = "summary.json";

type Render = fn(&Summary) -> anyhow::Result<Vec<u8>>;

const FILES: [(&str, Render); 3] = [
    (SUMMARY_FILE, |summary| Ok((serde_json::to_string_pretty(summary)? + "\n").into())),
    ("latency.hlog", interval_log::render),
    ("latency.svg", plot::render),
];

pub struct OutDir(PathBuf);

impl OutDir {
    /// Leaves an earlier run's files as they are, in case this one comes to nothing.
    pub fn reserve(directory: &Path) -> anyhow::Result<Self> {
        let reserved = Self(directory.to_owned());
        reserved.for_each_file(|path, _| {
            fs::create_dir_all(directory)?;
            File::options().create(true).append(true).open(path)?;
            Ok(())
        })?;
        Ok(reserved)
    }

    pub fn write(&self, summary: &Summary) -> anyhow::Result<()> {
        self.for_each_file(|path, render| Ok(fs::write(path, render(summary)?)?))
    }

    fn for_each_file(
        &self,
        act: impl Fn(&Path, Render) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        FILES.into_iter().try_for_each(|(name, render)| {
            let path = self.0.join(name);
            act(&path, render).with_context(|| format!("cannot write {path:?}"))
        })
    }
}

impl Drop for OutDir {
    fn drop(&mut self) {
        for path in FILES.map(|(name, _)| self.0.join(name)) {
            if fs::symlink_metadata(&path).is_ok_and(|file| file.is_file() && file.len() == 0) {
                // The run has failed already, and its own error is the one to show.
                let _ = fs::remove_file(path);
            }
        }
    }
}
