//! A message from its sender to a mailbox: the router admits it, and the actors accept or refuse it.

use super::{Core, Durability, is_holding};
use crate::protocol::data::{
    Address, Answer, Caller, Envelope, Fanout, GroupChange, GroupKey, Letter, LockGrant,
    LockRequest, NOBODY, Order, Output, Packet, Parcel, Port, Shared, Stopped, Value, detour,
};
use crate::protocol::env::{DeadLetter, Env, NO_LEASE, Phase};
use crate::protocol::parts::{
    Actors, AfterFence, Awaits, Ended, Home, Limit, MAX_STAGED, QuickRoute, Rerouted, Reservation,
    SenderStart,
};
use crate::protocol::store::Key;
use crate::{ActorId, Error, Location, Result};
use std::collections::BTreeMap;
use std::task::{Poll, Waker};

/// A message's place in the running total, if that is beyond the window.
pub type Sent = Result<Option<u32>, Error>;

fn known(env: &Env, actors: &mut Actors, home: &Home, id: ActorId) -> SenderStart {
    match actors.take_uncounted(id) {
        Some((key, unhandled)) => {
            SenderStart { address: Some(Address { port: env.port, key }), unhandled }
        }
        None => SenderStart { address: home.address(env, id), unhandled: 0 },
    }
}

impl Core {
    /// Counts a message against its target's window. Use the result at once, in [`Core::dispatch`].
    #[inline]
    pub fn reserve(&mut self, id: ActorId, bytes: usize, limit: Limit) -> Result<Reservation> {
        self.unstage_before_sender(id);
        let Self { env, actors, router, home, .. } = self;
        router.reserve(env, id, bytes, limit, |env| known(env, actors, home, id))
    }

    /// Each staged message may need a sender too.
    #[inline(always)]
    fn unstage_before_sender(&mut self, id: ActorId) {
        if self.staged.may_hold(id) || !self.router.has_room_for(&self.env, MAX_STAGED + 1) {
            self.unstage();
        }
    }

    /// It has been admitted, so no limit refuses it.
    #[inline]
    pub(super) fn send_staged(&mut self, id: ActorId, envelope: Envelope) {
        let Self { env, actors, router, home, .. } = self;
        if let QuickRoute::Local(limit) = router.admit(id, 0)
            && let Some(mut actor) = actors.find(id).map(|slot| actors.open(slot))
            && actor.count_local(limit)
        {
            return actor.accept(env, || envelope);
        }
        let room = router.reserve(env, id, 0, Limit::None, |env| known(env, actors, home, id));
        let room = room.expect("a shard is abandoned with nothing staged");
        self.dispatch(self.env.current, id, room, envelope);
    }

    /// Where a message from this shard would go now, if that is known.
    #[inline]
    pub(super) fn address(&mut self, id: ActorId) -> Option<Address> {
        if self.router.has_sender(id) {
            return self.router.address(id);
        }
        let slot = self.actors.find(id)?;
        Some(Address { port: self.env.port, key: self.actors.key_at(slot)? })
    }

    /// `source` is the slot of the actor that sends it.
    #[inline]
    pub fn dispatch(&mut self, source: u32, id: ActorId, room: Reservation, envelope: Envelope) {
        self.transmit(id, room.address, Letter { envelope, source });
        if let Some(total) = room.marker {
            self.send_marker(id, total);
        }
    }

    /// Sends a message for the running actor, or fails it at once if `limit` is reached.
    #[inline(never)]
    pub fn send(&mut self, id: ActorId, bytes: usize, limit: Limit, envelope: Envelope) -> Sent {
        // A sender would outlast a stopped actor by `sender_idle`.
        let Err(envelope) = self.send_directly(id, bytes, envelope, |envelope| envelope) else {
            return Ok(None);
        };
        match self.reserve(id, bytes, limit) {
            Ok(room) => {
                self.dispatch(self.env.current, id, room, envelope);
                Ok(room.beyond_window)
            }
            Err(error) => {
                self.env.fail(id, envelope, error.clone());
                self.settle();
                Err(error)
            }
        }
    }

