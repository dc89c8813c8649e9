//! Fails all that a shard holds: at the end of a shutdown, after its own code has panicked, or when
//! its node cannot go on as the member that it was.

use super::{Core, leased_tables};
use crate::protocol::data::{Located, Packet, Signal, What};
use crate::protocol::env::Phase;
use crate::protocol::parts::{Awaits, Balance};
use crate::{ActorId, Error, UndoneKind};

impl Core {
    /// Ends the shard, and returns the actors that had not stopped for want of time. Only
    /// [`run`](super::run) may follow, for the callbacks that this causes.
    pub fn abandon(&mut self) -> Vec<ActorId> {
        self.unstage();
        (self.env.shutdown.stage.phase, self.env.shutdown.abandoned) = (Phase::Finish, true);
        self.env.refuses_calls = true;
        // A panic may have cut a step short.
        (self.env.events, self.later) = Default::default();
        // A shard that missed the earlier phases may still hold a frame at a full window.
        self.sessions.close_all_sessions(&mut self.env, Error::ShuttingDown);
        let may_run = self.env.may_run();
        let unsettled = self.home.give_up_moves(&mut self.env);
        let mut stuck = self.fail_everything(&Error::ShuttingDown);
        self.peers.abandon(&mut self.env);
        let report = &self.env.setup.report;
        let cause = "their moves between nodes were never settled, so the other node may have them";
        report.add(UndoneKind::NotStopped, cause, &unsettled);
        if !may_run {
            let cause = "this node had no lease, so a save could have overwritten a newer owner's";
            report.add(UndoneKind::NotStopped, cause, &std::mem::take(&mut stuck));
        }
        stuck
    }

    /// Empties the shard for a new generation of its node, and returns the actors that this drops.
    pub(super) fn start_over(&mut self, cause: &Error) -> Vec<ActorId> {
        self.sessions.discard_output(&mut self.env);
        let dropped =
            [self.home.give_up_moves(&mut self.env), self.fail_everything(cause)].concat();
        self.sessions.cut_sessions(&mut self.env, cause);
        // Again, for the frames that closing sessions let go.
        self.fail_everything(cause);
        let home;
        (self.router, home, self.locks, self.groups, self.peers) = leased_tables(&self.env.setup);
        // It may hold copies of actors, whose destructors are the user's.
        let old = std::mem::replace(&mut self.home, home);
        self.env.defer(|| drop(old));
        self.env.start_over();
        self.balance = Balance::new(&self.env.setup);
        dropped
    }

    /// Returns the actors whose `stopped` hooks had not ended.
    fn fail_everything(&mut self, cause: &Error) -> Vec<ActorId> {
        self.settle();
        self.shutdown.owner = None;
        let Self { env, actors, tasks, membership, router, home, journal, .. } = self;
        tasks.of_actors().into_iter().for_each(|(key, _)| _ = tasks.cancel(env, key));
        env.members.reclaims = 0;
        env.unpark_actors();
        let mut ready = std::mem::take(&mut env.ready);
        let callbacks = ready.drain().filter(|next| matches!(next.what, What::Task | What::Staged));
        callbacks.for_each(|task| env.ready.push(|| task));
        let (mut unsaved, mut unhandled) = actors.remove_all(env);
        env.counters.undone_outputs += journal.held() as u64;
        journal.forget_actors();
        unhandled
            .extend(router.take_held(env).into_iter().map(|(id, letter)| (id, letter.envelope)));
        for packet in [membership.take_early(), home.take_departures(), env.take_unsent()]
            .into_iter()
            .flatten()
        {
            unsaved.extend(packet.moving_actor());
            unhandled.extend(packet.into_messages());
        }
        for (id, envelope) in unhandled.into_iter().filter(|(_, envelope)| !envelope.is_order()) {
            self.env.fail(id, envelope, cause.clone());
            self.settle();
        }
        self.calls.give_up(&mut self.env, |_| true);
        self.settle();
        unsaved
    }

    /// Takes the place of [`Core::receive_from`] on a shard that has died and been abandoned.
    pub fn turn_away(&mut self, shard: usize, packet: Packet) {
        let (from, error) = (self.env.local(shard), Error::ShuttingDown);
        match packet {
            Packet::Signal(Signal::Fence { asker }) => {
                self.env.signal(from, Signal::Fenced { asker })
            }
            Packet::Signal(Signal::Lookup { id, .. }) => {
                self.env.signal(from, Signal::Located { id, result: Located::Failed(error) });
            }
            Packet::Claim(spawn) | Packet::Install(spawn) => self.env.refuse_spawn(spawn, error),
            Packet::Release(release) => self.env.announce_stop(*release),
            Packet::Lock(_, request) => self.reply(request.caller, Err(error)),
            packet => self.env.fail_packet(packet, &error),
        }
        self.settle();
    }

    /// Another shard has died. No call knows which shard has its request, so they all end.
    pub fn on_neighbour_died(&mut self) {
        self.shutdown.shard_died = true;
        self.calls.give_up(&mut self.env, |call| {
            matches!(call.awaits, Awaits::Actor(_) | Awaits::Window(_) | Awaits::Lock(_))
        });
        self.settle();
    }
}
