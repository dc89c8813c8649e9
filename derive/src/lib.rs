//! The derives of Waypost. Use them through that crate, with its features `derive`, `json` and `prost`.

mod input;
mod message;
mod name;
mod payload;
mod portable;
#[cfg(test)]
mod tests;

use proc_macro::TokenStream;
use syn::{DeriveInput, Result};

type Derive = fn(&DeriveInput) -> Result<proc_macro2::TokenStream>;

fn expand(item: TokenStream, derive: Derive) -> TokenStream {
    syn::parse(item)
        .and_then(|item| derive(&item))
        .unwrap_or_else(|it| it.into_compile_error())
        .into()
}

/// Implements `Message`.
///
/// | in `#[message(..)]` | meaning | default |
/// |---|---|---|
/// | `reply = u64` | what a call returns | `()` |
/// | `weight = Self::bytes` | a function from `&Self` to the memory that it keeps alive | its size |
#[proc_macro_derive(Message, attributes(message))]
pub fn message(item: TokenStream) -> TokenStream {
    expand(item, message::derive)
}

/// Implements `Portable`, for a type that has serde's `Serialize` and `Deserialize`.
///
/// | in `#[portable(..)]` | meaning | default |
/// |---|---|---|
/// | `name = "purse"` | its name between nodes and in a store | the type's name, without its module |
/// | `version = 2` | the version of its layout | 1 |
/// | `from(PurseV1, PurseV2)` | earlier layouts, which are converted with `From` | none |
/// | `compact` | crosses in postcard | CBOR |
///
/// Before you rename the type, give its present name in `name`. Each earlier layout must have the same
/// name and a lower version. They are converted wherever a `Schema` or a `DurableType` has the type, except
/// in a group of sessions.
///
/// In a name, `{T}` stands for the name of the parameter `T`, which must then have one. The default for
/// `Batch<T>` is `"Batch<{T}>"`. Such a name has at most 256 bytes.
#[proc_macro_derive(Portable, attributes(portable))]
pub fn portable(item: TokenStream) -> TokenStream {
    expand(item, portable::derive)
}

/// Implements `Named`, for an actor that is durable or never leaves its node.
///
/// `#[named(name = "player")]` gives the name, with the rules and the default of `Portable`.
#[proc_macro_derive(Named, attributes(named))]
pub fn named(item: TokenStream) -> TokenStream {
    expand(item, name::derive)
}

/// Makes a type a payload in JSON: `Decode` if it has serde's `Deserialize`, and `Encode` if it has
/// `Serialize`. Both work as they do for the wrapper `Json<T>`.
#[proc_macro_derive(Json)]
pub fn json(item: TokenStream) -> TokenStream {
    expand(item, payload::json)
}

/// Makes a prost message a payload, with `Decode` and `Encode` as for the wrapper `Proto<T>`.
///
/// With `#[proto(transparent)]`, the type is a tuple struct whose one field is the prost message.
#[proc_macro_derive(Proto, attributes(proto))]
pub fn proto(item: TokenStream) -> TokenStream {
    expand(item, payload::proto)
}