    /// The same shard is a link of length zero: its refusal is a bounce like any other.
    #[inline(always)]
    fn transmit(&mut self, id: ActorId, to: Option<Address>, letter: Letter) {
        match to {
            Some(Address { port, key }) if port == self.env.port => match self.actors.at(key) {
                Some(mut actor) => actor.accept(&mut self.env, || letter.envelope),
                None => self.router.on_bounce(&mut self.env, id, letter),
            },
            Some(Address { port, key }) => self.env.post(port, Packet::Data(id, key, letter)),
            None => self.router.hold(&mut self.env, id, letter),
        }
    }

    #[inline(always)]
    pub(super) fn on_data(&mut self, from: Port, id: ActorId, key: Key, letter: Letter) {
        self.unstage_ahead_of(id, letter.envelope.caller.is_some());
        match self.actors.at(key) {
            Some(mut actor) => actor.accept(&mut self.env, || letter.envelope),
            None => self.env.post_apart(from, Packet::Bounce(id, letter)),
        }
    }

    #[inline(never)]
    pub(super) fn send_marker(&mut self, id: ActorId, total: u32) {
        let envelope = Order::Marker(self.env.port, total).envelope(None);
        self.transmit(id, self.router.address(id), Letter { envelope, source: NOBODY });
    }

    /// A paused sender has its answer.
    pub(super) fn reroute(&mut self, id: ActorId, end: Rerouted) {
        match end {
            Rerouted::Found(at) if at.port == self.env.port && !self.actors.contains(at.key) => {
                self.env.note("an address that was stale when found");
                self.router.look_up(&mut self.env, id, Some(at));
            }
            Rerouted::Found(address) => self.replay(id, address),
            Rerouted::Failed(letters, error) => {
                for Letter { envelope, source } in letters {
                    if let Some(to) =
                        envelope.caller.filter(|_| matches!(error, Error::NotFound(_)))
                    {
                        self.calls.note_missed(to.call);
                    }
                    self.env.fail(id, envelope, error.clone());
                    self.settle();
                    self.release_letter(source, None);
                }
            }
        }
    }

    fn replay(&mut self, id: ActorId, address: Address) {
        self.router.missed_calls(id).for_each(|call| self.calls.note_missed(call));
        let (letters, mut sources) = (self.router.replay(id, address), Vec::new());
        // It needs no place in the window: the sender outlives the letters behind it.
        let reminder = self.sessions.session_reminder(&self.env, id);
        let reminder =
            reminder.map(|order| Letter { envelope: order.envelope(None), source: NOBODY });
        for letter in reminder.into_iter().chain(letters) {
            if letter.source != NOBODY {
                sources.push(letter.source);
            }
            self.transmit(id, Some(address), letter);
        }
        // Only now, since a source with nothing left to wait for may move away, even the target.
        sources.into_iter().for_each(|source| self.release_letter(source, Some(address.port)));
    }

    /// Sends an order, and goes on with `then` once a mailbox has accepted it or it has failed.
    pub(super) fn send_and_flush(&mut self, id: ActorId, order: Order, then: AfterFence) {
        let Ok(room) = self.reserve(id, 0, Limit::None) else { return self.after_fence(then) };
        let source = self.router.open_barrier(then);
        self.dispatch(source, id, room, order.envelope(None));
        self.router.release(&mut self.env, source, room.address.map(|address| address.port));
    }

    pub(super) fn after_fence(&mut self, then: AfterFence) {
        match then {
            AfterFence::Acknowledge(caller) => self.env.acknowledge(Some(caller), Ok(())),
            AfterFence::Login(session) => self.sessions.finish_login(&mut self.env, session),
            AfterFence::Locate(id, caller) => {
                self.answer_location(id, self.router.address(id), caller)
            }
            AfterFence::Session(then) => self.on_session_flushed(then),
            AfterFence::Flush(actor) => {
                self.actors.set_fencing(actor.index, false);
                self.advance_flush(actor.index);
            }
        }
        self.settle();
    }

