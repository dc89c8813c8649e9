//! What the code that the derives write relies on. It is no part of the stable API.

use super::Portable;

const MAX_NAME_BYTES: usize = 256;

/// What a generic type needs to be portable.
pub trait Serde: serde::Serialize + serde::de::DeserializeOwned + Send + 'static {}

impl<T: serde::Serialize + serde::de::DeserializeOwned + Send + 'static> Serde for T {}

/// Learns the earlier layouts of `T`.
pub trait Layouts<T> {
    /// Has an `Old` be converted where a `T` is wanted.
    fn and<Old: Portable + Into<T>>(self) -> Self;
}

/// A name that is put together at compile time, for a generic type.
pub struct JoinedName([u8; MAX_NAME_BYTES], usize);

impl JoinedName {
    /// Fails to compile if the name is too long.
    pub const fn new(parts: &[&str]) -> Self {
        let (mut bytes, mut len, mut at) = ([0; MAX_NAME_BYTES], 0, 0);
        while at < parts.len() {
            let part = parts[at].as_bytes();
            assert!(len + part.len() <= MAX_NAME_BYTES, "a type's name has at most 256 bytes");
            bytes.split_at_mut(len).1.split_at_mut(part.len()).0.copy_from_slice(part);
            (len, at) = (len + part.len(), at + 1);
        }
        Self(bytes, len)
    }

    /// The parts, one after the other.
    pub const fn as_str(&self) -> &str {
        match str::from_utf8(self.0.split_at(self.1).0) {
            Ok(name) => name,
            Err(_) => unreachable!(),
        }
    }
}

/// `==` for constants.
pub const fn is_same(one: &str, other: &str) -> bool {
    let (one, other, mut at) = (one.as_bytes(), other.as_bytes(), 0);
    while at < one.len() && at < other.len() && one[at] == other[at] {
        at += 1;
    }
    at == one.len() && at == other.len()
}
