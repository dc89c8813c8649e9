//! Each zone has a shard, and a player moves to the shard of the zone that they walk into.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use waypost::gate::{Bytes, Decode, Gate, Login, Native, Refusal, Resume, ResumeToken};
use waypost::gate::{Session, Status};
use waypost::{Actor, ActorId, Addr, AsyncHandler, Context, Error, Handle};
use waypost::{Handler, Message, Place};

const LOGIN: u16 = 1;
const RESUMABLE: u16 = 2;
const RESUME: u16 = 3;
const WALK: u16 = 4;
const SAY: u16 = 5;
const LEAVE: u16 = 6;
const NEWS: u16 = 7;

/// A zone's number is also its id, its group's number and its shard.
pub const ZONES: [u64; 2] = [0, 1];
/// The zones are squares of this many tiles a side, from west to east.
const SIDE: u64 = 10;

pub fn gate() -> Gate {
    Gate::new(Native)
        .login(LOGIN, log_in)
        .resumable::<(), ResumeToken>(RESUMABLE)
        .resume::<Resume, u64>(RESUME)
        .send::<Player, Walk, _>(WALK)
        .call::<Player, Say, _>(SAY)
        .send::<Player, Leave, _>(LEAVE)
}

pub async fn open_zones(engine: Handle) -> Result<(), Error> {
    for zone in ZONES {
        engine.spawn_at(zone, shard_of(zone), Zone::default).await?;
    }
    Ok(())
}

fn shard_of(zone: u64) -> Place {
    Place::shard(zone as usize)
}

/// Anyone may come in as a new player. A real login would check a ticket or a cookie.
async fn log_in(Text(name): Text<16>, client: Login) -> Result<(ActorId, ActorId), Refusal> {
    static NEXT_ID: AtomicU64 = AtomicU64::new(ZONES.len() as u64);
    let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
    let at = Tile { x: 2 + id * 2 % 7, y: 2 + id * 3 % 6 };
    let player = client.engine().spawn_at(id, shard_of(at.zone()), move || Player { name, at });
    player.await?;
    Ok((id.into(), id.into()))
}

/// What a zone tells the pages, as JSON.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum News {
    Seen(Avatar),
    Left { id: u64 },
    Said { who: Avatar, text: String },
}

#[derive(Clone, Serialize)]
struct Avatar {
    id: u64,
    name: String,
    at: Tile,
    shard: usize,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Tile {
    x: u64,
    y: u64,
}

impl Tile {
    fn zone(self) -> u64 {
        self.x / SIDE
    }
}

impl News {
    fn to_json(&self, zone: ActorId) -> String {
        serde_json::json!({ "zone": zone.get(), "news": self }).to_string()
    }
}

#[derive(Default)]
struct Zone {
    avatars: BTreeMap<u64, Avatar>,
}

impl Actor for Zone {}

impl Message for News {
    type Reply = ();
}

impl Handler<News> for Zone {
    fn handle(&mut self, news: News, ctx: &mut Context<Self>) {
        // Encoded once, however many watch.
        ctx.group::<String>(ctx.id().get()).broadcast(news.to_json(ctx.id()));
        match news {
            News::Seen(avatar) => drop(self.avatars.insert(avatar.id, avatar)),
            News::Left { id } => drop(self.avatars.remove(&id)),
            News::Said { .. } => {}
        }
    }
}

/// Shows a session who is in the zone, and from then on all its news.
struct Watch(Session);

impl Message for Watch {
    type Reply = ();
}

impl AsyncHandler<Watch> for Zone {
    /// The mailbox waits for the join, so no news falls between the list and the broadcasts.
    async fn handle(&mut self, Watch(session): Watch, ctx: &mut Context<Self>) {
        if let Err(error) = session.join(ctx.group::<String>(ctx.id().get()), NEWS).await {
            return session.close(error.into());
        }
        for avatar in self.avatars.values() {
            session.push(NEWS, News::Seen(avatar.clone()).to_json(ctx.id()));
        }
    }
}

struct Player {
    name: String,
    at: Tile,
}

impl Player {
    fn zone(&self, ctx: &Context<Self>) -> Addr<Zone> {
        ctx.addr(self.at.zone())
    }

    fn avatar(&self, ctx: &Context<Self>) -> Avatar {
        Avatar { id: ctx.id().get(), name: self.name.clone(), at: self.at, shard: ctx.shard() }
    }

    fn appear(&self, ctx: &Context<Self>) {
        self.zone(ctx).send(News::Seen(self.avatar(ctx)));
    }

    fn disappear(&self, ctx: &Context<Self>) {
        self.zone(ctx).send(News::Left { id: ctx.id().get() });
    }
}

/// A lost connection and its resume call none of these hooks.
impl Actor for Player {
    fn session_opened(&mut self, session: Session, ctx: &mut Context<Self>) {
        for zone in ZONES {
            ctx.addr::<Zone>(zone).send(Watch(session));
        }
        self.appear(ctx);
    }

    fn session_closed(&mut self, _: Session, ctx: &mut Context<Self>) {
        self.disappear(ctx);
    }

    fn moved(&mut self, ctx: &mut Context<Self>) {
        self.appear(ctx);
    }

    /// The zone is reached from any shard, only more slowly.
    fn move_failed(&mut self, _: Error, ctx: &mut Context<Self>) {
        self.appear(ctx);
    }

    /// An actor with a session is never idle, so this ends a player whose client has gone.
    fn idle_timeout(&self) -> Option<Duration> {
        Some(Duration::from_secs(10))
    }
}

struct Walk(Tile);

impl Message for Walk {
    type Reply = ();
}

impl Decode for Walk {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        let tile = serde_json::from_slice::<Tile>(&payload).ok();
        let tile = tile.filter(|tile| ZONES.contains(&tile.zone()) && tile.y < SIDE);
        tile.map(Self).ok_or(Refusal::bad_payload("there is no such tile"))
    }
}

impl Handler<Walk> for Player {
    fn handle(&mut self, Walk(to): Walk, ctx: &mut Context<Self>) {
        if to.zone() == self.at.zone() {
            self.at = to;
            self.appear(ctx);
        } else {
            self.disappear(ctx);
            self.at = to;
            ctx.migrate(shard_of(to.zone()));
        }
    }
}

/// From 1 to `MAX` characters on one line.
struct Text<const MAX: usize>(String);

impl<const MAX: usize> Decode for Text<MAX> {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        let text = String::decode(payload)?.replace(char::is_control, " ");
        match (1..=MAX).contains(&text.trim().chars().count()) {
            true => Ok(Self(text.trim().into())),
            false => Err(Refusal::bad_payload(format!("write 1 to {MAX} characters"))),
        }
    }
}

type Say = Text<200>;

impl Message for Say {
    type Reply = ();
}

impl Handler<Say> for Player {
    fn handle(&mut self, Text(text): Say, ctx: &mut Context<Self>) {
        self.zone(ctx).send(News::Said { who: self.avatar(ctx), text });
    }
}

/// Without this, the gate would wait for a closed tab to resume.
struct Leave;

impl Message for Leave {
    type Reply = ();
}

impl Decode for Leave {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        <()>::decode(payload).map(|()| Self)
    }
}

impl Handler<Leave> for Player {
    fn handle(&mut self, _: Leave, ctx: &mut Context<Self>) {
        if let Some(session) = ctx.session() {
            session.close(Refusal::new(Status::Denied, "you have left"));
        }
    }
}
