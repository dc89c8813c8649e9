//! A client reads one answer to each request, and each source's pushes and replies in order, with
//! no gap and none that was meant for another.

use super::notes::Fate;
use super::{Ledger, Member, Request, Source, Stamp};
use crate::plan::PATIENCE;
use std::collections::BTreeMap;
use std::time::Duration;
use waypost::gate::Status;
use waypost::{ActorId, Error};

pub const PUSH: u16 = 100;
pub const SHOUT: u16 = 101;
/// Stands for bytes that are no frame.
pub const BAD_FRAME: [u8; 4] = [0; 4];
/// Why a session may close. `Denied` stands for any status that a client or an actor has provoked.
const CLOSES: [Status; 5] =
    [Status::Replaced, Status::Overloaded, Status::ShuttingDown, Status::Timeout, Status::Denied];

/// A frame from the gate.
#[derive(Debug)]
pub struct Frame {
    pub opcode: u16,
    pub status: u16,
    pub rpc: u32,
    /// The stamps in the payload, or else the reason for the status.
    pub body: Result<Vec<Stamp>, String>,
}

#[derive(Default)]
pub(super) struct Stream {
    id: u64,
    /// By rpc id. `None` is a login.
    requests: BTreeMap<u32, Option<Stamp>>,
    pushes: BTreeMap<Stamp, Source>,
    pub replies: BTreeMap<Stamp, Source>,
    logged_in: bool,
    login_refused: bool,
    half_closed: bool,
    provoked: bool,
    told_why: bool,
    ended: bool,
}

impl Ledger {
    /// Returns the number of the new client, which will log in as `id`.
    pub fn connected(&mut self, id: u64) -> usize {
        self.streams.push(Stream { id, ..Stream::default() });
        self.streams.len() - 1
    }

    pub(super) fn is_listening(&self, client: usize) -> bool {
        !self.streams[client].ended && !self.shutting_down
    }

    /// Whether a client has asked for an answer to this request, and has not read one.
    pub(super) fn awaits_answer(&self, request: Request) -> bool {
        matches!(request.source, Source::Client(client)
            if self.streams[client].requests.values().any(|&note| note == Some(request.stamp)))
    }

    pub fn client_asks(&mut self, client: usize, rpc: u32, note: Option<Stamp>) {
        self.streams[client].requests.insert(rpc, note);
    }

    pub fn half_closed(&mut self, client: usize) {
        self.streams[client].half_closed = true;
    }

    /// The client has sent a bad frame, or the server's code has closed its session.
    pub fn provoked(&mut self, client: usize) {
        self.streams[client].provoked = true;
    }

    pub fn pushing(&mut self, source: Source, client: usize) -> Stamp {
        let stamp = self.stamp();
        trace!("{source:?} pushes #{stamp} to client {client}");
        self.streams[client].pushes.insert(stamp, source);
        stamp
    }

    pub fn client_reads(&mut self, client: usize, frame: Frame) {
        trace!("client {client} reads {frame:?}");
        let stream = &mut self.streams[client];
        ensure!(!stream.told_why, "client {client} got {frame:?} after the last frame");
        match (frame.opcode, frame.body.as_deref()) {
            (0, _) => self.check_close(client, &frame),
            (PUSH, Ok(&[stamp])) => {
                let source = stream.pushes.remove(&stamp);
                ensure!(
                    source.is_some(),
                    "client {client} got push #{stamp}, which is not its own"
                );
                self.check_output(client, source.unwrap_or(Source::Nobody), stamp);
            }
            (SHOUT, Ok(&[stamp])) => self.heard_shout(Member::Client(client), stamp),
            _ => match stream.requests.remove(&frame.rpc) {
                None => ensure!(false, "client {client} never asked for {frame:?}"),
                Some(None) if frame.status == 0 => stream.logged_in = true,
                Some(None) => stream.login_refused = true,
                Some(Some(stamp)) => self.check_answer(client, stamp, &frame),
            },
        }
    }

    fn check_output(&mut self, client: usize, source: Source, stamp: Stamp) {
        self.check_order(source, Member::Client(client), stamp);
        let skipped = self.streams[client].pushes.range(..stamp).find(|(_, from)| **from == source);
        ensure!(
            source == Source::Nobody || skipped.is_none(),
            "client {client} missed {skipped:?}"
        );
    }

    fn check_answer(&mut self, client: usize, stamp: Stamp, frame: &Frame) {
        let record = self.record(stamp);
        let (request, is_call, fate) = (record.request, record.is_call, record.fate);
        match frame.body.as_deref() {
            Ok([]) => ensure!(!is_call && fate != Fate::Unread, "#{stamp} got an empty reply"),
            Ok(&[echo, reply]) => {
                self.concluded(stamp, Ok(echo));
                let source = self.streams[client].replies.remove(&reply);
                self.check_output(client, source.unwrap_or(Source::Nobody), reply);
            }
            Err(_) if frame.status == Status::NotLoggedIn as u16 => {
                let stream = &self.streams[client];
                ensure!(fate == Fate::Unread && !stream.logged_in, "#{stamp} needed no login");
            }
            _ => {
                let error = error_in(frame, request);
                self.check_cause(request, &error);
                self.concluded(stamp, Err(&error));
            }
        }
    }

