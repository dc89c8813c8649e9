//! An id has one owner at a time, whose state, timers and watches last until it stops or its node dies.

use super::{LifeId, Model, Stamp};
use crate::journal;
use std::collections::BTreeMap;
use std::time::Duration;
use waypost::simulation::Process;
use waypost::{Handle, StopReason};

#[derive(Default)]
pub(super) struct Life {
    pub id: u64,
    /// When it began, or came back from being in doubt.
    pub began: Stamp,
    pub ended: bool,
    turns: u32,
    /// Where it last ran, and where a copy of it has arrived since.
    pub places: Vec<Process>,
    /// One of those places has lost its lease since it last ran, so others may not find it.
    pub is_absent: bool,
    /// It ended with no hook.
    pub has_vanished: bool,
    /// Since it last ran, its process has died or has reported it as lost.
    pub is_accounted_for: bool,
    /// Since it last ran, one of those places has died, or its id is or may be taken.
    pub endangered: bool,

    panicked: bool,
    restarts: u32,
    /// It has an idle timeout and no session, so it must stop in the end.
    may_idle: bool,
    in_group: bool,
    /// With the earliest time that each may fire.
    timers: BTreeMap<Stamp, Duration>,
    /// With the start of each watch.
    watching: BTreeMap<u64, Stamp>,
}

impl Life {
    fn vanish(&mut self) {
        self.has_vanished |= !std::mem::replace(&mut self.ended, true);
    }
}

#[derive(Default)]
pub(super) struct Role {
    life: Option<LifeId>,
    epoch: u64,
    process: Option<Process>,
}

impl Model {
    fn life(&mut self, life: LifeId) -> &mut Life {
        &mut self.lives[life as usize]
    }

    pub(super) fn present(&self, id: u64) -> Option<&Life> {
        Some(&self.lives[self.roles.get(&id)?.life? as usize]).filter(|life| !life.ended)
    }

    pub(super) fn surely_lived_since(&self, id: u64, stamp: Stamp) -> bool {
        self.present(id)
            .is_some_and(|life| life.began < stamp && !life.endangered && !life.is_absent)
    }

    pub fn born(&mut self, id: u64) -> LifeId {
        let (life, began) = (self.lives.len() as LifeId, self.stamp());
        trace!("actor {id} starts life {life}");
        ensure!(
            self.present(id).is_none_or(|life| life.endangered),
            "actor {id} has started while it lives"
        );
        if let Some(earlier) = self.roles.entry(id).or_default().life.replace(life) {
            self.life(earlier).vanish();
        }
        self.lives.push(Life { id, began, ..Life::default() });
        life
    }

    /// Any code of the actor runs. Its state counts these turns, so an old copy shows.
    pub fn runs(&mut self, life: LifeId, turns: u32, engine: Handle, epoch: u64, may_idle: bool) {
        let (process, now, is_forgetting) =
            (self.process_of(engine), self.stamp, self.is_forgetting);
        let own = self.life(life);
        ensure!(!own.ended, "life {life} runs on {process:?} after its end");
        ensure!(own.turns == turns, "life {life} is at turn {turns}, not {}", own.turns);
        (own.turns, own.may_idle) = (turns + 1, may_idle);
        own.began = if own.endangered || own.is_absent { now } else { own.began };
        (own.endangered, own.is_absent, own.is_accounted_for) = (is_forgetting, false, false);
        own.places.clear();
        own.places.push(process);
        let id = own.id;
        let role = self.roles.get_mut(&id).expect("it was born");
        let rises = epoch > role.epoch || (epoch == role.epoch && role.process == Some(process));
        ensure!(rises, "actor {id} runs on {process:?} in epoch {epoch}, after {}", role.epoch);
        if epoch > role.epoch {
            trace!("actor {id} runs on {process:?} in epoch {epoch}");
        }
        (role.epoch, role.process) = (epoch, Some(process));
    }

    pub fn copied_to(&mut self, life: LifeId, engine: Handle) {
        let process = self.process_of(engine);
        self.life(life).places.push(process);
    }

