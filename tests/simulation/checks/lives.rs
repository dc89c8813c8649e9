//! An id has one owner, which takes one turn at a time, in one place, with its hooks in order.

use super::{Ledger, Member, Request, Stamp};
use crate::journal::now;
use std::collections::BTreeMap;
use std::time::Duration;
use waypost::{ShutdownError, StopReason, UndoneKind};

pub const RESTART_LIMIT: u32 = 2;
pub const RESTART_BACKOFF: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Policy {
    Resume,
    Restart,
    Stop,
}

#[derive(Clone, Copy, Debug)]
pub struct Temper {
    pub policy: Policy,
    pub idle_timeout: Option<Duration>,
}

/// An id, through all its actors.
#[derive(Default)]
pub(super) struct Role {
    pub life: Option<Life>,
    /// When each of its actors was made, and when it ended.
    pub spans: Vec<(Stamp, Option<Stamp>)>,
    /// When it was last seen on each shard.
    seen_on: BTreeMap<usize, Stamp>,
    moves_granted: Vec<(Stamp, usize)>,
    pub failed_to_start: bool,
    pub failed_to_stop: bool,
    pub told_to_close: bool,
    told_to_stop: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    /// The state is fresh, and `started` must run no sooner than this.
    Unstarted(Duration),
    Running,
    /// It has panicked, and must be rebuilt.
    Broken,
    /// It has panicked, and must stop.
    Failed,
    Stopping,
}

pub(super) struct Life {
    made: Stamp,
    pub temper: Temper,
    stage: Stage,
    shard: Option<usize>,
    in_turn: bool,
    /// Its `started` hook has succeeded on the present state.
    loaded: bool,
    restarts: u32,
    stops_itself: bool,
    mailbox_closed: bool,
    last_message: Duration,
    pub session: Option<usize>,
    /// Each watched id, with the number of actors that it had had when the watch began.
    pub watching: BTreeMap<u64, usize>,
}

impl Ledger {
    pub(super) fn role(&self, id: u64) -> &Role {
        &self.roles[id as usize]
    }

    pub(super) fn life(&mut self, id: u64) -> &mut Life {
        self.roles[id as usize].life.as_mut().expect("an actor ran after its end")
    }

    pub(super) fn living(&self) -> impl Iterator<Item = (u64, &Life)> {
        (0..).zip(&self.roles).filter_map(|(id, role)| Some((id, role.life.as_ref()?)))
    }

    pub fn any_living(&self) -> Option<u64> {
        self.living().next().map(|(id, _)| id)
    }

    /// Whether one actor has had the id, and has not begun to stop, ever since `stamp`.
    pub(super) fn present_since(&self, id: u64, stamp: Stamp) -> bool {
        self.role(id).life.as_ref().is_some_and(|l| l.made < stamp && l.stage != Stage::Stopping)
    }

    /// Returns the name of the new life.
    pub fn made(&mut self, id: u64, temper: Temper, shard: Option<usize>) -> Stamp {
        trace!("actor {id} is made: {temper:?}");
        let made = self.stamp();
        let role = &mut self.roles[id as usize];
        ensure!(role.life.is_none(), "id {id} has two actors");
        role.spans.push((made, None));
        role.life = Some(Life {
            made,
            temper,
            stage: Stage::Unstarted(now()),
            shard,
            in_turn: false,
            loaded: false,
            restarts: 0,
            stops_itself: false,
            mailbox_closed: false,
            last_message: now(),
            session: None,
            watching: BTreeMap::new(),
        });
        self.forget_member(Member::Actor(id));
        made
    }

    pub fn factory_panics(&mut self, id: u64) {
        trace!("the factory of {id} panics");
        ensure!(self.role(id).life.is_none(), "id {id} has two actors");
        self.roles[id as usize].failed_to_start = true;
        self.counted.panics += 1;
    }

    pub fn begin_turn(&mut self, id: u64, made: Stamp, shard: usize) {
        let stamp = self.stamp();
        self.roles[id as usize].seen_on.insert(shard, stamp);
        let life = self.life(id);
        ensure!(life.made == made, "an earlier actor {id} still runs");
        ensure!(!std::mem::replace(&mut life.in_turn, true), "actor {id} takes two turns at once");
        let last = life.shard.replace(shard).unwrap_or(shard);
        ensure!(last == shard, "actor {id} runs on shard {shard}, but was on {last}");
    }

