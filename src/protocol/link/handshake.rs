//! How a connection to a link port begins. Each message has a fixed size, and nothing in it is
//! used before its version and its proof have been checked.
//!
//! ```text
//! acceptor: magic, version, nonce
//! dialler:  magic, version, nonce, purpose, proof
//! acceptor: proof
//! ```
//!
//! A proof is an HMAC-SHA256, under the shared secret, of the speaker's role and all that came before.

use crate::protocol::data::Port;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

const MAGIC: &[u8; 8] = b"waypost\0";
/// Covers the handshake, the link's frames, the embedded directory's frames and a moved actor's layout.
pub const LINK_VERSION: u16 = 1;
const PREFIX_BYTES: usize = MAGIC.len() + 2;
const PURPOSE_BYTES: usize = 9;
pub const PROOF_BYTES: usize = 32;
pub const GREETING_BYTES: usize = PREFIX_BYTES + 32;
pub const HELLO_BYTES: usize = GREETING_BYTES + PURPOSE_BYTES + PROOF_BYTES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Link { from: Port, to: Port },
    Directory,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("the peer does not speak Waypost's link protocol")]
    Noise,
    #[error("the peer speaks link protocol version {0}, and this node version {LINK_VERSION}")]
    Version(u16),
    #[error("the peer has another secret")]
    Secret,
}

/// `nonce` must be fresh from the system's random source.
pub fn greeting(nonce: [u8; 32]) -> Vec<u8> {
    [MAGIC, &LINK_VERSION.to_le_bytes()[..], &nonce].concat()
}

/// Checks as much of the magic and the version as has arrived.
pub fn check_prefix(message: &[u8]) -> Proved {
    if message.iter().zip(MAGIC).any(|(got, want)| got != want) {
        return Err(Rejection::Noise);
    }
    match message.get(MAGIC.len()..PREFIX_BYTES).map(|v| u16::from_le_bytes([v[0], v[1]])) {
        Some(version) if version != LINK_VERSION => Err(Rejection::Version(version)),
        _ => Ok(()),
    }
}

fn mac(secret: &[u8], role: &[u8], greeting: &[u8], hello: &[u8]) -> Hmac<Sha256> {
    let mac = Hmac::<Sha256>::new_from_slice(secret).expect("HMAC takes a key of any length");
    mac.chain_update(role).chain_update(greeting).chain_update(hello)
}

/// The dialler's answer to a greeting.
pub fn hello(secret: &[u8], theirs: &[u8], nonce: [u8; 32], purpose: Purpose) -> Proved<Vec<u8>> {
    check_prefix(theirs)?;
    let (kind, from, to) = match purpose {
        Purpose::Link { from, to } => (0, from.to_bits(), to.to_bits()),
        Purpose::Directory => (1, 0, 0),
    };
    let mut hello =
        [&greeting(nonce)[..], &[kind], &from.to_le_bytes(), &to.to_le_bytes()].concat();
    hello.extend(mac(secret, b"dialler", theirs, &hello).finalize().into_bytes());
    Ok(hello)
}

/// The acceptor's check of a hello, and its own proof.
pub fn welcome(
    secret: &[u8],
    ours: &[u8],
    hello: &[u8; HELLO_BYTES],
) -> Proved<(Purpose, Vec<u8>)> {
    check_prefix(hello)?;
    let (signed, proof) = hello.split_at(HELLO_BYTES - PROOF_BYTES);
    mac(secret, b"dialler", ours, signed).verify_slice(proof).map_err(|_| Rejection::Secret)?;
    let port = |bits| Port::from_bits(u32::from_le_bytes(bits));
    let purpose = match signed[GREETING_BYTES..] {
        [0, a, b, c, d, e, f, g, h] => {
            Purpose::Link { from: port([a, b, c, d]), to: port([e, f, g, h]) }
        }
        [1, ..] => Purpose::Directory,
        _ => return Err(Rejection::Noise),
    };
    Ok((purpose, mac(secret, b"acceptor", ours, hello).finalize().into_bytes().to_vec()))
}

/// The dialler's check of the acceptor's proof.
pub fn check_welcome(secret: &[u8], theirs: &[u8], hello: &[u8], proof: &[u8]) -> Proved {
    mac(secret, b"acceptor", theirs, hello).verify_slice(proof).map_err(|_| Rejection::Secret)
}

type Proved<T = ()> = Result<T, Rejection>;
