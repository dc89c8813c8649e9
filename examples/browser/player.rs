//! A player: what is stored of them, and how they come into the world, walk and leave.

use crate::gate::{NEWS, denied};
use crate::goods::Goods;
use crate::news::{News, Place, audience};
use crate::text::Line;
use crate::trade::Trade;
use crate::zone::{Appear, Avatar, Disappear, Host, Look, Tile, ZONES, Zone};
use serde::{Deserialize, Serialize};
use std::time::Duration;
use waypost::cluster::{Named, Portable};
use waypost::durable::Durable;
use waypost::gate::{Json, Refusal, Session};
use waypost::{Actor, ActorId, AsyncHandler, Context, Error, Handler, Message, NamedAddr, Stopped};

pub const RETRY: Duration = Duration::from_secs(1);

/// Only this comes along to another node, so it has the tile and the room too.
#[derive(Clone, Default, Serialize, Deserialize, Portable)]
#[portable(name = "player")]
pub struct Saved {
    key_hash: Option<[u8; 32]>,
    at: Tile,
    pub bag: Goods,
    pub trade: Option<Trade>,
    pub guild: Option<String>,
    pub room: Option<ActorId>,
}

#[derive(Named)]
pub struct Player {
    pub name: String,
    pub saved: Durable<Saved>,
}

impl Player {
    pub fn new(name: &str, saved: Durable<Saved>) -> Self {
        Self { name: name.into(), saved }
    }

    /// The page sees the change once it is committed.
    pub fn change(&mut self, ctx: &Context<Self>, change: impl FnOnce(&mut Saved)) {
        self.saved.update(change);
        self.show(ctx);
    }

    fn show(&self, ctx: &Context<Self>) {
        if let Some(session) = ctx.session() {
            let Saved { bag, trade, guild, .. } = Saved::clone(&self.saved);
            session.push(NEWS, News::Me { bag, trade, guild });
        }
    }

    fn zone(&self, ctx: &Context<Self>) -> NamedAddr<Zone> {
        // The stored tile may be from a larger map.
        ctx.named(self.saved.at.zone().unwrap_or(ZONES[0])).expect("a zone's name is valid")
    }

    fn appear(&self, ctx: &Context<Self>) {
        if ctx.session().is_some() {
            let avatar = Avatar { at: self.saved.at, host: Host::of(ctx) };
            self.zone(ctx).send(Appear { player: ctx.id(), name: self.name.clone(), avatar });
        }
    }

    /// Each step can be repeated, so this also mends whatever a node's death has broken.
    async fn arrive(&mut self, ctx: &mut Context<Self>) -> Result<(), Error> {
        let Some(session) = ctx.session() else { return Ok(()) };
        for name in ZONES {
            let zone = ctx.named::<Zone>(name)?;
            session.join(audience(ctx, zone.id()), NEWS).await?;
            zone.call(Look(session)).await?;
            ctx.watch(zone.id())?;
        }
        self.appear(ctx);
        ctx.follow(self.zone(ctx)).await?;
        self.attend_guild(ctx).await
    }

    pub fn arrive_after(&self, delay: Duration, ctx: &mut Context<Self>) {
        if let (Err(error), Some(session)) = (ctx.after(delay, Arrive), ctx.session()) {
            session.close(error.into());
        }
    }
}

/// A lost connection and its resume call none of these hooks.
impl Actor for Player {
    /// Also runs when the player is loaded anew, after their node has died under a living session.
    fn session_opened(&mut self, _: Session, ctx: &mut Context<Self>) {
        self.show(ctx);
        self.arrive_after(Duration::ZERO, ctx);
    }

    fn session_closed(&mut self, _: Session, ctx: &mut Context<Self>) {
        self.zone(ctx).send(Disappear(ctx.id()));
        self.leave_room(ctx);
        ctx.unfollow();
    }

    fn moved(&mut self, ctx: &mut Context<Self>) {
        self.appear(ctx);
    }

    /// An actor with a session is never idle.
    fn idle_timeout(&self) -> Option<Duration> {
        Some(Duration::from_secs(10))
    }
}

/// The first key that is shown for a name owns it. The reply says whether this is that key's hash.
#[derive(Serialize, Deserialize, Message, Portable)]
#[message(reply = bool)]
pub struct Claim(pub [u8; 32]);

impl Handler<Claim> for Player {
    fn handle(&mut self, Claim(hash): Claim, _: &mut Context<Self>) -> bool {
        if self.saved.key_hash.is_none() {
            self.saved.update(|saved| {
                saved.key_hash = Some(hash);
                saved.at =
                    Tile { x: usize::from(hash[0] % 8) + 1, y: usize::from(hash[1] % 7) + 2 };
                saved.bag = Goods::of_a_new_player();
            });
        }
        self.saved.key_hash == Some(hash)
    }
}

#[derive(Serialize, Deserialize, Message, Portable)]
pub struct Arrive;

impl AsyncHandler<Arrive> for Player {
    async fn handle(&mut self, _: Arrive, ctx: &mut Context<Self>) {
        if self.arrive(ctx).await.is_err() {
            self.arrive_after(RETRY, ctx);
        }
    }
}

/// A zone has died with its node.
impl Handler<Stopped> for Player {
    fn handle(&mut self, _: Stopped, ctx: &mut Context<Self>) {
        self.arrive_after(Duration::ZERO, ctx);
    }
}

#[derive(Deserialize, Json, Message)]
#[message(reply = Result<(), Refusal>)]
pub struct Walk(Tile);

impl Handler<Walk> for Player {
    fn handle(&mut self, Walk(to): Walk, ctx: &mut Context<Self>) -> Result<(), Refusal> {
        to.zone().ok_or(denied("there is no such tile"))?;
        let from = self.zone(ctx);
        self.saved.update(|saved| saved.at = to);
        let zone = self.zone(ctx);
        if zone.id() != from.id() {
            from.send(Disappear(ctx.id()));
            ctx.follow(zone);
        }
        self.appear(ctx);
        Ok(())
    }
}

#[derive(Deserialize, Json, Message)]
pub struct Say(Line);

impl Handler<Say> for Player {
    fn handle(&mut self, Say(text): Say, ctx: &mut Context<Self>) {
        let said =
            News::Said { place: Place::Zone, name: self.name.clone(), text: text.to_string() };
        audience(ctx, self.zone(ctx).id()).broadcast(said);
    }
}

/// Without this, the gate would wait for a closed tab to resume.
#[derive(Deserialize, Json, Message)]
pub struct Quit;

impl Handler<Quit> for Player {
    fn handle(&mut self, _: Quit, ctx: &mut Context<Self>) {
        if let Some(session) = ctx.session() {
            session.close(denied("you have left"));
        }
    }
}
