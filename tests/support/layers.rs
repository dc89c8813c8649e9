//! A client's side of PROXY, TLS and WebSocket, with no socket. Its WebSocket is written apart from the gate's.

use rcgen::{CertificateParams, KeyPair};
use std::collections::VecDeque;
use std::io::{Read, Write};
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};
use waypost::gate::Gate;
use waypost::gate::rustls::crypto::CryptoProvider;
use waypost::gate::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use waypost::gate::rustls::{self, ClientConfig, ClientConnection, RootCertStore, ServerConfig};

pub const UPGRADE: &str = "GET / HTTP/1.1\r\nHost: game.example\r\nConnection: Upgrade\r\n\
    Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n";

pub const CONTINUE: u8 = 0;
pub const TEXT: u8 = 1;
pub const BINARY: u8 = 2;
pub const CLOSE: u8 = 8;
pub const WS_PING: u8 = 9;
pub const WS_PONG: u8 = 10;
pub const FINAL: u8 = 0x80;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stack {
    pub proxy: bool,
    pub tls: bool,
    pub websocket: bool,
}

impl Stack {
    pub const TCP: Self = Self { proxy: false, tls: false, websocket: false };
    pub const PROXY: Self = Self { proxy: true, ..Self::TCP };
    pub const TLS: Self = Self { tls: true, ..Self::TCP };
    pub const WS: Self = Self { websocket: true, ..Self::TCP };
    pub const WSS: Self = Self { tls: true, ..Self::WS };

    pub fn all() -> impl Iterator<Item = Self> {
        (0..8).map(|n| Self { proxy: n & 1 > 0, tls: n & 2 > 0, websocket: n & 4 > 0 })
    }

    pub fn apply(self, mut gate: Gate) -> Gate {
        static SERVER: LazyLock<Arc<ServerConfig>> = LazyLock::new(|| USUAL.server().into());
        if self.proxy {
            gate = gate.proxy_protocol();
        }
        if self.tls {
            gate = gate.tls(SERVER.clone());
        }
        if self.websocket { gate.websocket() } else { gate }
    }
}

/// A self-signed certificate for `game.example`. All its signatures have one size, so seeds repeat.
pub struct Identity {
    pub certificate: rcgen::Certificate,
    pub key: KeyPair,
}

pub static USUAL: LazyLock<Identity> = LazyLock::new(Identity::new);

#[allow(deprecated, reason = "the gate's own provider")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

impl Identity {
    pub fn new() -> Self {
        let key = KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
        let mut params = CertificateParams::new(["game.example".to_owned()]).unwrap();
        params.serial_number = Some(1.into());
        Self { certificate: params.self_signed(&key).unwrap(), key }
    }

    pub fn der(&self) -> (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>) {
        (vec![self.certificate.der().clone()], self.key.serialize_der().try_into().unwrap())
    }

    pub fn roots(&self) -> RootCertStore {
        let mut roots = RootCertStore::empty();
        roots.add(self.certificate.der().clone()).unwrap();
        roots
    }

    pub fn server(&self) -> ServerConfig {
        let builder = ServerConfig::builder_with_provider(provider());
        let (builder, (chain, key)) = (builder.with_safe_default_protocol_versions(), self.der());
        builder.unwrap().with_no_client_auth().with_single_cert(chain, key).unwrap()
    }

    /// A client that trusts it, and never resumes.
    pub fn client(&self) -> ClientConfig {
        let builder = ClientConfig::builder_with_provider(provider());
        let builder = builder.with_safe_default_protocol_versions().unwrap();
        let mut config = builder.with_root_certificates(self.roots()).with_no_client_auth();
        config.resumption = rustls::client::Resumption::disabled();
        config
    }
}

/// A client's frame. `first` is its first byte.
pub fn masked(first: u8, payload: &[u8]) -> Vec<u8> {
    let mask = [0x37, 0xfa, payload.len() as u8, 0x3d];
    let mut frame = match payload.len() {
        len @ ..126 => vec![first, 0x80 | len as u8],
        len @ ..0x10000 => [&[first, 0xfe][..], &(len as u16).to_be_bytes()].concat(),
        len => [&[first, 0xff][..], &(len as u64).to_be_bytes()].concat(),
    };
    frame.extend(mask);
    frame.extend(payload.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask));
    frame
}

/// What the layers have carried from the gate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Carried {
    /// A part of a stream, or a binary message.
    Bytes(Vec<u8>),
    Text(String),
    Http(String),
    Ping,
    Pong(Vec<u8>),
    Close(u16),
    CloseNotify,
    TlsFailed(String),
}

pub struct ClientLayers {
    pub stack: Stack,
    tls: Option<ClientConnection>,
    output: Vec<u8>,
    /// Decrypted, and not yet a whole frame.
    input: Vec<u8>,
    is_upgraded: bool,
    pub carried: VecDeque<Carried>,
}

