//! A durable actor that makes every kind of change and of output, and one that only watches.

use super::model::{self, FIRED, SETS_TIMER, Stamp};
use crate::dice::{below, delay, one_in, pick};
use serde::{Deserialize, Serialize};
use std::sync::LazyLock;
use std::time::Duration;
use waypost::cluster::{Named, Portable, Schema};
use waypost::durable::{Durable, DurableType};
use waypost::gate::{Bytes, Decode, Gate, Native, Refusal};
use waypost::{
    Actor, ActorId, AsyncHandler, Broadcast, Builder, Context, DeferredHandler, Handler,
    HookResult, Message, OnPanic, Responder, Restart, StopReason,
};

/// The ledgers have the ids below it.
pub const IDS: u64 = 3;
const WITNESS: u64 = 9;
pub const LOGIN: u16 = 1;
pub const ACT: u16 = 2;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Log {
    pub stamps: Vec<Stamp>,
}

impl Portable for Log {
    const NAME: &'static str = "log";
}

pub struct Ledger {
    log: Durable<Log>,
    owed: Vec<Responder<Stamp>>,
}

impl Named for Ledger {
    const NAME: &'static str = "ledger";
}

#[derive(Serialize, Deserialize)]
struct Witness;

impl Portable for Witness {
    const NAME: &'static str = "witness";
}

macro_rules! messages {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Serialize, Deserialize)]
        pub struct $name(pub Stamp);

        impl Message for $name {
            type Reply = Stamp;
        }

        impl Portable for $name {
            const NAME: &'static str = stringify!($name);
        }
    )*};
}

messages! {
    /// Makes the change, and some output.
    Act;
    /// The same around a call of another ledger, or a sleep.
    Slow;
    /// The same, and is answered by the next of its kind or the next read.
    Defer;
    Read;
    Panic;
    Fire;
    FireSlowly;
    /// Shows that stamp.
    Show;
}

impl Decode for Act {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        u32::decode(payload).map(Self)
    }
}

impl Actor for Witness {
    async fn started(&mut self, ctx: &mut Context<Self>) -> HookResult {
        drop(ctx.join(ctx.group::<Show>(0)));
        Ok(())
    }
}

impl Handler<Show> for Witness {
    fn handle(&mut self, Show(shown): Show, _: &mut Context<Self>) -> Stamp {
        model::with(|model| model.see(shown));
        0
    }
}

impl Handler<Broadcast<Show>> for Witness {
    fn handle(&mut self, shown: Broadcast<Show>, _: &mut Context<Self>) {
        model::with(|model| model.see(shown.0));
    }
}

impl Ledger {
    fn shown(&self) -> Stamp {
        self.log.stamps.last().copied().unwrap_or(0)
    }

    fn append(&mut self, stamp: Stamp) {
        trace!("#{stamp} is appended");
        self.log.update(|log| log.stamps.push(stamp));
    }

    fn append_own(&mut self, flags: Stamp) -> Stamp {
        let stamp = model::with(|model| model.stamp()) | flags;
        self.append(stamp);
        stamp
    }

    fn show(&self, ctx: &mut Context<Self>) {
        let (shown, witness) = (self.shown(), ctx.addr::<Witness>(WITNESS));
        match below(10) {
            0 => drop(witness.send(Show(shown))),
            1 => drop(witness.try_send(Show(shown))),
            2 => drop(witness.call(Show(shown))),
            3 => drop(ctx.group(0).broadcast(Show(shown))),
            4 => drop(ctx.addr::<Self>(below(IDS as usize) as u64).send(Show(shown))),
            5 => drop(ctx.blocking(move || model::with(|model| model.see(shown)))),
            6 | 7 => ctx.session().into_iter().for_each(|session| session.push(ACT, shown)),
            _ => {}
        }
    }
}

impl Actor for Ledger {
    async fn started(&mut self, ctx: &mut Context<Self>) -> HookResult {
        one_in(6).then(|| self.append_own(0));
        self.show(ctx);
        Ok(())
    }

    async fn stopped(&mut self, _: StopReason, _: &mut Context<Self>) -> HookResult {
        one_in(2).then(|| self.append_own(0));
        let shown = self.shown();
        self.owed.drain(..).for_each(|reply| reply.send(shown));
        Ok(())
    }

    fn on_panic(&self) -> OnPanic<Self> {
        match below(4) {
            0 => OnPanic::Stop,
            1 => OnPanic::Restart(Restart::new(|_| unreachable!()).backoff(Duration::ZERO)),
            _ => OnPanic::Resume,
        }
    }

