//! The native wire, read and written without the codec under test.

pub const HEADER: usize = 12;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    pub opcode: u16,
    pub status: u16,
    pub rpc: u32,
    pub payload: Vec<u8>,
}

/// What follows the last whole frame of a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tail {
    Empty,
    Unfinished,
    BadLength,
}

impl Frame {
    pub fn size(&self) -> usize {
        HEADER + self.payload.len()
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let length = (self.size() as u32 - 4).to_le_bytes();
        let (opcode, status) = (self.opcode.to_le_bytes(), self.status.to_le_bytes());
        [&length[..], &opcode, &status, &self.rpc.to_le_bytes(), &self.payload].concat()
    }
}

pub fn split(mut stream: &[u8], max_size: usize) -> (Vec<Frame>, Tail) {
    let number = |bytes: &[u8]| bytes.iter().rfold(0, |sum, &byte| sum << 8 | u32::from(byte));
    let mut frames = Vec::new();
    while stream.len() >= 4 {
        let size = number(&stream[..4]) as usize + 4;
        if !(HEADER..=max_size).contains(&size) {
            return (frames, Tail::BadLength);
        }
        let Some((frame, rest)) = stream.split_at_checked(size) else { break };
        frames.push(Frame {
            opcode: number(&frame[4..6]) as u16,
            status: number(&frame[6..8]) as u16,
            rpc: number(&frame[8..HEADER]),
            payload: frame[HEADER..].to_vec(),
        });
        stream = rest;
    }
    (frames, if stream.is_empty() { Tail::Empty } else { Tail::Unfinished })
}
