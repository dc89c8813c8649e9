//! A client of the native wire, written apart from the engine's own codec.

use super::{LOGIN, PATIENCE, Status};
use std::io::{BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

pub fn request(opcode: u16, rpc: u32, payload: &[u8]) -> Vec<u8> {
    let length = 8 + payload.len() as u32;
    [&length.to_le_bytes()[..], &opcode.to_le_bytes(), &[0, 0], &rpc.to_le_bytes(), payload]
        .concat()
}

/// An error's reason is left out, so that no test depends on its wording.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    pub opcode: u16,
    pub rpc: u32,
    pub body: Result<Vec<u8>, u16>,
}

impl Frame {
    pub fn reply(opcode: u16, rpc: u32, payload: &[u8]) -> Self {
        Self { opcode, rpc, body: Ok(payload.to_vec()) }
    }

    pub fn error(opcode: u16, rpc: u32, status: Status) -> Self {
        Self { opcode, rpc, body: Err(status as u16) }
    }

    pub fn close(status: Status) -> Self {
        Self::error(0, 0, status)
    }

    /// `None` at the end of the stream.
    pub fn read(from: &mut impl Read) -> Option<Self> {
        let mut head = [0; 12];
        if from.read(&mut head[..1]).unwrap() == 0 {
            return None;
        }
        from.read_exact(&mut head[1..]).unwrap();
        let short = |at: usize| u16::from_le_bytes([head[at], head[at + 1]]);
        let long = |at: usize| u32::from_le_bytes(head[at..at + 4].try_into().unwrap());
        let mut payload = vec![0; long(0) as usize - 8];
        from.read_exact(&mut payload).unwrap();
        let body = if short(6) == 0 { Ok(payload) } else { Err(short(6)) };
        Some(Self { opcode: short(4), rpc: long(8), body })
    }
}

pub struct Client(BufReader<TcpStream>);

impl Client {
    pub fn connect(gate: SocketAddr) -> Self {
        let stream = TcpStream::connect(gate).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(stream))
    }

    pub fn login(gate: SocketAddr, id: u64) -> Self {
        let mut client = Self::connect(gate);
        assert_eq!(client.ask(LOGIN, 1, &id.to_le_bytes()), Frame::reply(LOGIN, 1, &[]));
        client
    }

    pub fn socket(&self) -> &TcpStream {
        self.0.get_ref()
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.socket().write_all(bytes).unwrap();
    }

    pub fn read(&mut self) -> Option<Frame> {
        Frame::read(&mut self.0)
    }

    pub fn ask(&mut self, opcode: u16, rpc: u32, payload: &[u8]) -> Frame {
        self.write(&request(opcode, rpc, payload));
        self.read().expect("the gate closed the session")
    }
}
