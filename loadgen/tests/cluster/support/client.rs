//! A blocking client of the demo world.

use super::{PATIENCE, wait_until};
use bytes::{Buf, BufMut, Bytes};
use std::collections::BTreeMap;
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};

#[derive(Clone, Copy, Debug)]
pub enum Status {
    Ok = 0,
    NotFound = 4,
    OutcomeUnknown = 9,
    MoveFailed = 11,
}

#[derive(Clone, Copy, Debug)]
pub enum Op {
    Login {
        id: u64,
    },
    Step {
        value: u64,
    },
    Stats,
    Move {
        node: u32,
    },
    Relay {
        target: u64,
    },
    Heard {
        source: u64,
    },
    Quit,
    Timer {
        millis: u32,
    },
    Stall {
        millis: u32,
    },
    /// Has the player call this one.
    Ask {
        id: u64,
    },
}

impl Op {
    fn encode(self) -> (u16, Vec<u8>) {
        match self {
            Self::Login { id } => (2, id.to_le_bytes().into()),
            Self::Step { value } => (4, value.to_le_bytes().into()),
            Self::Stats => (5, Vec::new()),
            Self::Move { node } => (6, [node.to_le_bytes(), [0; 4]].concat()),
            Self::Relay { target } => (8, [target, 1].map(u64::to_le_bytes).concat()),
            Self::Heard { source } => (9, source.to_le_bytes().into()),
            Self::Quit => (10, Vec::new()),
            Self::Timer { millis } => (17, [&millis.to_le_bytes()[..], &[0; 8]].concat()),
            Self::Stall { millis } => (13, millis.to_le_bytes().into()),
            Self::Ask { id } => (14, id.to_le_bytes().into()),
        }
    }
}

#[derive(Debug)]
pub struct Reply {
    status: u16,
    pub payload: Bytes,
}

impl Reply {
    pub fn is(&self, status: Status) -> bool {
        self.status == status as u16
    }

    #[track_caller]
    pub fn expect(self, status: Status) -> Bytes {
        assert!(self.is(status), "expected {status:?}, got {self:?}");
        self.payload
    }
}

pub struct Client {
    stream: BufReader<TcpStream>,
    last_rpc: u32,
    /// Replies that overtook the one that was awaited.
    early: BTreeMap<u32, Reply>,
}

impl Client {
    pub fn connect(gate: SocketAddr) -> Self {
        let stream = TcpStream::connect(gate).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self { stream: BufReader::new(stream), last_rpc: 0, early: BTreeMap::new() }
    }

    /// Sends them in one write, and returns their rpc ids.
    pub fn send<const N: usize>(&mut self, ops: [Op; N]) -> [u32; N] {
        let mut frames = Vec::new();
        let rpcs = ops.map(Op::encode).map(|(opcode, payload)| {
            self.last_rpc += 1;
            frames.put_u32_le(8 + payload.len() as u32);
            frames.put_u16_le(opcode);
            frames.put_u16_le(0);
            frames.put_u32_le(self.last_rpc);
            frames.extend(payload);
            self.last_rpc
        });
        self.stream.get_mut().write_all(&frames).unwrap();
        rpcs
    }

    /// `None` if the gate closes the session first.
    #[track_caller]
    pub fn reply_or_close(&mut self, rpc: u32) -> Option<Reply> {
        while !self.early.contains_key(&rpc) {
            let mut frame = match self.read_frame() {
                Ok(frame) => frame,
                Err(error) if error.kind() == ErrorKind::WouldBlock => panic!("no reply came"),
                Err(_) => return None,
            };
            let (_opcode, status) = (frame.get_u16_le(), frame.get_u16_le());
            let repeated = self.early.insert(frame.get_u32_le(), Reply { status, payload: frame });
            assert!(repeated.is_none(), "a request was answered twice");
        }
        self.early.remove(&rpc)
    }

    #[track_caller]
    pub fn reply(&mut self, rpc: u32) -> Reply {
        let reply = self.reply_or_close(rpc);
        reply.unwrap_or_else(|| panic!("the session was closed: {:?}", self.early.get(&0)))
    }

    fn read_frame(&mut self) -> io::Result<Bytes> {
        let mut length = [0; 4];
        self.stream.read_exact(&mut length)?;
        let mut frame = vec![0; u32::from_le_bytes(length) as usize];
        self.stream.read_exact(&mut frame).map(|()| frame.into())
    }

    #[track_caller]
    pub fn call(&mut self, op: Op) -> Reply {
        let [rpc] = self.send([op]);
        self.reply(rpc)
    }

    #[track_caller]
    pub fn login(&mut self, id: u64) {
        self.call(Op::Login { id }).expect(Status::Ok);
    }

    /// Returns how many steps the player has taken, this one included.
    #[track_caller]
    pub fn step(&mut self) -> u64 {
        self.call(Op::Step { value: 1 }).expect(Status::Ok).get_u64_le()
    }

    /// The node that the player is on.
    #[track_caller]
    pub fn node(&mut self) -> u32 {
        self.call(Op::Stats).expect(Status::Ok).slice(16..).get_u32_le()
    }

    /// On a busy machine a move may miss its deadline, so this tries again.
    #[track_caller]
    pub fn move_to(&mut self, node: u32) {
        wait_until("the move succeeds", || {
            let reply = self.call(Op::Move { node });
            assert!(reply.is(Status::Ok) || reply.is(Status::MoveFailed), "{reply:?}");
            reply.is(Status::Ok)
        });
        assert_eq!(self.node(), node);
    }
}