impl ClientLayers {
    /// Has its PROXY header and its upgrade on their way.
    pub fn new(stack: Stack, claimed: SocketAddr) -> Self {
        static CLIENT: LazyLock<Arc<ClientConfig>> = LazyLock::new(|| USUAL.client().into());
        let mut layers = Self::silent(stack, stack.tls.then(|| CLIENT.clone()));
        if stack.proxy {
            let (ip, port) = (claimed.ip(), claimed.port());
            layers.output.extend(format!("PROXY TCP4 {ip} 127.0.0.1 {port} 443\r\n").bytes());
        }
        if stack.websocket {
            layers.send_raw(format!("{UPGRADE}\r\n").as_bytes());
        }
        layers
    }

    pub fn silent(stack: Stack, tls: Option<Arc<ClientConfig>>) -> Self {
        let name = || "game.example".try_into().unwrap();
        let mut tls = tls.map(|config| ClientConnection::new(config, name()).unwrap());
        tls.iter_mut().for_each(|tls| tls.set_buffer_limit(None));
        let (output, input, is_upgraded, carried) = Default::default();
        Self { stack, tls, output, input, is_upgraded, carried }
    }

    /// One frame of the codec's.
    pub fn send(&mut self, frame: &[u8]) {
        match self.stack.websocket {
            true => self.send_raw(&masked(FINAL | BINARY, frame)),
            false => self.send_raw(frame),
        }
    }

    /// Beneath WebSocket.
    pub fn send_raw(&mut self, bytes: &[u8]) {
        match &mut self.tls {
            Some(tls) => tls.writer().write_all(bytes).unwrap(),
            None => self.output.extend(bytes),
        }
    }

    pub fn send_close_notify(&mut self) {
        self.tls.iter_mut().for_each(|tls| tls.send_close_notify());
    }

    pub fn is_handshaking(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.is_handshaking())
    }

    pub fn take_output(&mut self) -> Vec<u8> {
        while let Some(tls) = self.tls.as_mut().filter(|tls| tls.wants_write()) {
            tls.write_tls(&mut self.output).unwrap();
        }
        std::mem::take(&mut self.output)
    }

    pub fn receive(&mut self, mut bytes: &[u8]) {
        let mut end = None;
        match &mut self.tls {
            None => self.input.extend(bytes),
            Some(tls) => {
                while !bytes.is_empty() && end.is_none() {
                    assert!(tls.read_tls(&mut bytes).unwrap() > 0, "bytes behind close_notify");
                    end = match tls.process_new_packets() {
                        Ok(state) => state.peer_has_closed().then_some(Carried::CloseNotify),
                        Err(error) => Some(Carried::TlsFailed(error.to_string())),
                    };
                    tls.reader().read_to_end(&mut self.input).ok();
                }
            }
        }
        let mut taken = 0;
        while let Some((len, next)) = self.parse(&self.input[taken..]) {
            self.is_upgraded |= matches!(next, Carried::Http(_));
            self.carried.push_back(next);
            taken += len;
        }
        self.input.drain(..taken);
        self.carried.extend(end);
    }

    fn parse(&self, input: &[u8]) -> Option<(usize, Carried)> {
        if !self.stack.websocket {
            return (!input.is_empty()).then(|| (input.len(), Carried::Bytes(input.to_vec())));
        } else if !self.is_upgraded {
            let head = input.windows(4).position(|end| end == b"\r\n\r\n")? + 4;
            let len = if input.starts_with(b"HTTP/1.1 101") { head } else { input.len() };
            return Some((len, Carried::Http(String::from_utf8(input[..len].to_vec()).unwrap())));
        }
        let (start, len) = match *input {
            [_, len @ 0..=125, ..] => (2, len.into()),
            [_, 126, high, low, ..] => (4, u16::from_be_bytes([high, low]).into()),
            [_, 127, ref rest @ ..] => (10, u64::from_be_bytes(*rest.first_chunk()?) as usize),
            [_, 128..=255, ..] => panic!("a server's frame is masked"),
            _ => return None,
        };
        let least = match start {
            2 => 0,
            4 => 126,
            _ => 0x10000,
        };
        assert!(len >= least, "a length of {len} is not in its shortest form");
        let payload = input.get(start..start + len)?.to_vec();
        let next = match input[0] ^ FINAL {
            BINARY => Carried::Bytes(payload),
            TEXT => Carried::Text(String::from_utf8(payload).unwrap()),
            WS_PING => Carried::Ping,
            WS_PONG => Carried::Pong(payload),
            CLOSE => {
                str::from_utf8(&payload[2..]).unwrap();
                Carried::Close(u16::from_be_bytes([payload[0], payload[1]]))
            }
            _ => panic!("a frame begins with {:#x}", input[0]),
        };
        Some((start + len, next))
    }
}
