//! The one kind of actor.

use super::actions::{Action, act_inside, await_call, hold_lock};
use super::messages::{
    Asked, Beat, Echo, Later, Pay, Plain, Shout, Slow, SlowBeat, Tick, Unportable,
};
use crate::cluster::model::{self, LifeId, Stamp};
use crate::dice::{delay, one_in, pick};
use serde::{Deserialize, Deserializer, Serialize};
use std::time::Duration;
use waypost::cluster::Portable;
use waypost::gate::{Bytes, Session};
use waypost::{
    Actor, Addr, AsyncHandler, Broadcast, Context, DeferredHandler, Handler, HookResult, OnPanic,
    Responder, Restart, StopReason, Stopped, Timer,
};

#[derive(Default, Serialize, Deserialize)]
pub struct Puppet {
    #[serde(deserialize_with = "report_arrival")]
    identity: Option<(LifeId, Addr<Puppet>)>,
    turns: u32,
    ballast: Bytes,
    idle_timeout: Option<Duration>,
    /// False from a rebuild until `started` has succeeded.
    loaded: bool,
    /// The repeating timer, and its ticks so far.
    beat: Option<(Timer, u32)>,
    paying: Vec<(Stamp, Timer)>,
    #[serde(skip)]
    owed: Vec<(Stamp, Responder<Echo>)>,
}

const BEAT: Duration = Duration::from_millis(3);

/// The address takes the engine that decodes it, which tells the model where a copy is.
fn report_arrival<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<(LifeId, Addr<Puppet>)>, D::Error> {
    let identity = Option::<(LifeId, Addr<Puppet>)>::deserialize(input)?;
    Ok(identity.inspect(|(life, me)| model::with(|model| model.copied_to(*life, me.engine()))))
}

/// No piece of it is like the next.
static BALLAST: [u8; 140_000] = {
    let (mut bytes, mut at) = ([0; 140_000], 0);
    while at < bytes.len() {
        bytes[at] = (at % 251) as u8;
        at += 97;
    }
    bytes
};

impl Portable for Puppet {
    const NAME: &'static str = "puppet";
}

impl Puppet {
    /// Tells the model that this copy of the actor runs here.
    fn run(&mut self, ctx: &Context<Self>) -> LifeId {
        let (life, epoch) = (self.identity.expect("it has started").0, ctx.epoch());
        let may_idle = self.idle_timeout.is_some() && ctx.session().is_none();
        model::with(|model| model.runs(life, self.turns, ctx.engine(), epoch, may_idle));
        self.turns += 1;
        life
    }

    fn run_and_act(&mut self, ctx: &mut Context<Self>) {
        let life = self.run(ctx);
        act_inside(self, life, ctx);
    }

    fn maybe_panic(&self, life: LifeId, request: Stamp) {
        if super::plan(|plan| plan.panics) && one_in(8) {
            model::with(|model| model.panics(life, request));
            // Skips the panic hook, which takes any panic for a bug.
            std::panic::resume_unwind(Box::new("on purpose"));
        }
    }

    fn rebuild(&self) -> Self {
        let Self { identity, turns, idle_timeout, .. } = *self;
        model::with(|model| model.rebuilt(identity.expect("it has started").0, BEAT));
        Self { identity, turns, idle_timeout, ..Self::default() }
    }

    pub fn start_beating(&mut self, life: LifeId, ctx: &mut Context<Self>) {
        if self.beat.is_none() {
            let stamp = model::with(|model| model.set_timer(life, BEAT));
            let timer = match one_in(2) {
                true => ctx.every(BEAT, Beat(stamp)),
                false => ctx.every(BEAT, SlowBeat(stamp)),
            };
            self.beat = Some((timer.expect("no limit is near"), 0));
        }
    }

    /// An actor that may go idle never cancels the timer, and must stop all the same.
    fn on_beat(&mut self, stamp: Stamp, ctx: &mut Context<Self>) {
        let life = self.run(ctx);
        let (timer, beats) = self.beat.as_mut().expect("a cancelled timer has ticked");
        *beats += 1;
        if *beats >= 5 && (self.idle_timeout.is_none() || ctx.session().is_some()) {
            ensure!(ctx.cancel(*timer), "life {life} has lost its repeating timer");
            model::with(|model| model.ticked(life, stamp));
            self.beat = None;
        }
    }

    fn take(&mut self, request: Stamp, ctx: &mut Context<Self>) -> LifeId {
        let life = self.run(ctx);
        model::with(|model| model.handled(ctx.id().get(), request));
        act_inside(self, life, ctx);
        self.maybe_panic(life, request);
        life
    }
}

fn echo(request: Stamp, life: LifeId) -> Echo {
    Echo { request, life, stamp: model::with(|model| model.replying()) }
}

