//! The layers between a socket and a codec: a PROXY header, then TLS, then WebSocket.
//!
//! A [`Transport`] pulls bytes from whatever its caller gives it, and knows no socket, thread or clock.

// Each layer uses some of what is shared here.
#![cfg_attr(not(all(feature = "tls", feature = "websocket")), allow(dead_code))]

mod absent;
mod backlog;
pub mod messages;
#[cfg(feature = "proxy-protocol")]
mod proxy;
#[cfg(feature = "tls")]
mod tls;
#[cfg(feature = "websocket")]
mod websocket;

#[cfg(not(feature = "proxy-protocol"))]
use absent::proxy;
#[cfg(not(feature = "tls"))]
use absent::tls;
#[cfg(not(feature = "websocket"))]
use absent::websocket;

pub use tls::{HandshakeStep, TlsClient, TlsSettings};
pub use websocket::UpgradeRequest;

use crate::wire::{Refusal, Status};
use backlog::ByteBacklog;
use std::io::{self, IoSlice, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use tls::Tls;
use websocket::WebSocket;

/// Reads once. Gives nothing if there is nothing yet, and zero at the end of the stream.
pub type Source<'a> = dyn FnMut(&mut [u8]) -> io::Result<Option<usize>> + 'a;

/// The layers that a gate has.
#[derive(Clone, Default)]
pub struct Layers {
    pub proxy_protocol: bool,
    pub tls: Option<TlsSettings>,
    pub websocket: bool,
    /// The foreign pages that may connect with cookies.
    pub origins: Vec<String>,
}

impl Layers {
    pub fn are_none(&self) -> bool {
        !self.proxy_protocol && self.tls.is_none() && !self.websocket
    }

    /// Whether a frame is a message, and not a part of a stream.
    #[inline(always)]
    pub fn has_messages(&self) -> bool {
        cfg!(feature = "websocket") && self.websocket
    }
}

/// What one read may use.
pub struct ReadContext<'a> {
    pub layers: &'a Layers,
    pub max_frame_bytes: usize,
    /// The shard's room for bytes that are still encrypted.
    pub scratch: &'a mut Vec<u8>,
    /// The session's output, for the layers' own answers.
    pub answers: &'a mut Vec<u8>,
    /// A PROXY header replaces it.
    pub peer: &'a mut SocketAddr,
}

/// What a WebSocket must know to judge its client.
pub struct Rules<'a> {
    pub layers: &'a Layers,
    pub max_frame_bytes: usize,
    pub has_certificate: bool,
}

/// Why no more input will come.
#[derive(Clone, Debug)]
pub enum InputEnd {
    /// The socket has no more.
    Stream,
    /// The client has said so within a layer, or has only asked whether the gate is there.
    Orderly,
    /// The client has broken a layer's rules.
    Broken(Refusal),
}

impl InputEnd {
    fn broken(reason: impl Into<std::borrow::Cow<'static, str>>) -> Self {
        Self::Broken(Refusal::new(Status::BadFrame, reason))
    }
}

/// One connection's way through the layers.
pub struct Transport {
    lower: LowerLayers,
    websocket: Option<WebSocket>,
    /// The output has a gap, so nothing more can be said.
    is_torn: bool,
}

/// Those that carry a stream of bytes.
struct LowerLayers {
    /// From the socket, and not yet taken by a layer.
    raw: ByteBacklog,
    awaits_proxy_header: bool,
    tls: Option<Tls>,
    end: Option<InputEnd>,
}

impl Transport {
    pub fn new(layers: &Layers) -> Self {
        let (awaits_proxy_header, tls) = (layers.proxy_protocol, layers.tls.as_ref().map(Tls::new));
        let websocket = layers.websocket.then(WebSocket::new);
        Self {
            lower: LowerLayers { raw: ByteBacklog::default(), awaits_proxy_header, tls, end: None },
            websocket,
            is_torn: false,
        }
    }

    /// Puts the codec's next input at the start of `into`, and returns how much. Only a socket's failure
    /// is an error: for a client's, see [`Transport::input_end`].
    pub fn read(
        &mut self,
        reading: ReadContext<'_>,
        socket: &mut Source<'_>,
        into: &mut [u8],
    ) -> io::Result<usize> {
        let ReadContext { layers, max_frame_bytes, scratch, answers, peer } = reading;
        let lower = &mut self.lower;
        let Some(websocket) = &mut self.websocket else {
            return lower.read(socket, scratch, peer, into);
        };
        let has_certificate = lower.tls.as_ref().is_some_and(Tls::has_client_certificate);
        let rules = Rules { layers, max_frame_bytes, has_certificate };
        websocket.read(&rules, &mut |into| lower.read(socket, scratch, peer, into), answers, into)
    }

    /// Whether a read would find something, even if the socket has nothing.
    pub fn has_backlog(&self) -> bool {
        self.lower.has_backlog()
            || self.lower.end.is_some()
            || self.websocket.as_ref().is_some_and(WebSocket::has_backlog)
    }

    /// Comes once all before it has been read.
    pub fn input_end(&self) -> Option<&InputEnd> {
        let lower = || self.lower.end.as_ref().filter(|_| !self.lower.has_backlog());
        match &self.websocket {
            None => lower(),
            Some(websocket) => {
                websocket.input_end().or_else(|| lower().filter(|_| !websocket.has_backlog()))
            }
        }
    }

    /// Whether a handshake has yet to end.
    pub fn is_opening(&self) -> bool {
        self.lower.awaits_proxy_header || !self.is_open()
    }

