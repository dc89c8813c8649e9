//! Stands between a value and the library that writes it, to watch the depth and mark what CBOR
//! would confuse.

use super::depth::{MAX_BUFFERED, MAX_LEVELS, Objection, RED_ZONE, Room, has_stack};
use super::{SOME, UNIT};
use crate::protocol::link::trial;
use cbor4ii::serde::EncodeError;
use serde::ser::{self, Error, Serialize, Serializer};
use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::fmt::Display;

// CBOR's tags for big numbers.
const POSITIVE: u8 = 0xc2;
const NEGATIVE: u8 = 0xc3;
/// What a value counts against the allowance, beside its text.
const BYTES_PER_VALUE: usize = 8;

/// Appends `value` to `out`, and returns its depth.
#[inline]
pub fn value<T: Serialize, const COMPACT: bool>(
    value: &T,
    out: &mut Vec<u8>,
) -> Result<u32, String> {
    let (start, room) = (out.len(), Room::new(MAX_LEVELS, 0));
    match pass::<T, COMPACT>(value, out, &room) {
        Err(_) if room.objection.get() == Some(Objection::NeedsStack) => {
            out.truncate(start);
            let room = Room::new(MAX_LEVELS, MAX_BUFFERED);
            room.run(|| pass::<T, COMPACT>(value, out, &room))
        }
        result => result,
    }
}

#[inline]
fn pass<T: Serialize, const COMPACT: bool>(
    value: &T,
    out: &mut Vec<u8>,
    room: &Room,
) -> Result<u32, String> {
    let (deepest, left) = (Cell::new(0), Cell::new(trial::allowance()));
    // postcard needs no marks, and is faster with the bytes to itself.
    let (mut unused, mut own) = (Vec::new(), None);
    let shared = if COMPACT {
        own = Some(out);
        &mut unused
    } else {
        out
    };
    let out = ValueOutput { bytes: RefCell::new(shared), deepest: &deepest, left: &left, room };
    let value = Writing::<_, COMPACT> { inner: value, out: &out, depth: 0, is_low: false };
    match own {
        Some(own) => postcard::to_io(&value, own).map(drop).map_err(|error| room.explain(error))?,
        None => {
            value.serialize(&mut cbor4ii::serde::Serializer::new(&out)).map_err(
                |error| match error {
                    EncodeError::Custom(text) => room.explain(text),
                    error => room.explain(error),
                },
            )?
        }
    }
    Ok(deepest.get())
}

struct ValueOutput<'a> {
    bytes: RefCell<&'a mut Vec<u8>>,
    deepest: &'a Cell<u32>,
    left: &'a Cell<usize>,
    room: &'a Room,
}

impl ValueOutput<'_> {
    #[inline(always)]
    fn spend<E: Error>(&self, bytes: usize) -> Result<(), E> {
        let left = self.left.get().checked_sub(bytes).ok_or_else(|| {
            trial::give_up();
            E::custom("it is too large for a first try")
        });
        left.map(|left| self.left.set(left))
    }

    #[inline]
    fn mark(&self, byte: u8) {
        self.bytes.borrow_mut().push(byte);
    }
}

impl cbor4ii::core::enc::Write for &ValueOutput<'_> {
    type Error = Infallible;

    #[inline]
    fn push(&mut self, bytes: &[u8]) -> Result<(), Infallible> {
        self.bytes.borrow_mut().extend_from_slice(bytes);
        Ok(())
    }
}

/// Wraps a serializer, one of its open collections, or a value on its way into one.
struct Writing<'a, T, const COMPACT: bool> {
    inner: T,
    out: &'a ValueOutput<'a>,
    depth: u32,
    /// Whether this level's values need a new stack.
    is_low: bool,
}

