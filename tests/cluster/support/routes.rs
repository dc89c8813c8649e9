//! A gate in front of probes. None of its requests or replies has serde.

use super::{Frame, Note, Probe, request};
use std::net::SocketAddr;
use waypost::gate::{Bytes, Decode, Encode, Gate, Native, Refusal, Resume, ResumeToken};
use waypost::{ActorId, AsyncHandler, Context, Engine, Handler, Message};

/// Binds the session to an id, and spawns nothing.
pub const LOGIN: u16 = 1;
/// Notes a number and pushes it, then answers with the number of notes.
pub const STEP: u16 = 2;
pub const TRACE: u16 = 3;
pub const PUSH: u16 = 4;
/// Notes a number, in an async handler.
pub const SLOW_STEP: u16 = 5;
pub const RESUMABLE: u16 = 6;
pub const RESUME: u16 = 7;

pub fn gate() -> Gate {
    Gate::new(Native)
        .login(LOGIN, |Step(id), _| async move { Ok((ActorId::new(id), ())) })
        .call::<Probe, Step, _>(STEP)
        .call::<Probe, Trace, _>(TRACE)
        .send::<Probe, SlowStep, _>(SLOW_STEP)
        .resumable::<(), ResumeToken>(RESUMABLE)
        .resume::<Resume, u64>(RESUME)
}

pub fn listen(engine: &Engine) -> SocketAddr {
    engine.listen("127.0.0.1:0", gate()).unwrap()
}

pub fn step(n: u64) -> Vec<u8> {
    request(STEP, n as u32 + 1, &n.to_le_bytes())
}

/// What `step(n)` brings from a probe with the notes `0..n`.
pub fn stepped(n: u64) -> [Option<Frame>; 2] {
    [pushed(n), Some(Frame::reply(STEP, n as u32 + 1, &(n + 1).to_le_bytes()))]
}

pub fn pushed(n: u64) -> Option<Frame> {
    Some(Frame::reply(PUSH, 0, &n.to_le_bytes()))
}

struct Step(u64);

impl Message for Step {
    type Reply = Note;
}

impl Decode for Step {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        let bytes = payload[..].try_into().map_err(|_| Refusal::bad_payload("not a u64"))?;
        Ok(Self(u64::from_le_bytes(bytes)))
    }
}

impl Handler<Step> for Probe {
    fn handle(&mut self, Step(n): Step, ctx: &mut Context<Self>) -> Note {
        ctx.session().expect("the client has logged in").push(PUSH, Note(n));
        Note(Handler::<Note>::handle(self, Note(n), ctx))
    }
}

struct SlowStep(u64);

impl Message for SlowStep {
    type Reply = ();
}

impl Decode for SlowStep {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        u64::decode(payload).map(Self)
    }
}

impl AsyncHandler<SlowStep> for Probe {
    async fn handle(&mut self, SlowStep(n): SlowStep, _: &mut Context<Self>) {
        self.notes.push(n);
    }
}

/// An echo that gains a letter each time it is decoded or encoded.
struct Trace(Vec<u8>);

impl Message for Trace {
    type Reply = Self;
}

impl Decode for Trace {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        Ok(Self([&payload[..], b"d"].concat()))
    }
}

impl Encode for Trace {
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend([&self.0[..], b"e"].concat());
    }
}

impl Handler<Trace> for Probe {
    fn handle(&mut self, trace: Trace, _: &mut Context<Self>) -> Trace {
        trace
    }
}
