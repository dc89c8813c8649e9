//! Stands between a type and the library that reads it, to watch the depth and read the marks.

use super::depth::{MAX_BUFFERED, Objection, Room};
use super::{SOME, UNIT};
use cbor4ii::core::dec::{self, Reference};
use cbor4ii::core::major;
use cbor4ii::serde::DecodeError;
use serde::de::value::SeqDeserializer;
use serde::de::{
    Deserialize, DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess,
    SeqAccess, VariantAccess, Visitor,
};
use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::fmt;

// CBOR's heads for text of 0 to 23 bytes.
const SHORT_TEXT: u8 = 0x60;
const LONGEST_SHORT_TEXT: u8 = 0x77;

const LEFT_OVER: &str = "bytes were left over; raise the type's VERSION when it changes";

/// What a type may have left out of its value.
#[derive(Default)]
pub struct Unread<'de> {
    /// The bytes of each field that it has ignored.
    pub ignored: Vec<&'de [u8]>,
    /// It has read something without saying what it expects, and may ignore that later.
    pub has_buffered: bool,
}

#[inline]
pub fn named<'de, T: DeserializeOwned>(
    bytes: &'de [u8],
    room: &Room,
) -> Result<(T, Unread<'de>), String> {
    let input = ValueInput { rest: Cell::new(bytes), unread: RefCell::default(), room };
    let inner = &mut cbor4ii::serde::Deserializer::new(&input);
    match T::deserialize(Reading::<_, false>::top(inner, &input)) {
        Ok(value) if input.rest.get().is_empty() => Ok((value, input.unread.take())),
        Ok(_) => Err(LEFT_OVER.into()),
        Err(DecodeError::Custom(text)) => Err(room.explain(text)),
        Err(DecodeError::Core(error)) => {
            Err(room.explain(format_args!("it does not fit: {error}")))
        }
    }
}

#[inline]
pub fn compact<T: DeserializeOwned>(bytes: &[u8], room: &Room) -> Result<T, String> {
    let input = &ValueInput { rest: Cell::default(), unread: RefCell::default(), room };
    let mut inner = postcard::Deserializer::from_bytes(bytes);
    match T::deserialize(Reading::<_, true>::top(&mut inner, input)) {
        Ok(value) if matches!(inner.finalize(), Ok([])) => Ok(value),
        Ok(_) => Err(LEFT_OVER.into()),
        Err(error) => Err(room.explain(error)),
    }
}

struct ValueInput<'a, 'de> {
    /// Empty in the compact form, which has no marks.
    rest: Cell<&'de [u8]>,
    unread: RefCell<Unread<'de>>,
    room: &'a Room,
}

impl<'de> dec::Read<'de> for &ValueInput<'_, 'de> {
    type Error = Infallible;

    #[inline]
    fn fill<'b>(&'b mut self, _: usize) -> Result<Reference<'de, 'b>, Infallible> {
        Ok(Reference::Long(self.rest.get()))
    }

    #[inline]
    fn advance(&mut self, len: usize) {
        self.rest.set(self.rest.get().get(len..).unwrap_or_default());
    }
}

/// Wraps a deserializer, and each visitor, seed and access through which it is reached again.
struct Reading<'a, 'de, T, const COMPACT: bool> {
    inner: T,
    input: &'a ValueInput<'a, 'de>,
    depth: u32,
    /// The levels that were read without a type.
    buffered: u32,
    /// The fields or variants that are likely to come next.
    names: &'static [Name],
}

impl<'a, 'de, T, const COMPACT: bool> Reading<'a, 'de, T, COMPACT> {
    #[inline(always)]
    fn top(inner: T, input: &'a ValueInput<'a, 'de>) -> Self {
        Self { inner, input, depth: 0, buffered: 0, names: &[] }
    }

    #[inline(always)]
    fn wrap<U>(&self, inner: U) -> Reading<'a, 'de, U, COMPACT> {
        self.with_names(inner, &[])
    }

    #[inline(always)]
    fn with_names<U>(&self, inner: U, names: &'static [Name]) -> Reading<'a, 'de, U, COMPACT> {
        Reading { inner, input: self.input, depth: self.depth, buffered: self.buffered, names }
    }

    /// Comparing with a known name is much faster than checking the UTF-8 of an unknown one.
    #[inline(always)]
    fn takes_name(&self) -> Option<Name> {
        let [head @ SHORT_TEXT..=LONGEST_SHORT_TEXT, rest @ ..] = self.input.rest.get() else {
            return None;
        };
        let (text, rest) = rest.split_at_checked((head - SHORT_TEXT).into())?;
        let name = self.names.iter().find(|name| name.as_bytes() == text)?;
        self.input.rest.set(rest);
        Some(name)
    }

