//! A guild is found by its name, and stores its members.
//!
//! A player stores their guild before they ask to join, and forgets it after they have left. So a
//! crash leaves no guild with a member who does not know of it.

use crate::gate::{NEWS, denied};
use crate::news::{News, Place, audience};
use crate::player::{Player, RETRY};
use crate::text::{Line, Name};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;
use waypost::cluster::{Named, Portable};
use waypost::durable::Durable;
use waypost::gate::{Json, Refusal, Session};
use waypost::{Actor, ActorId, AsyncHandler, Context, Error, Handler, Message};

pub const MAX_MEMBERS: usize = 20;

#[derive(Clone, Default, Serialize, Deserialize, Portable)]
#[portable(name = "guild")]
pub struct Roll {
    members: BTreeMap<ActorId, String>,
}

#[derive(Named)]
pub struct Guild(Durable<Roll>);

impl Guild {
    pub fn new(_name: &str, roll: Durable<Roll>) -> Self {
        Self(roll)
    }

    fn roster(&self) -> News {
        News::Guild { members: self.0.members.values().cloned().collect() }
    }
}

impl Actor for Guild {
    /// Players choose the names, so there is no end to them.
    fn idle_timeout(&self) -> Option<Duration> {
        Some(Duration::from_secs(10))
    }
}

/// The reply is false if the guild is full. A member may ask again, with a new session.
#[derive(Serialize, Deserialize, Message, Portable)]
#[message(reply = Result<bool, Error>)]
pub struct Admit {
    player: ActorId,
    name: String,
    session: Session,
}

impl AsyncHandler<Admit> for Guild {
    async fn handle(&mut self, admit: Admit, ctx: &mut Context<Self>) -> Result<bool, Error> {
        if !self.0.members.contains_key(&admit.player) {
            if self.0.members.len() >= MAX_MEMBERS {
                return Ok(false);
            }
            self.0.update(|roll| roll.members.insert(admit.player, admit.name));
        }
        admit.session.join(audience(ctx, ctx.id()), NEWS).await?;
        audience(ctx, ctx.id()).broadcast(self.roster());
        Ok(true)
    }
}

#[derive(Serialize, Deserialize, Message, Portable)]
#[message(reply = Result<(), Error>)]
pub struct Dismiss {
    player: ActorId,
    session: Session,
}

impl AsyncHandler<Dismiss> for Guild {
    async fn handle(&mut self, dismiss: Dismiss, ctx: &mut Context<Self>) -> Result<(), Error> {
        // First, so that no failure leaves an outsider listening.
        dismiss.session.leave(audience(ctx, ctx.id())).await?;
        self.0.update(|roll| roll.members.remove(&dismiss.player));
        audience(ctx, ctx.id()).broadcast(self.roster());
        Ok(())
    }
}

/// Anyone may see who is in a guild.
#[derive(Deserialize, Json, Message)]
#[message(reply = News)]
pub struct ListGuild {
    pub guild: Name,
}

impl Handler<ListGuild> for Guild {
    fn handle(&mut self, _: ListGuild, _: &mut Context<Self>) -> News {
        self.roster()
    }
}

#[derive(Deserialize, Json, Message)]
#[message(reply = Result<(), Refusal>)]
pub struct TellGuild {
    pub guild: Name,
    text: Line,
}

impl Handler<TellGuild> for Guild {
    fn handle(&mut self, tell: TellGuild, ctx: &mut Context<Self>) -> Result<(), Refusal> {
        let name = ctx.requester().and_then(|client| self.0.members.get(&client.id()));
        let name = name.ok_or(denied("you are not in that guild"))?.clone();
        let said = News::Said { place: Place::Guild, name, text: tell.text.to_string() };
        audience(ctx, ctx.id()).broadcast(said);
        Ok(())
    }
}

impl Player {
    pub async fn attend_guild(&mut self, ctx: &mut Context<Self>) -> Result<(), Error> {
        if let (Some(guild), Some(session)) = (&self.saved.guild, ctx.session()) {
            let admit = Admit { player: ctx.id(), name: self.name.clone(), session };
            if !ctx.named::<Guild>(guild)?.call(admit).await?? {
                self.change(ctx, |saved| saved.guild = None);
            }
        }
        Ok(())
    }
}

/// The first to join a guild founds it.
#[derive(Deserialize, Json, Message)]
#[message(reply = Result<(), Refusal>)]
pub struct JoinGuild(Name);

impl AsyncHandler<JoinGuild> for Player {
    async fn handle(&mut self, join: JoinGuild, ctx: &mut Context<Self>) -> Result<(), Refusal> {
        if self.saved.guild.is_some() {
            return Err(denied("you are in a guild already"));
        }
        self.change(ctx, |saved| saved.guild = Some(join.0.to_string()));
        self.attend_guild(ctx).await.inspect_err(|_| self.arrive_after(RETRY, ctx))?;
        self.saved.guild.as_ref().map(drop).ok_or(denied("that guild is full"))
    }
}

#[derive(Deserialize, Json, Message)]
#[message(reply = Result<(), Refusal>)]
pub struct LeaveGuild;

impl AsyncHandler<LeaveGuild> for Player {
    async fn handle(&mut self, _: LeaveGuild, ctx: &mut Context<Self>) -> Result<(), Refusal> {
        if let (Some(guild), Some(session)) = (&self.saved.guild, ctx.session()) {
            ctx.named::<Guild>(guild)?.call(Dismiss { player: ctx.id(), session }).await??;
            self.change(ctx, |saved| saved.guild = None);
        }
        Ok(())
    }
}
