//! Each message has one fate, in order, within its window, and its sender is told the truth.

use super::{Ledger, Member, Request, Source, Stamp};
use std::collections::BTreeSet;
use waypost::{Error, Outcome};

/// What travels in a message. The ledger has the rest.
#[derive(Clone, Copy, Debug)]
pub struct Note {
    pub stamp: Stamp,
    pub bytes: usize,
}

/// Messages that share a limit, and are handled in the order that it admitted them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Shard(usize),
    OutsideTrySend,
    Client(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fate {
    /// In a client's socket.
    Unread,
    InFlight,
    Handled,
    DeadLetter,
    /// Its sender was told that it did not run.
    Refused,
}

#[derive(Debug)]
pub(super) struct Record {
    pub request: Request,
    pub fate: Fate,
    /// It is a call, so its failure goes to the caller and not to the dead-letter hook.
    pub is_call: bool,
    misaddressed: bool,
    /// Its handler panicked, or dropped its responder.
    botched: bool,
    replied: bool,
    /// Its sender has heard something other than "unknown".
    informed: bool,
    admission: Option<Admission>,
}

#[derive(Clone, Copy, Debug)]
struct Admission {
    lane: Lane,
    cost: u32,
    /// The lane's total of handled units must stay below this until this message is handled.
    limit: u32,
}

impl Ledger {
    pub fn write_note(&mut self, request: Request, is_call: bool, misaddressed: bool) {
        let unread = matches!(request.source, Source::Client(_));
        let fate = if unread { Fate::Unread } else { Fate::InFlight };
        let (botched, replied, informed, admission) = (false, false, false, None);
        let record =
            Record { request, fate, is_call, misaddressed, botched, replied, informed, admission };
        self.notes.insert(request.stamp, record);
    }

    pub(super) fn record(&mut self, stamp: Stamp) -> &mut Record {
        self.notes.get_mut(&stamp).expect("every note is recorded")
    }

    /// All that its lane has handled between now and its own turn was ahead of it now.
    pub fn admit(&mut self, note: Note, lane: Lane, windowed: bool) {
        let (window, backlog) = (self.config.window, self.config.backlog);
        let units = note.bytes.div_ceil(self.config.window_bytes / window as usize) as u32;
        let (cost, room) = match lane {
            Lane::Shard(_) => (units.clamp(1, backlog), if windowed { window } else { backlog }),
            Lane::OutsideTrySend => (1, 2 * window),
            // One frame may wait at the gate.
            Lane::Client(_) => (1, window + 1),
        };
        let target = self.record(note.stamp).request.target.expect("a note has a target");
        let limit = *self.lanes.entry((lane, target)).or_default() + room;
        self.record(note.stamp).admission = Some(Admission { lane, cost, limit });
    }

    pub fn read_by_gate(&mut self, note: Note) {
        let record = self.record(note.stamp);
        ensure!(record.fate == Fate::Unread, "the gate read {record:?} again");
        record.fate = Fate::InFlight;
        if let Source::Client(client) = record.request.source {
            self.admit(note, Lane::Client(client), true);
            self.just_read.insert(client);
        }
    }

    pub fn end_step(&mut self, shard: usize) {
        for client in std::mem::take(&mut self.just_read) {
            self.readers.entry(client).or_default().insert(shard);
        }
    }

    /// A session that follows its actor has the window of each shard that it comes to.
    fn further_windows(&self, lane: Lane) -> u32 {
        let Lane::Client(client) = lane else { return 0 };
        let known = self.readers.get(&client).map_or(0, BTreeSet::len);
        let shards = known + usize::from(self.just_read.contains(&client));
        (shards.min(self.config.shards) as u32 - 1) * self.config.window
    }

    fn seal_fate(&mut self, stamp: Stamp, fate: Fate) {
        let record = self.record(stamp);
        ensure!(record.fate == Fate::InFlight, "{record:?} is now also {fate:?}");
        record.fate = fate;
    }

    pub fn handled(&mut self, id: u64, stamp: Stamp) {
        self.seal_fate(stamp, Fate::Handled);
        self.check_mailbox_open(id);
        let Record { request, admission, misaddressed, .. } = *self.record(stamp);
        trace!("actor {id} handles #{stamp} from {:?}", request.source);
        ensure!(request.target == Some(id) && !misaddressed, "actor {id} got {request:?}");
        self.check_order(request.source, Member::Actor(id), stamp);
        if let Some(Admission { lane, cost, limit }) = admission {
            let limit = limit + self.further_windows(lane);
            let handled = self.lanes.entry((lane, id)).or_default();
            ensure!(*handled < limit, "#{stamp} was admitted past the limit of {lane:?}");
            *handled += cost;
        }
    }

    pub fn botched(&mut self, stamp: Stamp) {
        self.record(stamp).botched = true;
    }

    /// Gives the reply a stamp of its own, for its order among pushes.
    pub fn replying(&mut self, stamp: Stamp, source: Source) -> Stamp {
        let reply = self.stamp();
        let record = self.record(stamp);
        record.replied = true;
        if let Source::Client(client) = record.request.source {
            self.streams[client].replies.insert(reply, source);
        }
        reply
    }

    pub fn dead_letter(&mut self, id: u64, stamp: Stamp, cause: &Error) {
        trace!("#{stamp} is a dead letter: {cause:?}");
        self.counted.dead_letters += 1;
        self.seal_fate(stamp, Fate::DeadLetter);
        let Record { request, is_call, .. } = *self.record(stamp);
        ensure!(!is_call && request.target == Some(id), "{request:?} is a dead letter for {id}");
        self.check_cause(request, cause);
        self.check_failure(stamp, cause);
    }

    /// The result of a call, as the stamp that its reply repeats, or the refusal of a `try_send`.
    pub fn concluded(&mut self, stamp: Stamp, result: Result<Stamp, &Error>) {
        let outcome = result.map_or_else(Error::outcome, |_| Outcome::Ran);
        if outcome == Outcome::NotRun {
            self.seal_fate(stamp, Fate::Refused);
        }
        let record = self.record(stamp);
        record.informed = outcome != Outcome::Unknown;
        match result {
            Ok(echo) => ensure!(echo == stamp && record.replied, "{record:?} got #{echo}'s reply"),
            Err(error) => self.check_failure(stamp, error),
        }
    }

    fn check_failure(&self, stamp: Stamp, error: &Error) {
        let record = &self.notes[&stamp];
        let truthful = match error {
            Error::HandlerFailed(_) => record.botched,
            Error::WrongType { .. } => record.misaddressed,
            Error::NotFound(id) => id.get() >= self.activated,
            _ => error.outcome() != Outcome::Ran,
        };
        ensure!(truthful, "{record:?} cannot fail with {error:?}");
    }

    /// Nothing is in flight any more.
    pub(super) fn check_notes(&self) {
        for record in self.notes.values().filter(|record| record.fate == Fate::InFlight) {
            let Request { stamp, target, .. } = record.request;
            let id = target.expect("a note has a target");
            // A caller that stopped listening cannot hear a failure, but there must be a cause.
            let may_have_failed = self.shutting_down
                || record.misaddressed
                || self.role(id).told_to_close
                || !self.present_since(id, stamp)
                || ["backlog", "inbox", "max_senders", "max_calls"]
                    .iter()
                    .any(|l| self.is_tight(l));
            let asked = record.is_call || self.awaits_answer(record.request);
            ensure!(asked && !record.informed && may_have_failed, "lost: {record:?}");
        }
    }
}
