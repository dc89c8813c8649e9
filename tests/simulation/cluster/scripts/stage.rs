//! A cluster with one kind of actor, for a script to play on.

use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use std::cell::{Cell, RefCell};
use waypost::cluster::{Cluster, Portable, Schema};
use waypost::gate::{Bytes, Decode, Gate, Native, Refusal, Session};
use waypost::simulation::{Network, Observation};
use waypost::{
    Actor, Addr, AsyncHandler, Broadcast, Config, Context, DeferredHandler, Engine, Handler,
    HookResult, Message, Pending, Responder, ShutdownError, StopReason,
};

pub use std::time::Duration;
pub use waypost::simulation::{Conditions, Process, Site};
pub use waypost::{Error, Place};

/// They decide only the latencies.
const SEEDS: u64 = 8;
pub const LEASE: Duration = ms(100);
pub const SECOND: Duration = Duration::from_secs(1);
pub const DIARY: u64 = 7;

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

thread_local! {
    pub static EVENTS: RefCell<Vec<&'static str>> = const { RefCell::new(Vec::new()) };
    /// That of the last diary to push.
    pub static SESSION: Cell<Option<Session>> = const { Cell::new(None) };
    static NOW: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    static OWED: RefCell<Vec<(Duration, Responder<()>)>> = const { RefCell::new(Vec::new()) };
    static RESULT: RefCell<Option<Result<(), ShutdownError>>> = const { RefCell::new(None) };
}

fn note(event: &'static str) {
    EVENTS.with_borrow_mut(|events| events.push(event));
}

#[derive(Default, Serialize, Deserialize)]
pub struct Diary(pub Vec<u32>);

impl Actor for Diary {
    async fn stopped(&mut self, _: StopReason, ctx: &mut Context<Self>) -> HookResult {
        ctx.sleep(LEASE).await;
        note("saved");
        Ok(())
    }
}

impl Portable for Diary {
    const NAME: &'static str = "diary";
}

#[derive(Serialize, Deserialize)]
pub struct Write(pub u32);

impl Message for Write {
    type Reply = Vec<u32>;
}

impl Portable for Write {
    const NAME: &'static str = "write";
}

impl Handler<Write> for Diary {
    fn handle(&mut self, Write(entry): Write, _: &mut Context<Self>) -> Vec<u32> {
        self.0.push(entry);
        self.0.clone()
    }
}

impl Handler<Broadcast<Write>> for Diary {
    fn handle(&mut self, entry: Broadcast<Write>, _: &mut Context<Self>) {
        self.0.push(entry.0);
    }
}

/// Joins the group, or leaves it. It never crosses.
pub struct Subscribe(pub bool);

impl Message for Subscribe {
    type Reply = ();
}

impl Handler<Subscribe> for Diary {
    fn handle(&mut self, Subscribe(joins): Subscribe, ctx: &mut Context<Self>) {
        let group = ctx.group::<Write>(0);
        drop(if joins { ctx.join(group) } else { ctx.leave(group) });
    }
}

