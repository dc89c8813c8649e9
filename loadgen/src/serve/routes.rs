//! The world's opcodes.

use super::et5;
use super::messages::*;
use super::player::Player;
use bytes::Bytes;
use waypost::cluster::Schema;
use waypost::gate::{self, Gate, Native, Refusal, Resume, ResumeToken};
use waypost::{ActorId, Error, Place};

pub fn gate() -> Gate {
    Gate::new(Native)
        .answer(1, |ping: Bytes| ping)
        .login(2, login)
        .call::<Player, Echo, _>(3)
        .call::<Player, Step, _>(4)
        .call::<Player, Stats, _>(5)
        .call::<Player, Move, _>(6)
        .call::<Player, Push, _>(PUSH)
        .call::<Player, Relay, _>(8)
        .call::<Player, Heard, _>(9)
        .call::<Player, Quit, _>(10)
        .call::<Player, Mute, _>(11)
        .call::<Player, Panic, _>(12)
        .call::<Player, Stall, _>(13)
        .call::<Player, Ask, _>(14)
        .resumable::<(), ResumeToken>(15)
        .resume::<Resume, u64>(16)
        .call::<Player, Timer, _>(17)
        .call::<Player, Whoami, _>(18)
}

/// What crosses between nodes: the clients' payloads, and what players send or set timers for.
pub fn schema() -> Schema {
    Schema::new()
        .actor::<Player>()
        .gate("native", &gate())
        .message::<Player, Rumour, _>()
        .message::<Player, Ask, _>()
        .message::<Player, Step, _>()
        .actor::<et5::Avatar>()
        .gate("et5", &et5::gate(Default::default()))
}

/// A new player starts beside its socket, where its messages cross no link.
async fn login(Login { id }: Login, client: gate::Login) -> Result<(ActorId, ()), Refusal> {
    match client
        .engine()
        .spawn_at(id, Place::shard(client.session().shard()), Player::default)
        .await
    {
        Ok(_) | Err(Error::AlreadyExists(_)) => Ok((id.into(), ())),
        Err(error) => Err(error.into()),
    }
}