    /// Answers with a [`Location`]. It never waits for the actor, which may be the slow one.
    pub fn locate(&mut self, id: ActorId, caller: Caller) {
        if let Some(address) = self.home.address(&self.env, id) {
            return self.answer_location(id, Some(address), caller);
        } else if let Err(error) = self.router.check_backlog(id) {
            return self.reply(caller, Err(error));
        }
        self.flush_to(id, AfterFence::Locate(id, caller));
    }

    /// Goes on with `then` once all that this shard has sent to `id` is in a mailbox, or has failed.
    /// The sender then has the right address.
    pub(super) fn flush_to(&mut self, id: ActorId, then: AfterFence) {
        // The end of a watch that never was does nothing, and starts no actor.
        let nothing = Order::Unwatch(self.env.token());
        self.send_and_flush(id, nothing, then);
    }

    pub(super) fn answer_location(&mut self, id: ActorId, at: Option<Address>, caller: Caller) {
        let location = at.and_then(|Address { port, .. }| {
            Some(Location { node: self.env.node_of(port.member())?, shard: port.shard() })
        });
        self.reply(caller, location.map(Value::new).ok_or(Error::NotFound(id)));
    }

    pub fn watch(&mut self, target: ActorId, wrap: fn(Stopped) -> Parcel) -> Result {
        self.unstage_before_sender(target);
        let Self { env, actors, router, home, .. } = self;
        let reserve = |env: &mut Env, actors: &mut Actors| {
            router.reserve(env, target, 0, Limit::Backlog, |env| known(env, actors, home, target))
        };
        if let Some((room, order)) = actors.watch(env, target, wrap, reserve)? {
            self.dispatch(self.env.current, target, room, order.envelope(None));
        }
        Ok(())
    }

    /// `caller` is answered when every shard has the change.
    pub(super) fn change_group(&mut self, change: GroupChange, caller: Option<Caller>) {
        let remote = self.groups.publish(&mut self.env, change);
        if let Some(caller) = caller {
            self.router.fence_all(&mut self.env, remote, caller);
        }
    }

    /// Returns the number of members that it was sent to.
    pub fn broadcast(&mut self, group: GroupKey, payload: &Shared, from_hook: bool) -> usize {
        let bytes = size_of_val(&**payload);
        let Some(members) = self.groups.list(group) else { return 0 };
        let source = self.env.current;
        let mut fanouts = BTreeMap::new();
        let empty =
            || Fanout { payload: payload.clone(), source, actors: vec![], sessions: vec![] };
        let (mut markers, mut reached) = (Vec::new(), members.sessions.len());
        for (&id, wrap) in members.actors.iter().map(|(id, actor)| (id, actor.wrap)) {
            let room = match self.reserve(id, bytes, Limit::Backlog) {
                Ok(room) => room,
                Err(error) => {
                    self.env.note("a broadcast that skipped a slow member");
                    let letter = DeadLetter::new(id, error, (wrap.pack)(payload.clone()));
                    let end = if from_hook { Env::log_dead_letter } else { Env::dead_letter };
                    end(&mut self.env, letter);
                    continue;
                }
            };
            reached += 1;
            markers.extend(room.marker.map(|total| (id, total)));
            match room.address {
                Some(Address { port, key }) if port != self.env.port => {
                    fanouts.entry(port).or_insert_with(empty).actors.push((id, key, wrap));
                }
                address => {
                    let envelope = Envelope { parcel: (wrap.pack)(payload.clone()), caller: None };
                    self.transmit(id, address, Letter { envelope, source });
                }
            }
        }
        for (&session, &(opcode, view)) in &members.sessions {
            let session = self.shortcut(session).unwrap_or(session);
            let fanout = fanouts.entry(session.port).or_insert_with(empty);
            fanout.sessions.push((session.key, opcode, view));
        }

        for (port, fanout) in fanouts {
            match port == self.env.port {
                true => self.on_fanout(port, fanout),
                false => self.env.post(port, Packet::Fanout(Box::new(fanout))),
            }
        }
        for (id, total) in markers {
            self.send_marker(id, total);
        }
        reached
    }

