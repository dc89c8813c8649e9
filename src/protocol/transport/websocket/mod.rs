//! WebSocket, as RFC 6455 has it, without extensions.

mod reader;
mod upgrade;
mod utf8;

pub use upgrade::UpgradeRequest;

use super::backlog::ByteBacklog;
use super::messages::put_control;
use super::{InputEnd, Rules};
use crate::wire::{Refusal, Status};
use reader::FrameReader;
use std::io;
use std::sync::Arc;
use tungstenite::protocol::frame::coding::{CloseCode, Control, OpCode};

const MAX_REASON_BYTES: usize = 123;

pub struct WebSocket {
    /// The request while it arrives, and then what came behind it.
    early: ByteBacklog,
    stage: UpgradeStage,
    /// With its size.
    request: Option<(Arc<UpgradeRequest>, usize)>,
}

enum UpgradeStage {
    Awaited,
    Refused(InputEnd),
    Done(FrameReader),
}

impl WebSocket {
    pub fn new() -> Self {
        Self { early: ByteBacklog::default(), stage: UpgradeStage::Awaited, request: None }
    }

    fn reader(&self) -> Option<&FrameReader> {
        if let UpgradeStage::Done(reader) = &self.stage { Some(reader) } else { None }
    }

    pub fn is_open(&self) -> bool {
        self.reader().is_some()
    }

    pub fn has_backlog(&self) -> bool {
        self.reader().is_some_and(|it| it.has_backlog() || !self.early.is_empty())
    }

    pub fn is_within_message(&self) -> bool {
        self.reader().is_some_and(FrameReader::is_within_message)
    }

    pub fn input_end(&self) -> Option<&InputEnd> {
        match &self.stage {
            UpgradeStage::Awaited => None,
            UpgradeStage::Refused(end) => Some(end),
            UpgradeStage::Done(reader) => reader.input_end(),
        }
    }

    pub fn request(&self) -> Option<Arc<UpgradeRequest>> {
        Some(self.request.as_ref()?.0.clone())
    }

    pub fn forget_request(&mut self) {
        self.request = None;
    }

    pub fn buffer_bytes(&self) -> usize {
        let request = self.request.as_ref().map_or(0, |request| request.1);
        self.early.capacity() + request + self.reader().map_or(0, FrameReader::buffer_bytes)
    }

    pub fn discard_input(&mut self) {
        (self.early, self.request) = Default::default();
        if let UpgradeStage::Done(reader) = &mut self.stage {
            reader.discard_input();
        }
    }

    pub fn read(
        &mut self,
        rules: &Rules<'_>,
        lower: &mut dyn FnMut(&mut [u8]) -> io::Result<usize>,
        answers: &mut Vec<u8>,
        into: &mut [u8],
    ) -> io::Result<usize> {
        match &mut self.stage {
            UpgradeStage::Done(reader) if reader.has_backlog() => Ok(reader.take_backlog(into)),
            UpgradeStage::Done(reader) => {
                let len =
                    if self.early.is_empty() { lower(into)? } else { self.early.copy_to(into) };
                Ok(reader.unmask(&mut into[..len], rules.max_frame_bytes, answers))
            }
            UpgradeStage::Awaited => {
                let len = lower(into)?;
                self.on_request_bytes(rules, &into[..len], answers);
                Ok(0)
            }
            UpgradeStage::Refused(_) => Ok(0),
        }
    }

    fn on_request_bytes(&mut self, rules: &Rules<'_>, bytes: &[u8], answers: &mut Vec<u8>) {
        // A request that comes byte by byte is not parsed anew for each.
        let is_news = self.early.is_empty() || bytes.contains(&b'\n');
        self.early.append(bytes);
        if !is_news && self.early.rest().len() <= upgrade::MAX_REQUEST_BYTES {
            return;
        }
        match upgrade::answer(self.early.rest(), rules, answers) {
            Ok(None) => {}
            Ok(Some((len, request))) => {
                self.early.consume(len);
                self.request = Some((Arc::new(request), len));
                self.stage = UpgradeStage::Done(FrameReader::default());
            }
            Err(end) => {
                (self.early, self.stage) = (ByteBacklog::default(), UpgradeStage::Refused(end))
            }
        }
    }

    pub fn put_ping(&self, out: &mut Vec<u8>) {
        put_control(OpCode::Control(Control::Ping).into(), &[], out);
    }

    pub fn put_close(&self, cause: Option<&Refusal>, out: &mut Vec<u8>) {
        let reader = match (&self.stage, cause) {
            (UpgradeStage::Done(reader), _) => reader,
            (UpgradeStage::Awaited, Some(cause)) => return upgrade::refuse_for(cause, out),
            _ => return,
        };
        let code = reader.close_code().unwrap_or_else(|| cause.map_or(CloseCode::Normal, code_of));
        let reason = cause.map_or("", Refusal::reason);
        let reason = &reason[..reason.floor_char_boundary(MAX_REASON_BYTES)];
        let payload = [&u16::from(code).to_be_bytes(), reason.as_bytes()];
        put_control(OpCode::Control(Control::Close).into(), &payload, out);
    }
}

fn code_of(cause: &Refusal) -> CloseCode {
    match (cause.code(), cause.status()) {
        (Some(own @ 3000..=4999), _) => CloseCode::from(own as u16),
        (_, Status::Replaced) => CloseCode::Normal,
        (_, Status::ShuttingDown) => CloseCode::Away,
        (_, Status::BadFrame | Status::BadPayload) => CloseCode::Invalid,
        (_, Status::HandlerFailed | Status::OutcomeUnknown) => CloseCode::Error,
        (_, Status::Overloaded) => CloseCode::Again,
        _ => CloseCode::Policy,
    }
}
