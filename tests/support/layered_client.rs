//! A client of the native wire on a real socket, over any layers.

use super::{Carried, ClientLayers, Frame, LOGIN, PATIENCE, Stack, request};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

pub struct LayeredClient {
    pub socket: TcpStream,
    pub layers: ClientLayers,
    stream: Vec<u8>,
    /// All that was carried beside the frames.
    pub aside: Vec<Carried>,
}

impl LayeredClient {
    pub fn connect(gate: SocketAddr, stack: Stack) -> Self {
        Self::over(gate, ClientLayers::new(stack, ([192, 0, 2, 1], 5000).into()))
    }

    pub fn over(gate: SocketAddr, layers: ClientLayers) -> Self {
        let socket = TcpStream::connect(gate).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Self { socket, layers, stream: Vec::new(), aside: Vec::new() }
    }

    pub fn login(gate: SocketAddr, stack: Stack, id: u64) -> Self {
        let mut client = Self::connect(gate, stack);
        assert_eq!(client.ask(LOGIN, 1, &id.to_le_bytes()), Frame::reply(LOGIN, 1, &[]));
        client
    }

    pub fn flush(&mut self) {
        loop {
            self.socket.write_all(&self.layers.take_output()).unwrap();
            if !self.layers.is_handshaking() || !self.layers.carried.is_empty() || !self.fill() {
                return;
            }
        }
    }

    /// Returns false at the end of the stream.
    fn fill(&mut self) -> bool {
        let mut buffer = vec![0; 64 << 10];
        let len = self.socket.read(&mut buffer).unwrap();
        self.layers.receive(&buffer[..len]);
        len > 0
    }

    pub fn send(&mut self, frames: impl IntoIterator<Item = Vec<u8>>) {
        frames.into_iter().for_each(|frame| self.layers.send(&frame));
        self.flush();
    }

    pub fn send_raw(&mut self, bytes: &[u8]) {
        self.layers.send_raw(bytes);
        self.flush();
    }

    pub fn next(&mut self) -> Option<Carried> {
        while self.layers.carried.is_empty() && self.fill() {}
        self.layers.carried.pop_front()
    }

    /// All that comes until the end of the stream, after an upgrade's answer.
    pub fn rest(&mut self) -> Vec<Carried> {
        let is_upgrade = |it: &Carried| matches!(it, Carried::Http(text) if text.contains(" 101 "));
        std::iter::from_fn(|| self.next()).filter(|it| !is_upgrade(it)).collect()
    }

    pub fn read(&mut self) -> Option<Frame> {
        loop {
            let len = self.stream.first_chunk().map(|len| 4 + u32::from_le_bytes(*len) as usize);
            if let Some(len) = len.filter(|&len| len <= self.stream.len()) {
                return Frame::read(&mut self.stream.drain(..len).as_slice());
            }
            match self.next()? {
                Carried::Bytes(bytes) if self.layers.stack.websocket => {
                    let mut message = &bytes[..];
                    let frame = Frame::read(&mut message);
                    assert!(message.is_empty(), "a message holds more than a frame");
                    return frame;
                }
                Carried::Bytes(bytes) => self.stream.extend(bytes),
                Carried::Http(_) => {}
                other => self.aside.push(other),
            }
        }
    }

    pub fn ask(&mut self, opcode: u16, rpc: u32, payload: &[u8]) -> Frame {
        self.send([request(opcode, rpc, payload)]);
        self.read().expect("the gate closed the session")
    }
}