    /// Whether a frame may be written.
    pub fn carries_frames(&self) -> bool {
        !self.is_torn && self.is_open()
    }

    fn is_open(&self) -> bool {
        self.lower.tls.as_ref().is_none_or(Tls::is_open)
            && self.websocket.as_ref().is_none_or(WebSocket::is_open)
    }

    /// Whether it holds the start of a message, which the codec has not seen.
    pub fn is_within_message(&self) -> bool {
        self.websocket.as_ref().is_some_and(WebSocket::is_within_message)
    }

    pub fn is_encrypted(&self) -> bool {
        self.lower.tls.is_some()
    }

    /// The costly part of a TLS handshake, for another thread. Read nothing until it has run, and
    /// [`Transport::end_step`] has been called.
    pub fn take_step(&mut self) -> Option<HandshakeStep> {
        let LowerLayers { raw, awaits_proxy_header, tls, end } = &mut self.lower;
        tls.as_mut().filter(|_| !*awaits_proxy_header && end.is_none())?.take_step(raw)
    }

    pub fn end_step(&mut self) {
        let LowerLayers { raw, tls, end, .. } = &mut self.lower;
        tls.iter_mut().for_each(|tls| tls.end_step(raw, end));
    }

    /// Encrypts as much of `pieces` as `socket` has room for, and a little more. Returns how much.
    /// `is_all` says that no other output waits.
    pub fn write_encrypted(
        &mut self,
        pieces: &mut [IoSlice<'_>],
        is_all: bool,
        socket: &mut dyn Write,
    ) -> io::Result<usize> {
        let tls = self.lower.tls.as_mut().expect("the caller has asked");
        tls.write(pieces, is_all, socket)
    }

    /// What it has encrypted, and the socket has not taken.
    pub fn unsent(&self) -> usize {
        self.lower.tls.as_ref().map_or(0, Tls::unsent)
    }

    pub fn has_pings(&self) -> bool {
        self.websocket.as_ref().is_some_and(WebSocket::is_open)
    }

    pub fn put_ping(&mut self, out: &mut Vec<u8>) {
        self.websocket.iter().for_each(|it| it.put_ping(out));
    }

    /// Appends what ends the output.
    pub fn put_close(&mut self, cause: Option<&Refusal>, out: &mut Vec<u8>) {
        let can_speak = !self.is_torn && self.lower.tls.as_ref().is_none_or(Tls::is_open);
        self.websocket.iter().filter(|_| can_speak).for_each(|it| it.put_close(cause, out));
        self.lower.tls.iter_mut().filter(|_| can_speak).for_each(Tls::end_output);
    }

    /// Output has been dropped, perhaps from within a frame.
    pub fn tear(&mut self) {
        self.is_torn = true;
    }

    pub fn discard_input(&mut self) {
        self.lower.raw = ByteBacklog::default();
        self.lower.tls.iter_mut().filter(|tls| tls.awaits_step()).for_each(Tls::abandon);
        self.websocket.iter_mut().for_each(WebSocket::discard_input);
    }

    /// Frees all that it holds. Nothing passes it afterwards.
    pub fn abandon(&mut self) {
        self.discard_input();
        self.tear();
        self.lower.tls.iter_mut().for_each(Tls::abandon);
    }

    pub fn buffer_bytes(&self) -> usize {
        self.lower.raw.capacity()
            + self.lower.tls.as_ref().map_or(0, Tls::buffer_bytes)
            + self.websocket.as_ref().map_or(0, WebSocket::buffer_bytes)
    }

    pub fn tls_client(&self) -> Option<TlsClient> {
        self.lower.tls.as_ref()?.client()
    }

    pub fn upgrade(&self) -> Option<Arc<UpgradeRequest>> {
        self.websocket.as_ref()?.request()
    }

    /// Only a login needs the request.
    pub fn forget_upgrade(&mut self) {
        self.websocket.iter_mut().for_each(WebSocket::forget_request);
    }
}

impl LowerLayers {
    fn has_backlog(&self) -> bool {
        match &self.tls {
            _ if self.awaits_proxy_header => false,
            Some(tls) => tls.has_plaintext() || (self.end.is_none() && !self.raw.is_empty()),
            None => !self.raw.is_empty(),
        }
    }

    fn read(
        &mut self,
        socket: &mut Source<'_>,
        scratch: &mut Vec<u8>,
        peer: &mut SocketAddr,
        into: &mut [u8],
    ) -> io::Result<usize> {
        let Self { raw, end, .. } = self;
        if self.awaits_proxy_header {
            let len = pull(socket, end, into)?;
            raw.append(&into[..len]);
            match proxy::parse(raw.rest()) {
                Ok(Some((len, client))) => {
                    (self.awaits_proxy_header, *peer) = (false, client.unwrap_or(*peer));
                    raw.consume(len);
                }
                Ok(None) => return Ok(0),
                Err(broken) => {
                    end.get_or_insert(broken);
                    return Ok(0);
                }
            }
        }
        match &mut self.tls {
            Some(tls) => tls.read(raw, socket, scratch, end, into),
            None if raw.is_empty() => pull(socket, end, into),
            None => Ok(raw.copy_to(into)),
        }
    }
}

fn pull(socket: &mut Source<'_>, end: &mut Option<InputEnd>, into: &mut [u8]) -> io::Result<usize> {
    let read = if end.is_none() { socket(into)? } else { None };
    if read == Some(0) {
        *end = Some(InputEnd::Stream);
    }
    Ok(read.unwrap_or(0))
}
