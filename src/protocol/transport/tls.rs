//! TLS, through rustls. Each step of a handshake runs on another thread, since a signature takes as long
//! as thousands of requests.

use super::backlog::ByteBacklog;
use super::{InputEnd, Source, pull};
use crate::protocol::data::guarded;
use parking_lot::{Mutex, RwLock};
use rustls::pki_types::CertificateDer;
use rustls::{ServerConfig, ServerConnection};
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::mem::{replace, take};
use std::sync::{Arc, Weak};

/// Twice the largest message that rustls takes.
const MAX_HANDSHAKE_BYTES: usize = 128 << 10;
const SCRATCH_BYTES: usize = 80 << 10;
/// rustls keeps a buffer of this size, and grows it for a larger record.
const RESTING_BYTES: usize = 4 << 10;
const MAX_RECORD_BYTES: usize = 18 << 10;

/// Each handshake takes the configuration that is here when it begins.
pub type TlsSettings = Arc<RwLock<Arc<ServerConfig>>>;

/// What a handshake has shown of the client.
#[derive(Clone, Debug)]
pub struct TlsClient {
    pub server_name: Option<String>,
    pub certificates: Vec<CertificateDer<'static>>,
}

pub struct Tls {
    stage: TlsStage,
    /// Until the handshake ends, all that it has taken. Then the most that may be in an unfinished record.
    received: usize,
    plaintext: usize,
    unsent: usize,
    owes_close_notify: bool,
}

enum TlsStage {
    Silent(TlsSettings),
    /// The step has a weak reference, so a connection that closes leaves neither work nor memory in its queue.
    Stepping(Arc<Mutex<StepState>>),
    Handshaking(Box<ServerConnection>),
    Open(Box<ServerConnection>),
    Abandoned,
}

struct StepState {
    stage: TlsStage,
    input: ByteBacklog,
    failure: Option<InputEnd>,
}

pub struct HandshakeStep {
    state: Weak<Mutex<StepState>>,
    is_first: bool,
}

impl HandshakeStep {
    /// Whether the client's hello has yet to be answered.
    pub fn is_first(&self) -> bool {
        self.is_first
    }

    pub fn run(self) {
        let Some(step) = self.state.upgrade() else { return };
        let step = &mut *step.lock();
        // The user's resolver and verifier run here.
        step.failure = match guarded(|| step.advance()) {
            Ok(advanced) => advanced.err(),
            Err(panic) => Some(broken(panic)),
        };
    }
}

impl StepState {
    fn advance(&mut self) -> Result<(), InputEnd> {
        if let TlsStage::Silent(settings) = &self.stage {
            let connection = ServerConnection::new(settings.read().clone()).map_err(broken)?;
            self.stage = TlsStage::Handshaking(Box::new(connection));
        }
        let TlsStage::Handshaking(connection) = &mut self.stage else { return Ok(()) };
        while connection.is_handshaking() && !self.input.is_empty() {
            match connection.read_tls(&mut self.input.rest()).map_err(broken)? {
                0 => return Err(InputEnd::Orderly),
                len => self.input.consume(len),
            }
            connection.process_new_packets().map_err(broken)?;
        }
        Ok(())
    }
}

fn broken(cause: impl std::fmt::Display) -> InputEnd {
    InputEnd::broken(format!("TLS failed: {cause}"))
}

impl Tls {
    pub fn new(settings: &TlsSettings) -> Self {
        Self::at(TlsStage::Silent(settings.clone()))
    }

    fn at(stage: TlsStage) -> Self {
        Self { stage, received: 0, plaintext: 0, unsent: 0, owes_close_notify: false }
    }

    pub fn is_open(&self) -> bool {
        matches!(self.stage, TlsStage::Open(_))
    }

    pub fn awaits_step(&self) -> bool {
        matches!(self.stage, TlsStage::Stepping(_))
    }

    pub fn has_plaintext(&self) -> bool {
        self.plaintext > 0
    }

    pub fn unsent(&self) -> usize {
        self.unsent + usize::from(self.owes_close_notify)
    }

    pub fn buffer_bytes(&self) -> usize {
        self.received + self.plaintext + self.unsent
    }

    pub fn has_client_certificate(&self) -> bool {
        matches!(&self.stage, TlsStage::Open(open) if open.peer_certificates().is_some())
    }

    pub fn client(&self) -> Option<TlsClient> {
        let TlsStage::Open(connection) = &self.stage else { return None };
        Some(TlsClient {
            server_name: connection.server_name().map(str::to_owned),
            certificates: connection.peer_certificates().unwrap_or_default().to_vec(),
        })
    }

    pub fn abandon(&mut self) {
        *self = Self::at(TlsStage::Abandoned);
    }

    pub fn end_output(&mut self) {
        self.owes_close_notify = self.is_open();
    }

    pub fn take_step(&mut self, raw: &mut ByteBacklog) -> Option<HandshakeStep> {
        if raw.is_empty() || !matches!(self.stage, TlsStage::Silent(_) | TlsStage::Handshaking(_)) {
            return None;
        }
        self.received += raw.rest().len();
        let stage = replace(&mut self.stage, TlsStage::Abandoned);
        let is_first =
            !matches!(&stage, TlsStage::Handshaking(it) if it.handshake_kind().is_some());
        let step = Arc::new(Mutex::new(StepState { stage, input: take(raw), failure: None }));
        let state = Arc::downgrade(&step);
        self.stage = TlsStage::Stepping(step);
        Some(HandshakeStep { state, is_first })
    }

