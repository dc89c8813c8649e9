//! The actor of every run. In each handler and hook it reports, acts at random, and may fail.

use super::actions::{Agent, client_of};
use super::messages::{Echo, Later, Plain, Shout, Slow, Tick};
use super::{Kept, burn_fuel, fuel, stage};
use crate::checks::{self, Member, Policy, RESTART_BACKOFF, RESTART_LIMIT, Source, Stamp, Temper};
use crate::dice::{delay, one_in, pick};
use crate::plan::{Faults, PATIENCE};
use futures_util::stream::{FuturesUnordered, StreamExt};
use std::time::Duration;
use waypost::gate::Session;
use waypost::{
    Actor, AsyncHandler, Broadcast, Context, DeferredHandler, Handler, HookResult, OnPanic,
    Responder, Restart, StopReason, Stopped,
};

#[derive(Clone)]
pub struct Puppet {
    id: u64,
    made: Stamp,
    temper: Temper,
}

/// Faults cost fuel, so that they too come to an end.
fn strikes(fault: fn(&Faults) -> bool, odds: usize) -> bool {
    stage(|stage| fault(&stage.plan.faults)) && one_in(odds) && burn_fuel()
}

/// Skips the panic hook, which takes any panic for a bug.
fn panic_on_purpose() -> ! {
    std::panic::resume_unwind(Box::new("on purpose"))
}

/// Whether a hook fails, and whether it does so by a panic.
fn draw_failure() -> (bool, bool) {
    let fails = strikes(|faults| faults.failing_hooks, 4);
    (fails, fails && one_in(2))
}

fn end_hook(fails: bool, panics: bool) -> HookResult {
    if panics {
        panic_on_purpose();
    }
    if fails { Err("on purpose".into()) } else { Ok(()) }
}

impl Puppet {
    pub fn make(id: u64, place: Option<usize>) -> Self {
        if strikes(|faults| faults.failing_hooks, 12) {
            checks::with(|ledger| ledger.factory_panics(id));
            panic_on_purpose();
        }
        let idles = stage(|stage| stage.plan.faults.idle_stops) && !one_in(3);
        let temper = Temper {
            policy: pick(&[Policy::Resume, Policy::Restart, Policy::Stop]),
            idle_timeout: idles.then(|| delay().max(Duration::from_millis(1))),
        };
        Self { id, made: checks::with(|ledger| ledger.made(id, temper, place)), temper }
    }

    fn rebuild(&self) -> Self {
        let fails = strikes(|faults| faults.failing_hooks, 8);
        checks::with(|ledger| ledger.rebuilt(self.id, !fails));
        if fails { panic_on_purpose() } else { self.clone() }
    }

    fn source(&self) -> Source {
        Source::Actor(self.id)
    }

    fn begin_turn(&self, ctx: &Context<Self>) {
        checks::with(|ledger| ledger.begin_turn(self.id, self.made, ctx.shard()));
    }

    fn begin_message(&self, ctx: &Context<Self>, counts_as_use: bool) {
        self.begin_turn(ctx);
        checks::with(|ledger| ledger.message_begins(self.id, counts_as_use));
    }

    fn begin_note(&self, ctx: &Context<Self>, stamp: Stamp) {
        self.begin_message(ctx, true);
        checks::with(|ledger| ledger.handled(self.id, stamp));
    }

    fn act(&self, ctx: &mut Context<Self>) {
        let agent = Agent { source: self.source(), shard: Some(ctx.shard()), can_await: false };
        for _ in 0..pick(&[0, 0, 1, 1, 2, 4]) {
            agent.act(Some(ctx));
        }
    }

    async fn act_and_await(&self, ctx: &mut Context<Self>) {
        let agent = Agent { source: self.source(), shard: Some(ctx.shard()), can_await: true };
        for _ in 0..pick(&[0, 1, 1, 2, 3]) {
            let first = agent.act(Some(ctx));
            let second = if one_in(5) { agent.act(Some(ctx)) } else { None };
            match (first, second) {
                // This polls each with a waker of its own, and only when that is woken.
                (Some(first), Some(second)) => {
                    FuturesUnordered::from_iter([first, second]).collect().await
                }
                (Some(wait), None) | (None, Some(wait)) => wait.await,
                (None, None) => {}
            }
        }
    }

    fn end_turn(&self, note: Option<Stamp>) {
        if strikes(|faults| faults.panics, 10) {
            checks::with(|ledger| {
                note.inspect(|&stamp| ledger.botched(stamp));
                ledger.panics(self.id);
            });
            panic_on_purpose();
        }
        checks::with(|ledger| ledger.end_turn(self.id));
    }

    fn finish_turn(&self, ctx: &mut Context<Self>) {
        self.act(ctx);
        self.end_turn(None);
    }
}

