//! Which actor a draining home shard sends next, and to which node.
//!
//! Each actor is tried on its own, and each node has a budget of its own, so that neither a stuck
//! actor nor a silent node holds up the rest. The budget keeps a link busy with few actors frozen.

use crate::id::mix;
use crate::protocol::data::{Evacuation, MemberId, Stay, Time, after};
use crate::protocol::link::TOO_LARGE_THERE;
use crate::protocol::store::IdMap;
use crate::{ActorId, Config, Error};
use smallvec::SmallVec;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

/// What all shards together have under way to one node.
const NODE_MOVES: usize = 1024;
const NODE_BYTES: usize = 8 << 20;
/// Before any size is known, or a node has shown that it answers.
const FIRST_MOVES: usize = 4;
/// An actor that has not been encoded by then is busy or stuck, and gives up its place.
const SLOW_NS: Time = 100_000_000;
/// Tries of an actor that cannot be encoded. A timer or a watch that is in the way may soon end.
const MAX_FAULTS: u8 = 4;
/// Tries at one node that has no room for the actor or cannot read it.
const MAX_REFUSALS: usize = 2;

#[derive(Clone, Copy, Default, PartialEq)]
enum LeaverState {
    #[default]
    Waiting,
    /// Told to go, at that time.
    Told(MemberId, Time),
    Slow(MemberId),
    /// Encoded to so many bytes.
    Shipped(MemberId, usize),
    Staying,
}

#[derive(Default)]
struct Leaver {
    step: LeaverState,
    tries: u8,
    faults: u8,
    refusals: SmallVec<[MemberId; 4]>,
}

impl Leaver {
    fn may_try(&self, member: MemberId) -> bool {
        self.refusals.iter().filter(|&&other| other == member).count() < MAX_REFUSALS
    }
}

/// What is under way to one node.
struct Target {
    told: usize,
    shipped: usize,
    bytes: usize,
    /// Grows with each success, and falls to one when the node is silent.
    window: usize,
    /// It has refused an actor or been silent, so others come first until then.
    avoided_until: Time,
}

pub struct Plan {
    actors: IdMap<Leaver>,
    unsettled: usize,
    /// The actors that some node has refused, and the rest. Apart, since the first may have to wait
    /// for one node while the rest could go to another.
    queues: [VecDeque<ActorId>; 2],
    retries: BTreeSet<(Time, ActorId)>,
    told: VecDeque<(Time, ActorId)>,
    slow: usize,
    targets: BTreeMap<MemberId, Target>,
    /// The size that the next actor is expected to have.
    estimate: usize,
    alarm: Time,

    max_moves: usize,
    max_bytes: usize,
    backoff: Duration,
    avoidance: Duration,
}

impl Plan {
    pub fn new(config: &Config, hash_seed: u64) -> Self {
        let max_bytes = (NODE_BYTES / config.shards).max(256 << 10);
        Self {
            actors: IdMap::new(hash_seed),
            unsettled: 0,
            queues: Default::default(),
            retries: BTreeSet::new(),
            told: VecDeque::new(),
            slow: 0,
            targets: BTreeMap::new(),
            estimate: max_bytes / FIRST_MOVES,
            alarm: 0,
            max_moves: (NODE_MOVES / config.shards).clamp(16, 256),
            max_bytes,
            backoff: config.retry_backoff.min(Duration::from_millis(20)),
            avoidance: config.move_timeout * 8,
        }
    }

    pub fn add(&mut self, id: ActorId) {
        if self.actors.get(id.get()).is_none() {
            self.actors.insert(id.get(), Leaver::default());
            self.queues[1].push_back(id);
            self.unsettled += 1;
        }
    }

    pub fn is_done(&self) -> bool {
        self.unsettled == 0
    }

    /// Returns whether the drain was waiting for it.
    pub fn remove(&mut self, id: ActorId, moved: bool) -> bool {
        let step = self.set_step(id, LeaverState::Staying);
        if let Some(LeaverState::Shipped(member, _)) = step.filter(|_| moved) {
            self.widen(member);
        }
        self.actors.remove(id.get());
        step.is_some_and(|step| step != LeaverState::Staying)
    }

    pub fn on_shipped(&mut self, id: ActorId, member: MemberId, bytes: usize) {
        if let Some(LeaverState::Told(..) | LeaverState::Slow(_)) = self.step(id) {
            self.set_step(id, LeaverState::Shipped(member, bytes));
            self.estimate = bytes.max(self.estimate / 4 * 3);
        }
    }

    /// Returns whether that has settled the actor's fate.
    pub fn on_stayed(&mut self, id: ActorId, why: Stay, now: Time) -> bool {
        use Error::{Encoding, MoveFailed, NotPortable, Overloaded, UnknownType};
        let (member, shipped) = match self.step(id) {
            Some(LeaverState::Told(member, _) | LeaverState::Slow(member)) => (member, false),
            Some(LeaverState::Shipped(member, _)) => (member, true),
            _ => return false,
        };
        // What that node is known to refuse is never shipped.
        let is_unfit =
            |error: &Error| matches!(error, UnknownType { .. }) || *error == TOO_LARGE_THERE;
        let shipped = shipped || matches!(&why, Stay::Failed(error) if is_unfit(error));
        let actor = self.actors.get_mut(id.get()).expect("it has a step");
        match &why {
            Stay::Failed(error) if is_unfit(error) => actor.refusals.push(member),
            Stay::Failed(NotPortable(_) | Encoding(_) | Overloaded(_)) => {
                if shipped {
                    actor.refusals.push(member)
                } else {
                    actor.faults += 1
                }
            }
            Stay::NotPortable => actor.faults = MAX_FAULTS,
            Stay::Failed(_) | Stay::Missed => {}
        }
        let (stays, due) =
            (actor.faults >= MAX_FAULTS, after(now, self.backoff * (1 << actor.tries.min(5))));
        actor.tries = actor.tries.saturating_add(matches!(why, Stay::Failed(_)).into());
        self.set_step(id, if stays { LeaverState::Staying } else { LeaverState::Waiting });
        self.retries.extend((!stays).then_some((due, id)));
        match why {
            Stay::Failed(error) if shipped => {
                self.target(member).avoided_until = after(now, self.avoidance);
                match error {
                    MoveFailed(_) => self.target(member).window = 1,
                    _ => self.widen(member),
                }
            }
            _ if stays => {
                self.widen(member);
                self.estimate = self.estimate / 4 * 3;
            }
            _ => {}
        }
        stays
    }

