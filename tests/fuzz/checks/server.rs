//! A server with one route of each kind. Its replies show what it has handled, and in what order.

use std::time::Duration;
use waypost::gate::{Bytes, Decode, Gate, Native, Refusal, Resume, ResumeToken, Status};
use waypost::{Actor, ActorId, Builder, Config, Context, Engine, Handler, Message, Place};

/// The first byte is the id. Id 0 is denied.
pub const LOGIN: u16 = 1;
/// Answered at the gate with its own payload, which must be UTF-8.
pub const PING: u16 = 2;
/// A call, whose reply is the [`receipt`].
pub const ASK: u16 = 3;
/// One-way. The [`receipt`] is pushed back.
pub const TELL: u16 = 4;
/// Only [`resuming_gate`] has these.
pub const RESUMABLE: u16 = 0x7e57;
pub const RESUME: u16 = 0x7e58;

/// First bytes that make the handler of an `ASK` do more.
pub const PANIC: u8 = b'!';
pub const MOVE: u8 = b'>';

pub fn receipt(handled: u32, payload: &[u8]) -> Vec<u8> {
    [&handled.to_le_bytes(), payload].concat()
}

pub fn engine(config: Config) -> Builder {
    Engine::builder().config(config).activate(1..=255, |_| Clerk { handled: 0 })
}

pub fn gate() -> Gate {
    Gate::new(Native)
        .login(LOGIN, |Request::<LOGIN>(payload), _| async move {
            match payload[0] {
                0 => Err(Refusal::new(Status::Denied, "id 0 may not log in")),
                id => Ok((ActorId::new(id.into()), ())),
            }
        })
        .answer(PING, |text: String| text)
        .call::<Clerk, Request<ASK>, _>(ASK)
        .send::<Clerk, Request<TELL>, _>(TELL)
}

pub fn resuming_gate() -> Gate {
    gate().resumable::<(), ResumeToken>(RESUMABLE).resume::<Resume, u64>(RESUME)
}

struct Request<const OPCODE: u16>(Bytes);

impl<const OPCODE: u16> Decode for Request<OPCODE> {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        if payload.is_empty() { Err(Refusal::bad_payload("empty")) } else { Ok(Self(payload)) }
    }
}

impl Message for Request<ASK> {
    type Reply = Vec<u8>;
}

impl Message for Request<TELL> {
    type Reply = ();
}

struct Clerk {
    handled: u32,
}

impl Actor for Clerk {
    fn idle_timeout(&self) -> Option<Duration> {
        Some(Duration::from_secs(1))
    }
}

impl Handler<Request<ASK>> for Clerk {
    fn handle(&mut self, Request(payload): Request<ASK>, ctx: &mut Context<Self>) -> Vec<u8> {
        self.handled += 1;
        match payload[0] {
            // Skips the panic hook, which the fuzzer takes for a crash.
            PANIC => std::panic::resume_unwind(Box::new("asked to")),
            MOVE => drop(ctx.migrate(Place::shard((ctx.shard() + 1) % ctx.shards()))),
            _ => {}
        }
        receipt(self.handled, &payload)
    }
}

impl Handler<Request<TELL>> for Clerk {
    fn handle(&mut self, Request(payload): Request<TELL>, ctx: &mut Context<Self>) {
        self.handled += 1;
        if let Some(session) = ctx.session() {
            session.push(TELL, receipt(self.handled, &payload));
        }
    }
}