    /// Runs `read` one level down.
    #[inline(always)]
    fn below<U, E: Error>(mut self, read: impl FnOnce(Self) -> Result<U, E>) -> Result<U, E> {
        let room = self.input.room;
        self.depth = room.below(self.depth).map_err(E::custom)?;
        if room.is_low(self.depth) { room.on_new_stack(move || read(self)) } else { read(self) }
    }

    #[inline(always)]
    fn takes(&self, mark: u8) -> bool {
        match self.input.rest.get() {
            [first, rest @ ..] if !COMPACT && *first == mark => self.input.rest.set(rest),
            _ => return false,
        }
        true
    }

    #[inline(always)]
    fn is_at_bytes(&self) -> bool {
        self.input.rest.get().first().is_some_and(|first| first >> 5 == major::BYTES)
    }
}

impl<'de, D: Deserializer<'de>, const COMPACT: bool> Reading<'_, 'de, D, COMPACT> {
    /// Reads whatever comes next.
    fn untyped<V: Visitor<'de>>(self, visitor: V, buffered: u32) -> Result<V::Value, D::Error> {
        if self.takes(SOME) {
            self.below(|below| visitor.visit_some(below))
        } else if self.takes(UNIT) {
            self.inner.deserialize_unit(visitor)
        } else if buffered > MAX_BUFFERED + 1 {
            Err(Error::custom(self.input.room.object(Objection::TooDeepInBuffer)))
        } else {
            let visitor = Reading { buffered, ..self.wrap(visitor) };
            self.inner.deserialize_any(visitor)
        }
    }
}

macro_rules! forward {
    ($($method:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
            self.inner.$method(visitor)
        }
    )*};
}

/// A type may write a list or text, and read it as bytes.
macro_rules! bytes {
    ($($method:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
            if COMPACT || self.is_at_bytes() {
                return self.inner.$method(visitor);
            }
            self.deserialize_any(visitor)
        }
    )*};
}

macro_rules! open {
    ($($method:ident($($arg:ident: $type:ty),*) expects $names:expr;)*) => {$(
        #[inline]
        fn $method<V>(self, $($arg: $type,)* visitor: V) -> Result<V::Value, Self::Error>
        where
            V: Visitor<'de>,
        {
            let visitor = self.with_names(visitor, $names);
            self.inner.$method($($arg,)* visitor)
        }
    )*};
}

type Name = &'static str;

impl<'de, D, const COMPACT: bool> Deserializer<'de> for Reading<'_, 'de, D, COMPACT>
where
    D: Deserializer<'de>,
{
    type Error = D::Error;

    forward! {
        deserialize_bool deserialize_char deserialize_f32 deserialize_f64
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
        deserialize_str deserialize_string
    }

    bytes! { deserialize_bytes deserialize_byte_buf }

    // The library refuses a tuple of another length, so no field can slip into its neighbour's place.
    open! {
        deserialize_map() expects &[];
        deserialize_tuple(len: usize) expects &[];
        deserialize_tuple_struct(name: Name, len: usize) expects &[];
        deserialize_struct(name: Name, fields: &'static [Name]) expects fields;
        deserialize_enum(name: Name, variants: &'static [Name]) expects variants;
    }

    #[inline]
    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        if COMPACT {
            return self.inner.deserialize_identifier(visitor);
        }
        match self.takes_name() {
            Some(name) => visitor.visit_borrowed_str(name),
            // The keys of a flattened map come here too, and may be of any type.
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.input.unread.borrow_mut().has_buffered = true;
        let buffered = self.buffered + 1;
        self.untyped(visitor, buffered)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        let ValueInput { rest, unread, .. } = self.input;
        let (before, earlier) = (rest.get(), unread.borrow().ignored.len());
        let value = self.untyped(visitor, 0)?;
        let ignored = &mut unread.borrow_mut().ignored;
        // Its own parts have been here meanwhile.
        ignored.truncate(earlier);
        ignored.push(&before[..before.len() - rest.get().len()]);
        Ok(value)
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        // A type may write bytes, and read them as a `Vec<u8>`.
        if !COMPACT && self.is_at_bytes() {
            let bytes = <&[u8]>::deserialize(self.inner)?;
            return SeqDeserializer::new(bytes.iter().copied()).deserialize_seq(visitor);
        }
        let visitor = self.wrap(visitor);
        self.inner.deserialize_seq(visitor)
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        if self.takes(SOME) {
            return self.below(|below| visitor.visit_some(below));
        }
        let visitor = self.wrap(visitor);
        self.inner.deserialize_option(visitor)
    }

    #[inline]
    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.takes(UNIT);
        self.inner.deserialize_unit(visitor)
    }

    #[inline]
    fn deserialize_unit_struct<V>(self, _: Name, visitor: V) -> Result<V::Value, D::Error>
    where
        V: Visitor<'de>,
    {
        self.deserialize_unit(visitor)
    }

    #[inline]
    fn deserialize_newtype_struct<V>(self, _: Name, visitor: V) -> Result<V::Value, D::Error>
    where
        V: Visitor<'de>,
    {
        self.below(|below| visitor.visit_newtype_struct(below))
    }

    #[inline]
    fn is_human_readable(&self) -> bool {
        !COMPACT
    }
}

macro_rules! visit {
    ($($method:ident($type:ty))*) => {$(
        #[inline]
        fn $method<E: Error>(self, value: $type) -> Result<V::Value, E> {
            self.inner.$method(value)
        }
    )*};
}

macro_rules! visit_below {
    ($($method:ident($trait:ident))*) => {$(
        #[inline]
        fn $method<A: $trait<'de>>(self, inside: A) -> Result<V::Value, A::Error> {
            self.with_names(inside, self.names).below(|below| self.inner.$method(below))
        }
    )*};
}

