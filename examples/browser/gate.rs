//! All that a client can ask for. A message that has no route here is out of its reach.

use crate::guild::{Guild, JoinGuild, LeaveGuild, ListGuild, TellGuild};
use crate::player::{Claim, Player, Quit, Say, Walk};
use crate::room::{EnterRoom, LeaveRoom, OpenRoom, Room, TellRoom};
use crate::text::{Name, Text};
use crate::trade::{Accept, Cancel, Offer};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use waypost::ActorId;
use waypost::gate::{Gate, Json, Login, Native, Refusal, Resume, ResumeToken, Status};

// As in page.js.
pub const LOGIN: u16 = 1;
pub const RESUMABLE: u16 = 2;
pub const RESUME: u16 = 3;
pub const NEWS: u16 = 4;
pub const QUIT: u16 = 5;
pub const WALK: u16 = 6;
pub const SAY: u16 = 7;
pub const OFFER: u16 = 10;
pub const ACCEPT: u16 = 11;
pub const CANCEL: u16 = 12;
pub const JOIN_GUILD: u16 = 20;
pub const LEAVE_GUILD: u16 = 21;
pub const LIST_GUILD: u16 = 22;
pub const TELL_GUILD: u16 = 23;
pub const OPEN_ROOM: u16 = 30;
pub const ENTER_ROOM: u16 = 31;
pub const LEAVE_ROOM: u16 = 32;
pub const TELL_ROOM: u16 = 33;

pub fn gate() -> Gate {
    Gate::new(Native)
        .login(LOGIN, log_in)
        .resumable::<(), ResumeToken>(RESUMABLE)
        .resume::<Resume, u64>(RESUME)
        .send::<Player, Quit, _>(QUIT)
        .call::<Player, Walk, _>(WALK)
        .call::<Player, Say, _>(SAY)
        .call::<Player, Offer, _>(OFFER)
        .call::<Player, Accept, _>(ACCEPT)
        .call::<Player, Cancel, _>(CANCEL)
        .call::<Player, JoinGuild, _>(JOIN_GUILD)
        .call::<Player, LeaveGuild, _>(LEAVE_GUILD)
        .call_to(LIST_GUILD, |client, list: &ListGuild| Ok(client.named::<Guild>(&list.guild)?))
        .call_to(TELL_GUILD, |client, tell: &TellGuild| Ok(client.named::<Guild>(&tell.guild)?))
        .call::<Player, OpenRoom, _>(OPEN_ROOM)
        .call::<Player, EnterRoom, _>(ENTER_ROOM)
        .call::<Player, LeaveRoom, _>(LEAVE_ROOM)
        .call_to(TELL_ROOM, |client, tell: &TellRoom| Ok(client.addr::<Room>(tell.code.room)))
}

#[derive(Deserialize, Json)]
struct Credentials {
    name: Name,
    /// The page draws it at random. A password that a person chose would need a slow hash.
    key: Text<64>,
}

/// Gives the client the number of its gate's node.
async fn log_in(who: Credentials, client: Login) -> Result<(ActorId, Json<u32>), Refusal> {
    let player = client.engine().named::<Player>(&who.name)?;
    match player.call(Claim(Sha256::digest(who.key.as_bytes()).into())).await? {
        true => Ok((player.id(), Json(client.engine().node()))),
        false => Err(denied("that name is taken")),
    }
}

pub fn denied(reason: &'static str) -> Refusal {
    Refusal::new(Status::Denied, reason)
}
