//! What a login route knows of its client.

use super::Session;
use crate::Handle;
use crate::protocol::sessions::ClientInfo;
use std::net::SocketAddr;

/// A client that asks to log in. See [`Gate::login`](super::Gate::login).
#[derive(Clone, derive_more::Debug)]
pub struct Login {
    pub(super) session: Session,
    #[debug("{}", client.peer)]
    pub(super) client: ClientInfo,
}

impl Login {
    /// The session that will be bound.
    pub fn session(&self) -> Session {
        self.session
    }

    /// The address that the client connected from, or the one in its balancer's PROXY header.
    pub fn peer(&self) -> SocketAddr {
        self.client.peer
    }

    /// The request that opened the client's WebSocket, if it has one.
    #[cfg(feature = "websocket")]
    pub fn upgrade(&self) -> Option<super::Upgrade<'_>> {
        self.client.upgrade.as_deref().map(super::Upgrade)
    }

    /// The name that the client asked for in its TLS handshake.
    #[cfg(feature = "tls")]
    pub fn server_name(&self) -> Option<&str> {
        self.client.tls.as_ref()?.server_name.as_deref()
    }

    /// The client's certificate and its chain, if the gate's `ServerConfig` has asked for one and
    /// verified it.
    #[cfg(feature = "tls")]
    pub fn certificates(&self) -> &[rustls::pki_types::CertificateDer<'static>] {
        self.client.tls.as_ref().map_or(&[], |tls| &tls.certificates)
    }

    /// The gate's engine.
    pub fn engine(&self) -> Handle {
        self.session.engine()
    }
}
