//! Random values over serde's whole data model, and its attributes.

use bytes::Bytes;
use fastrand::Rng;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

/// The kinds that need names come last, since the compact form cannot take them.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Sample {
    Wide(i128, u128),
    Bare,
    Signed(i8, i16, i32, i64),
    Unsigned(u8, u16, u32, u64, bool),
    Floats(Single, Double),
    Text(char, String),
    Blob(Bytes, Vec<u8>),
    Units((), Marker, [u8; 0]),
    EmptyTuple(),
    EmptyStruct {},
    Options(Option<Option<Option<u8>>>, Option<()>, Option<Marker>, Option<Wrapper<Option<u8>>>),
    Keys(BTreeMap<(i8, Option<bool>), u8>, BTreeMap<u64, ()>, BTreeMap<Vec<char>, u8>),
    Readable(SocketAddr, IpAddr, Duration),
    Maybe(Option<Box<Sample>>),
    Newtype(Wrapper<Box<Sample>>),
    List(Vec<Sample>),
    Map(BTreeMap<String, Sample>),
    Fields { pair: Box<Pair>, result: Result<u8, Box<Sample>> },
    Skipped(Standing),
    Sparse(Sparse),
    Json(serde_json::Value, Option<serde_json::Value>),
    FlatKeys(FlatKeys),
    Flat(Box<Flat>),
    Untagged(Box<Untagged>),
    Internal(Box<Internal>),
    Adjacent(Box<Adjacent>),
}

pub const COMPACT_KINDS: u8 = 18;
pub const KINDS: u8 = 26;

#[derive(Debug, Serialize, Deserialize)]
pub struct Single(f32);