    fn may_close(&self, client: usize, status: Status) -> bool {
        let (stream, config) = (&self.streams[client], &self.config);
        match status {
            Status::Replaced => self.streams.iter().filter(|s| s.id == stream.id).count() > 1,
            Status::Overloaded => {
                config.max_output_bytes.min(config.max_sessions).min(config.inbox) < 1000
            }
            Status::ShuttingDown => self.shutting_down,
            Status::Timeout => config.frame_timeout < PATIENCE,
            _ => stream.provoked,
        }
    }

    fn check_close(&mut self, client: usize, frame: &Frame) {
        let status = CLOSES.into_iter().find(|&status| status as u16 == frame.status);
        let has_cause = self.may_close(client, status.unwrap_or(Status::Denied));
        ensure!(has_cause, "client {client} was closed with no cause: {frame:?}");
        self.streams[client].told_why = true;
    }

    /// The session must have had a cause to end, or to forget what the client missed.
    /// `away` is the longest that it can have been without a connection.
    pub fn resume_refused(&mut self, client: usize, reason: &str, away: Duration) {
        let forgetful = self.config.max_resume_bytes < 1000;
        let ended = self.config.resume_timeout <= away
            || CLOSES.into_iter().any(|why| why != Status::Timeout && self.may_close(client, why));
        let has_cause = forgetful
            || (reason.contains("unknown") && ended)
            || (reason.contains("shutting down") && self.shutting_down);
        ensure!(has_cause, "client {client} could not resume: {reason}");
    }

    /// `whole` says that the gate ended the stream, and that the client had read all of it.
    pub fn disconnected(&mut self, client: usize, whole: bool) {
        trace!("client {client} is gone; read everything: {whole}");
        let stream = &mut self.streams[client];
        stream.ended = true;
        if whole && !stream.told_why {
            ensure!(stream.half_closed, "client {client} was closed without a word");
            ensure!(stream.requests.is_empty(), "client {client} lacks {:?}", stream.requests);
        }
    }

    pub fn session_opened(&mut self, id: u64, client: usize) {
        trace!("actor {id} gains client {client}");
        ensure!(self.streams[client].id == id, "actor {id} got the session of client {client}");
        let old = self.life(id).session.replace(client);
        ensure!(old.is_none(), "actor {id} got client {client} while it had {old:?}");
    }

    pub fn session_closed(&mut self, id: u64, client: usize) {
        trace!("actor {id} loses client {client}");
        ensure!(self.life(id).session.take() == Some(client), "actor {id} never had {client}");
    }

    /// At rest, open sessions have had everything. Returns their number, and that of logins.
    pub(super) fn check_streams(&self) -> (u64, u64) {
        let open = || self.streams.iter().enumerate().filter(|(_, stream)| !stream.ended);
        for (client, stream) in open() {
            ensure!(stream.requests.is_empty(), "client {client} lacks {:?}", stream.requests);
            ensure!(stream.pushes.is_empty(), "client {client} lacks {:?}", stream.pushes);
            ensure!(!stream.half_closed, "client {client} half-closed, and is still open");
            let unread = self.notes.values().find(|record| {
                record.fate == Fate::Unread && record.request.source == Source::Client(client)
            });
            ensure!(stream.login_refused || unread.is_none(), "the gate skipped {unread:?}");
        }
        for id in 0..self.roles.len() as u64 {
            let mut bound = open().filter(|(_, s)| s.logged_in && s.id == id).map(|(at, _)| at);
            let (client, second) = (bound.next(), bound.next());
            ensure!(second.is_none(), "id {id} has two sessions");
            if let Some(life) = &self.role(id).life {
                ensure!(
                    life.session == client,
                    "actor {id} has {:?}, not {client:?}",
                    life.session
                );
            }
        }
        (open().count() as u64, open().filter(|(_, stream)| stream.logged_in).count() as u64)
    }
}

/// The error that a status stands for. Any that cannot happen here becomes one with no cause.
fn error_in(frame: &Frame, request: Request) -> Error {
    let id = ActorId::new(request.target.expect("a note has a target"));
    let reason = frame.body.as_ref().err().map_or("", String::as_str);
    let limits = ["max_calls", "max_senders", "max_actors"];
    let limit = limits.into_iter().find(|limit| reason.contains(limit));
    let failure = match reason.contains("start") {
        true => Error::StartFailed(reason.into()),
        false => Error::HandlerFailed(reason.into()),
    };
    [
        (Status::NotFound, Error::NotFound(id)),
        (Status::NoMailbox, Error::NoMailbox(id)),
        (Status::Overloaded, Error::Overloaded(limit.unwrap_or("an unknown limit"))),
        (Status::Timeout, Error::Timeout),
        (Status::HandlerFailed, failure),
        (Status::OutcomeUnknown, Error::OutcomeUnknown),
        (Status::ShuttingDown, Error::ShuttingDown),
    ]
    .into_iter()
    .find_map(|(status, error)| (status as u16 == frame.status).then_some(error))
    .unwrap_or(Error::OtherEngine)
}
