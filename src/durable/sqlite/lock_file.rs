//! The file beside a store that says which cluster uses it. Each engine of that cluster has a shared lock
//! on it, which the system ends with its process.

use super::file::FileMark;
use crate::durable::Reservation;
use std::fs::{File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

pub struct LockFile {
    file: File,
    path: PathBuf,
    mark: FileMark,
}

impl LockFile {
    /// The name is written only while nobody else has a lock, so it stands for all who have one.
    pub fn take(store: &Path, cluster: u64) -> io::Result<Option<Self>> {
        // Like SQLite's log, it lies beside the file that a link leads to.
        let mut path = store.canonicalize()?;
        path.as_mut_os_string().push("-lock");
        let mut file =
            File::options().read(true).write(true).create(true).truncate(false).open(&path)?;
        let (mark, own, mut found) = (FileMark::of(&path)?, cluster.to_le_bytes(), Vec::new());
        if is_locked(file.try_lock())? {
            file.write_all(&own)?;
            file.rewind()?;
            file.unlock()?;
        }
        if is_locked(file.try_lock_shared())? {
            (&file).take(own.len() as u64).read_to_end(&mut found)?;
        }
        let lock = Self { file, path, mark };
        Ok((found == own).then_some(lock))
    }
}

fn is_locked(tried: Result<(), TryLockError>) -> io::Result<bool> {
    match tried {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

impl Reservation for LockFile {
    fn holds(&mut self) -> bool {
        self.mark.check(&self.path).is_ok()
    }
}

impl Drop for LockFile {
    /// A child process that is being started shares the descriptor, so a close alone may not end the lock.
    fn drop(&mut self) {
        self.file.unlock().ok();
    }
}
