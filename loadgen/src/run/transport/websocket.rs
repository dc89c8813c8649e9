//! The client's end of a WebSocket, in which each message must hold exactly one frame.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};

use anyhow::{Context, anyhow, bail, ensure};
use bytes::Buf;
use tungstenite::client::client_with_config;
use tungstenite::handshake::client::{ClientHandshake, Response};
use tungstenite::handshake::{HandshakeError, MidHandshake};
use tungstenite::protocol::WebSocketConfig;
use tungstenite::{Error, Message};

use super::closed::Closed;
use crate::run::wire::MAX_PAYLOAD_BYTES;
use crate::serve::Codec;

/// Each of up to 10,000 connections has such a buffer.
const READ_BYTES: usize = 4 << 10;

type Upgrade = ClientHandshake<Pipe>;
type Open = tungstenite::WebSocket<Pipe>;

pub struct WebSocket {
    codec: Codec,
    state: State,
}

enum State {
    Upgrading(MidHandshake<Upgrade>),
    Open(Open),
    Failed,
}

impl WebSocket {
    pub fn start(host: &str, codec: Codec) -> io::Result<Self> {
        let config = WebSocketConfig::default()
            .read_buffer_size(READ_BYTES)
            .max_frame_size(Some(2 * MAX_PAYLOAD_BYTES))
            .max_message_size(Some(2 * MAX_PAYLOAD_BYTES));
        let step = client_with_config(format!("ws://{host}/"), Pipe::default(), Some(config));
        Ok(Self { codec, state: State::after(step).map_err(io::Error::other)? })
    }

    pub fn is_open(&self) -> bool {
        matches!(self.state, State::Open(_))
    }

    /// Once it is open, it takes all `frames`. Returns its output, for the caller to empty.
    pub fn wrap(&mut self, frames: &mut Vec<u8>, last: bool) -> anyhow::Result<&mut Vec<u8>> {
        if let State::Open(open) = &mut self.state {
            let mut rest = frames.as_slice();
            while !rest.is_empty() {
                open.write(Message::binary(take_message(self.codec, &mut rest).to_vec()))?;
            }
            frames.clear();
            if last { open.close(None) } else { open.flush() }?;
        }
        Ok(&mut self.state.pipe()?.output)
    }

    pub fn unwrap(&mut self, bytes: &[u8], frames: &mut Vec<u8>) -> anyhow::Result<()> {
        self.state.pipe()?.input.extend(bytes);
        if !self.is_open()
            && let State::Upgrading(upgrade) = std::mem::replace(&mut self.state, State::Failed)
        {
            self.state = State::after(upgrade.handshake())?;
        }
        let State::Open(open) = &mut self.state else { return Ok(()) };
        loop {
            match open.read() {
                Ok(Message::Binary(message)) => put_frame(self.codec, &message, frames)?,
                Ok(Message::Ping(_) | Message::Pong(_)) => {}
                Ok(Message::Close(close)) => bail!(Closed(close.map(|close| close.code.into()))),
                Ok(_) => bail!("the server sent a message that is not binary"),
                Err(Error::Io(error)) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                Err(error) => bail!("the WebSocket failed: {error}"),
            }
        }
    }
}

impl State {
    fn after(step: Result<(Open, Response), HandshakeError<Upgrade>>) -> anyhow::Result<Self> {
        match step {
            Ok((open, _)) => Ok(Self::Open(open)),
            Err(HandshakeError::Interrupted(upgrade)) => Ok(Self::Upgrading(upgrade)),
            Err(HandshakeError::Failure(error)) => {
                Err(anyhow!("the upgrade to a WebSocket failed: {error}"))
            }
        }
    }

    fn pipe(&mut self) -> anyhow::Result<&mut Pipe> {
        match self {
            Self::Upgrading(upgrade) => Ok(upgrade.get_mut().get_mut()),
            Self::Open(open) => Ok(open.get_mut()),
            Self::Failed => bail!("the upgrade to a WebSocket failed"),
        }
    }
}

/// A native message keeps its frame's length field, and ET's leaves it out.
fn take_message<'a>(codec: Codec, frames: &mut &'a [u8]) -> &'a [u8] {
    let length = match codec {
        Codec::Native => size_of::<u32>() + { *frames }.get_u32_le() as usize,
        Codec::Et5 => frames.get_u16_le().into(),
    };
    frames.split_off(..length).expect("the client queues whole frames")
}

fn put_frame(codec: Codec, message: &[u8], frames: &mut Vec<u8>) -> anyhow::Result<()> {
    match codec {
        Codec::Native => {
            let mut rest = message;
            let is_one = rest.try_get_u32_le().is_ok_and(|length| length as usize == rest.len());
            ensure!(is_one, "the server sent a message that is not exactly one frame");
        }
        Codec::Et5 => {
            let length = u16::try_from(message.len()).ok();
            let length = length.context("the server sent a message that is too long for ET")?;
            frames.extend_from_slice(&length.to_le_bytes());
        }
    }
    frames.extend_from_slice(message);
    Ok(())
}

/// Stands in for a nonblocking socket.
#[derive(Default)]
struct Pipe {
    input: VecDeque<u8>,
    output: Vec<u8>,
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.input.is_empty() {
            Err(ErrorKind::WouldBlock.into())
        } else {
            self.input.read(buffer)
        }
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.output.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
