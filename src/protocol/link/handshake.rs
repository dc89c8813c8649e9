//! How a connection to a link port begins: the Noise protocol's `NNpsk0`, keyed by the shared secret.
//! Each message has a fixed size.
//!
//! ```text
//! acceptor: magic, newest version, oldest version, nonce
//! dialler:  magic, chosen version, Noise message with the purpose and the wish for encryption
//! acceptor: Noise message with its node's number and the choice of encryption
//! ```
//!
//! All that precedes the first Noise message is the prologue. So no version can be forced on the two
//! ends, and no recorded message works twice.

use super::Cipher;
use crate::protocol::data::{Identity, LinkEnd, Port};
use bytes::{Buf, BufMut};
use sha2::{Digest, Sha256};
use snow::params::NoiseParams;
use snow::{Builder, HandshakeState};
use std::ops::RangeInclusive;

const MAGIC: &[u8; 8] = b"waypost\0";
const NOISE: &str = "Noise_NNpsk0_25519_AESGCM_SHA256";
/// Covers the handshake, the link's frames, the embedded directory's frames and a moved actor's layout.
pub const LINK_VERSION: u16 = 2;
const VERSIONS: RangeInclusive<u16> = 2..=LINK_VERSION;
const PREFIX_BYTES: usize = MAGIC.len() + 2;
/// An ephemeral key and a tag.
const NOISE_BYTES: usize = 48;
const REQUEST_BYTES: usize = 26;
const ANSWER_BYTES: usize = 9;
pub const GREETING_BYTES: usize = PREFIX_BYTES + 2 + 32;
pub const HELLO_BYTES: usize = PREFIX_BYTES + NOISE_BYTES + REQUEST_BYTES;
pub const WELCOME_BYTES: usize = NOISE_BYTES + ANSWER_BYTES;

type Proved<T = ()> = Result<T, Rejection>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Link {
        from: LinkEnd,
        to: LinkEnd,
    },
    Directory,
    /// Only to learn which node answers, and whether it knows this one.
    Probe,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("the peer does not speak Waypost's link protocol")]
    Foreign,
    #[error("the peer speaks link protocol version {0}, and this node version {LINK_VERSION}")]
    Version(u16),
    #[error("the peer has another secret")]
    Secret,
}

/// What a node brings to each handshake.
#[derive(Clone)]
pub struct Credentials {
    key: [u8; 32],
    pub node: u32,
    /// Random. It tells this process from another with the same number.
    pub process: u32,
    /// A connection is encrypted if either end wants that.
    encrypt: bool,
    /// Supplies the primitives, which a simulation replaces.
    pub builder: fn(NoiseParams) -> Builder<'static>,
}

impl Credentials {
    pub fn new(secret: &[u8], (node, process): (u32, u32), encrypt: bool) -> Self {
        let key = Sha256::new().chain_update(b"waypost link key\0").chain_update(secret).finalize();
        Self { key: key.into(), node, process, encrypt, builder: Builder::new }
    }

    fn noise(&self, prologue: [&[u8]; 2], dials: bool) -> HandshakeState {
        let (builder, prologue) =
            ((self.builder)(NOISE.parse().expect("it is a constant")), prologue.concat());
        #[cfg(test)]
        let builder = builder.fixed_ephemeral_key_for_testing_only(&[9; 32]);
        let builder = builder.psk(0, &self.key).and_then(|builder| builder.prologue(&prologue));
        let build = if dials { Builder::build_initiator } else { Builder::build_responder };
        builder.and_then(build).expect("this build has the pattern's primitives")
    }
}

/// What a handshake has agreed.
pub struct Agreement {
    pub purpose: Purpose,
    /// The acceptor's numbers.
    pub node: u32,
    pub process: u32,
    pub cipher: Option<Cipher>,
}

fn agree(
    noise: HandshakeState,
    purpose: Purpose,
    (node, process): (u32, u32),
    encrypt: bool,
) -> Agreement {
    let keys = noise.into_stateless_transport_mode().expect("both messages have passed");
    Agreement { purpose, node, process, cipher: encrypt.then(|| Cipher::new(keys)) }
}

