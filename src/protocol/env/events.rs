//! What a part leaves for the shard to do: at once, or at a time.

use super::Env;
use crate::protocol::data::{
    AfterFlush, Answer, Caller, ClientRequest, Envelope, GroupChange, GroupKey, GroupMember,
    OpenMove, Order, Packet, Parcel, Port, Release, SessionOrder, SessionRef, Shipment, Signal,
    Spawn, Stay, Token, Value,
};
use crate::protocol::store::Key;
use crate::wire::{Refusal, Status};
use crate::{ActorId, Error};

/// A consequence for another part. The shard handles it as soon as the part has returned.
pub enum Event {
    /// As if it had just come from that port.
    Packet(Port, Packet),
    /// For the router to send, in the running actor's name.
    Order(ActorId, Order),
    /// The order that tells an actor of a login. The session waits until a mailbox has it.
    Login(ActorId, Order, Key),
    FlushSession(ActorId, AfterFlush),
    /// Only the member's own shard may cause one, so that all shards see its changes in one order.
    GroupChanged(GroupChange, Option<Caller>),
    /// The window that this session waited for has room.
    WindowOpened(Key),
    /// A frame that waited for a window must go now, full or not.
    Forward(ClientRequest, Parcel),
    /// This session may take frames again.
    InputResumed(Key),
    CancelTask(Key),
    /// An actor for the link to that port.
    Ship(Port, Box<Shipment>),
    /// The link must give up what it has not written of this actor.
    Recall(Port, ActorId),
    /// The link has ended before this actor was written whole.
    Unshipped(ActorId),
    /// So many messages of this shard have left in that actor's mailbox, and no sender has counted them.
    Unhandled(ActorId, u8),
    /// For the router to send, in nobody's name.
    Send(ActorId, Envelope),
    /// An answer in the name of the durable actor in that slot.
    Hold(u32, Caller, Answer),
}

/// So that a burst of deadlines starves no socket.
pub const ALARMS_PER_TURN: usize = 1024;

pub enum Alarm {
    Call(Key),
    RetryLookup(ActorId),
    SweepSenders(usize),
    ForgetFailure(ActorId),
    MoveDeadline(u32),
    Restart(u32),
    Idle(u32),
    Timer(u32, Token),
    DurableTimer(u32),
    LoginOverdue(Key),
    Session(Key),
    Link(Port),
    Query(u64),
    Transfer(ActorId),
    Lock(u64),
    /// A session has waited long enough for a new actor under this id.
    Orphan(ActorId),
    ForgetAwaited(ActorId),
    Postponed,
    LateFollowers,
    /// Only has the phase of a shutdown looked at.
    Phase,
}

impl Env {
    #[inline]
    pub fn emit(&mut self, event: Event) {
        self.events.push(event);
    }

    /// Like [`Env::post`], but this shard takes its own packet at once.
    pub fn deliver(&mut self, to: Port, packet: Packet) {
        if to == self.port { self.emit(Event::Packet(to, packet)) } else { self.post(to, packet) }
    }

    /// Replies never wait for a window.
    pub fn reply(&mut self, to: Caller, answer: Answer) {
        if self.current == self.holder {
            return self.emit(Event::Hold(self.current, to, answer));
        }
        let (call, retried, client) = (to.call, to.retried.into(), to.client.into());
        self.deliver(to.first_stop(self.port), Packet::Reply { call, retried, client, answer });
    }

    /// Answers a request that carries no value back, if anybody asked.
    pub fn acknowledge(&mut self, to: Option<Caller>, result: Result<(), Error>) {
        if let Some(to) = to {
            self.reply(to, result.map(Value::new));
        }
    }

    /// For orders whose number is bounded by something other than the window.
    pub fn send_order(&mut self, id: ActorId, order: Order) {
        self.emit(Event::Order(id, order));
    }

    /// Gives `id` a quiet order, and starts it first if it is of a kind that starts on demand. An order's
    /// type decides whether it is quiet, since no more than that comes back from another node.
    pub fn wake_with(&mut self, id: ActorId, order: Order) {
        [Order::Ping, order]
            .into_iter()
            .for_each(|it| self.emit(Event::Send(id, it.envelope(None))));
    }

    /// Tells every shard of a change to a group, and then `caller`.
    pub fn announce(&mut self, group: GroupKey, member: GroupMember, caller: Option<Caller>) {
        self.emit(Event::GroupChanged(GroupChange { group, member }, caller));
    }

    /// Tells only the shards of nodes that have just joined.
    pub fn introduce(&mut self, group: GroupKey, member: GroupMember, newcomers: &[Port]) {
        if !self.schema().is_local(group) {
            let change = || Packet::GroupChange(Box::new(GroupChange { group, member }));
            newcomers.iter().for_each(|&port| self.post(port, change()));
        }
    }

    pub fn announce_leave(&mut self, group: GroupKey, id: ActorId) {
        self.announce(group, GroupMember::Actor(id, None), None);
    }

    pub fn announce_stop(&mut self, release: Release) {
        let Release { id, start_error, spawner, reason, callers, result, watchers } = release;
        for (token, watcher) in watchers {
            self.send_order(watcher, Order::Notice(id, token, reason));
        }
        self.acknowledge(spawner, start_error.map_or(Ok(()), Err));
        for caller in callers {
            self.acknowledge(Some(caller), result.clone());
        }
    }

    pub fn refuse_spawn(&mut self, spawn: Box<Spawn>, error: Error) {
        self.acknowledge(spawn.caller, Err(error));
        self.defer(|| drop(spawn));
    }

    pub fn commit_move(&mut self, open_move: &OpenMove) {
        self.counters.moves += 1;
        self.latencies.migration.record(self.now.saturating_sub(open_move.frozen_at), 1);
        self.acknowledge(open_move.caller, Ok(()));
    }

    pub fn report_stay(&mut self, id: ActorId, why: Stay) {
        self.post(self.home(id.get()), Packet::Stayed(id, why));
    }

    pub fn replace_session(&mut self, old: SessionRef) {
        self.note("a session replaced");
        let cause = Refusal::new(Status::Replaced, "another session has logged in under this id");
        self.post(old.port, Packet::Session(old, SessionOrder::Close(cause)));
    }

    pub fn answer_marker(&mut self, id: ActorId, origin: Port, total: u32) {
        self.signal(origin, Signal::Marked { id, total });
    }
}