    pub fn end_turn(&mut self, id: u64) {
        self.life(id).in_turn = false;
    }

    pub fn moved(&mut self, id: u64, shard: usize) {
        trace!("actor {id} has moved to shard {shard}");
        self.counted.moves += 1;
        ensure!(self.life(id).shard.replace(shard) != Some(shard), "actor {id} moved nowhere");
    }

    pub fn message_begins(&mut self, id: u64, counts_as_use: bool) {
        self.counted.handled += 1;
        let life = self.life(id);
        ensure!(life.stage == Stage::Running, "actor {id} got a message when {:?}", life.stage);
        ensure!(!life.stops_itself, "actor {id} got a message after it had stopped itself");
        if counts_as_use {
            life.last_message = now();
        }
    }

    pub(super) fn check_mailbox_open(&mut self, id: u64) {
        ensure!(!self.life(id).mailbox_closed, "actor {id} got a message in a closed mailbox");
    }

    pub fn start_begins(&mut self, id: u64) {
        trace!("actor {id} starts");
        let stage = std::mem::replace(&mut self.life(id).stage, Stage::Running);
        ensure!(
            matches!(stage, Stage::Unstarted(due) if due <= now() || self.shutting_down),
            "{id} started when {stage:?}"
        );
    }

    pub fn start_ends(&mut self, id: u64, succeeded: bool, panicked: bool) {
        let life = self.life(id);
        (life.in_turn, life.last_message, life.loaded) = (false, now(), succeeded);
        if !succeeded && life.restarts > 0 {
            return self.panics(id);
        } else if !succeeded || life.stops_itself {
            self.roles[id as usize].failed_to_start = true;
            self.end_life(id);
        }
        self.counted.panics += u64::from(panicked);
    }

    pub fn panics(&mut self, id: u64) {
        trace!("actor {id} panics");
        self.counted.panics += 1;
        let (policy, life) = (self.policy(id), self.life(id));
        life.in_turn = false;
        life.stage = match policy {
            Policy::Resume => Stage::Running,
            Policy::Restart if life.restarts < RESTART_LIMIT && !life.stops_itself => Stage::Broken,
            Policy::Restart | Policy::Stop => Stage::Failed,
        };
        self.end_if_never_loaded(id);
    }

    /// A shutdown gives up a restart that fails, from a moment that differs for each shard.
    pub fn policy(&mut self, id: u64) -> Policy {
        let (shutting_down, life) = (self.shutting_down, self.roles[id as usize].life.as_ref());
        life.filter(|life| life.loaded || !shutting_down).map_or(Policy::Stop, |l| l.temper.policy)
    }

    /// Such a state gets no `stopped` hook.
    fn end_if_never_loaded(&mut self, id: u64) {
        if self.life(id).stage == Stage::Failed && !self.life(id).loaded {
            self.end_life(id);
        }
    }

    pub fn rebuilt(&mut self, id: u64, succeeded: bool) {
        let life = self.life(id);
        ensure!(life.stage == Stage::Broken, "actor {id} was rebuilt when {:?}", life.stage);
        life.stage = Stage::Failed;
        if succeeded {
            life.stage = Stage::Unstarted(now() + RESTART_BACKOFF * (1 << life.restarts));
            (life.restarts, life.loaded) = (life.restarts + 1, false);
            self.counted.restarts += 1;
            self.drop_timers(id);
        }
        self.end_if_never_loaded(id);
    }

    pub fn stop_begins(&mut self, id: u64, reason: StopReason) {
        trace!("actor {id} stops: {reason:?}");
        let (told, shutting_down) = (self.role(id).told_to_stop, self.shutting_down);
        let awaits_timer = self.has_single_timer(id);
        let life = self.life(id);
        let stage = std::mem::replace(&mut life.stage, Stage::Stopping);
        let rested = life.temper.idle_timeout.is_some_and(|idle| life.last_message + idle <= now());
        let has_cause = match (stage, reason) {
            (Stage::Failed, StopReason::Panicked) => true,
            (Stage::Running, StopReason::Requested) => told || life.stops_itself,
            (Stage::Running, StopReason::Shutdown) => shutting_down,
            (Stage::Running, StopReason::Idle) => rested && life.session.is_none() && !awaits_timer,
            _ => false,
        };
        ensure!(life.loaded, "actor {id} is saved, and was never loaded");
        ensure!(has_cause, "actor {id} stopped as {reason:?} when {stage:?}");
    }

