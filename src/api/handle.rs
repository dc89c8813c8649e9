//! What can be asked of an engine from anywhere.

use super::request::{control, request, submit};
use super::{Actor, Addr, Group, LockGuard, Pending, Responder};
use crate::hub::{current, find};
use crate::id::EngineId;
use crate::protocol::{Awaits, Caller, Core, Incident, Make, Phase, Value, after, guarded};
use crate::{ActorId, Error, Place};
use std::time::Duration;

/// A way into an engine that can be copied to any thread, task or actor. It does not keep the
/// engine alive.
///
/// [`Engine`](crate::Engine) and [`Context`](crate::Context) dereference to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Handle {
    pub(crate) engine: EngineId,
}

impl Handle {
    #[inline]
    pub(crate) fn new(engine: EngineId) -> Self {
        Self { engine }
    }

    /// The number of shards, or 0 once the engine is gone.
    pub fn shards(&self) -> usize {
        find(self.engine).map_or(0, |hub| hub.shards.len())
    }

    /// The number of this node. An engine outside any cluster is node 1. Once the engine is gone, it is 0.
    pub fn node(&self) -> u32 {
        find(self.engine).map_or(0, |hub| hub.setup.node.as_ref().map_or(1, |setup| setup.node))
    }

    /// The address of `id`, whether or not an actor has it now. Nothing is looked up.
    #[inline]
    pub fn addr<A: Actor>(&self, id: impl Into<ActorId>) -> Addr<A> {
        Addr::new(self.engine, id.into())
    }

    /// An id from [`ActorId::FRESH`] that no node of the cluster has given before, in this run or an
    /// earlier one. It asks no other node, and takes 4 µs at most. Ids can be guessed.
    ///
    /// Between runs this rests on the wall clock. If that is set back, there is a chance of 1 in 4,096 that
    /// a run repeats ids of one which began at the same reading.
    pub fn fresh_id(&self) -> Result<ActorId, Error> {
        let hub = find(self.engine)?;
        hub.fresh_ids.next(&hub.clock)
    }

    /// Starts an actor on the home shard of its id, where `make` runs. The result is ready once its
    /// `started` hook has ended; messages can be sent before that.
    pub fn spawn<A: Actor>(
        &self,
        id: impl Into<ActorId>,
        make: impl FnOnce() -> A + Send + 'static,
    ) -> Pending<Addr<A>> {
        self.start(id.into(), None, Box::new(|| Box::new(make())))
    }

    /// Like [`spawn`](Self::spawn), at a chosen place.
    ///
    /// For another node, the actor starts here and then moves. If that move fails, the result says
    /// why and the actor stays here.
    pub fn spawn_at<A: Actor>(
        &self,
        id: impl Into<ActorId>,
        place: Place,
        make: impl FnOnce() -> A + Send + 'static,
    ) -> Pending<Addr<A>> {
        self.start(id.into(), Some(place), Box::new(|| Box::new(make())))
    }

    fn start<A: Actor>(&self, id: ActorId, place: Option<Place>, make: Make) -> Pending<Addr<A>> {
        request(self.engine, id.get(), Awaits::Actor(id), move |core, caller| {
            core.spawn(id, place, make, caller)
        })
        .giving(self.addr(id))
    }

