//! One end of a connection to a link port, until both have proved the secret.

use crate::protocol::link::handshake::{
    self as messages, GREETING_BYTES, HELLO_BYTES, PROOF_BYTES, Purpose, Rejection,
};
use std::io::{self, ErrorKind, Read, Write};
use std::time::Duration;

/// For the connection, and for each step of the handshake.
pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Handshake {
    /// An acceptor learns it from the dialler.
    purpose: Option<Purpose>,
    challenge: [u8; 32],
    said: Vec<u8>,
    heard: Vec<u8>,
}

impl Handshake {
    /// A dialler has a `purpose`. `challenge` must be fresh from the system's random source.
    pub fn new(purpose: Option<Purpose>, challenge: [u8; 32]) -> Self {
        Self { purpose, challenge, said: Vec::new(), heard: Vec::new() }
    }

    /// After `WouldBlock`, call it again when there is more to read. A new socket has room for all
    /// that it writes.
    pub fn advance(
        &mut self,
        secret: &[u8],
        stream: &mut (impl Read + Write),
    ) -> io::Result<Purpose> {
        let Some(purpose) = self.purpose else { return self.accept(secret, stream) };
        if self.said.is_empty() {
            self.hear(GREETING_BYTES, stream)?;
            self.said = messages::hello(secret, &self.heard, self.challenge, purpose)?;
            stream.write_all(&self.said)?;
        }
        self.hear(GREETING_BYTES + PROOF_BYTES, stream)?;
        let (greeting, proof) = self.heard.split_at(GREETING_BYTES);
        Ok(messages::check_welcome(secret, greeting, &self.said, proof).map(|()| purpose)?)
    }

    fn accept(&mut self, secret: &[u8], stream: &mut (impl Read + Write)) -> io::Result<Purpose> {
        if self.said.is_empty() {
            self.said = messages::greeting(self.challenge);
            stream.write_all(&self.said)?;
        }
        self.hear(HELLO_BYTES, stream)?;
        let hello = self.heard.first_chunk().expect("that much has been heard");
        let (purpose, proof) = messages::welcome(secret, &self.said, hello).inspect_err(|_| {
            // No proof at all, so that the dialler can tell a wrong secret from a broken connection.
            stream.write_all(&[0; PROOF_BYTES]).ok();
        })?;
        stream.write_all(&proof).map(|()| purpose)
    }

    /// Reads no further than `total`, since the link's own bytes follow.
    fn hear(&mut self, total: usize, stream: &mut impl Read) -> io::Result<()> {
        let read = stream.take((total - self.heard.len()) as u64).read_to_end(&mut self.heard);
        messages::check_prefix(&self.heard)?;
        match read? {
            _ if self.heard.len() == total => Ok(()),
            _ => Err(io::Error::new(ErrorKind::UnexpectedEof, "it hung up during the handshake")),
        }
    }
}

impl From<Rejection> for io::Error {
    fn from(cause: Rejection) -> Self {
        Self::new(ErrorKind::PermissionDenied, cause)
    }
}