    pub fn stop_ends(&mut self, id: u64, failed: bool, idle: bool, panicked: bool) {
        let cancelled = failed && idle;
        self.counted.panics += u64::from(panicked);
        self.roles[id as usize].failed_to_stop |= failed && !idle;
        self.failed_saves += u64::from(failed && !idle && self.shutting_down);
        let life = self.life(id);
        (life.stage, life.in_turn) = (Stage::Running, false);
        if !cancelled {
            self.end_life(id);
        }
    }

    fn end_life(&mut self, id: u64) {
        trace!("actor {id} has ended");
        let stamp = self.stamp();
        let role = &mut self.roles[id as usize];
        role.life = None;
        role.spans.last_mut().expect("it was made").1 = Some(stamp);
        self.drop_timers(id);
        self.forget_member(Member::Actor(id));
    }

    /// The result names every actor that was left and every hook that failed, and nothing else.
    pub fn check_shutdown(&self, result: &Result<(), ShutdownError>, was_waited_for: bool) {
        let (mut named, mut failed) = (Vec::new(), 0);
        match result {
            Ok(()) => {}
            Err(ShutdownError::Deadline(ids)) => named.extend(ids),
            Err(ShutdownError::Incomplete(all)) => {
                for undone in all {
                    match undone.kind {
                        UndoneKind::NotStopped => named.extend(&undone.ids),
                        UndoneKind::HookFailed => failed += undone.count,
                        kind => ensure!(kind == UndoneKind::BlockingJobs, "{undone} is untrue"),
                    }
                }
            }
            Err(error) => ensure!(false, "{error} is untrue"),
        }
        ensure!(failed == self.failed_saves, "{} hooks failed: {result:?}", self.failed_saves);
        ensure!(named.is_empty() || !was_waited_for, "every actor has stopped: {result:?}");
        for (id, _) in self.living() {
            ensure!(named.contains(&&id.into()), "actor {id} was left in silence: {result:?}");
        }
    }

    pub fn stops_itself(&mut self, id: u64) {
        self.life(id).stops_itself = true;
    }

    pub fn told_to_stop(&mut self, id: u64) {
        self.roles[id as usize].told_to_stop = true;
    }

    pub fn told_to_close(&mut self, id: u64, by_itself: bool) {
        self.roles[id as usize].told_to_close = true;
        if by_itself && !self.is_tight("max_per_actor") && !self.is_tight("max_calls") {
            self.life(id).mailbox_closed = true;
        }
    }

    /// A move, stop or close takes effect after the messages sent before it.
    pub fn obeyed(&mut self, request: Request, id: u64) {
        self.close_order(request.source, id, request.stamp);
    }

    pub fn stop_granted(&mut self, request: Request, id: u64) {
        let survivor = self.role(id).life.as_ref().is_some_and(|life| life.made < request.stamp);
        ensure!(!survivor, "{request:?} succeeded, but its actor lives");
    }

    pub fn move_granted(&mut self, request: Request, id: u64, shard: usize) {
        let role = &mut self.roles[id as usize];
        // The result may come before the actor's first turn in its new place.
        if role.life.as_ref().is_none_or(|life| life.shard != Some(shard)) {
            role.moves_granted.push((request.stamp, shard));
        }
    }

    /// Notes that the actor is on its shard until now, though it may not have run there lately.
    pub fn leaving(&mut self, id: u64) {
        let stamp = self.stamp();
        if let Some(shard) = self.life(id).shard {
            self.roles[id as usize].seen_on.insert(shard, stamp);
        }
    }

    pub(super) fn check_moves(&self) {
        for (id, role) in self.roles.iter().enumerate() {
            for &(stamp, shard) in &role.moves_granted {
                let arrived = role.seen_on.get(&shard).is_some_and(|&seen| seen > stamp);
                ensure!(arrived, "#{stamp} succeeded, but actor {id} never came to shard {shard}");
            }
        }
    }
}