    fn idle_timeout(&self) -> Option<Duration> {
        Some(Duration::from_millis(pick(&[2, 50])))
    }
}

impl Handler<Act> for Ledger {
    fn handle(&mut self, Act(stamp): Act, ctx: &mut Context<Self>) -> Stamp {
        self.show(ctx);
        if one_in(25) {
            model::with(|model| model.deleting(ctx.id().get(), &self.log.stamps));
            self.log.delete();
            if one_in(2) {
                return 0;
            }
        }
        self.append(stamp);
        if one_in(6) {
            let (fired, wait) =
                (self.append_own(SETS_TIMER) | FIRED, delay() * pick(&[1, 1, 1, 20]));
            let set = if one_in(3) {
                ctx.durable_after(wait, FireSlowly(fired))
            } else {
                ctx.durable_after(wait, Fire(fired))
            };
            set.expect("it is a durable timer");
        }
        self.show(ctx);
        self.shown()
    }
}

impl AsyncHandler<Slow> for Ledger {
    async fn handle(&mut self, Slow(stamp): Slow, ctx: &mut Context<Self>) -> Stamp {
        self.append(stamp);
        // Only towards higher ids, so that no cycle forms.
        match ctx.id().get() + 1 {
            next @ ..IDS if one_in(2) => {
                let answer = ctx.addr::<Self>(next).call(Show(self.shown())).await;
                answer.into_iter().for_each(|shown| model::with(|model| model.see(shown)));
            }
            _ => ctx.sleep(delay() / 4).await,
        }
        one_in(2).then(|| self.append_own(0));
        self.show(ctx);
        self.shown()
    }
}

impl DeferredHandler<Defer> for Ledger {
    fn handle(&mut self, Defer(stamp): Defer, reply: Responder<Stamp>, ctx: &mut Context<Self>) {
        self.append(stamp);
        self.owed.push(reply);
        ctx.after(delay() / 4, Read(0)).expect("there is room");
    }
}

impl Handler<Read> for Ledger {
    fn handle(&mut self, _: Read, ctx: &mut Context<Self>) -> Stamp {
        let shown = self.shown();
        self.owed.drain(..).for_each(|reply| reply.send(shown));
        self.show(ctx);
        shown
    }
}

impl Handler<Show> for Ledger {
    fn handle(&mut self, Show(shown): Show, _: &mut Context<Self>) -> Stamp {
        model::with(|model| model.see(shown));
        self.shown()
    }
}

impl Handler<Panic> for Ledger {
    fn handle(&mut self, Panic(stamp): Panic, ctx: &mut Context<Self>) -> Stamp {
        model::with(|model| model.forbid(stamp));
        self.append(stamp);
        self.show(ctx);
        one_in(2).then(|| ctx.durable_after(delay(), Fire(stamp)));
        // Skips the panic hook, which the journal takes for a fault.
        std::panic::resume_unwind(Box::new("asked to"))
    }
}

impl Handler<Fire> for Ledger {
    fn handle(&mut self, Fire(stamp): Fire, ctx: &mut Context<Self>) -> Stamp {
        self.append(stamp);
        self.show(ctx);
        0
    }
}

impl AsyncHandler<FireSlowly> for Ledger {
    async fn handle(&mut self, FireSlowly(stamp): FireSlowly, ctx: &mut Context<Self>) -> Stamp {
        ctx.sleep(delay() / 4).await;
        self.append(stamp);
        ctx.sleep(delay() / 4).await;
        0
    }
}

pub fn gate() -> Gate {
    let log_in = async |id: u32, _| Ok((ActorId::new(id.into()), ()));
    Gate::new(Native).login(LOGIN, log_in).call::<Ledger, Act, _>(ACT)
}

pub fn schema() -> Schema {
    static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
        Schema::new()
            .message::<Ledger, Act, _>()
            .message::<Ledger, Slow, _>()
            .message::<Ledger, Defer, _>()
            .message::<Ledger, Read, _>()
            .message::<Ledger, Panic, _>()
            .message::<Ledger, Show, _>()
            .actor::<Witness>()
            .message::<Witness, Show, _>()
            .group::<Witness, Show, _>()
            .gate("gate", &gate())
    });
    SCHEMA.clone()
}

pub fn register(builder: Builder) -> Builder {
    let ledgers = DurableType::new(|_, log| Ledger { log, owed: Vec::new() });
    builder
        .activate(WITNESS..=WITNESS, |_| Witness)
        .durable(..IDS, ledgers.timer::<Fire, _>().timer::<FireSlowly, _>())
}
