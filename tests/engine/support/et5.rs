//! A client of ET 5's wire that spells its bytes out, with no protobuf library.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value > 127 {
        bytes.push(128 + (value % 128) as u8);
        value /= 128;
    }
    [bytes, vec![value as u8]].concat()
}

pub fn int(field: u32, value: i64) -> Vec<u8> {
    [varint(u64::from(field) * 8), varint(value.cast_unsigned())].concat()
}

pub fn bytes(field: u32, content: impl AsRef<[u8]>) -> Vec<u8> {
    let content = content.as_ref();
    [&varint(u64::from(field) * 8 + 2), &varint(content.len() as u64), content].concat()
}

pub fn frame(opcode: u16, fields: &[Vec<u8>]) -> Vec<u8> {
    let body = fields.concat();
    let length = u16::try_from(2 + body.len()).unwrap();
    [&length.to_le_bytes()[..], &opcode.to_le_bytes(), &body].concat()
}

/// Checks a frame up to its last field, a text whose wording no test depends on.
#[track_caller]
pub fn assert_error(found: &[u8], opcode: u16, fields: &[Vec<u8>], text_field: u32) {
    let text_key = varint(u64::from(text_field) * 8 + 2);
    let start = [&frame(opcode, fields)[2..], &text_key].concat();
    assert!(
        found[2..].starts_with(&start),
        "{:02x?} lacks {start:02x?}",
        &found[..found.len().min(40)]
    );
}

pub struct Peer(TcpStream);

impl Peer {
    pub fn connect(gate: SocketAddr) -> Self {
        let stream = TcpStream::connect(gate).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Self(stream)
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).unwrap();
    }

    /// A whole frame, or nothing at the end of the stream.
    pub fn read(&mut self) -> Vec<u8> {
        let mut frame = Vec::new();
        if (&self.0).take(2).read_to_end(&mut frame).unwrap() > 0 {
            frame.resize(2 + usize::from(u16::from_le_bytes([frame[0], frame[1]])), 0);
            self.0.read_exact(&mut frame[2..]).unwrap();
        }
        frame
    }

    pub fn ask(&mut self, opcode: u16, fields: &[Vec<u8>]) -> Vec<u8> {
        self.write(&frame(opcode, fields));
        self.read()
    }
}
