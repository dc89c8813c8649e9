//! The TCP wire of the ET framework's version 5 clients. Needs the cargo feature `et5`.
//!
//! ```text
//! u16 length | u16 opcode | protobuf body
//! ```
//!
//! Make each of the game's [prost](https://docs.rs/prost/0.14) messages a [`Packet`], and list them
//! in [`Routes`]. The gate reads RpcId from a request and writes it into the response, so the
//! messages need not declare RpcId, Error or Message. `docs/from-et.md` has a whole example.

mod codec;
mod fields;
mod packet;
mod repair;
mod routes;

pub use packet::{Answer, Packet, error_code, push};
pub use routes::Routes;