    /// The next actor to tell, if one is due and a node has room for it.
    pub fn next(&mut self, targets: &[MemberId], now: Time) -> Option<(ActorId, Evacuation)> {
        self.pass_time(now);
        for queue in 0..self.queues.len() {
            while let Some(&id) = self.queues[queue].front() {
                let Some(actor) =
                    self.actors.get(id.get()).filter(|a| a.step == LeaverState::Waiting)
                else {
                    self.queues[queue].pop_front();
                    continue;
                };
                if !targets.iter().any(|&member| actor.may_try(member)) {
                    self.set_step(id, LeaverState::Staying);
                    continue;
                }
                let Some(member) = self.choose(id, targets, now) else { break };
                let evacuation = Evacuation { member, tries: actor.tries };
                self.set_step(id, LeaverState::Told(member, now));
                self.told.push_back((now, id));
                return Some((id, evacuation));
            }
        }
        None
    }

    /// When `next` must be asked again, if no alarm is set that soon.
    pub fn take_alarm(&mut self, now: Time) -> Option<Time> {
        let slow = self.told.front().map(|&(at, _)| at + SLOW_NS);
        let due = self.retries.first().map(|&(due, _)| due).into_iter().chain(slow).min()?;
        (self.alarm <= now || due < self.alarm).then(|| {
            self.alarm = due;
            due
        })
    }

    fn pass_time(&mut self, now: Time) {
        while let Some(&(due, id)) = self.retries.first()
            && due <= now
        {
            self.retries.pop_first();
            let unrefused = self.actors.get(id.get()).is_some_and(|a| a.refusals.is_empty());
            self.queues[usize::from(unrefused)].push_back(id);
        }
        while let Some(&(at, id)) = self.told.front() {
            match self.step(id) {
                Some(LeaverState::Told(_, since)) if since == at && at + SLOW_NS > now => break,
                Some(LeaverState::Told(member, since)) if since == at => {
                    self.set_step(id, LeaverState::Slow(member));
                }
                _ => {}
            }
            self.told.pop_front();
        }
    }

    /// The actor waits for a node that has done well, rather than go to one that has not.
    fn choose(&self, id: ActorId, targets: &[MemberId], now: Time) -> Option<MemberId> {
        let actor = self.actors.get(id.get())?;
        let allowed = targets.iter().copied().filter(|&member| actor.may_try(member));
        let trouble = |member: &MemberId| {
            let avoided = self.targets.get(member).is_some_and(|target| target.avoided_until > now);
            (actor.refusals.contains(member), avoided)
        };
        let least = allowed.clone().map(|member| trouble(&member)).min()?;
        let best = allowed.filter(|member| trouble(member) == least && self.has_room(*member));
        best.max_by_key(|&member| mix(mix(id.get()) ^ u64::from(member)))
    }

    /// Each slow actor makes room for one more, so that a crowd of them is soon passed.
    fn has_room(&self, member: MemberId) -> bool {
        let Some(&Target { told, shipped, bytes, window, .. }) = self.targets.get(&member) else {
            return true;
        };
        let expected = bytes + told * self.estimate / (1 + self.slow);
        told + shipped < (window + self.slow).min(self.max_moves)
            && (expected < self.max_bytes || told + shipped < 2)
    }

    fn widen(&mut self, member: MemberId) {
        self.target(member).window = (self.target(member).window + 1).min(self.max_moves);
    }

    fn target(&mut self, member: MemberId) -> &mut Target {
        let new = Target { told: 0, shipped: 0, bytes: 0, window: FIRST_MOVES, avoided_until: 0 };
        self.targets.entry(member).or_insert(new)
    }

    fn step(&self, id: ActorId) -> Option<LeaverState> {
        Some(self.actors.get(id.get())?.step)
    }

    /// Keeps the sums, and returns the earlier step.
    fn set_step(&mut self, id: ActorId, step: LeaverState) -> Option<LeaverState> {
        let earlier = std::mem::replace(&mut self.actors.get_mut(id.get())?.step, step);
        self.count(step, 1);
        self.count(earlier, -1);
        Some(earlier)
    }

    fn count(&mut self, step: LeaverState, sign: isize) {
        let add = |sum: &mut usize, n: usize| *sum = sum.wrapping_add_signed(sign * n as isize);
        add(&mut self.unsettled, (step != LeaverState::Staying).into());
        match step {
            LeaverState::Waiting | LeaverState::Staying => {}
            LeaverState::Told(member, _) => add(&mut self.target(member).told, 1),
            LeaverState::Slow(_) => add(&mut self.slow, 1),
            LeaverState::Shipped(member, bytes) => {
                add(&mut self.target(member).shipped, 1);
                add(&mut self.target(member).bytes, bytes);
            }
        }
    }
}
