//! What a login route knows of its client.

use super::Session;
use crate::Handle;
use std::net::SocketAddr;

/// A client that asks to log in. See [`Gate::login`](super::Gate::login).
#[derive(Clone, Debug)]
pub struct Login {
    pub(super) session: Session,
    pub(super) peer: SocketAddr,
}

impl Login {
    /// The session that will be bound.
    pub fn session(&self) -> Session {
        self.session
    }

    /// The address that the client connected from.
    pub fn peer(&self) -> SocketAddr {
        self.peer
    }

    /// The gate's engine.
    pub fn engine(&self) -> Handle {
        self.session.engine()
    }
}
