//! A gate in front of probes.

use super::{Frame, Note, Probe, Stack, request};
use std::net::SocketAddr;
use waypost::gate::{Bytes, Decode, Gate, Native, Refusal, Resume, ResumeToken};
use waypost::{ActorId, Context, DeferredHandler, Engine, Handler, Message, Place, Responder};

pub const PING: u16 = 1;
/// Binds the session to an id, and spawns nothing.
pub const LOGIN: u16 = 2;
pub const ECHO: u16 = 3;
pub const STEP: u16 = 4;
pub const MOVE: u16 = 5;
pub const PANIC: u16 = 6;
pub const TELL: u16 = 7;
pub const PUSH: u16 = 8;
pub const RESUMABLE: u16 = 9;
pub const RESUME: u16 = 10;

pub fn gate() -> Gate {
    Gate::new(Native)
        .answer(PING, |payload: Bytes| payload)
        .login(LOGIN, |Note(id), _| async move { Ok((ActorId::new(id), ())) })
        .call::<Probe, Echo, _>(ECHO)
        .call::<Probe, Step, _>(STEP)
        .call::<Probe, Move, _>(MOVE)
        .call::<Probe, Panic, _>(PANIC)
        .send::<Probe, Note, _>(TELL)
        .resumable::<(), ResumeToken>(RESUMABLE)
        .resume::<Resume, u64>(RESUME)
}

pub fn listen(engine: &Engine) -> SocketAddr {
    listen_over(engine, Stack::TCP)
}

pub fn listen_over(engine: &Engine, stack: Stack) -> SocketAddr {
    engine.listen("127.0.0.1:0", stack.apply(gate())).unwrap()
}

/// The request that notes `n` in a probe with the notes `0..n`, and its reply.
pub fn step(n: u64) -> Vec<u8> {
    request(STEP, n as u32 + 1, &n.to_le_bytes())
}

pub fn stepped(n: u64) -> Frame {
    Frame::reply(STEP, n as u32 + 1, &(n + 1).to_le_bytes())
}

impl Decode for Note {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        let bytes = payload[..].try_into().map_err(|_| Refusal::bad_payload("not a u64"))?;
        Ok(Self(u64::from_le_bytes(bytes)))
    }
}

macro_rules! requests {
    ($($name:ident($inner:ty) -> $reply:ty;)*) => {$(
        struct $name($inner);

        impl Message for $name {
            type Reply = $reply;
        }

        impl Decode for $name {
            fn decode(payload: Bytes) -> Result<Self, Refusal> {
                <$inner>::decode(payload).map(Self)
            }
        }
    )*};
}

requests! {
    Echo(Bytes) -> Bytes;
    Step(Note) -> Vec<u8>;
    Move(Note) -> ();
    Panic(String) -> ();
}

impl Handler<Echo> for Probe {
    fn handle(&mut self, Echo(payload): Echo, _: &mut Context<Self>) -> Bytes {
        payload
    }
}

impl Handler<Step> for Probe {
    fn handle(&mut self, Step(note): Step, ctx: &mut Context<Self>) -> Vec<u8> {
        Handler::<Note>::handle(self, note, ctx).to_le_bytes().to_vec()
    }
}

impl DeferredHandler<Move> for Probe {
    fn handle(&mut self, Move(Note(to)): Move, reply: Responder<()>, ctx: &mut Context<Self>) {
        ctx.migrate(Place::shard(to as usize)).then(|moved| reply.forward(moved));
    }
}

impl Handler<Panic> for Probe {
    fn handle(&mut self, Panic(text): Panic, _: &mut Context<Self>) {
        panic!("{text}");
    }
}
