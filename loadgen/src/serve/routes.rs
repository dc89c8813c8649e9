//! The world's opcodes.

use super::et5;
use super::keeper::{InMemory, Stored};
use super::messages::*;
use super::player::{Keeper, Player};
use bytes::Bytes;
use waypost::ActorId;
use waypost::cluster::{Named, Schema};
use waypost::gate::{self, Gate, Native, Refusal, Resume, ResumeToken};

pub fn gate(is_stored: bool) -> Gate {
    if is_stored { gate_of::<Stored>() } else { gate_of::<InMemory>() }
}

fn gate_of<K: Keeper>() -> Gate {
    Gate::new(Native)
        .answer(1, |ping: Bytes| ping)
        .login(2, login::<K>)
        .call::<Player<K>, Echo, _>(3)
        .call::<Player<K>, Step, _>(4)
        .call::<Player<K>, Stats, _>(5)
        .call::<Player<K>, Move, _>(6)
        .call::<Player<K>, Push, _>(PUSH)
        .call::<Player<K>, Relay, _>(8)
        .call::<Player<K>, Heard, _>(9)
        .call::<Player<K>, Quit, _>(10)
        .call::<Player<K>, Mute, _>(11)
        .call::<Player<K>, Panic, _>(12)
        .call::<Player<K>, Stall, _>(13)
        .call::<Player<K>, Ask, _>(14)
        .resumable::<(), ResumeToken>(15)
        .resume::<Resume, u64>(16)
        .call::<Player<K>, Timer, _>(17)
        .call::<Player<K>, Whoami, _>(18)
}

/// What crosses between nodes: the clients' payloads, and what players send or set timers for.
pub fn schema(is_stored: bool) -> Schema {
    let players = match is_stored {
        true => messages_of::<Stored>(),
        false => messages_of::<InMemory>().actor::<Player<InMemory>>(),
    };
    players.actor::<et5::Avatar>().gate("et5", &et5::gate(Default::default()))
}

fn messages_of<K: Keeper>() -> Schema
where
    Player<K>: Named,
{
    Schema::new()
        .gate("native", &gate_of::<K>())
        .message::<Player<K>, Rumour, _>()
        .message::<Player<K>, Ask, _>()
        .message::<Player<K>, Step, _>()
}

async fn login<K: Keeper>(
    Login { id }: Login,
    client: gate::Login,
) -> Result<(ActorId, ()), Refusal> {
    K::admit(id.into(), client).await?;
    Ok((id.into(), ()))
}
