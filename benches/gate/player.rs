//! Each connection logs in as an actor of its own, and each request goes through that actor's sender,
//! mailbox and handler.

use crate::client::{ECHO, LOGIN};
use waypost::gate::{Bytes, Decode, Gate, Native, Refusal};
use waypost::{Actor, ActorId, Builder, Context, Engine, Handler, Message};

pub fn builder() -> Builder {
    Engine::builder().activate(0..=u64::MAX, |_| Player)
}

pub fn gate() -> Gate {
    Gate::new(Native)
        .login(LOGIN, |payload: Bytes, _| async move {
            let id = payload.first_chunk().ok_or(Refusal::bad_payload("no id"))?;
            Ok((ActorId::new(u64::from_le_bytes(*id)), payload))
        })
        .call::<Player, Echo, _>(ECHO)
}

struct Player;

impl Actor for Player {}

struct Echo(Bytes);

impl Message for Echo {
    type Reply = Bytes;
}

impl Decode for Echo {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        Ok(Self(payload))
    }
}

impl Handler<Echo> for Player {
    fn handle(&mut self, Echo(payload): Echo, _: &mut Context<Self>) -> Bytes {
        payload
    }
}