    pub fn stopped(&mut self, life: LifeId, reason: StopReason) {
        trace!("life {life} stops: {reason:?}");
        let justified = match reason {
            StopReason::Requested => true,
            StopReason::Idle => self.life(life).may_idle,
            StopReason::Panicked => self.life(life).panicked,
            _ => self.drain_may_stop_actors(),
        };
        ensure!(justified, "life {life} was stopped: {reason:?}");
        (self.life(life).ended, self.last_end) = (true, journal::now());
    }

    pub fn panics(&mut self, life: LifeId, request: Stamp) {
        trace!("life {life} panics");
        (self.life(life).panicked, self.record(request).panicked) = (true, true);
    }

    /// Each restart in a row waits twice as long as the last.
    pub fn rebuilt(&mut self, life: LifeId, backoff: Duration) {
        let life = &mut self.lives[life as usize];
        life.timers.clear();
        let backoff = backoff * (1 << life.restarts.min(16));
        self.backoffs += backoff;
        // On the slowest clock.
        self.backoffs_end = self.backoffs_end.max(journal::now() + backoff * 8 / 7);
        life.restarts += 1;
    }

    /// It gets no `stopped` hook, whatever its policy.
    pub fn failed_to_restart(&mut self, life: LifeId) {
        trace!("life {life} fails to restart");
        (self.life(life).ended, self.last_end) = (true, journal::now());
    }

    /// Every id has just been called, so those that are still in doubt died with their nodes.
    pub fn bury_the_silent(&mut self) {
        self.lives.iter_mut().filter(|life| life.endangered).for_each(Life::vanish);
    }

    pub fn living_ids(&self) -> Vec<u64> {
        self.lives.iter().filter(|life| !life.ended).map(|life| life.id).collect()
    }

    pub fn joins_group(&mut self, life: LifeId, joins: bool) {
        trace!("life {life} is in the group: {joins}");
        self.life(life).in_group = joins;
    }

    pub(super) fn group_members(&self) -> Vec<LifeId> {
        let members = (0..).zip(&self.lives).filter(|(_, life)| life.in_group && !life.ended);
        members.map(|(life, _)| life).collect()
    }

    pub fn set_timer(&mut self, life: LifeId, delay: Duration) -> Stamp {
        let stamp = self.stamp();
        // On the fastest clock.
        self.life(life).timers.insert(stamp, journal::now() + delay * 7 / 8);
        stamp
    }

    pub fn ticked(&mut self, life: LifeId, stamp: Stamp) {
        let due = self.life(life).timers.remove(&stamp);
        ensure!(due.is_some_and(|due| due <= journal::now()), "timer #{stamp} was due at {due:?}");
    }

    /// Whether a timer or an idle stop is still to come.
    pub(super) fn expects_an_actor(&self) -> bool {
        let expects = |life: &Life| life.may_idle || !life.timers.is_empty();
        self.lives.iter().any(|life| !life.ended && !life.endangered && expects(life))
    }

    pub fn watches(&mut self, life: LifeId, target: u64) {
        trace!("life {life} watches actor {target}");
        let stamp = self.stamp();
        self.life(life).watching.entry(target).or_insert(stamp);
    }

    pub fn notified(&mut self, life: LifeId, target: u64) {
        trace!("life {life} hears that actor {target} has stopped");
        let since = self.life(life).watching.remove(&target);
        // A watch that is lost in a dying node cannot be told from one whose target died there.
        let cut_off = self.bereaved || self.directory_stopped || self.has_restarted;
        let true_news = |since| cut_off || !self.surely_lived_since(target, since);
        ensure!(since.is_some_and(true_news), "life {life} heard a false end of actor {target}");
    }

    pub(super) fn check_watches(&self) {
        for watcher in self.lives.iter().filter(|life| !life.ended) {
            ensure!(watcher.timers.is_empty(), "actor {} has lost a timer", watcher.id);
            for &target in watcher.watching.keys() {
                let lives = self.present(target).is_some();
                ensure!(lives, "actor {} never heard of the end of actor {target}", watcher.id);
            }
        }
    }
}
