//! Hands each packet, event and alarm to the part that it is for.

use super::cycles::CycleSearch;
use super::{Core, Durability, balance};
use crate::Error;
use crate::protocol::data::{FenceFor, Lookup, Output, Packet, Port, Signal, Time, detour};
use crate::protocol::env::{ALARMS_PER_TURN, Alarm, Event};
use crate::protocol::parts::{AfterFence, Limit, Mobility, late_followers};

const KEPT_EVENTS: usize = 1024;

impl Core {
    /// Starts fetching the actors that these packets are for, so that the waits for memory overlap.
    #[inline]
    pub fn prefetch_targets(&self, packets: &[Packet]) {
        for packet in packets {
            if let Packet::Data(_, key, _) = packet {
                self.actors.prefetch(*key);
            }
        }
    }

    /// Takes one packet from another shard of this node.
    #[inline(always)]
    pub fn receive_from(&mut self, shard: usize, packet: Packet) {
        self.env.trace_arrival(self.env.local(shard), || format!("{packet:?}"));
        if self.membership.has_stale_links() {
            return self.receive_stale(self.env.local(shard), packet);
        } else if let Packet::Data(id, _, letter) = &packet {
            self.unstage_ahead_of(*id, letter.envelope.caller.is_some());
        }
        if let Packet::Data(_, key, letter) = &packet
            && let Some(mut actor) = self.actors.at(*key)
        {
            // The usual case of `on_data`, with one copy of the message where that makes three.
            actor.wake_for(&mut self.env, &letter.envelope.parcel);
            actor.append(|| match packet {
                Packet::Data(_, _, letter) => letter.envelope,
                other => {
                    std::mem::forget(other);
                    unreachable!("matched above")
                }
            });
        } else {
            self.receive_inline(self.env.local(shard), packet);
        }
    }

    #[inline(always)]
    fn receive_inline(&mut self, from: Port, packet: Packet) {
        match packet {
            Packet::Reply { call, retried, client: true, answer: Ok(value) } => {
                self.end_client_call(call, retried, value)
            }
            Packet::Reply { call, retried, answer, .. } => self.end_call(call, retried, answer),
            packet => self.receive(from, packet),
        }
    }

    #[inline(never)]
    pub(super) fn receive(&mut self, from: Port, packet: Packet) {
        let Self { env, actors, tasks, sessions, membership, router, home, locks, groups, .. } =
            self;
        match packet {
            Packet::Data(id, key, letter) => self.on_data(from, id, key, letter),
            Packet::Bounce(id, letter) => router.on_bounce(env, id, letter),
            Packet::Reply { call, retried, answer, .. } => self.end_call(call, retried, answer),
            Packet::Signal(signal) => self.on_signal(from, signal),
            Packet::Publish(id, address) => home.on_publish(env, id, address),
            Packet::Claim(spawn) => home.on_claim(env, spawn),
            Packet::Install(spawn) => actors.install(env, *spawn),
            Packet::Arrive(arriving) => self.on_arrive(arriving),
            Packet::Release(release) => home.on_release(env, release),
            Packet::Bind(id, session, peer) => home.on_bind(env, id, session, *peer),
            Packet::Readdress(id, session, peer) => home.on_readdress(id, session, *peer),
            Packet::Unbind(id, session) => home.on_unbind(env, id, session),
            Packet::Unbound(id, session) => sessions.on_unbound(env, id, session),
            Packet::Session(session, order) => sessions.on_session_order(env, session, order),
            Packet::RevokeToken(digest) => sessions.forget_token(&digest),
            Packet::GroupChange(change) => groups.apply(*change),
            Packet::Fanout(fanout) => self.on_fanout(from, *fanout),
            Packet::Lock(key, request) => locks.on_lock(env, key, request),
            Packet::CancelLock(key, call) => locks.on_cancel_lock(env, from, key, call),
            Packet::Unlock(key, grant) => locks.on_unlock(env, key, grant),
            Packet::Interrupt(task) => tasks.interrupt(env, task),
            Packet::Reclaim(.., incarnation) | Packet::ReclaimLocks(_, incarnation)
                if incarnation > env.members.incarnation =>
            {
                membership.hold_early(packet)
            }
            Packet::Reclaim(id, at, _) => home.on_reclaim(env, id, at),
            Packet::Reclaimed(key, epoch) => self.on_reclaimed(key, epoch),
            Packet::ReclaimLocks(asker, _) => locks.on_reclaim(env, asker),
            Packet::LocksReclaimed => self.end_reclaim(),
            Packet::NewGeneration(_) => self.receive_stale(from, packet),
            Packet::Departure(leaving) => home.on_departure(env, leaving),
            Packet::Shipment(shipment) => home.on_shipment(env, from, shipment),
            Packet::Encoded(state) => {
                actors.on_encoded(env, state).into_iter().for_each(|slot| self.advance_flush(slot))
            }
            Packet::Decoded(source, shipment) => home.on_decoded(env, source, shipment),
            Packet::Withdraw(id, attempt) => home.on_withdraw(env, from, id, attempt),
            Packet::Evacuate(id, key, evacuation) => actors.on_evacuate(env, id, key, evacuation),
            Packet::Stayed(id, why) => home.on_stayed(env, id, why),
            Packet::Balance(step) => balance::on_step(self, from, step),
            Packet::Rehosted(group, id, to) => {
                membership.on_mentioned(env, to);
                groups.rehost(env, from, group, id, to)
            }
            Packet::Piece { .. } => {}
        }
        self.settle();
    }

