//! A room is a private chat under a fresh id. It ends with its last guest, or with its node.

use crate::gate::{NEWS, denied};
use crate::news::{News, Place};
use crate::player::Player;
use crate::text::Line;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use waypost::cluster::Portable;
use waypost::gate::{Json, Refusal, Session};
use waypost::{Actor, ActorId, AsyncHandler, Context, Handler, HookResult};
use waypost::{Message, Outcome, Stopped};

pub const MAX_GUESTS: usize = 6;

/// A room's id and a random key, as `ID-KEY`. The id alone could be guessed.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Code {
    pub room: ActorId,
    text: String,
}

impl TryFrom<String> for Code {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let id = text.split_once('-').and_then(|(id, _)| u64::from_str_radix(id, 16).ok());
        // With any other id, a client could start a player or a guild.
        let id = id.filter(|id| ActorId::FRESH.contains(id)).ok_or("that is no room's code")?;
        Ok(Self { room: id.into(), text })
    }
}

#[derive(Serialize, Deserialize)]
struct Guest {
    name: String,
    session: Session,
}

#[derive(Serialize, Deserialize, Portable)]
pub struct Room {
    code: String,
    guests: BTreeMap<ActorId, Guest>,
}

impl Room {
    fn roster(&self) -> News {
        let members = self.guests.values().map(|guest| guest.name.clone()).collect();
        News::Room { code: self.code.clone(), members }
    }

    /// So few need no group, whose every join would go to every shard.
    fn tell_all(&self, news: &News) {
        self.guests.values().for_each(|guest| guest.session.push(NEWS, news.clone()));
    }

    fn remove(&mut self, player: ActorId, ctx: &mut Context<Self>) {
        ctx.unwatch(player);
        if let Some(gone) = self.guests.remove(&player) {
            gone.session.push(NEWS, News::Room { code: self.code.clone(), members: Vec::new() });
            self.tell_all(&self.roster());
        }
        if self.guests.is_empty() {
            ctx.stop();
        }
    }
}

impl Actor for Room {
    /// It begins with a guest, so no failure leaves an empty room behind.
    async fn started(&mut self, ctx: &mut Context<Self>) -> HookResult {
        self.guests.keys().try_for_each(|&player| ctx.watch(player))?;
        self.tell_all(&self.roster());
        Ok(())
    }
}

/// The reply is false for a wrong code, or if the room is full.
#[derive(Serialize, Deserialize, Message, Portable)]
#[message(reply = bool)]
pub struct Seat {
    code: String,
    player: ActorId,
    guest: Guest,
}

impl Handler<Seat> for Room {
    fn handle(&mut self, Seat { code, player, guest }: Seat, ctx: &mut Context<Self>) -> bool {
        if code != self.code || self.guests.len() >= MAX_GUESTS || ctx.watch(player).is_err() {
            return false;
        }
        self.guests.insert(player, guest);
        self.tell_all(&self.roster());
        true
    }
}

#[derive(Serialize, Deserialize, Message, Portable)]
pub struct Unseat(ActorId);

impl Handler<Unseat> for Room {
    fn handle(&mut self, Unseat(player): Unseat, ctx: &mut Context<Self>) {
        self.remove(player, ctx);
    }
}

/// A guest has died with their node.
impl Handler<Stopped> for Room {
    fn handle(&mut self, player: Stopped, ctx: &mut Context<Self>) {
        self.remove(player.id, ctx);
    }
}

#[derive(Deserialize, Json, Message)]
#[message(reply = Result<(), Refusal>)]
pub struct TellRoom {
    pub code: Code,
    text: Line,
}

impl Handler<TellRoom> for Room {
    fn handle(&mut self, tell: TellRoom, ctx: &mut Context<Self>) -> Result<(), Refusal> {
        let guest = ctx.requester().and_then(|client| self.guests.get(&client.id()));
        let name = guest.ok_or(denied("you are not in that room"))?.name.clone();
        self.tell_all(&News::Said { place: Place::Room, name, text: tell.text.to_string() });
        Ok(())
    }
}

impl Player {
    pub fn leave_room(&mut self, ctx: &Context<Self>) {
        if let Some(room) = self.saved.room {
            ctx.addr::<Room>(room).send(Unseat(ctx.id()));
            self.saved.update(|saved| saved.room = None);
        }
    }

    /// A player is in one room at a time, so there are never more rooms than players.
    fn go_to_room(&mut self, room: ActorId, ctx: &Context<Self>) -> Result<Guest, Refusal> {
        let session = ctx.session().ok_or(denied("you have left"))?;
        self.leave_room(ctx);
        self.saved.update(|saved| saved.room = Some(room));
        Ok(Guest { name: self.name.clone(), session })
    }
}

#[derive(Deserialize, Json, Message)]
#[message(reply = Result<(), Refusal>)]
pub struct OpenRoom;

impl AsyncHandler<OpenRoom> for Player {
    async fn handle(&mut self, _: OpenRoom, ctx: &mut Context<Self>) -> Result<(), Refusal> {
        let id = ctx.fresh_id()?;
        let key = getrandom::u64().map_err(|_| denied("no room can be opened now"))?;
        let guests = [(ctx.id(), self.go_to_room(id, ctx)?)].into();
        let room = Room { code: format!("{:x}-{key:016x}", id.get()), guests };
        ctx.spawn(id, || room).await?;
        Ok(())
    }
}

#[derive(Deserialize, Json, Message)]
#[message(reply = Result<(), Refusal>)]
pub struct EnterRoom(Code);

impl AsyncHandler<EnterRoom> for Player {
    async fn handle(&mut self, enter: EnterRoom, ctx: &mut Context<Self>) -> Result<(), Refusal> {
        let Code { room, text: code } = enter.0;
        let seat = Seat { code, player: ctx.id(), guest: self.go_to_room(room, ctx)? };
        match ctx.addr::<Room>(room).call(seat).await {
            Ok(true) => Ok(()),
            // The player may have a seat, and so must remember to give it up.
            Err(error) if error.outcome() != Outcome::NotRun => Err(error.into()),
            _ => {
                self.saved.update(|saved| saved.room = None);
                Err(denied("no room with that code has a free seat"))
            }
        }
    }
}

#[derive(Deserialize, Json, Message)]
pub struct LeaveRoom;

impl Handler<LeaveRoom> for Player {
    fn handle(&mut self, _: LeaveRoom, ctx: &mut Context<Self>) {
        self.leave_room(ctx);
    }
}
