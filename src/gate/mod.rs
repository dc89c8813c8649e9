//! The gate: it turns clients' frames into typed messages for the actor that each client is
//! logged in as.
//!
//! Describe a [`Gate`] with a [`Codec`] and a route for each opcode, and pass it to
//! [`Engine::listen`](crate::Engine::listen).

#[cfg(feature = "tls")]
mod certificates;
#[cfg(feature = "et5")]
pub mod et5;
#[cfg(feature = "json")]
mod json;
mod layers;
mod login;
mod native;
pub(crate) mod payload;
#[cfg(feature = "prost")]
mod proto;
mod resume;
mod routes;
#[cfg(feature = "websocket")]
mod upgrade;

pub use crate::api::{Requester, Session};
pub use crate::wire::{
    Codec, Decode, Decoded, Encode, Header, MessageType, Outgoing, Refusal, Response, Status,
};
pub use bytes::Bytes;
#[cfg(feature = "tls")]
pub use certificates::{CertificateError, Certificates};
#[cfg(feature = "json")]
pub use json::Json;
pub use login::Login;
pub use native::Native;
/// The version whose messages [`Proto`](struct@Proto) takes.
#[cfg(feature = "prost")]
pub use prost;
#[cfg(feature = "prost")]
pub use proto::Proto;
pub use resume::{Resume, ResumeToken};
pub use routes::Gate;
/// The version whose `ServerConfig` a gate takes.
#[cfg(feature = "tls")]
pub use rustls;
#[cfg(feature = "websocket")]
pub use upgrade::Upgrade;
#[cfg(feature = "json")]
pub use waypost_derive::Json;
#[cfg(feature = "prost")]
pub use waypost_derive::Proto;
