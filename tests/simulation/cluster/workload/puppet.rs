//! The one kind of actor.

use super::actions::{act_inside, await_call};
use super::messages::{Asked, Echo, Plain, Shout, Slow, Tick, Unportable};
use crate::cluster::model::{self, LifeId, Stamp};
use crate::dice::{delay, one_in, pick};
use serde::{Deserialize, Deserializer, Serialize};
use waypost::cluster::Portable;
use waypost::gate::{Bytes, Session};
use waypost::{
    Actor, Addr, AsyncHandler, Broadcast, Context, Handler, HookResult, StopReason, Stopped,
};

#[derive(Default, Serialize, Deserialize)]
pub struct Puppet {
    #[serde(deserialize_with = "report_arrival")]
    identity: Option<(LifeId, Addr<Puppet>)>,
    turns: u32,
    ballast: Bytes,
}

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
        model::with(|model| model.runs(life, self.turns, ctx.engine(), epoch));
        self.turns += 1;
        life
    }

    fn take(&mut self, request: Stamp, ctx: &mut Context<Self>) -> LifeId {
        let life = self.run(ctx);
        model::with(|model| model.handled(ctx.id().get(), request));
        act_inside(life, ctx);
        life
    }
}

fn echo(request: Stamp, life: LifeId) -> Echo {
    Echo { request, life, stamp: model::with(|model| model.replying()) }
}

impl Actor for Puppet {
    async fn started(&mut self, ctx: &mut Context<Self>) -> HookResult {
        self.identity = Some((model::with(|model| model.born(ctx.id().get())), ctx.me()));
        // Through the smallest sockets it would take too many steps.
        if super::plan(|plan| plan.large_states && plan.weather.socket_bytes > 4096) && one_in(2) {
            self.ballast = Bytes::from_static(&BALLAST[..pick(&[66_000, BALLAST.len()])]);
        }
        self.run(ctx);
        Ok(())
    }

    fn moved(&mut self, ctx: &mut Context<Self>) {
        ensure!(BALLAST.starts_with(&self.ballast), "a large state was damaged");
        act_inside(self.run(ctx), ctx);
    }

    async fn stopped(&mut self, reason: StopReason, ctx: &mut Context<Self>) -> HookResult {
        let life = self.run(ctx);
        model::with(|model| model.stopped(life, reason));
        Ok(())
    }

    fn session_opened(&mut self, _: Session, ctx: &mut Context<Self>) {
        act_inside(self.run(ctx), ctx);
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
        match super::draw() {
            Some((_, target)) if !one_in(3) => await_call(life, ctx.engine(), target).await,
            _ => ctx.sleep(delay() / 4).await,
        }
        echo(request, self.run(ctx))
    }
}

impl Handler<Tick> for Puppet {
    fn handle(&mut self, Tick(stamp): Tick, ctx: &mut Context<Self>) {
        let life = self.run(ctx);
        model::with(|model| model.ticked(life, stamp));
        act_inside(life, ctx);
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