    fn on_signal(&mut self, from: Port, signal: Signal) {
        let Self { env, calls, sessions, membership, router, home, locks, peers, .. } = self;
        match signal {
            Signal::Fence { asker } => env.signal(from, Signal::Fenced { asker }),
            Signal::Fenced { asker } if asker == FenceFor::link() => peers.on_link_fenced(from),
            Signal::Fenced { asker: FenceFor::Sender(id) } => {
                router.on_sender_fenced(env, id).into_iter().for_each(|end| self.reroute(id, end));
            }
            Signal::Fenced { asker: FenceFor::Barrier(key) } => {
                router.on_barrier_fenced(key).into_iter().for_each(|then| self.after_fence(then));
            }
            Signal::Marked { id, total } => router.on_marked(env, id, total),
            Signal::Lookup { id, refused, activate } => {
                home.on_lookup(env, Lookup { from, id, activate }, refused)
            }
            Signal::Located { id, result } => {
                let Some(end) = router.on_located(env, id, result) else { return };
                self.reroute(id, end);
            }
            Signal::Probe { probe } => CycleSearch::of(self).on_probe(probe),
            Signal::Verdict { id, attempt, result } => home.on_verdict(env, id, attempt, result),
            Signal::Relocated { call, hops, member, incarnation } => {
                let (shard, call) = detour(call).unwrap_or((env.port.shard(), call));
                if shard != env.port.shard() {
                    let signal = Signal::Relocated { call, hops, member, incarnation };
                    return env.signal(env.local(shard), signal);
                }
                membership.on_mentioned(env, (member, incarnation));
                // The reply may have been on a link that ended with this node's lease.
                let is_cut =
                    calls.get(call).is_some_and(|call| call.started < env.members.rejoined_at);
                if calls.locate(call, hops, member)
                    && (is_cut
                        || env.members.lease.ticket.is_none()
                        || env.view().has_ended_as(member, incarnation))
                {
                    self.end_call(call, false, Err(Error::OutcomeUnknown));
                }
            }
            Signal::Draining => membership.on_draining(env, from.member()),
            Signal::Goodbye => env.signal(from, Signal::Farewell),
            Signal::Farewell => peers.on_farewell(env, from),
            Signal::Gone => peers.on_gone(env, from),
            Signal::WantLock { key } => locks.on_wanted(env, from, key),
            Signal::LockFree { key } => locks.try_again(env, key),
            Signal::AwaitActor { id } => home.on_await(env, from, id),
            Signal::Load { load } => self.balance.on_load(env, from.member(), load),
            Signal::Left { id, new_home } => router.on_left(env, id, from.member(), new_home),
            Signal::Started { id } => sessions.on_actor_started(env, id),
        }
    }

    /// Takes what a job has given.
    pub fn on_job_ended(&mut self, packet: Option<Packet>) {
        self.env.open_jobs -= 1;
        packet.into_iter().for_each(|packet| self.receive(self.env.port, packet));
    }

    /// Handles the events that a part has left.
    #[inline(always)]
    pub fn settle(&mut self) {
        if !self.env.events.is_empty() {
            self.drain_events();
        }
    }

    /// In order, and each with all its consequences before the next.
    #[inline(never)]
    fn drain_events(&mut self) {
        let outer = self.later.len();
        loop {
            if self.env.events.len() > 1 {
                self.later.extend(self.env.events.drain(..).rev());
                // A shutdown or a node's end may have caused millions.
                self.env.events.shrink_to(KEPT_EVENTS);
            }
            match self.env.events.pop() {
                Some(event) => self.on_event(event),
                None if self.later.len() == outer => break,
                None => self.later.pop().into_iter().for_each(|event| self.on_event(event)),
            }
        }
        if outer == 0 && self.later.capacity() > KEPT_EVENTS {
            self.later = Vec::new();
        }
    }

