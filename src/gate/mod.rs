//! The gate: it turns clients' frames into typed messages for the actor that each client is
//! logged in as.
//!
//! Describe a [`Gate`] with a [`Codec`] and a route for each opcode, and pass it to
//! [`Engine::listen`](crate::Engine::listen).

#[cfg(feature = "tls")]
mod certificates;
#[cfg(feature = "et5")]
pub mod et5;
mod layers;
mod login;
mod native;
pub(crate) mod payload;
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
pub use login::Login;
pub use native::Native;
pub use resume::{Resume, ResumeToken};
pub use routes::Gate;
/// The version whose `ServerConfig` a gate takes.
#[cfg(feature = "tls")]
pub use rustls;
#[cfg(feature = "websocket")]
pub use upgrade::Upgrade;
