//! Enums whose variants have fixed numbers on a link, so that each is listed once with its number.

/// Defines the enum, and its encoding: the variant's tag, and then its fields in postcard.
macro_rules! tagged {
    ($(#[$meta:meta])* $vis:vis enum $enum:ident { $(
        $(#[$doc:meta])* $name:ident $({ $($field:ident: $type:ty),* $(,)? })? = $tag:literal,
    )* }) => {
        $(#[$meta])*
        $vis enum $enum { $($(#[$doc])* $name $({ $($field: $type),* })?,)* }

        impl $enum {
            $vis const TAGS: &[u8] = &[$($tag),*];

            $vis fn write(&self, out: &mut Vec<u8>) -> postcard::Result<()> {
                match self { $(Self::$name $({ $($field),* })? => {
                    postcard::to_io(&($tag as u8, $($($field,)*)?), out).map(drop)
                })* }
            }

            /// Also returns the bytes that follow it.
            $vis fn read(bytes: &[u8]) -> Option<(Self, &[u8])> {
                match bytes.split_first()? {
                    $(($tag, rest) => {
                        let (($($($field,)*)?), rest) = postcard::take_from_bytes(rest).ok()?;
                        Some((Self::$name $({ $($field),* })?, rest))
                    })*
                    _ => None,
                }
            }
        }
    };
}

pub(crate) use tagged;
