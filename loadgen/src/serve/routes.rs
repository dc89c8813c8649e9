//! The world's opcodes.

use super::et5;
use super::guild::{Contribute, Guild};
use super::keeper::{InMemory, Stored};
use super::messages::*;
use super::player::{Keeper, Player};
use super::world::World;
use bytes::Bytes;
use waypost::cluster::{Named, Schema};
use waypost::gate::{self, Gate, Native, Refusal, Resume, ResumeToken, Status};
use waypost::{ActorId, Error, Place};

pub fn gate(world: World) -> Gate {
    let gate = if world.store.is_some() { gate_of::<Stored>() } else { gate_of::<InMemory>() };
    if world.activates_players() { gate.login(2, activate) } else { gate.login(2, spawn) }
}

fn gate_of<K: Keeper>() -> Gate {
    Gate::new(Native)
        .answer(1, |ping: Bytes| ping)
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
        .call_to(19, |client, request: &Contribute| Ok(client.named::<Guild>(&request.guild)?))
}

/// What crosses between nodes: the clients' payloads, and what players send or set timers for.
pub fn schema(is_stored: bool) -> Schema {
    let players = match is_stored {
        true => messages_of::<Stored>(),
        false => messages_of::<InMemory>().actor::<Player<InMemory>>(),
    };
    players.actor::<Guild>().actor::<et5::Avatar>().gate("et5", &et5::gate(Default::default()))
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

/// A new player starts beside its socket, where its messages cross no link.
async fn spawn(Login { id }: Login, client: gate::Login) -> Result<(ActorId, ()), Refusal> {
    let place = Place::shard(client.session().shard());
    match client.engine().spawn_at(id, place, || Player(InMemory::default())).await {
        Ok(_) | Err(Error::AlreadyExists(_)) => Ok((id.into(), ())),
        Err(error) => Err(error.into()),
    }
}

/// The login itself starts the player.
async fn activate(Login { id }: Login, _: gate::Login) -> Result<(ActorId, ()), Refusal> {
    match ActorId::NAMED.contains(&id) {
        true => Err(Refusal::new(Status::Denied, "this id is among those of the guilds")),
        false => Ok((id.into(), ())),
    }
}