    /// The group with this number and message type. It exists while it has members.
    ///
    /// Groups with one number and different types are different groups.
    pub fn group<M: Send + Sync + 'static>(&self, number: u64) -> Group<M> {
        Group::new(self.engine, number)
    }

    /// Waits for `key`, until the deadline. The waiters of one node are served in order.
    ///
    /// In a cluster the key has one holder among all nodes, and taking it costs a write to the directory.
    /// If the holder's node loses its lease and another takes the key, the handler that asked for it ends
    /// where it is suspended, and its caller gets [`OutcomeUnknown`](crate::Error::OutcomeUnknown). Any
    /// other holder goes on, and should fence its writes with [`LockGuard::epoch`].
    ///
    /// It is not reentrant, and a deadlock between locks ends only by a deadline. A key that nobody holds
    /// takes no memory.
    #[must_use = "dropping this gives up the wait"]
    pub fn lock(&self, key: u64) -> Pending<LockGuard> {
        self.lock_in(key, false)
    }

    /// Like [`lock`](Self::lock), among the shards and threads of this engine alone. It needs no
    /// directory, and its keys are not those of `lock`.
    #[must_use = "dropping this gives up the wait"]
    pub fn local_lock(&self, key: u64) -> Pending<LockGuard> {
        self.lock_in(key, true)
    }

    fn lock_in(&self, key: u64, local: bool) -> Pending<LockGuard> {
        request(self.engine, key, Awaits::Lock(key), move |core, caller| {
            core.lock(key, local, caller, |grant| Value::new(LockGuard(grant)));
        })
    }

    /// Ends `duration` from now, or when the engine does, or when a shutdown has waited too long for
    /// the handler that sleeps. A parked shard wakes to the millisecond.
    pub fn sleep(&self, duration: Duration) -> impl Future<Output = ()> + Send + Unpin + use<> {
        let engine = self.engine;
        let sleep = find(engine).map(|hub| {
            let due = after(hub.clock.now(), duration);
            let step = move |core: &mut Core, to: Caller| {
                core.calls.set_call_deadline(&mut core.env, to.call, due)
            };
            match current::with(engine, (), |_, ()| ()) {
                Ok(()) => request(engine, due, Awaits::Sleep, step),
                // Past the inbox's limit, since a refusal would look like the end of the sleep.
                Err(()) => control(&hub, hub.home(due), Awaits::Sleep, step),
            }
        });
        let sleep: Pending<()> = sleep.unwrap_or_else(|error| Pending::ready(engine, Err(error)));
        futures_util::FutureExt::map(sleep, drop)
    }

    /// Runs `job` on a thread that may block, such as for a database or a file, and gives its result.
    /// A panic gives `HandlerFailed`. The deadline ends the wait, not the job.
    ///
    /// A job of a `stopped` hook, or of a shutdown's last messages, is never refused for a full queue,
    /// and its deadline begins when it runs.
    pub fn blocking<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Pending<T> {
        let engine = self.engine;
        let hub = match find(engine) {
            Ok(hub) => hub,
            Err(error) => return Pending::ready(engine, Err(error)),
        };
        let runtime = hub.foreign_runtime();
        request(engine, 0, Awaits::Other, move |core, caller| {
            let (phase, in_hook) = (core.env.phase(), core.actors.is_in_stop_hook(&core.env));
            let saves = in_hook || phase >= Phase::StopActors;
            // Checked on the shard, since a burst from outside waits in the inbox first.
            let is_full = !saves && hub.jobs.waiting() >= core.env.config().blocking_queue;
            let ended = (phase >= Phase::Finish).then_some(Error::ShuttingDown);
            if let Some(error) = ended.or(is_full.then_some(Error::Overloaded("blocking_queue"))) {
                core.env.defer(|| drop(job));
                return core.reply(caller, Err(error));
            } else if saves {
                core.calls.suspend_call_deadline(&mut core.env, caller.call);
            }
            let reply = Responder::new(engine, caller, core.env.generation());
            let run = move || {
                if saves {
                    let start = move |core: &mut Core| {
                        core.calls.start_call_deadline(&mut core.env, caller.call)
                    };
                    submit(engine, caller.port.shard(), start);
                }
                let result = guarded(|| runtime.enter(job)).map_err(Error::HandlerFailed);
                if let Err(error) = &result
                    && let Ok(hub) = find(engine)
                {
                    hub.log(Incident::Panic("a blocking job"), error);
                }
                move || reply.forward(result)
            };
            // A handler that loops over jobs must not keep a shutdown going for ever.
            hub.jobs.submit(run, in_hook || phase < Phase::StopActors);
        })
    }

    /// Has a shutdown, under way or still to come, go straight to the `stopped` hooks. It then waits
    /// for no client, drain or owed reply, and interrupts handlers that await a call, a lock or a sleep.
    /// Call it at a second SIGTERM or Ctrl-C.
    ///
    /// Actors that a drain would have moved are stopped here, which the shutdown's result reports.
    pub fn hurry_shutdown(&self) {
        find(self.engine).into_iter().for_each(|hub| hub.hurry());
    }
}
