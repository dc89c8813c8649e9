use futures_util::FutureExt;
use waypost::gate::{Bytes, Decode, Gate, Native, Refusal};
use waypost::simulation::{Simulation, VirtualGate};
use waypost::{Actor, ActorId, Addr, AsyncHandler, Context, Engine, Handler, Message, Place};

pub const REQUESTS: u64 = 25_600;

pub const WORKLOADS: [(&str, fn()); 12] = [
    ("gate, 1 in each read", || gate(ECHO, 1, 64)),
    ("gate, 16 in each read", || gate(ECHO, 16, 64)),
    ("gate, 256 in each read", || gate(ECHO, 256, 64)),
    ("gate, 16 of 1 KiB in each read", || gate(ECHO, 16, 1024)),
    ("gate, 16 in each read, async handler", || gate(ECHO_ASYNC, 16, 64)),
    ("tokens among 1,000 actors", || drive(0, Job::Pass)),
    ("send", || drive(0, Job::Send)),
    ("send_across", || drive(1, Job::Send)),
    ("call", || drive(0, Job::Call)),
    ("call, async handler", || drive(0, Job::CallAsync)),
    ("call_across", || drive(1, Job::Call)),
    ("spawn and stop", || drive(0, Job::Spawn)),
];

const LOGIN: u16 = 1;
const ECHO: u16 = 2;
const ECHO_ASYNC: u16 = 3;
const ACTORS: u64 = 1000;
const TOKENS: u64 = 100;

/// Only the second of two rounds is counted, when the tables have grown.
fn twice(mut round: impl FnMut()) {
    round();
    counted(&mut round);
}

#[inline(never)]
fn counted(round: &mut dyn FnMut()) {
    std::hint::black_box(round)();
    std::hint::black_box(());
}

/// An engine with the actors `0..ACTORS` on its last shard.
fn engine(last: usize) -> Simulation {
    let mut sim = Simulation::new(Engine::builder().shards(last + 1), 0).unwrap();
    sim.set_counting(false);
    (0..ACTORS).for_each(|id| drop(sim.handle().spawn_at(id, Place::shard(last), || Post)));
    sim.settle();
    sim
}

fn frame(opcode: u16, len: usize) -> Vec<u8> {
    let head = [len as u32 - 4, opcode.into(), 1].map(u32::to_le_bytes).concat();
    [head, vec![0; len - 12]].concat()
}

/// The count includes the virtual socket's copies.
fn gate(opcode: u16, depth: u64, len: usize) {
    let gate = Gate::new(Native)
        .login(LOGIN, |(), _| async { Ok((ActorId::new(0), ())) })
        .call::<Post, Echo<false>, _>(ECHO)
        .call::<Post, Echo<true>, _>(ECHO_ASYNC);
    let mut sim = engine(0);
    let client = sim.connect(&VirtualGate::new(gate).unwrap(), 0);
    let mut replies = Vec::new();
    let mut exchange = |requests: &[u8]| {
        sim.write(client, requests);
        while sim.has_work(0) {
            sim.run(0, usize::MAX);
        }
        replies.clear();
        sim.read(client, usize::MAX, &mut replies);
        assert_eq!(replies.len(), requests.len());
    };
    exchange(&frame(LOGIN, 12));
    let requests = frame(opcode, len).repeat(depth as usize);
    twice(|| (0..REQUESTS / depth).for_each(|_| exchange(&requests)));
}

fn drive(last: usize, job: Job) {
    let mut sim = engine(last);
    let driver = sim.handle().addr::<Post>(ACTORS);
    sim.handle().spawn_at(ACTORS, Place::shard(0), || Post);
    twice(|| {
        let (handled, done) = (sim.counters().handled, driver.call(job));
        sim.settle();
        assert_eq!(done.now_or_never(), Some(Ok(())));
        let expected = if let Job::Spawn = job { 0 } else { REQUESTS };
        assert_eq!(sim.counters().handled - handled, 1 + expected);
    });
}

struct Post;

impl Actor for Post {}

#[derive(Clone, Copy)]
enum Job {
    Pass,
    Send,
    Call,
    CallAsync,
    Spawn,
}

/// With the hops that it has left.
struct Pass(u64);
struct Echo<const ASYNC: bool>(Bytes);
struct Note<const ASYNC: bool>;

impl Message for Job {
    type Reply = ();
}

impl Message for Pass {
    type Reply = ();
}

impl<const ASYNC: bool> Message for Echo<ASYNC> {
    type Reply = Bytes;
}

impl<const ASYNC: bool> Message for Note<ASYNC> {
    type Reply = ();
}

impl<const ASYNC: bool> Decode for Echo<ASYNC> {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        Ok(Self(payload))
    }
}

impl AsyncHandler<Job> for Post {
    async fn handle(&mut self, job: Job, ctx: &mut Context<Self>) {
        let to: Addr<Self> = ctx.addr(0);
        for nth in 0..if let Job::Pass = job { TOKENS } else { REQUESTS } {
            match job {
                Job::Pass => ctx.addr::<Self>(nth).send(Pass(REQUESTS / TOKENS - 1)).await,
                Job::Send => to.send(Note::<false>).await,
                Job::Call => to.call(Note::<false>).await,
                Job::CallAsync => to.call(Note::<true>).await,
                Job::Spawn => ctx.spawn(ACTORS + 1 + nth, || Post).await.unwrap().stop().await,
            }
            .unwrap();
        }
    }
}

impl Handler<Pass> for Post {
    fn handle(&mut self, Pass(left): Pass, ctx: &mut Context<Self>) {
        if left > 0 {
            ctx.addr::<Self>((ctx.id().get() * 31 + left) % ACTORS).send(Pass(left - 1));
        }
    }
}

impl Handler<Note<false>> for Post {
    fn handle(&mut self, _: Note<false>, _: &mut Context<Self>) {}
}

impl AsyncHandler<Note<true>> for Post {
    async fn handle(&mut self, _: Note<true>, _: &mut Context<Self>) {}
}

impl Handler<Echo<false>> for Post {
    fn handle(&mut self, Echo(payload): Echo<false>, _: &mut Context<Self>) -> Bytes {
        payload
    }
}

impl AsyncHandler<Echo<true>> for Post {
    async fn handle(&mut self, Echo(payload): Echo<true>, _: &mut Context<Self>) -> Bytes {
        payload
    }
}
