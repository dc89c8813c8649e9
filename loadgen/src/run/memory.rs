//! The resident memory of this process.

use serde::Serialize;

#[derive(Clone, Copy, Serialize)]
pub struct Resident {
    pub early_bytes: u64,
    pub end_bytes: u64,
}

/// `None` where there is no Linux `/proc`.
pub fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let field = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    let kibibytes: u64 = field.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024)
}