    pub(super) fn on_fanout(&mut self, from: Port, fanout: Fanout) {
        for (id, key, letter) in fanout.letters() {
            self.on_data(from, id, key, letter);
        }
        self.sessions.broadcast(&mut self.env, &fanout);
        self.env.defer(|| drop(fanout));
        self.settle();
    }
}

/// A call from code on this shard, from its opening to its answer.
impl Core {
    /// Opens a call for a future on this shard.
    #[inline(always)]
    pub fn open_call(&mut self, awaits: Awaits) -> Result<Caller> {
        if self.env.refuses_calls || self.calls.is_full(&self.env) {
            self.admit_past_limits(awaits)?;
        }
        Ok(self.calls.open_for_future(&self.env, awaits))
    }

    #[cold]
    fn admit_past_limits(&self, awaits: Awaits) -> Result {
        match awaits {
            _ if self.env.shutdown.abandoned => Err(Error::ShuttingDown),
            // A sleep cannot fail, the backlog bounds waits for a window, and the owner must get in.
            Awaits::Sleep | Awaits::Window(_) | Awaits::Control => Ok(()),
            _ if self.env.phase() >= Phase::AwaitReplies => Err(Error::ShuttingDown),
            _ if self.env.refuses_calls => Err(NO_LEASE),
            _ if self.actors.is_in_stop_hook(&self.env) => Ok(()),
            _ => Err(Error::Overloaded("max_calls")),
        }
    }

    /// Sends an answer. Replies never wait for a window.
    #[inline(never)]
    pub fn reply(&mut self, to: Caller, answer: Answer) {
        if is_holding(self) {
            return Durability(self).hold_own(Output::Reply(to, answer));
        } else if to.first_stop(self.env.port) == self.env.port {
            self.end_call(to.call, to.retried.into(), answer);
        } else {
            self.env.reply(to, answer);
        }
        self.settle();
    }

    #[inline(never)]
    pub(super) fn end_call(&mut self, key: Key, retried: bool, answer: Answer) {
        if let Some(holder) = detour(key) {
            return self.pass_answer_on(holder, key, retried, answer);
        }
        match self.calls.end(&mut self.env, key, answer) {
            None => {}
            Some(Ended::Task(task)) => self.tasks.wake(&mut self.env, task.index),
            Some(Ended::Client(client, answer)) => {
                self.sessions.answer_client(&mut self.env, client, retried, answer.as_ref());
                self.settle();
            }
        }
    }

    /// The usual cases of [`Core::poll_call`].
    #[inline(always)]
    pub fn poll_reply<T: 'static>(&mut self, key: Key, waker: &Waker) -> Option<Poll<T>> {
        self.calls.poll_reply(key, || self.tasks.polled_by(waker))
    }

    pub fn poll_call(&mut self, key: Key, waker: &Waker) -> Poll<Answer> {
        let foreign = self.tasks.polled_by(waker).is_none().then_some(waker);
        self.calls.poll(key, self.tasks.polled(), foreign)
    }

    pub fn lock(&mut self, key: u64, local: bool, caller: Caller, guard: fn(LockGrant) -> Value) {
        let request = LockRequest { caller, task: self.tasks.polled(), local, guard };
        self.env.post(self.env.home(key), Packet::Lock(key, request));
    }

    pub fn unlock(&mut self, grant: LockGrant) {
        if is_holding(self) {
            return Durability(self).hold_own(Output::Unlock(grant));
        }
        self.env.post(self.env.home(grant.key), Packet::Unlock(grant.key, grant.number));
    }
}
