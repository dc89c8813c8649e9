//! Finds and replaces the fields of a protobuf body, with no schema and no allocation.

use std::ops::Range;

pub const MAX_NUMBER: u32 = (1 << 29) - 1;
/// As deep as prost goes.
const MAX_GROUP_DEPTH: u32 = 100;

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const DELIMITED: u64 = 2;
const GROUP_START: u64 = 3;
const GROUP_END: u64 = 4;
const FIXED_32: u64 = 5;

pub struct Field<'a> {
    pub number: u32,
    /// Where it lies in the body, with its key.
    pub span: Range<usize>,
    pub value: Value<'a>,
}

pub enum Value<'a> {
    Varint(u64),
    Delimited(&'a [u8]),
    Other,
}

pub struct Malformed;

/// The top-level fields. Nothing follows an error.
#[inline]
pub fn of(body: &[u8]) -> impl Iterator<Item = Result<Field<'_>, Malformed>> {
    let mut rest = body;
    std::iter::from_fn(move || {
        let start = body.len() - (!rest.is_empty()).then_some(rest.len())?;
        let field = take_key(&mut rest).and_then(|(number, kind)| {
            let value = take_value(&mut rest, number, kind, MAX_GROUP_DEPTH)?;
            Some(Field { number, span: start..body.len() - rest.len(), value })
        });
        if field.is_none() {
            rest = &[];
        }
        Some(field.ok_or(Malformed))
    })
}

#[inline]
fn take_key(rest: &mut &[u8]) -> Option<(u32, u64)> {
    let key = u32::try_from(take_varint(rest)?).ok()?;
    (key >> 3 != 0).then_some((key >> 3, u64::from(key & 7)))
}

#[inline]
fn take_value<'a>(rest: &mut &'a [u8], number: u32, kind: u64, depth: u32) -> Option<Value<'a>> {
    let depth = depth.checked_sub(1)?;
    match kind {
        VARINT => take_varint(rest).map(Value::Varint),
        DELIMITED => {
            let len = usize::try_from(take_varint(rest)?).ok()?;
            rest.split_off(..len).map(Value::Delimited)
        }
        FIXED_64 => rest.split_off(..8).map(|_| Value::Other),
        FIXED_32 => rest.split_off(..4).map(|_| Value::Other),
        GROUP_START => skip_group(rest, number, depth).map(|()| Value::Other),
        _ => None,
    }
}

#[cold]
fn skip_group(rest: &mut &[u8], group: u32, depth: u32) -> Option<()> {
    loop {
        match take_key(rest)? {
            (number, GROUP_END) => return (number == group).then_some(()),
            (number, kind) => take_value(rest, number, kind, depth)?,
        };
    }
}

#[inline]
fn take_varint(rest: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..63).step_by(7) {
        let byte = *rest.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    rest.split_off_first().filter(|&&last| last < 2).map(|&last| value | u64::from(last) << 63)
}

#[inline]
fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub fn put_delimited(out: &mut Vec<u8>, number: u32, content: &[u8]) {
    put_varint(out, u64::from(number) << 3 | DELIMITED);
    put_varint(out, content.len() as u64);
    out.extend_from_slice(content);
}

/// Sets a field of the body that starts at `out[body]`. Like ET, it leaves a zero out.
#[inline]
pub fn set_int32(out: &mut Vec<u8>, body: usize, number: u32, value: i32) {
    set(out, body, number, |out| {
        if value != 0 {
            put_varint(out, u64::from(number) << 3 | VARINT);
            put_varint(out, i64::from(value).cast_unsigned());
        }
    });
}

pub fn set_string(out: &mut Vec<u8>, body: usize, number: u32, value: &str) {
    set(out, body, number, |out| {
        if !value.is_empty() {
            put_delimited(out, number, value.as_bytes());
        }
    });
}

/// Keeps the fields in ascending order, which is how both prost and ET write them.
#[inline]
fn set(out: &mut Vec<u8>, body: usize, number: u32, put: impl FnOnce(&mut Vec<u8>)) {
    let next = of(&out[body..]).flatten().find(|field| field.number >= number);
    let Some((found, span)) = next.map(|field| (field.number, field.span)) else {
        return put(out);
    };
    let at = body + span.start;
    if found == number {
        out.drain(at..body + span.end);
    }
    let behind = out.len() - at;
    put(out);
    out[at..].rotate_left(behind);
}
