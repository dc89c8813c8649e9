//! Makes each connection's layers.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use super::flags::TransportFlags;
use super::stack::Stack;
use super::tls::Trust;
use super::websocket::WebSocket;
use crate::serve::Codec;

/// The block that RFC 2544 reserves for benchmarks. Its addresses appear only in PROXY headers.
const CLAIMED_BLOCK: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 0);
const CLAIMED_PORT: u16 = 50_000;
/// The signature, the command PROXY, TCP over IPv4, and the length of the addresses.
const PROXY_V2_START: &[u8] = b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c";

pub struct Dialer {
    proxy_protocol: bool,
    trust: Option<Trust>,
    /// The wire inside the WebSocket.
    websocket: Option<Codec>,
}

impl Dialer {
    pub fn for_target(
        flags: &TransportFlags,
        codec: Codec,
        target: SocketAddr,
    ) -> anyhow::Result<Self> {
        let name = flags.tls_name.clone().unwrap_or(target.ip().into());
        let trust = flags.tls_ca.as_ref().map(|file| Trust::read(file, name));
        Ok(Self::new(flags, codec, trust.transpose()?))
    }

    pub(super) fn new(transport: &TransportFlags, codec: Codec, trust: Option<Trust>) -> Self {
        let websocket = transport.websocket.then_some(codec);
        Self { proxy_protocol: transport.proxy_protocol, trust, websocket }
    }

    /// Whether replies still come after the client's goodbye. A WebSocket's ends both directions.
    pub fn can_half_close(&self) -> bool {
        self.websocket.is_none()
    }

    /// Where that player's PROXY header says that it is.
    pub fn claimed_address(&self, index: usize) -> Option<Ipv4Addr> {
        self.proxy_protocol.then(|| Ipv4Addr::from_bits(CLAIMED_BLOCK.to_bits() + 1 + index as u32))
    }

    /// `None` for plain TCP.
    pub fn stack(&self, index: usize, gate: SocketAddr) -> io::Result<Option<Box<Stack>>> {
        let header = self.claimed_address(index).map(|from| proxy_header(index, from, gate.port()));
        let tls = self.trust.as_ref().map(Trust::connect).transpose()?;
        let websocket = self.websocket.map(|codec| WebSocket::start(&self.host(gate), codec));
        let websocket = websocket.transpose()?;
        let is_layered = header.is_some() || tls.is_some() || websocket.is_some();
        Ok(is_layered
            .then(|| Box::new(Stack { sealed: header.unwrap_or_default(), tls, websocket })))
    }

    /// A balancer may route by it.
    fn host(&self, gate: SocketAddr) -> String {
        let name = self.trust.as_ref().and_then(Trust::host_name);
        name.map_or_else(|| gate.to_string(), |name| format!("{name}:{}", gate.port()))
    }
}

fn proxy_header(index: usize, from: Ipv4Addr, port: u16) -> Vec<u8> {
    let to = Ipv4Addr::LOCALHOST;
    if index.is_multiple_of(2) {
        return format!("PROXY TCP4 {from} {to} {CLAIMED_PORT} {port}\r\n").into_bytes();
    }
    let ports = [CLAIMED_PORT, port].map(u16::to_be_bytes);
    [PROXY_V2_START, &from.octets(), &to.octets(), ports.as_flattened()].concat()
}