    pub fn end_step(&mut self, raw: &mut ByteBacklog, end: &mut Option<InputEnd>) {
        let TlsStage::Stepping(step) = &self.stage else { return };
        let done =
            StepState { stage: TlsStage::Abandoned, input: ByteBacklog::default(), failure: None };
        let StepState { stage, input, failure } = replace(&mut *step.lock(), done);
        (self.stage, *raw, *end) = (stage, input, failure);
        self.stage = match replace(&mut self.stage, TlsStage::Abandoned) {
            TlsStage::Handshaking(mut connection)
                if end.is_none() && !connection.is_handshaking() =>
            {
                self.received = 0;
                self.process(&mut connection, end);
                TlsStage::Open(connection)
            }
            stage => stage,
        };
        if self.received >= MAX_HANDSHAKE_BYTES {
            end.get_or_insert(broken("the handshake is larger than 128 KiB"));
        }
    }

    fn process(&mut self, connection: &mut ServerConnection, end: &mut Option<InputEnd>) {
        match connection.process_new_packets() {
            Ok(state) => {
                self.plaintext = state.plaintext_bytes_to_read();
                if state.peer_has_closed() {
                    *end = Some(InputEnd::Orderly);
                }
            }
            Err(error) => *end = Some(broken(error)),
        }
    }

    /// During the handshake it only gathers the input of the next step.
    pub fn read(
        &mut self,
        raw: &mut ByteBacklog,
        socket: &mut Source<'_>,
        scratch: &mut Vec<u8>,
        end: &mut Option<InputEnd>,
        into: &mut [u8],
    ) -> io::Result<usize> {
        let mut connection = match replace(&mut self.stage, TlsStage::Abandoned) {
            TlsStage::Open(connection) => connection,
            stage => {
                self.stage = stage;
                let len = if raw.is_empty() { pull(socket, end, into)? } else { 0 };
                raw.append(&into[..len]);
                return Ok(0);
            }
        };
        let mut filled = self.take_plaintext(&mut connection, into);
        let mut read = Ok(0);
        if !raw.is_empty() {
            let taken = self.decrypt(&mut connection, raw.rest(), end, into, &mut filled);
            raw.consume(taken);
        } else if filled < into.len() {
            // One large read, since rustls would ask the socket for 4 KiB at a time.
            scratch.resize(SCRATCH_BYTES, 0);
            let room = (into.len() - filled).min(SCRATCH_BYTES);
            read = pull(socket, end, &mut scratch[..room]);
            let input = &scratch[..*read.as_ref().unwrap_or(&0)];
            let taken = self.decrypt(&mut connection, input, end, into, &mut filled);
            raw.append(&input[taken..]);
        }
        self.stage = TlsStage::Open(connection);
        read.map(|_| filled)
    }

    /// Returns how much of `input` it took.
    fn decrypt(
        &mut self,
        connection: &mut ServerConnection,
        input: &[u8],
        end: &mut Option<InputEnd>,
        into: &mut [u8],
        filled: &mut usize,
    ) -> usize {
        let (mut rest, mut has_grown) = (input, false);
        while !rest.is_empty() && *filled < into.len() && end.is_none() {
            match connection.read_tls(&mut rest) {
                Ok(len) => self.received = (self.received + len).min(MAX_RECORD_BYTES),
                Err(error) => *end = Some(broken(error)),
            }
            has_grown |= self.received > RESTING_BYTES;
            self.process(connection, end);
            if self.plaintext > 0 {
                self.received = 0;
            }
            *filled += self.take_plaintext(connection, &mut into[*filled..]);
        }
        if has_grown {
            // rustls gives its large buffer back only when it is next asked to read.
            connection.read_tls(&mut NothingYet).ok();
        }
        input.len() - rest.len()
    }

    fn take_plaintext(&mut self, connection: &mut ServerConnection, into: &mut [u8]) -> usize {
        if self.plaintext == 0 || into.is_empty() {
            return 0;
        }
        let len = connection.reader().read(into).unwrap_or(0);
        self.plaintext = if len == 0 { 0 } else { self.plaintext.saturating_sub(len) };
        len
    }

    pub fn write(
        &mut self,
        mut pieces: &mut [IoSlice<'_>],
        is_all: bool,
        socket: &mut dyn Write,
    ) -> io::Result<usize> {
        let is_open = self.is_open();
        let (TlsStage::Open(connection) | TlsStage::Handshaking(connection)) = &mut self.stage
        else {
            return Ok(0);
        };
        let mut taken = 0;
        IoSlice::advance_slices(&mut pieces, 0);
        // More is encrypted only once the socket has taken all the rest.
        while flush(connection, socket)? {
            if !is_open || pieces.is_empty() {
                if is_all && take(&mut self.owes_close_notify) {
                    connection.send_close_notify();
                    flush(connection, socket)?;
                }
                break;
            }
            let len = connection.writer().write_vectored(pieces)?;
            if len == 0 {
                return Err(ErrorKind::WriteZero.into());
            }
            IoSlice::advance_slices(&mut pieces, len);
            taken += len;
        }
        self.unsent = match connection.wants_write() {
            true => connection.process_new_packets().map_or(1, |it| it.tls_bytes_to_write()),
            false => 0,
        };
        Ok(taken)
    }
}

/// Returns whether the socket took it all.
fn flush(connection: &mut ServerConnection, socket: &mut dyn Write) -> io::Result<bool> {
    while connection.wants_write() {
        match connection.write_tls(socket) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
            Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
    }
    Ok(true)
}

struct NothingYet;

impl Read for NothingYet {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(ErrorKind::WouldBlock.into())
    }
}
