//! `summary.json`, opened before the load so that no run is wasted on a path that cannot be written.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::summary::Summary;

pub struct SummaryFile {
    path: PathBuf,
}

impl SummaryFile {
    /// Leaves an earlier summary as it is, in case this run comes to nothing.
    pub fn reserve(directory: &Path) -> anyhow::Result<Self> {
        let path = directory.join("summary.json");
        fs::create_dir_all(directory)
            .and_then(|()| File::options().create(true).append(true).open(&path))
            .with_context(|| format!("cannot write {path:?}"))?;
        Ok(Self { path })
    }

    pub fn write(&self, summary: &Summary) -> anyhow::Result<()> {
        let json = serde_json::to_string_pretty(summary)? + "\n";
        fs::write(&self.path, json).with_context(|| format!("cannot write {:?}", self.path))
    }
}

impl Drop for SummaryFile {
    fn drop(&mut self) {
        if fs::symlink_metadata(&self.path).is_ok_and(|file| file.is_file() && file.len() == 0) {
            // The run has failed already, and its own error is the one to show.
            let _ = fs::remove_file(&self.path);
        }
    }
}