macro_rules! portable {
    ($($(#[$doc:meta])* $name:ident($field:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Serialize, Deserialize)]
        pub struct $name(pub $field);

        impl Message for $name {
            type Reply = ();
        }

        impl Portable for $name {
            const NAME: &'static str = stringify!($name);
        }
    )*};
}

portable! {
    /// Holds the mailbox for this long.
    Nap(Duration);
    /// Has it write 1 in the diary with this id.
    Tell(u64);
    /// Is answered by `keep_promises`, after this long.
    Promise(Duration);
    /// Has it wait for a promise that the diary with this id never keeps.
    Await(u64);
    /// Has it hold the lock of key 1 for this long.
    Guard(Duration);
    Bulk(Bytes);
    /// Has it push these bytes to its session.
    Push(Bytes);
}

impl AsyncHandler<Nap> for Diary {
    async fn handle(&mut self, Nap(length): Nap, ctx: &mut Context<Self>) {
        ctx.sleep(length).await;
    }
}

impl AsyncHandler<Guard> for Diary {
    async fn handle(&mut self, Guard(length): Guard, ctx: &mut Context<Self>) {
        let _guard = ctx.lock(1).await.unwrap();
        ctx.sleep(length).await;
        note("went on");
    }
}

impl Handler<Tell> for Diary {
    fn handle(&mut self, Tell(id): Tell, ctx: &mut Context<Self>) {
        ctx.addr::<Self>(id).send(Write(1));
    }
}

impl DeferredHandler<Promise> for Diary {
    fn handle(&mut self, Promise(wait): Promise, reply: Responder<()>, _: &mut Context<Self>) {
        let due = NOW.get() + wait;
        OWED.with_borrow_mut(|owed| owed.push((due, reply)));
    }
}

impl AsyncHandler<Await> for Diary {
    async fn handle(&mut self, Await(id): Await, ctx: &mut Context<Self>) {
        let never = Duration::from_secs(3600);
        let answer = ctx.addr::<Self>(id).call(Promise(never)).timeout(never).await;
        assert_eq!(answer, Err(Error::OutcomeUnknown));
    }
}

impl Handler<Bulk> for Diary {
    fn handle(&mut self, _: Bulk, _: &mut Context<Self>) {}
}

impl Handler<Push> for Diary {
    fn handle(&mut self, Push(bytes): Push, ctx: &mut Context<Self>) {
        SESSION.set(ctx.session());
        ctx.session().into_iter().for_each(|session| session.push(9, bytes.clone()));
    }
}

/// It answers no promise, and its responders stay behind when it moves.
#[derive(Default, Serialize, Deserialize)]
pub struct Debtor(pub Bytes, #[serde(skip)] pub Vec<Responder<()>>);

impl Actor for Debtor {}

impl Portable for Debtor {
    const NAME: &'static str = "debtor";
}

impl DeferredHandler<Promise> for Debtor {
    fn handle(&mut self, _: Promise, reply: Responder<()>, _: &mut Context<Self>) {
        self.1.push(reply);
    }
}

impl Decode for Bulk {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        Ok(Self(payload))
    }
}

/// A client's nap takes a second.
impl Decode for Nap {
    fn decode(_: Bytes) -> Result<Self, Refusal> {
        Ok(Self(SECOND))
    }
}

/// Opcode 1 logs in as the diary, 2 calls it, and 3 has it nap.
pub fn gate() -> Gate {
    let log_in = async |(), _| Ok((DIARY.into(), ()));
    Gate::new(Native).login(1, log_in).call::<Diary, Bulk, _>(2).call::<Diary, Nap, _>(3)
}

pub type Settings = fn(&mut Config);

/// The default deadlines, under which a connection may be silent for a while.
pub const DEFAULTS: Settings = |config| (config.lease, config.move_timeout) = (5 * SECOND, SECOND);
pub const USUAL: Settings = |_| ();
/// A marker follows each message.
pub const NARROW_WINDOW: Settings = |config| config.window = 1;

pub struct Stage(pub Network);

/// Plays on nodes 1 to `N`, which have joined in that order. The last has the diary, and the first
/// has written 0 in it.
pub fn play<const N: usize>(settings: Settings, script: impl Fn(&mut Stage, [Process; N])) {
    play_seeds(SEEDS, settings, script);
}

/// For a script that takes many steps.
pub fn play_once<const N: usize>(settings: Settings, script: impl Fn(&mut Stage, [Process; N])) {
    play_seeds(1, settings, script);
}

fn play_seeds<const N: usize>(
    seeds: u64,
    settings: Settings,
    script: impl Fn(&mut Stage, [Process; N]),
) {
    let observe = |_, news: Observation| match news {
        Observation::Exited(_, result) => {
            RESULT.set(Some(result.clone()));
            note("exited");
        }
        Observation::ActorLost(..) => note("lost"),
        Observation::ShutdownOverdue(_) => note("overdue"),
        _ => {}
    };
    for seed in 0..seeds {
        (_, _, _, _) = (EVENTS.take(), RESULT.take(), OWED.take(), NOW.take());
        let mut stage = Stage(Network::new(seed, Conditions::FAIR, observe, false));
        let nodes = std::array::from_fn(|index| stage.start(index as u32 + 1, settings));
        let spawned = stage.0.outside(nodes[N - 1], |engine| engine.spawn(DIARY, Diary::default));
        stage.wait(spawned).unwrap();
        assert_eq!(stage.write(nodes[0], 0), Ok(vec![0]));
        stage.pass(ms(20));
        script(&mut stage, nodes);
    }
}

impl Stage {
    pub fn start(&mut self, node: u32, settings: Settings) -> Process {
        let mut cluster = Cluster::new(node, ([127, 0, 0, 1], node as u16).into(), [0; 16]);
        cluster.schema = Schema::new()
            .actor::<Diary>()
            .message::<Diary, Write, _>()
            .group::<Diary, Write, _>()
            .session_group::<Write>()
            .message::<Diary, Nap, _>()
            .message::<Diary, Tell, _>()
            .message::<Diary, Promise, _>()
            .message::<Diary, Bulk, _>()
            .actor::<Debtor>()
            .message::<Debtor, Promise, _>()
            .gate("gate", &gate());
        let mut config = Config::default();
        (config.shards, config.lease, config.move_timeout) = (1, LEASE, LEASE / 2);
        settings(&mut config);
        let builder = Engine::builder().config(config).on_dead_letter(|_| note("dead letter"));
        let process = self.0.start(builder, cluster, 1000).unwrap();
        self.pass(ms(2));
        process
    }

    pub fn pass(&mut self, time: Duration) {
        let end = self.0.now() + time;
        while self.0.step(end) {}
    }

    #[track_caller]
    pub fn wait<T: Send + 'static>(&mut self, mut pending: Pending<T>) -> Result<T, Error> {
        let mut looks = (0..2000).filter_map(|_| {
            self.pass(ms(1));
            (&mut pending).now_or_never()
        });
        looks.next().expect("the request never ended")
    }

    pub fn with_diary<T>(&mut self, from: Process, act: impl FnOnce(Addr<Diary>) -> T) -> T {
        self.0.outside(from, |engine| act(engine.addr(DIARY)))
    }

    #[track_caller]
    pub fn write(&mut self, from: Process, entry: u32) -> Result<Vec<u32>, Error> {
        let call = self.with_diary(from, |diary| diary.call(Write(entry)));
        self.wait(call)
    }

    /// Diaries with these ids, each with so many entries of five bytes.
    pub fn populate(&mut self, on: Process, ids: std::ops::Range<u64>, entries: usize) {
        let spawn =
            |engine: waypost::Handle, id| engine.spawn(id, move || Diary(vec![u32::MAX; entries]));
        let spawns: Vec<_> = self.0.outside(on, |engine| ids.map(|id| spawn(engine, id)).collect());
        self.pass(ms(20));
        spawns.into_iter().for_each(|mut spawn| _ = (&mut spawn).now_or_never().unwrap().unwrap());
    }

    pub fn keep_promises(&mut self, on: Process) {
        NOW.set(self.0.now());
        let (due, later): (Vec<_>, _) =
            OWED.take().into_iter().partition(|(due, _)| *due <= NOW.get());
        OWED.set(later);
        if !due.is_empty() {
            self.0.outside(on, |_| due.into_iter().for_each(|(_, reply)| reply.send(())));
        }
    }

    pub fn actors(&self, on: Process) -> u64 {
        self.0.tables(on).map(|tables| tables.actors).sum()
    }

    /// Lets the shutdown that has begun end, with `meanwhile` every 10 ms. Gives its result.
    #[track_caller]
    pub fn exit(&mut self, mut meanwhile: impl FnMut(&mut Self)) -> Result<(), ShutdownError> {
        let mut looks = (0..20_000).filter_map(|_| {
            meanwhile(self);
            self.pass(ms(10));
            RESULT.take()
        });
        looks.next().expect("the shutdown never ended")
    }
}