fn write(noise: &mut HandshakeState, payload: &[u8]) -> Vec<u8> {
    let mut message = vec![0; NOISE_BYTES + payload.len()];
    noise.write_message(payload, &mut message).expect("it is this end's turn");
    message
}

/// `nonce` must be fresh from the system's random source.
pub fn greeting(nonce: [u8; 32]) -> Vec<u8> {
    [MAGIC, &VERSIONS.end().to_le_bytes()[..], &VERSIONS.start().to_le_bytes(), &nonce].concat()
}

/// Checks as much of the magic and the version as has arrived. Version 1 began the same way.
pub fn check_prefix(message: &[u8]) -> Proved {
    if message.iter().zip(MAGIC).any(|(got, want)| got != want) {
        return Err(Rejection::Foreign);
    }
    match message.get(MAGIC.len()..PREFIX_BYTES).map(|mut version| version.get_u16_le()) {
        Some(version) if version < *VERSIONS.start() => Err(Rejection::Version(version)),
        _ => Ok(()),
    }
}

/// A dialler that has answered a greeting.
pub struct Dialling(HandshakeState, Purpose);

/// The dialler's answer to a greeting, in the newest version that both speak.
pub fn hello(own: &Credentials, greeting: &[u8], purpose: Purpose) -> Proved<(Dialling, Vec<u8>)> {
    check_prefix(greeting)?;
    let mut offer = &greeting[MAGIC.len()..];
    let (version, oldest) = (offer.get_u16_le().min(LINK_VERSION), offer.get_u16_le());
    if version < oldest {
        return Err(Rejection::Version(oldest));
    }
    let (kind, ends) = match purpose {
        Purpose::Link { from, to } => (0, Some([from, to])),
        Purpose::Directory => (1, None),
        Purpose::Probe => (2, None),
    };
    let mut request = vec![kind, own.encrypt.into()];
    for LinkEnd { port, identity } in ends.into_iter().flatten() {
        request.put_u32_le(port.to_bits());
        request.put_u64_le(identity.to_bits());
    }
    request.resize(REQUEST_BYTES, 0);
    let prefix = [MAGIC, &version.to_le_bytes()[..]].concat();
    let mut noise = own.noise([greeting, &prefix], true);
    let hello = [prefix, write(&mut noise, &request)].concat();
    Ok((Dialling(noise, purpose), hello))
}

/// The acceptor's check of a hello, and its answer.
pub fn welcome(
    own: &Credentials,
    greeting: &[u8],
    hello: &[u8; HELLO_BYTES],
) -> Proved<(Agreement, Vec<u8>)> {
    check_prefix(hello)?;
    let (prefix, message) = hello.split_at(PREFIX_BYTES);
    let version = (&prefix[MAGIC.len()..]).get_u16_le();
    if !VERSIONS.contains(&version) {
        return Err(Rejection::Version(version));
    }
    let (mut noise, mut request) = (own.noise([greeting, prefix], false), [0; REQUEST_BYTES]);
    noise.read_message(message, &mut request).map_err(|_| Rejection::Secret)?;
    let ([kind, wish, ..], mut ends) = (request, &request[2..]);
    let mut end = || LinkEnd {
        port: Port::from_bits(ends.get_u32_le()),
        identity: Identity::from_bits(ends.get_u64_le()),
    };
    let purpose = match kind {
        0 => Purpose::Link { from: end(), to: end() },
        1 => Purpose::Directory,
        _ => Purpose::Probe,
    };
    let encrypt = own.encrypt || wish != 0;
    let answer = write(
        &mut noise,
        &[&own.node.to_le_bytes()[..], &own.process.to_le_bytes(), &[encrypt.into()]].concat(),
    );
    Ok((agree(noise, purpose, (own.node, own.process), encrypt), answer))
}

impl Dialling {
    pub fn on_welcome(self, message: &[u8]) -> Proved<Agreement> {
        let (Self(mut noise, purpose), mut answer) = (self, [0; ANSWER_BYTES]);
        noise.read_message(message, &mut answer).map_err(|_| Rejection::Secret)?;
        let mut answer = &answer[..];
        Ok(agree(noise, purpose, (answer.get_u32_le(), answer.get_u32_le()), answer.get_u8() != 0))
    }
}
