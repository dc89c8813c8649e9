//! Users' values as bytes: a header byte, and then CBOR or postcard.

mod depth;
mod read;
mod texts;
mod write;

use depth::Room;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Set in the header for postcard. Its other bits give the levels that the reader must have room for.
const COMPACT_BIT: u8 = 0x80;

// Our own CBOR tags. The library alone writes `Some(x)` as `x`, and `()` as an empty list.
const SOME: u8 = 0xc6;
const UNIT: u8 = 0xc7;

const WOULD_DROP: &str = "it has a field that this build lacks, and would drop";

/// Appends `value` to `out`.
#[inline]
pub fn to_bytes<T: Serialize, const COMPACT: bool>(
    value: &T,
    out: &mut Vec<u8>,
) -> Result<(), String> {
    let header = out.len();
    out.push(0);
    let deepest = write::value::<T, COMPACT>(value, out)?;
    // Doubled, since one level of a variant is two to a reader that does not know its type.
    let levels = (2 * deepest).max(16).next_power_of_two();
    out[header] = levels.ilog2() as u8 | if COMPACT { COMPACT_BIT } else { 0 };
    Ok(())
}

/// Reads either form.
#[inline]
pub fn from_bytes<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    read_either(bytes, true)
}

/// The same, but a field that `T` lacks is an error.
pub fn from_all_bytes<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    read_either(bytes, false)
}

#[inline]
fn read_either<T: Serialize + DeserializeOwned>(bytes: &[u8], may_drop: bool) -> Result<T, String> {
    let (compact, levels, body) = split(bytes)?;
    if compact {
        return read::compact(body, &Room::new(levels, 0));
    }
    let room = Room::new(levels, levels);
    room.run(|| {
        let (value, read::Unread { ignored, has_buffered }) = read::named(body, &room)?;
        if !ignored.is_empty() {
            check_ignored(&value, ignored, may_drop)?;
        }
        if has_buffered && !may_drop {
            let mut again = Vec::new();
            to_bytes::<T, false>(&value, &mut again)?;
            if again[1..] != *body && !texts::are_kept(body, &again[1..]) {
                return Err(WOULD_DROP.into());
            }
        }
        Ok(value)
    })
}

#[inline]
fn split(bytes: &[u8]) -> Result<(bool, u32, &[u8]), String> {
    match bytes.split_first() {
        Some((header, body)) if (4..=16).contains(&(header & !COMPACT_BIT)) => {
            Ok((header & COMPACT_BIT != 0, 1 << (header & !COMPACT_BIT), body))
        }
        _ => Err("its bytes are in no known form".into()),
    }
}

/// A field from a later build may be dropped, but not one that this build writes and then fails
/// to read. Sending the value round once more tells them apart.
#[cold]
fn check_ignored<T: Serialize + DeserializeOwned>(
    value: &T,
    mut sent: Vec<&[u8]>,
    may_drop: bool,
) -> Result<(), String> {
    let mut bytes = Vec::new();
    to_bytes::<T, false>(value, &mut bytes)?;
    let (_, levels, body) = split(&bytes)?;
    let room = Room::new(levels, levels);
    let mut own = room.run(|| read::named::<T>(body, &room).map(|(_, unread)| unread.ignored))?;
    // Nothing is lost if such a field comes out as it was sent, as a struct's `tag` does.
    own.sort_unstable();
    sent.sort_unstable();
    if !may_drop && sent.len() > own.len() {
        return Err(WOULD_DROP.into());
    }
    let mut sent = sent.into_iter();
    if own.into_iter().all(|own| sent.any(|sent| sent == own)) {
        return Ok(());
    }
    Err("it writes a field that it does not read, as with a `rename` for one direction".into())
}

#[cfg(all(test, not(waypost_loom)))]
mod samples;
#[cfg(all(test, not(waypost_loom)))]
mod tests;