    fn on_event(&mut self, event: Event) {
        let Self { env, tasks, sessions, router, home, peers, .. } = self;
        match event {
            Event::Packet(from, packet) => self.receive_inline(from, packet),
            Event::Order(id, order) => drop(self.send(id, 0, Limit::None, order.envelope(None))),
            Event::Login(id, order, session) => {
                self.send_and_flush(id, order, AfterFence::Login(session))
            }
            Event::FlushSession(id, then) => self.flush_to(id, AfterFence::Session(then)),
            Event::GroupChanged(change, caller) => self.change_group(change, caller),
            Event::WindowOpened(key) => sessions.on_window_opened(env, key),
            Event::Forward(request, parcel) => self.forward_within(Limit::None, &request, parcel),
            Event::InputResumed(key) => self.take_frames(key),
            Event::CancelTask(key) => _ = tasks.cancel(env, key),
            Event::Ship(to, shipment) => peers.ship(env, to, shipment),
            Event::Recall(to, id) => {
                let unwritten = peers.recall(env, to, id);
                home.on_recalled(env, id, unwritten);
            }
            Event::Unshipped(id) => home.on_unshipped(env, id),
            Event::Unhandled(id, count) => router.count_unhandled(env, id, count),
            Event::Hold(slot, to, answer) => Durability(self).hold(slot, Output::Reply(to, answer)),
            Event::Send(id, envelope) => drop(self.send(id, 0, Limit::None, envelope)),
        }
    }

    /// When [`Core::fire_alarms`] next has something to do.
    pub fn next_alarm(&self) -> Option<Time> {
        let review = self.calls.next_call_review(&self.env);
        self.env.alarms.first().into_iter().chain(review).chain(self.balance.next_due()).min()
    }

    /// Acts on the deadlines that have passed.
    pub fn fire_alarms(&mut self) {
        debug_assert!(self.env.events.is_empty(), "some step did not settle");
        debug_assert!(
            self.env.parked.is_empty() || !self.env.may_run(),
            "an actor was left parked"
        );
        self.calls.review_young_calls(&mut self.env);
        for _ in 0..ALARMS_PER_TURN {
            let Some(alarm) = self.env.alarms.pop_due(self.env.now) else { break };
            self.on_alarm(alarm);
            self.settle();
        }
        if self.balance.needs_review(self.env.now, || Mobility(&mut self.actors).counts()) {
            balance::review(self);
        }
        self.check_phase();
    }

    #[inline(never)]
    fn on_alarm(&mut self, alarm: Alarm) {
        let Self { env, actors, calls, sessions, router, home, locks, peers, .. } = self;
        match alarm {
            Alarm::Call(key) if calls.review_call(env, key) => CycleSearch::of(self).start(key),
            Alarm::Call(_) | Alarm::Phase => {}
            Alarm::RetryLookup(id) => router.retry_lookup(env, id),
            Alarm::SweepSenders(segment) => {
                let markers = router.sweep_senders(env, segment);
                markers.into_iter().for_each(|(id, total)| self.send_marker(id, total));
            }
            Alarm::ForgetFailure(id) => home.forget_failure(id),
            Alarm::MoveDeadline(slot) => actors.give_up_move(env, slot),
            Alarm::Restart(slot) => actors.skip_backoff(env, slot),
            Alarm::Idle(slot) => _ = actors.check_idle(env, slot),
            Alarm::Timer(slot, token) => {
                self.unstage_ahead_of(self.actors.id(slot), false);
                self.actors.queue_tick(&mut self.env, slot, token)
            }
            Alarm::DurableTimer(slot) => actors.queue_durable_tick(env, slot),
            Alarm::LateFollowers => late_followers::review(actors, env),
            Alarm::Postponed => actors.review_postponed(env),
            Alarm::LoginOverdue(key) => sessions.finish_login(env, key),
            Alarm::Session(key) => sessions.on_session_alarm(env, key),
            Alarm::Link(port) => peers.on_link_tick(env, port),
            Alarm::Query(number) => env.repeat_query(number),
            Alarm::Lock(key) => locks.try_again(env, key),
            Alarm::Orphan(id) => sessions.on_orphan_overdue(env, id),
            Alarm::ForgetAwaited(id) => home.forget_awaited(id),
            Alarm::Transfer(id) => home.review_move(env, id, |to| peers.shipping(to, id)),
        }
    }
}
