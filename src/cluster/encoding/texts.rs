//! Finds a field that was dropped unseen. For `tag`, `untagged` and `flatten`, serde reads a value into a
//! buffer first, and does not say which parts of it the type has used.

use foldhash::HashMap;

const BYTES: u8 = 2;
const TEXT: u8 = 3;

/// Whether `again` has each text of `stored` as often, in any order. Both are CBOR that has been read or written.
pub fn are_kept(stored: &[u8], again: &[u8]) -> bool {
    let mut counts = HashMap::<_, isize>::default();
    texts(stored).for_each(|text| *counts.entry(text).or_default() += 1);
    texts(again).for_each(|text| *counts.entry(text).or_default() -= 1);
    counts.into_values().all(|missing| missing <= 0)
}

/// A list's or a map's items just follow its head, so no nesting has to be tracked.
fn texts(mut cbor: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        loop {
            let head = *cbor.split_off_first()?;
            let (major, argument) = match head & 31 {
                short @ ..24 => (head >> 5, usize::from(short)),
                width @ 24..28 => {
                    let bytes = cbor.split_off(..1 << (width - 24))?;
                    (head >> 5, bytes.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte)))
                }
                _ => continue,
            };
            match major {
                TEXT => return cbor.split_off(..argument),
                BYTES => _ = cbor.split_off(..argument)?,
                _ => {}
            }
        }
    })
}