impl<'a, T, const COMPACT: bool> Writing<'a, T, COMPACT> {
    #[inline(always)]
    fn wrap<U>(&self, inner: U) -> Writing<'a, U, COMPACT> {
        Writing { inner, out: self.out, depth: self.depth, is_low: self.is_low }
    }

    #[inline(always)]
    fn below<E: Error>(&self) -> Result<Writing<'a, (), COMPACT>, E> {
        let ValueOutput { deepest, room, .. } = self.out;
        let depth = room.below(self.depth).map_err(E::custom)?;
        deepest.set(deepest.get().max(depth));
        Ok(Writing { inner: (), out: self.out, depth, is_low: room.is_low(depth) })
    }
}

impl<T: Serialize, const COMPACT: bool> Serialize for Writing<'_, T, COMPACT> {
    #[inline(always)]
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.out.spend(BYTES_PER_VALUE)?;
        if self.is_low {
            return self.out.room.on_new_stack(|| self.inner.serialize(self.wrap(out)));
        }
        self.inner.serialize(self.wrap(out))
    }
}

macro_rules! forward {
    ($($method:ident($type:ty))*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Result<S::Ok, S::Error> {
            self.inner.$method(value)
        }
    )*};
}

macro_rules! open {
    ($($method:ident($($arg:ident: $type:ty),*) -> $open:ident;)*) => {$(
        type $open = Writing<'a, S::$open, COMPACT>;

        #[inline]
        fn $method(self, $($arg: $type),*) -> Result<Self::$open, S::Error> {
            Ok(self.below()?.wrap(self.inner.$method($($arg),*)?))
        }
    )*};
}

type Name = &'static str;

impl<'a, S: Serializer, const COMPACT: bool> Serializer for Writing<'a, S, COMPACT> {
    type Ok = S::Ok;
    type Error = S::Error;

    forward! {
        serialize_bool(bool) serialize_char(char) serialize_f32(f32) serialize_f64(f64)
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64)
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Result<S::Ok, S::Error> {
        self.out.spend(text.len()).and_then(|()| self.inner.serialize_str(text))
    }

    #[inline]
    fn serialize_bytes(self, bytes: &[u8]) -> Result<S::Ok, S::Error> {
        self.out.spend(bytes.len()).and_then(|()| self.inner.serialize_bytes(bytes))
    }

    open! {
        serialize_seq(len: Option<usize>) -> SerializeSeq;
        serialize_map(len: Option<usize>) -> SerializeMap;
        serialize_tuple(len: usize) -> SerializeTuple;
        serialize_struct(name: Name, len: usize) -> SerializeStruct;
        serialize_tuple_struct(name: Name, len: usize) -> SerializeTupleStruct;
        serialize_tuple_variant(of: Name, index: u32, name: Name, len: usize) -> SerializeTupleVariant;
        serialize_struct_variant(of: Name, index: u32, name: Name, len: usize) -> SerializeStructVariant;
    }

    // Tagged even when small, or `untagged` would take it for a later, narrower variant.
    fn serialize_u128(self, value: u128) -> Result<S::Ok, S::Error> {
        if COMPACT {
            return self.inner.serialize_u128(value);
        }
        self.out.mark(POSITIVE);
        self.inner.serialize_bytes(&value.to_be_bytes())
    }

    fn serialize_i128(self, value: i128) -> Result<S::Ok, S::Error> {
        if COMPACT {
            return self.inner.serialize_i128(value);
        }
        let (tag, size) = if value < 0 { (NEGATIVE, !value) } else { (POSITIVE, value) };
        self.out.mark(tag);
        self.inner.serialize_bytes(&size.to_be_bytes())
    }

    #[inline]
    fn serialize_none(self) -> Result<S::Ok, S::Error> {
        self.inner.serialize_none()
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        if !COMPACT {
            self.out.mark(SOME);
        }
        let value = self.below()?.wrap(value);
        self.inner.serialize_some(&value)
    }

    #[inline]
    fn serialize_unit(self) -> Result<S::Ok, S::Error> {
        if !COMPACT {
            self.out.mark(UNIT);
        }
        self.inner.serialize_unit()
    }

