//! Echoes WebSocket messages as they came, text or binary, with a codec that adds no header.
//!
//! `cargo run --example websocket_echo -- 127.0.0.1:9001` serves until it is stopped.

use waypost::gate::{Bytes, Codec, Decoded, Gate, Header, MessageType, Outgoing, Refusal, Status};
use waypost::{Config, Engine};

const TEXT: u16 = 1;
const BINARY: u16 = 2;

/// A message's type is its opcode, and all of it is the payload.
struct Messages;

impl Codec for Messages {
    fn decode_message(&self, message: &[u8], kind: MessageType) -> Result<Decoded, Refusal> {
        let opcode = if kind == MessageType::Text { TEXT } else { BINARY };
        Ok(Decoded::frame(Header::unnumbered(opcode), 0..message.len(), message.len()))
    }

    fn encode_message(
        &self,
        frame: Outgoing<'_>,
        out: &mut Vec<u8>,
    ) -> Result<Option<MessageType>, Refusal> {
        let Outgoing::Reply(header, body) = frame else { return Ok(None) };
        body.encode(out);
        Ok(Some(if header.opcode == TEXT { MessageType::Text } else { MessageType::Binary }))
    }

    /// On a plain stream nothing would say where a frame ends.
    fn decode(&self, _: &[u8], _: usize) -> Result<Decoded, Refusal> {
        Err(Refusal::new(Status::BadFrame, "this wire needs WebSocket"))
    }

    fn encode(&self, _: Outgoing<'_>, _: &mut Vec<u8>) -> Result<(), Refusal> {
        Ok(())
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:9001".into());
    let mut config = Config::default();
    // The largest message of the Autobahn suite.
    config.max_frame_bytes = 16 << 20;
    let engine = Engine::builder().config(config).shards(1).start()?;
    let echo = |message: Bytes| message;
    let gate = Gate::new(Messages).answer(TEXT, echo).answer(BINARY, echo).websocket();
    println!("ws://{}", engine.listen(address, gate)?);
    loop {
        std::thread::park();
    }
}
