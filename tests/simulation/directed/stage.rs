//! An actor that does as it is told, and a log of what it has seen.

use crate::checks::Frame;
use crate::workload::{take_frame, write_frame};
use futures_util::FutureExt;
use std::cell::RefCell;
use std::time::Duration;
use waypost::gate::{Bytes, Decode, Gate, Native, Refusal, Session};
use waypost::simulation::{Connection, Simulation};
use waypost::{
    Actor, Addr, AsyncHandler, Broadcast, Builder, Config, Context, Engine, Error, Handler,
    HookResult, Message, OnPanic, Pending, StopReason, Stopped,
};

pub const MS: Duration = Duration::from_millis(1);
const LOGIN: u16 = 1;
pub const SAY: u16 = 2;

thread_local! {
    static LOG: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

pub fn log(line: impl ToString) {
    LOG.with_borrow_mut(|log| log.push(line.to_string()));
}

/// All that was logged since the last call.
pub fn logged() -> Vec<String> {
    LOG.take()
}

pub fn fail_on_purpose() {
    std::panic::resume_unwind(Box::new("on purpose"));
}

#[derive(Clone, Copy, Default)]
pub struct Extra {
    pub started: bool,
    pub on_panic: Option<fn() -> OnPanic<Extra>>,
    pub idle_timeout: Option<Duration>,
    pub calls_when_stopped: Option<u64>,
    pub panics_when_session_closes: bool,
}

impl Actor for Extra {
    async fn started(&mut self, _: &mut Context<Self>) -> HookResult {
        self.started = true;
        Ok(())
    }

    async fn stopped(&mut self, reason: StopReason, ctx: &mut Context<Self>) -> HookResult {
        if let Some(id) = self.calls_when_stopped {
            log(format!("{:?}", ctx.addr::<Self>(id).call(Say(0)).await));
        }
        log(format!("stopped: {reason:?}{}", if self.started { "" } else { ", never started" }));
        Ok(())
    }

    fn session_closed(&mut self, _: Session, _: &mut Context<Self>) {
        if self.panics_when_session_closes {
            fail_on_purpose();
        }
    }

    fn on_panic(&self) -> OnPanic<Self> {
        self.on_panic.map_or(OnPanic::Resume, |policy| policy())
    }

    fn idle_timeout(&self) -> Option<Duration> {
        self.idle_timeout
    }
}

/// Logs its number.
#[derive(Clone)]
pub struct Say(pub u32);

impl Message for Say {
    type Reply = ();
}

impl Decode for Say {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        Ok(Self(payload[0].into()))
    }
}

impl Handler<Say> for Extra {
    fn handle(&mut self, Say(number): Say, _: &mut Context<Self>) {
        log(number);
    }
}

impl Handler<Stopped> for Extra {
    fn handle(&mut self, stopped: Stopped, _: &mut Context<Self>) {
        log(format!("{} has stopped: {:?}", stopped.id, stopped.reason));
    }
}

impl Handler<Broadcast<Say>> for Extra {
    fn handle(&mut self, say: Broadcast<Say>, _: &mut Context<Self>) {
        log(say.0);
    }
}

/// Runs in a plain handler.
pub struct Do(Box<Script>);
type Script = dyn FnOnce(&mut Context<Extra>) + Send;

pub fn act(script: impl FnOnce(&mut Context<Extra>) + Send + 'static) -> Do {
    Do(Box::new(script))
}

impl Message for Do {
    type Reply = ();
}

impl Handler<Do> for Extra {
    fn handle(&mut self, Do(script): Do, ctx: &mut Context<Self>) {
        script(ctx);
    }
}

/// Makes a request in an async handler, awaits it, and logs the result.
pub struct Await(pub fn(&mut Context<Extra>) -> Pending<()>);

impl Message for Await {
    type Reply = ();
}

impl AsyncHandler<Await> for Extra {
    async fn handle(&mut self, Await(request): Await, ctx: &mut Context<Self>) {
        log(format!("{:?}", request(ctx).await));
    }
}

/// Holds up the mailbox for so long.
pub struct Nap(pub Duration);

impl Message for Nap {
    type Reply = ();
}

impl AsyncHandler<Nap> for Extra {
    async fn handle(&mut self, Nap(duration): Nap, ctx: &mut Context<Self>) {
        ctx.sleep(duration).await;
    }
}

/// One shard unless `change` says otherwise. Dead letters are logged.
pub fn builder(change: impl FnOnce(&mut Config)) -> Builder {
    let mut config = Config::default();
    config.shards = 1;
    change(&mut config);
    Engine::builder()
        .config(config)
        .on_dead_letter(|letter| log(format!("dead: {:?}", letter.cause())))
}

pub fn simulate(change: impl FnOnce(&mut Config)) -> Simulation {
    start(builder(change))
}

pub fn start(builder: Builder) -> Simulation {
    logged();
    Simulation::new(builder, 0).unwrap()
}

/// The result, which must come without time passing.
#[track_caller]
pub fn outcome<T: Send + 'static>(sim: &mut Simulation, pending: Pending<T>) -> Result<T, Error> {
    sim.settle();
    pending.now_or_never().expect("the result is ready")
}

pub fn spawn(sim: &mut Simulation, id: u64, shard: usize, extra: Extra) -> Addr<Extra> {
    let spawning = sim.handle().spawn_at(id, waypost::Place::shard(shard), move || extra);
    outcome(sim, spawning).unwrap()
}

/// Runs `script` in a handler of `actor`, and then all that follows from it.
#[track_caller]
pub fn within(
    sim: &mut Simulation,
    actor: Addr<Extra>,
    script: impl FnOnce(&mut Context<Extra>) + Send + 'static,
) {
    assert_eq!(outcome(sim, actor.call(act(script))), Ok(()));
}

/// Opens a session and writes its login, which the engine has yet to act on.
pub fn begin_login(sim: &mut Simulation, id: u32, shard: usize) -> Connection {
    let log_in = |id: Bytes, _| async move { Ok((u64::from(id[0]).into(), ())) };
    let gate = Gate::new(Native).login(LOGIN, log_in).call::<Extra, Say, _>(SAY);
    let entrance = waypost::simulation::VirtualGate::new(gate).unwrap();
    let client = sim.connect(&entrance, shard);
    write(sim, client, LOGIN, &[(1, id)]);
    client
}

pub fn log_in(sim: &mut Simulation, id: u32, shard: usize) -> Connection {
    let client = begin_login(sim, id, shard);
    sim.settle();
    assert_eq!(read(sim, client)[0].status, 0);
    client
}

/// Writes frames, each given as its rpc id and its number, all at once.
pub fn write(sim: &mut Simulation, client: Connection, opcode: u16, frames: &[(u32, u32)]) {
    let mut bytes = Vec::new();
    frames.iter().for_each(|&(rpc, number)| write_frame(&mut bytes, opcode, rpc, &[number]));
    assert_eq!(sim.write(client, &bytes), bytes.len());
}

pub fn read(sim: &mut Simulation, client: Connection) -> Vec<Frame> {
    let mut bytes = Vec::new();
    sim.read(client, usize::MAX, &mut bytes);
    std::iter::from_fn(|| take_frame(&mut bytes)).collect()
}