impl Actor for Puppet {
    async fn started(&mut self, ctx: &mut Context<Self>) -> HookResult {
        self.begin_turn(ctx);
        checks::with(|ledger| ledger.start_begins(self.id));
        self.act_and_await(ctx).await;
        let (fails, panics) = draw_failure();
        checks::with(|ledger| ledger.start_ends(self.id, !fails, panics));
        end_hook(fails, panics)
    }

    fn moved(&mut self, ctx: &mut Context<Self>) {
        checks::with(|ledger| ledger.leaving(self.id));
        checks::with(|ledger| ledger.moved(self.id, ctx.shard()));
        self.begin_turn(ctx);
        self.finish_turn(ctx);
    }

    async fn stopped(&mut self, reason: StopReason, ctx: &mut Context<Self>) -> HookResult {
        self.begin_turn(ctx);
        checks::with(|ledger| ledger.stop_begins(self.id, reason));
        self.act_and_await(ctx).await;
        let (fails, panics) = draw_failure();
        checks::with(|ledger| ledger.stop_ends(self.id, fails, reason == StopReason::Idle, panics));
        end_hook(fails, panics)
    }

    fn session_opened(&mut self, session: Session, ctx: &mut Context<Self>) {
        self.begin_turn(ctx);
        checks::with(|ledger| ledger.session_opened(self.id, client_of(session)));
        self.finish_turn(ctx);
    }

    fn session_closed(&mut self, session: Session, ctx: &mut Context<Self>) {
        self.begin_turn(ctx);
        checks::with(|ledger| ledger.session_closed(self.id, client_of(session)));
        self.finish_turn(ctx);
    }

    fn on_panic(&self) -> OnPanic<Self> {
        match checks::with(|ledger| ledger.policy(self.id)) {
            Policy::Resume => OnPanic::Resume,
            Policy::Restart => OnPanic::Restart(
                Restart::new(Self::rebuild).limit(RESTART_LIMIT, PATIENCE).backoff(RESTART_BACKOFF),
            ),
            Policy::Stop => OnPanic::Stop,
        }
    }

    fn idle_timeout(&self) -> Option<Duration> {
        self.temper.idle_timeout
    }
}

impl Handler<Plain> for Puppet {
    fn handle(&mut self, Plain(note): Plain, ctx: &mut Context<Self>) -> Echo {
        self.begin_note(ctx, note.stamp);
        self.act(ctx);
        self.end_turn(Some(note.stamp));
        Echo::of(note.stamp, self.source())
    }
}

impl AsyncHandler<Slow> for Puppet {
    async fn handle(&mut self, Slow(note): Slow, ctx: &mut Context<Self>) -> Echo {
        self.begin_note(ctx, note.stamp);
        self.act_and_await(ctx).await;
        self.end_turn(Some(note.stamp));
        Echo::of(note.stamp, self.source())
    }
}

impl DeferredHandler<Later> for Puppet {
    fn handle(&mut self, Later(note): Later, reply: Responder<Echo>, ctx: &mut Context<Self>) {
        self.begin_note(ctx, note.stamp);
        stage(|stage| stage.kept.push(Kept::Reply(note.stamp, reply)));
        self.act(ctx);
        self.end_turn(Some(note.stamp));
    }
}

impl Handler<Tick> for Puppet {
    fn handle(&mut self, Tick(name): Tick, ctx: &mut Context<Self>) {
        self.begin_message(ctx, false);
        checks::with(|ledger| ledger.timer_fired(self.id, name));
        if fuel() == 0 || one_in(3) {
            let timer = stage(|stage| stage.timers.iter().rfind(|timer| timer.1 == name).copied());
            let found = ctx.cancel(timer.expect("every timer is kept").0);
            checks::with(|ledger| ledger.timer_cancelled(self.id, name, found));
        }
        self.finish_turn(ctx);
    }
}

impl Handler<Stopped> for Puppet {
    fn handle(&mut self, stopped: Stopped, ctx: &mut Context<Self>) {
        self.begin_message(ctx, false);
        checks::with(|ledger| ledger.heard_of_stop(self.id, stopped.id.get()));
        self.finish_turn(ctx);
    }
}

impl Handler<Broadcast<Shout>> for Puppet {
    fn handle(&mut self, shout: Broadcast<Shout>, ctx: &mut Context<Self>) {
        self.begin_message(ctx, true);
        checks::with(|ledger| ledger.heard_shout(Member::Actor(self.id), shout.0));
        self.finish_turn(ctx);
    }
}

/// A type that no actor has, so its addresses are all of the wrong type.
pub enum Impostor {}

impl Actor for Impostor {}

impl Handler<Plain> for Impostor {
    fn handle(&mut self, _: Plain, _: &mut Context<Self>) -> Echo {
        match *self {}
    }
}

impl AsyncHandler<Slow> for Impostor {
    async fn handle(&mut self, _: Slow, _: &mut Context<Self>) -> Echo {
        match *self {}
    }
}
