//! Each message has one fate, in order, and its sender is told the truth.

use super::{LifeId, Model, Source, Stamp};
use crate::journal;
use std::time::Duration;
use waypost::simulation::Process;
use waypost::{Error, Outcome};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    OneWay,
    Call,
    /// A call that ends with the handler that awaits it.
    Awaited,
    Move,
    Stop,
    Spawn,
}

#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub source: Source,
    pub origin: Process,
    pub target: u64,
    pub kind: Kind,
    pub portable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    InFlight,
    Handled,
    /// It was a dead letter, or its sender was told that it did not run.
    Refused,
}

#[derive(Debug)]
pub(super) struct Record {
    pub request: Request,
    made: Duration,
    fate: Fate,
    /// Its caller waits for an answer.
    open: bool,
    pub panicked: bool,
    /// It was a dead letter of unknown outcome.
    is_in_doubt: bool,
}

pub(super) struct Shout {
    source: Source,
    /// The lives that must hear it.
    owed: Vec<LifeId>,
}

impl Model {
    pub fn request(&mut self, request: Request) -> Stamp {
        let (stamp, open) = (self.stamp(), request.kind != Kind::OneWay);
        trace!("#{stamp} is {request:?}");
        self.open_calls += usize::from(open);
        let (made, fate) = (journal::now(), Fate::InFlight);
        self.notes.insert(
            stamp,
            Record { request, made, fate, open, panicked: false, is_in_doubt: false },
        );
        stamp
    }

    pub(super) fn record(&mut self, stamp: Stamp) -> &mut Record {
        self.notes.get_mut(&stamp).expect("every request is recorded")
    }

    fn seal_fate(&mut self, stamp: Stamp, fate: Fate) {
        let record = self.record(stamp);
        ensure!(record.fate == Fate::InFlight, "#{stamp}, {record:?}, is now also {fate:?}");
        record.fate = fate;
    }

    fn check_order(&mut self, source: Source, id: u64, stamp: Stamp) {
        let earlier = self.latest.insert((source, id), stamp).unwrap_or(0);
        ensure!(earlier < stamp, "actor {id} handled #{stamp} of {source:?} after #{earlier}");
    }

    pub fn handled(&mut self, id: u64, stamp: Stamp) {
        trace!("actor {id} handles #{stamp}");
        self.seal_fate(stamp, Fate::Handled);
        let request = self.record(stamp).request;
        ensure!(request.target == id, "actor {id} got {request:?}");
        self.check_order(request.source, id, stamp);
    }

    pub fn dead_letter(&mut self, stamp: Stamp, cause: &Error) {
        trace!("#{stamp} is a dead letter: {cause:?}");
        match cause {
            Error::OutcomeUnknown => self.record(stamp).is_in_doubt = true,
            _ => self.seal_fate(stamp, Fate::Refused),
        }
        ensure!(self.record(stamp).request.kind == Kind::OneWay, "call #{stamp} is a dead letter");
        if !self.nodes[self.notes[&stamp].request.origin.0].ended {
            self.check_cause(stamp, cause);
        }
    }

    /// `Ok` holds the stamp that the reply repeats, if the request was a message.
    pub fn concluded(&mut self, stamp: Stamp, result: Result<Option<Stamp>, Error>) {
        trace!("#{stamp} ends: {result:?}");
        let Record { request, open, fate, .. } = *self.record(stamp);
        if self.node(request.origin).ended {
            return;
        }
        ensure!(open, "#{stamp} ended twice, or after its caller had");
        self.check_deadline(stamp, journal::now());
        self.excuse(stamp);
        match result {
            Ok(None) => {}
            Ok(Some(echo)) => {
                ensure!((echo, fate) == (stamp, Fate::Handled), "#{stamp} got the reply of #{echo}")
            }
            Err(error) => {
                let from_client = matches!(request.source, Source::Client(_));
                self.searches += u32::from(from_client && matches!(error, Error::NotFound(_)));
                if error.outcome() == Outcome::NotRun {
                    self.seal_fate(stamp, Fate::Refused);
                }
                self.check_cause(stamp, &error);
            }
        }
    }

    pub fn excuse(&mut self, stamp: Stamp) {
        self.open_calls -= usize::from(std::mem::take(&mut self.record(stamp).open));
    }

    /// Nobody is left to hear how these end.
    pub(super) fn excuse_calls(&mut self, gone: impl Fn(&Request) -> bool) {
        for record in self.notes.values_mut().filter(|record| gone(&record.request)) {
            self.open_calls -= usize::from(std::mem::take(&mut record.open));
        }
    }

    /// A lease and a second must do for any call, also one on a dead node, once the faults are over.
    fn check_deadline(&self, stamp: Stamp, now: Duration) {
        let record = &self.notes[&stamp];
        let waits = self.search * self.searches + self.backoffs;
        let allowed = self.lease + Duration::from_secs(1) + waits;
        let late = self.calm_from.is_some_and(|calm| now > calm.max(record.made) + allowed);
        // A shutdown that has given up its directory waits out its phases, if another then starts.
        let is_stuck = self.has_restarted && self.node(record.request.origin).leaving;
        ensure!(!late || is_stuck, "#{stamp} has not ended in time: {record:?}");
    }

    pub(super) fn check_deadlines(&self, now: Duration) {
        if self.open_calls > 0
            && let Some((&oldest, _)) = self.notes.iter().find(|(_, record)| record.open)
        {
            self.check_deadline(oldest, now);
        }
    }

    pub fn shout(&mut self, source: Source) -> Stamp {
        let stamp = self.stamp();
        trace!("#{stamp} is a broadcast of {source:?}");
        let owed = if self.healed { self.group_members() } else { Vec::new() };
        self.shouts.insert(stamp, Shout { source, owed });
        stamp
    }

    pub fn heard(&mut self, life: LifeId, id: u64, stamp: Stamp) {
        trace!("actor {id} hears #{stamp}");
        let shout = self.shouts.get_mut(&stamp).expect("every broadcast is recorded");
        shout.owed.retain(|&owed| owed != life);
        match shout.source {
            // From outside, broadcasts are in order only with each other.
            Source::Outside(process) => self.check_order(Source::Outside(process), !id, stamp),
            source => self.check_order(source, id, stamp),
        }
    }

    pub(super) fn check_notes(&self) {
        for (stamp, record) in
            self.notes.iter().filter(|(_, record)| !self.has_deaths && !record.is_in_doubt)
        {
            let lost = record.request.kind == Kind::OneWay && record.fate == Fate::InFlight;
            ensure!(!lost, "#{stamp} is lost, though no node died: {record:?}");
        }
        for (stamp, Shout { owed, .. }) in &self.shouts {
            let heard = owed.iter().all(|&life| self.lives[life as usize].ended);
            ensure!(heard, "broadcast #{stamp} missed the lives {owed:?}");
        }
    }
}
