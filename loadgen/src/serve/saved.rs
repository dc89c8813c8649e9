//! Small files, as editors save them.

use anyhow::{Context, Result, ensure};
use std::io::Read;
use std::path::Path;

/// Far past any secret or settings, so that a device or a huge file is refused quickly.
const MAX_BYTES: u64 = 1 << 20;

/// The contents, without a byte order mark.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let read = || {
        let mut bytes = Vec::new();
        std::fs::File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_BYTES, "it is larger than 1 MiB");
        let utf16 = bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff");
        ensure!(!utf16, "it is UTF-16; save it as UTF-8");
        Ok(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes).to_vec())
    };
    read().with_context(|| format!("cannot read {path:?}"))
}