impl<'de, V: Visitor<'de>, const COMPACT: bool> Visitor<'de> for Reading<'_, 'de, V, COMPACT> {
    type Value = V::Value;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.inner.expecting(out)
    }

    // The narrower numbers default to these, and CBOR does not tell them apart.
    visit! {
        visit_bool(bool) visit_f32(f32) visit_f64(f64)
        visit_i64(i64) visit_i128(i128) visit_u64(u64) visit_u128(u128)
        visit_str(&str) visit_borrowed_str(&'de str) visit_string(String)
        visit_bytes(&[u8]) visit_borrowed_bytes(&'de [u8]) visit_byte_buf(Vec<u8>)
    }

    visit_below! { visit_some(Deserializer) visit_seq(SeqAccess) visit_map(MapAccess) }

    #[inline]
    fn visit_none<E: Error>(self) -> Result<V::Value, E> {
        self.inner.visit_none()
    }

    #[inline]
    fn visit_enum<A: EnumAccess<'de>>(self, variant: A) -> Result<V::Value, A::Error> {
        let variant = self.with_names(variant, self.names);
        self.inner.visit_enum(variant)
    }
}

impl<'de, S, const COMPACT: bool> DeserializeSeed<'de> for Reading<'_, 'de, S, COMPACT>
where
    S: DeserializeSeed<'de>,
{
    type Value = S::Value;

    #[inline(always)]
    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<S::Value, D::Error> {
        let input = self.with_names(input, self.names);
        self.inner.deserialize(input)
    }
}

macro_rules! next {
    ($method:ident -> $made:ty) => {
        type Error = A::Error;

        #[inline]
        fn $method<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<$made, A::Error> {
            let seed = self.wrap(seed);
            self.inner.$method(seed)
        }

        #[inline]
        fn size_hint(&self) -> Option<usize> {
            self.inner.size_hint()
        }
    };
}

impl<'de, A: SeqAccess<'de>, const COMPACT: bool> SeqAccess<'de> for Reading<'_, 'de, A, COMPACT> {
    next! { next_element_seed -> Option<S::Value> }
}

impl<'de, A: MapAccess<'de>, const COMPACT: bool> MapAccess<'de> for Reading<'_, 'de, A, COMPACT> {
    next! { next_value_seed -> S::Value }

    #[inline]
    fn next_key_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error>
    where
        S: DeserializeSeed<'de>,
    {
        let seed = self.with_names(seed, self.names);
        self.names.split_off_first();
        self.inner.next_key_seed(seed)
    }
}

impl<'a, 'de, A, const COMPACT: bool> EnumAccess<'de> for Reading<'a, 'de, A, COMPACT>
where
    A: EnumAccess<'de>,
{
    type Error = A::Error;
    type Variant = Reading<'a, 'de, A::Variant, COMPACT>;

    #[inline]
    fn variant_seed<S>(self, seed: S) -> Result<(S::Value, Self::Variant), A::Error>
    where
        S: DeserializeSeed<'de>,
    {
        let (here, seed) = (self.wrap(()), self.with_names(seed, self.names));
        let (name, variant) = self.inner.variant_seed(seed)?;
        Ok((name, here.wrap(variant)))
    }
}

impl<'de, A, const COMPACT: bool> VariantAccess<'de> for Reading<'_, 'de, A, COMPACT>
where
    A: VariantAccess<'de>,
{
    type Error = A::Error;

    open! {
        tuple_variant(len: usize) expects &[];
        struct_variant(fields: &'static [Name]) expects fields;
    }

    #[inline]
    fn unit_variant(self) -> Result<(), A::Error> {
        self.inner.unit_variant()
    }

    #[inline]
    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        self.wrap(seed).below(|seed| self.inner.newtype_variant_seed(seed))
    }
}