impl PartialEq for Single {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Double(f64);

impl PartialEq for Double {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Marker;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Wrapper<T>(T);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Pair(Sample, Sample);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Standing {
    #[serde(skip)]
    #[allow(dead_code, reason = "it only shifts the others")]
    Loading,
    Alive,
    Banned,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Sparse {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    guild: Option<u8>,
    gold: u8,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    items: Vec<u8>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct FlatKeys {
    #[serde(flatten)]
    rest: BTreeMap<u64, u8>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Flat {
    id: u8,
    #[serde(flatten)]
    shape: Shape,
    #[serde(flatten)]
    rest: BTreeMap<String, Sample>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Shape {
    One(Sample),
    Named { inside: Sample },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Untagged {
    Number(u64),
    List(Vec<u8>),
    Nothing,
    Named { inside: Sample },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
pub enum Internal {
    Nothing,
    Named { inside: Sample },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", content = "data")]
pub enum Adjacent {
    Nothing,
    One(Sample),
}

pub struct Sampler {
    pub rng: Rng,
    /// Those that a sample's parts are drawn from.
    pub kinds: std::ops::Range<u8>,
}

impl Sampler {
    /// Of any width, and often at the edge of one.
    fn bits(&mut self) -> u128 {
        let edge = 1u128 << self.rng.choice([0, 7, 8, 15, 16, 31, 32, 63, 64, 127]).unwrap();
        let bits = [edge, edge - 1, self.rng.u128(..) >> self.rng.u32(..128)][self.rng.usize(..3)];
        if self.rng.bool() { bits } else { !bits }
    }

    fn many<T, C: FromIterator<T>>(&mut self, mut one: impl FnMut(&mut Self) -> T) -> C {
        (0..self.rng.u8(..3)).map(|_| one(self)).collect()
    }

    fn maybe<T>(&mut self, one: impl FnOnce(&mut Self) -> T) -> Option<T> {
        (self.rng.u8(..3) > 0).then(|| one(self))
    }

    fn byte(&mut self) -> u8 {
        self.bits() as u8
    }

    fn char(&mut self) -> char {
        self.rng.char(..)
    }

    fn address(&mut self) -> IpAddr {
        let bits = self.bits();
        if self.rng.bool() { bits.to_be_bytes().into() } else { (bits as u32).to_be_bytes().into() }
    }

    pub fn any(&mut self, depth: u8) -> Sample {
        let kind = self.rng.u8(self.kinds.clone());
        depth.checked_sub(1).map_or(Sample::Bare, |depth| self.of_kind(kind, depth))
    }

    /// serde's buffer has no 128-bit numbers.
    fn buffered(&mut self, depth: u8) -> Sample {
        let kinds = self.kinds.clone();
        self.kinds = kinds.start.max(1)..kinds.end.max(2);
        let sample = self.any(depth);
        self.kinds = kinds;
        sample
    }

    pub fn of_kind(&mut self, kind: u8, depth: u8) -> Sample {
        let [a, b, c, d] = [(); 4].map(|()| self.bits());
        let choice = self.rng.usize(..12);
        match kind {
            0 => Sample::Wide(a as _, b),
            1 => Sample::Bare,
            2 => Sample::Signed(a as _, b as _, c as _, d as _),
            3 => Sample::Unsigned(a as _, b as _, c as _, d as _, self.rng.bool()),
            4 => {
                let odd = [f64::NAN, -0.0, f64::INFINITY, 1.0, 0.1].get(choice);
                let single = odd.map_or(f32::from_bits(a as _), |&odd| odd as _);
                Sample::Floats(Single(single), Double(*odd.unwrap_or(&f64::from_bits(b as _))))
            }
            5 => Sample::Text(self.char(), self.many(Self::char)),
            6 => Sample::Blob(self.many(Self::byte), self.many(Self::byte)),
            7 => Sample::Units((), Marker, []),
            8 => Sample::EmptyTuple(),
            9 => Sample::EmptyStruct {},
            10 => Sample::Options(
                self.maybe(|it| it.maybe(|it| it.maybe(Self::byte))),
                self.maybe(|_| ()),
                self.maybe(|_| Marker),
                self.maybe(|it| Wrapper(it.maybe(Self::byte))),
            ),
            11 => Sample::Keys(
                self.many(|it| ((it.byte() as _, it.maybe(|it| it.rng.bool())), it.byte())),
                self.many(|it| (it.bits() as _, ())),
                self.many(|it| (it.many(Self::char), it.byte())),
            ),
            12 => {
                let time = Duration::from_nanos(b as _);
                Sample::Readable((self.address(), a as _).into(), self.address(), time)
            }
            13 => Sample::Maybe(self.maybe(|it| it.any(depth).into())),
            14 => Sample::Newtype(Wrapper(self.any(depth).into())),
            15 => Sample::List(self.many(|it| it.any(depth))),
            16 => Sample::Map(self.many(|it| (it.many(Self::char), it.any(depth)))),
            17 => Sample::Fields {
                pair: Pair(self.any(depth), self.any(depth)).into(),
                result: self.maybe(Self::byte).ok_or_else(|| self.any(depth).into()),
            },
            18 => Sample::Skipped(if choice < 6 { Standing::Alive } else { Standing::Banned }),
            19 => {
                let (guild, items) = (self.maybe(Self::byte), self.many(Self::byte));
                Sample::Sparse(Sparse { guild, gold: a as _, items })
            }
            20 => Sample::Json(
                json!({ "all": [a as u64, b as i64, 1.0, 0.1, null, true, "", [], {}] }),
                self.maybe(|_| json!(null)),
            ),
            21 => Sample::FlatKeys(FlatKeys { rest: self.many(|it| (it.bits() as _, it.byte())) }),
            22 => {
                let inside = self.buffered(depth);
                let shape = if choice < 6 { Shape::One(inside) } else { Shape::Named { inside } };
                let rest = self.many(|it| (it.char().into(), it.buffered(depth)));
                Sample::Flat(Flat { id: a as _, shape, rest }.into())
            }
            23 => Sample::Untagged(Box::new(match choice {
                0 => Untagged::Number(a as _),
                1 => Untagged::List(self.many(Self::byte)),
                2 => Untagged::Nothing,
                _ => Untagged::Named { inside: self.buffered(depth) },
            })),
            24 => Sample::Internal(Box::new(match choice {
                0 => Internal::Nothing,
                _ => Internal::Named { inside: self.buffered(depth) },
            })),
            _ => Sample::Adjacent(Box::new(match choice {
                0 => Adjacent::Nothing,
                _ => Adjacent::One(self.any(depth)),
            })),
        }
    }
}
