//! A client of a world's gate.

use super::scene::Scene;
use crate::gate::{
    Bytes, Codec, Decode, Decoded, Encode, Header, Native, Outgoing, Refusal, Status,
};
use crate::simulation::Client;
use std::any::type_name;
use std::collections::VecDeque;
use std::rc::Rc;

/// One connection to a gate, from [`World::connect`](super::World::connect). Dropping it closes the
/// connection, after what it has sent.
///
/// The typed methods speak the [`Native`] wire. For any other codec, and for a gate with PROXY, TLS or
/// WebSocket, use [`write`](Self::write) and [`read`](Self::read) alone.
///
/// It reads as fast as the gate writes, and keeps it all until the test takes it. A method that waits runs
/// the world, and panics as that does. So does one that gets a payload which is not of the type asked for.
#[derive(derive_more::Debug)]
#[debug("TestClient {{ .. }}")]
pub struct TestClient {
    scene: Rc<Scene>,
    socket: Client,
    has_layers: bool,
    input: Vec<u8>,
    frames: VecDeque<ArrivedFrame>,
    last_rpc: u32,
    /// What the gate has given as its reason to close.
    cause: Option<Refusal>,
}

struct ArrivedFrame {
    header: Header,
    body: Result<Bytes, Refusal>,
}

impl TestClient {
    pub(super) fn new(scene: Rc<Scene>, socket: Client, has_layers: bool) -> Self {
        let (input, frames, last_rpc, cause) = Default::default();
        Self { scene, socket, has_layers, input, frames, last_rpc, cause }
    }

    /// Sends a request, and waits for its reply. See [`reply`](Self::reply).
    #[track_caller]
    pub fn call<R: Decode>(&mut self, opcode: u16, request: impl Encode) -> Result<R, Refusal> {
        let rpc = self.request(opcode, request);
        self.reply(rpc)
    }

    /// Sends a request without waiting, so that it can race something else. Returns its rpc id.
    #[track_caller]
    pub fn request(&mut self, opcode: u16, request: impl Encode) -> u32 {
        self.last_rpc += 1;
        self.write_frame(Header::new(opcode, Some(self.last_rpc.into())), &request);
        self.last_rpc
    }

    /// Waits for the reply to a [`request`](Self::request).
    ///
    /// A refusal with a game's own code has the status `Denied`. If the connection ends first, the
    /// error is that of [`closed`](Self::closed).
    #[track_caller]
    pub fn reply<R: Decode>(&mut self, rpc: u32) -> Result<R, Refusal> {
        self.take(&format!("the reply to request {rpc}"), |header| header.rpc == Some(rpc.into()))
    }

    /// Sends a one-way message.
    #[track_caller]
    pub fn send(&mut self, opcode: u16, message: impl Encode) {
        self.write_frame(Header::new(opcode, None), &message);
    }

    /// Takes the oldest push with this opcode, and waits for one if need be. If the connection ends first,
    /// the error is that of [`closed`](Self::closed).
    #[track_caller]
    pub fn push<T: Decode>(&mut self, opcode: u16) -> Result<T, Refusal> {
        let wanted = Header::new(opcode, None);
        self.take(&format!("a push with opcode {opcode}"), |header| header == wanted)
    }

    /// Takes all pushes with this opcode that have come so far. It does not wait.
    #[track_caller]
    pub fn pushes<T: Decode>(&mut self, opcode: u16) -> Vec<T> {
        self.receive_frames();
        let mut pushes = Vec::new();
        for frame in std::mem::take(&mut self.frames) {
            match frame.body {
                Ok(body) if frame.header == Header::new(opcode, None) => pushes.push(decode(body)),
                _ => self.frames.push_back(frame),
            }
        }
        pushes
    }

    /// Waits until the connection has ended, and gives the gate's reason. With none, as when its node
    /// was killed, the status is `OutcomeUnknown`.
    #[track_caller]
    pub fn closed(&mut self) -> Refusal {
        let has_ended = |this: &mut Self| (!this.receive_frames()).then_some(());
        self.scene.clone().wait("the end of the connection", || has_ended(self));
        let unexplained = || Refusal::new(Status::OutcomeUnknown, "the connection has ended");
        self.cause.clone().unwrap_or_else(unexplained)
    }

    /// Sends bytes as they are.
    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.scene.nodes_mut().network.client_write(self.socket, bytes.as_ref());
    }

    /// Waits for some bytes, and takes all that have come. Gives none once the connection has ended.
    #[track_caller]
    pub fn read(&mut self) -> Vec<u8> {
        let has_news = |this: &mut Self| (!this.receive() || !this.input.is_empty()).then_some(());
        self.scene.clone().wait("a byte from the gate", || has_news(self));
        std::mem::take(&mut self.input)
    }

    #[track_caller]
    fn write_frame(&mut self, header: Header, body: &dyn Encode) {
        assert!(!self.has_layers, "typed requests need a gate without PROXY, TLS and WebSocket");
        let mut bytes = Vec::new();
        // A request has the form of a reply.
        Native.encode(Outgoing::Reply(header, body), &mut bytes).expect("it fits in a frame");
        self.write(bytes);
    }

    #[track_caller]
    fn take<T: Decode>(
        &mut self,
        awaited: &str,
        is_wanted: impl Fn(Header) -> bool,
    ) -> Result<T, Refusal> {
        let mut searched = 0;
        let found = self.scene.clone().wait(awaited, || {
            let is_open = self.receive_frames();
            let at = (searched..self.frames.len()).find(|&at| is_wanted(self.frames[at].header));
            searched = self.frames.len();
            (at.is_some() || !is_open).then_some(at)
        });
        match found.and_then(|at| self.frames.remove(at)) {
            Some(frame) => Ok(decode(frame.body?)),
            None => Err(self.closed()),
        }
    }

    /// Returns false if nothing will follow.
    fn receive(&mut self) -> bool {
        self.scene.nodes_mut().network.client_read(self.socket, &mut self.input)
    }

    fn receive_frames(&mut self) -> bool {
        let (is_open, mut start) = (self.receive(), 0);
        while let Decoded::Frame { header, payload, len } =
            Native.decode(&self.input[start..], 0).expect("the gate speaks the native wire")
        {
            let frame = &self.input[start..start + len];
            start += len;
            let body = match u16::from_le_bytes([frame[6], frame[7]]) {
                0 => Ok(Bytes::copy_from_slice(&frame[payload])),
                status => Err(refusal(status, &frame[payload])),
            };
            match body {
                Err(cause) if header.rpc.is_none() => self.cause = Some(cause),
                body => self.frames.push_back(ArrivedFrame { header, body }),
            }
        }
        self.input.drain(..start);
        is_open
    }
}

fn refusal(status: u16, reason: &[u8]) -> Refusal {
    let reason = String::from_utf8_lossy(reason).into_owned();
    match Status::try_from(status) {
        Ok(status) => Refusal::new(status, reason),
        Err(code) => Refusal::new(Status::Denied, reason).with_code(code.into()),
    }
}

#[track_caller]
fn decode<T: Decode>(payload: Bytes) -> T {
    match T::decode(payload) {
        Ok(value) => value,
        Err(cause) => panic!("the gate has sent no `{}`: {}", type_name::<T>(), cause.reason()),
    }
}

impl Drop for TestClient {
    fn drop(&mut self) {
        if !self.scene.is_busy() {
            self.scene.nodes_mut().network.hang_up(self.socket);
        }
    }
}