    #[inline]
    fn serialize_unit_struct(self, _: Name) -> Result<S::Ok, S::Error> {
        self.serialize_unit()
    }

    #[inline]
    fn serialize_unit_variant(self, of: Name, index: u32, name: Name) -> Result<S::Ok, S::Error> {
        self.inner.serialize_unit_variant(of, index, name)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: Name,
        value: &T,
    ) -> Result<S::Ok, S::Error> {
        let value = self.below()?.wrap(value);
        self.inner.serialize_newtype_struct(name, &value)
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        of: Name,
        index: u32,
        name: Name,
        value: &T,
    ) -> Result<S::Ok, S::Error> {
        let value = self.below()?.wrap(value);
        self.inner.serialize_newtype_variant(of, index, name, &value)
    }

    // A list changes stacks early and as a whole, so that its items do not each have to.
    #[inline]
    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Result<S::Ok, S::Error> {
        let room = self.out.room;
        let write = || {
            let below = self.below()?;
            self.inner.collect_seq(items.into_iter().map(|item| below.wrap(item)))
        };
        if has_stack(room.reserve + RED_ZONE) { write() } else { room.on_new_stack(write) }
    }

    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        self.inner.collect_str(value)
    }

    // serde's buffer claims to be readable whatever the format is, so the default form must agree.
    #[inline]
    fn is_human_readable(&self) -> bool {
        !COMPACT
    }
}

macro_rules! collection {
    ($trait:ident, $method:ident($($key:ident)?)) => {
        impl<S: ser::$trait, const COMPACT: bool> ser::$trait for Writing<'_, S, COMPACT> {
            type Ok = S::Ok;
            type Error = S::Error;

            #[inline(always)]
            fn $method<T>(&mut self, $($key: Name,)? value: &T) -> Result<(), S::Error>
            where
                T: Serialize + ?Sized,
            {
                let value = self.wrap(value);
                self.inner.$method($($key,)? &value)
            }

            $(
                #[inline]
                fn skip_field(&mut self, $key: Name) -> Result<(), S::Error> {
                    if COMPACT {
                        return Err(Error::custom(self.out.room.object(Objection::Skipped($key))));
                    }
                    Ok(())
                }
            )?

            #[inline]
            fn end(self) -> Result<S::Ok, S::Error> {
                self.inner.end()
            }
        }
    };
}

collection!(SerializeSeq, serialize_element());
collection!(SerializeTuple, serialize_element());
collection!(SerializeTupleStruct, serialize_field());
collection!(SerializeTupleVariant, serialize_field());
collection!(SerializeStruct, serialize_field(key));
collection!(SerializeStructVariant, serialize_field(key));

impl<S: ser::SerializeMap, const COMPACT: bool> ser::SerializeMap for Writing<'_, S, COMPACT> {
    type Ok = S::Ok;
    type Error = S::Error;

    #[inline]
    fn serialize_entry<K, V>(&mut self, key: &K, value: &V) -> Result<(), S::Error>
    where
        K: Serialize + ?Sized,
        V: Serialize + ?Sized,
    {
        let (key, value) = (self.wrap(key), self.wrap(value));
        self.inner.serialize_entry(&key, &value)
    }

    // serde writes a key alone just before it buffers a variant under `flatten` or `tag`. It then
    // recurses out of our sight, so the pass starts again with the stack for that.
    fn serialize_key<K: Serialize + ?Sized>(&mut self, key: &K) -> Result<(), S::Error> {
        if self.out.room.reserve == RED_ZONE {
            return Err(Error::custom(self.out.room.object(Objection::NeedsStack)));
        }
        let key = self.wrap(key);
        self.inner.serialize_key(&key)
    }

    fn serialize_value<V: Serialize + ?Sized>(&mut self, value: &V) -> Result<(), S::Error> {
        let value = self.wrap(value);
        self.inner.serialize_value(&value)
    }

    #[inline]
    fn end(self) -> Result<S::Ok, S::Error> {
        self.inner.end()
    }
}