impl Actor for Puppet {
    async fn started(&mut self, ctx: &mut Context<Self>) -> HookResult {
        if self.identity.is_some() {
            let life = self.run(ctx);
            self.loaded = !one_in(3);
            if !self.loaded {
                model::with(|model| model.failed_to_restart(life));
            }
            return if self.loaded { Ok(()) } else { Err("on purpose".into()) };
        }
        let idles = super::plan(|plan| plan.idle_stops) && !one_in(3);
        self.idle_timeout = idles.then(|| pick(&[BEAT, 2 * BEAT, 7 * BEAT]));
        self.loaded = true;
        self.identity = Some((model::with(|model| model.born(ctx.id().get())), ctx.me()));
        // Through the smallest sockets it would take too many steps.
        if super::plan(|plan| plan.large_states && plan.conditions.socket_bytes > 4096) && one_in(2)
        {
            self.ballast = Bytes::from_static(&BALLAST[..pick(&[66_000, BALLAST.len()])]);
        }
        self.run(ctx);
        Ok(())
    }

    fn moved(&mut self, ctx: &mut Context<Self>) {
        ensure!(BALLAST.starts_with(&self.ballast), "a large state was damaged");
        self.run_and_act(ctx);
    }

    async fn stopped(&mut self, reason: StopReason, ctx: &mut Context<Self>) -> HookResult {
        let life = self.run(ctx);
        ensure!(self.loaded, "life {life} is saved, and was never loaded");
        model::with(|model| model.stopped(life, reason));
        Ok(())
    }

    fn session_closed(&mut self, _: Session, ctx: &mut Context<Self>) {
        self.run(ctx);
    }

    fn on_panic(&self) -> OnPanic<Self> {
        match self.identity.expect("it has started").0 % 3 {
            _ if !self.loaded => OnPanic::Resume,
            0 => OnPanic::Resume,
            1 => OnPanic::Restart(Restart::new(Self::rebuild).limit(u32::MAX, BEAT).backoff(BEAT)),
            _ => OnPanic::Stop,
        }
    }

    fn idle_timeout(&self) -> Option<Duration> {
        self.idle_timeout
    }

    fn session_opened(&mut self, _: Session, ctx: &mut Context<Self>) {
        self.run_and_act(ctx);
    }
}

macro_rules! plain_handlers {
    ($($message:ident),*) => {$(
        impl Handler<$message> for Puppet {
            fn handle(&mut self, $message(request): $message, ctx: &mut Context<Self>) -> Echo {
                echo(request, self.take(request, ctx))
            }
        }
    )*};
}

plain_handlers!(Plain, Unportable, Asked);

impl AsyncHandler<Slow> for Puppet {
    async fn handle(&mut self, Slow(request): Slow, ctx: &mut Context<Self>) -> Echo {
        let life = self.take(request, ctx);
        let takes_locks = super::plan(|plan| plan.actions.contains(&Action::Lock));
        match super::draw() {
            Some((_, key)) if takes_locks && one_in(2) => hold_lock(ctx.engine(), key % 2).await,
            Some((_, target)) if !one_in(3) => await_call(life, ctx.engine(), target).await,
            _ => ctx.sleep(delay() / 4).await,
        }
        echo(request, self.run(ctx))
    }
}

impl DeferredHandler<Later> for Puppet {
    fn handle(&mut self, Later(request): Later, reply: Responder<Echo>, ctx: &mut Context<Self>) {
        self.take(request, ctx);
        self.owed.push((request, reply));
        // It repeats, so that only the reply can keep the actor from being idle.
        let timer = ctx.every(delay().max(BEAT), Pay(request)).expect("no limit is near");
        self.paying.push((request, timer));
    }
}

impl Handler<Pay> for Puppet {
    fn handle(&mut self, Pay(request): Pay, ctx: &mut Context<Self>) {
        let life = self.run(ctx);
        for (_, timer) in self.paying.extract_if(.., |paying| paying.0 == request) {
            ctx.cancel(timer);
        }
        for (_, reply) in self.owed.extract_if(.., |owed| owed.0 == request) {
            reply.send(echo(request, life));
        }
    }
}

impl Handler<Beat> for Puppet {
    fn handle(&mut self, Beat(stamp): Beat, ctx: &mut Context<Self>) {
        self.on_beat(stamp, ctx);
    }
}

impl AsyncHandler<SlowBeat> for Puppet {
    async fn handle(&mut self, SlowBeat(stamp): SlowBeat, ctx: &mut Context<Self>) {
        self.on_beat(stamp, ctx);
        ctx.sleep(BEAT * 3 / 4).await;
    }
}

impl Handler<Tick> for Puppet {
    fn handle(&mut self, Tick(stamp): Tick, ctx: &mut Context<Self>) {
        let life = self.run(ctx);
        model::with(|model| model.ticked(life, stamp));
        act_inside(self, life, ctx);
    }
}

impl Handler<Broadcast<Shout>> for Puppet {
    fn handle(&mut self, shout: Broadcast<Shout>, ctx: &mut Context<Self>) {
        let life = self.run(ctx);
        model::with(|model| model.heard(life, ctx.id().get(), shout.0));
    }
}

impl Handler<Stopped> for Puppet {
    fn handle(&mut self, stopped: Stopped, ctx: &mut Context<Self>) {
        let life = self.run(ctx);
        model::with(|model| model.notified(life, stopped.id.get()));
    }
}
