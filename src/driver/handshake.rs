//! One end of a connection to a link port, until both have proved the secret.

use crate::protocol::link::handshake::{
    self as messages, Agreement, Credentials, Dialling, GREETING_BYTES, HELLO_BYTES, Purpose,
    Rejection, WELCOME_BYTES,
};
use std::io::{self, ErrorKind, Read, Write};
use std::time::Duration;

/// For the connection, and for each step of the handshake.
pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Handshake {
    role: Role,
    heard: Vec<u8>,
}

enum Role {
    Dialler(Purpose, Option<Box<Dialling>>),
    Acceptor { greeting: Vec<u8>, has_greeted: bool },
}

impl Handshake {
    pub fn dial(purpose: Purpose) -> Self {
        Self { role: Role::Dialler(purpose, None), heard: Vec::new() }
    }

    /// `nonce` must be fresh from the system's random source.
    pub fn accept(nonce: [u8; 32]) -> Self {
        Self {
            role: Role::Acceptor { greeting: messages::greeting(nonce), has_greeted: false },
            heard: Vec::new(),
        }
    }

    /// After `WouldBlock`, call it again when there is more to read. A new socket has room for all
    /// that it writes.
    pub fn advance(
        &mut self,
        own: &Credentials,
        stream: &mut (impl Read + Write),
    ) -> io::Result<Agreement> {
        match &mut self.role {
            Role::Dialler(purpose, dialling) => {
                if dialling.is_none() {
                    hear(&mut self.heard, GREETING_BYTES, stream)?;
                    let (state, hello) = messages::hello(own, &self.heard, *purpose)?;
                    *dialling = Some(Box::new(state));
                    stream.write_all(&hello)?;
                }
                hear(&mut self.heard, GREETING_BYTES + WELCOME_BYTES, stream)?;
                Ok(dialling.take().expect("set above").on_welcome(&self.heard[GREETING_BYTES..])?)
            }
            Role::Acceptor { greeting, has_greeted } => {
                if !std::mem::replace(has_greeted, true) {
                    stream.write_all(greeting)?;
                }
                hear(&mut self.heard, HELLO_BYTES, stream)?;
                let hello = self.heard.first_chunk().expect("that much has been heard");
                let (agreement, welcome) =
                    messages::welcome(own, greeting, hello).inspect_err(|_| {
                        // No proof at all, so that the dialler can tell a wrong secret from a broken connection.
                        stream.write_all(&[0; WELCOME_BYTES]).ok();
                    })?;
                stream.write_all(&welcome).map(|()| agreement)
            }
        }
    }
}

/// Reads no further than `total`, since the link's own bytes follow.
fn hear(heard: &mut Vec<u8>, total: usize, stream: &mut impl Read) -> io::Result<()> {
    // Piece by piece, so that an older version's shorter greeting is named at once.
    let mut piece = [0; HELLO_BYTES];
    while heard.len() < total {
        match stream.read(&mut piece[..total - heard.len()]) {
            Ok(0) => {
                return Err(io::Error::new(
                    ErrorKind::UnexpectedEof,
                    "it hung up during the handshake",
                ));
            }
            Ok(len) => heard.extend_from_slice(&piece[..len]),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        messages::check_prefix(heard)?;
    }
    Ok(())
}

impl From<Rejection> for io::Error {
    fn from(cause: Rejection) -> Self {
        Self::new(ErrorKind::PermissionDenied, cause)
    }
}
