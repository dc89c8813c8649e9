//! Actors that insist on getting each source's steps once and in order, and the gate in front of them.

use serde::{Deserialize, Serialize};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use waypost::cluster::{Portable, Schema};
use waypost::gate::{Bytes, Decode, Gate, Native, Refusal};
use waypost::{
    Actor, ActorId, Addr, AsyncHandler, Broadcast, Context, DeferredHandler, Error, Handler,
    Message, NamedAddr, Responder,
};

thread_local! {
    /// Nodes are killed and paused in this run, so steps and states may be lost.
    pub static HAS_DEATHS: Cell<bool> = const { Cell::new(false) };
}

pub const LOGIN: u16 = 1;
/// Takes a [`Step`], and goes to the resident that it names.
pub const STEP: u16 = 2;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Resident {
    pub name: Option<String>,
    /// By source.
    pub steps: BTreeMap<u32, u32>,
    pub broadcasts: u32,
    pub moves: u32,
    #[serde(skip)]
    pub owed: Arc<Mutex<Vec<Responder<u32>>>>,
}

impl Actor for Resident {
    fn moved(&mut self, _: &mut Context<Self>) {
        self.moves += 1;
    }
}

/// An even number is an id, and an odd one a name.
pub enum Target {
    Id(Addr<Resident>),
    Name(NamedAddr<Resident>),
}

impl Target {
    pub fn of(engine: waypost::Handle, number: u32) -> Self {
        match number % 2 {
            0 => Self::Id(engine.addr(u64::from(number))),
            _ => Self::Name(engine.named(&number.to_string()).unwrap()),
        }
    }

    pub fn call<M: Message, Via>(&self, message: M) -> waypost::Pending<M::Reply>
    where
        Resident: waypost::Handles<M, Via>,
    {
        match self {
            Self::Id(addr) => addr.call(message),
            Self::Name(addr) => addr.call(message),
        }
    }
}

macro_rules! messages {
    ($($name:ident($($field:ty),*) -> $reply:ty;)*) => {$(
        #[derive(Clone, Serialize, Deserialize)]
        pub struct $name($(pub $field),*);

        impl Message for $name {
            type Reply = $reply;
        }

        impl Portable for $name {
            const NAME: &'static str = stringify!($name);
        }
    )*};
}

messages! {
    Step(u32, u32, u32) -> u32;
    Follow(u32) -> Result<(), Error>;
    Join() -> Result<(), Error>;
    Look() -> (Resident, (u32, usize));
    News() -> ();
    Hold() -> u32;
    Release() -> ();
}

impl Portable for Resident {
    const NAME: &'static str = "resident";
}

impl Decode for Step {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        let field = |at: usize| u32::decode(payload.slice(at..at + 4));
        Ok(Self(field(0)?, field(4)?, field(8)?))
    }
}

/// Sources from here up are clients, and are logged in under their numbers.
pub const FIRST_CLIENT: u32 = 1000;

impl Handler<Step> for Resident {
    fn handle(&mut self, Step(target, source, step): Step, ctx: &mut Context<Self>) -> u32 {
        let name = (target % 2 == 1).then(|| target.to_string());
        ensure!((&self.name, &ctx.name()) == (&name, &name), "{:?} got {target}'s step", self.name);
        let (asker, client) = (ctx.requester().map(|it| it.id()), ActorId::new(source.into()));
        ensure!(asker == (source >= FIRST_CLIENT).then_some(client), "{source} was {asker:?}");
        let due = self.steps.entry(source).or_default();
        let is_next = if HAS_DEATHS.get() { step >= *due } else { step == *due };
        ensure!(is_next, "{target} got step {step} from {source}, and not {due}");
        *due = step + 1;
        step
    }
}

impl AsyncHandler<Follow> for Resident {
    async fn handle(
        &mut self,
        Follow(leader): Follow,
        ctx: &mut Context<Self>,
    ) -> Result<(), Error> {
        match Target::of(ctx.engine(), leader) {
            Target::Id(addr) => ctx.follow(addr).await,
            Target::Name(addr) => ctx.follow(addr).await,
        }
    }
}

impl AsyncHandler<Join> for Resident {
    async fn handle(&mut self, _: Join, ctx: &mut Context<Self>) -> Result<(), Error> {
        ctx.join(ctx.group::<News>(0)).await
    }
}

impl DeferredHandler<Hold> for Resident {
    fn handle(&mut self, _: Hold, responder: Responder<u32>, ctx: &mut Context<Self>) {
        self.owed.lock().unwrap().push(responder);
        ctx.after(Duration::from_millis(700), Release()).unwrap();
    }
}

impl Handler<Release> for Resident {
    fn handle(&mut self, _: Release, _: &mut Context<Self>) {
        self.owed.lock().unwrap().drain(..).for_each(|responder| responder.send(0));
    }
}

impl Handler<Broadcast<News>> for Resident {
    fn handle(&mut self, _: Broadcast<News>, _: &mut Context<Self>) {
        self.broadcasts += 1;
    }
}

impl Handler<Look> for Resident {
    fn handle(&mut self, _: Look, ctx: &mut Context<Self>) -> (Self, (u32, usize)) {
        (self.clone(), (ctx.node(), ctx.shard()))
    }
}

/// Clients step only the named residents.
pub fn gate() -> Gate {
    Gate::new(Native)
        .login(LOGIN, async |id: u32, _| Ok((ActorId::new(id.into()), ())))
        .call_to(STEP, |client, step: &Step| Ok(client.named::<Resident>(&step.0.to_string())?))
}

pub fn schema() -> Schema {
    Schema::new()
        .actor::<Resident>()
        .message::<Resident, Step, _>()
        .message::<Resident, Follow, _>()
        .message::<Resident, Join, _>()
        .message::<Resident, Look, _>()
        .message::<Resident, Hold, _>()
        .message::<Resident, Release, _>()
        .group::<Resident, News, _>()
        .gate("gate", &gate())
}
