//! The one actor of the demo world.

use super::messages::*;
use bytes::{Buf, Bytes};
use std::collections::BTreeMap;
use std::time::Duration;
use waypost::gate::{Refusal, Status};
use waypost::{Actor, AsyncHandler, Context, DeferredHandler, Handler, Place, Responder};

/// Sources that one player keeps a tally for.
const MAX_SOURCES: usize = 4096;

type Ctx = Context<Player>;
type Outcome<T = ()> = Result<T, Refusal>;

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Player {
    tally: Tally,
    moves: u64,
    heard: BTreeMap<u64, Tally>,
}

impl waypost::cluster::Portable for Player {
    const NAME: &'static str = "player";
}

impl Actor for Player {
    fn moved(&mut self, _: &mut Ctx) {
        self.moves += 1;
    }
}

impl Handler<Echo> for Player {
    fn handle(&mut self, Echo(payload): Echo, _: &mut Ctx) -> Bytes {
        payload
    }
}

impl Handler<Step> for Player {
    fn handle(&mut self, step: Step, _: &mut Ctx) -> Tally {
        self.tally.fold(step.value);
        self.tally
    }
}

impl Handler<Stats> for Player {
    fn handle(&mut self, _: Stats, ctx: &mut Ctx) -> Report {
        Report { tally: self.tally, node: ctx.node(), shard: ctx.shard() as u32, moves: self.moves }
    }
}

impl DeferredHandler<Move> for Player {
    fn handle(&mut self, to: Move, reply: Responder<Outcome>, ctx: &mut Ctx) {
        ctx.migrate(Place::node(to.node).with_shard(to.shard as usize))
            .then(|moved| reply.forward(moved.map(Ok)));
    }
}

impl Handler<Push> for Player {
    fn handle(&mut self, push: Push, ctx: &mut Ctx) {
        let Some(session) = ctx.session() else { return };
        for index in 0..u64::from(push.count) {
            session.push(PUSH, Padded { index, size: push.size as usize });
        }
    }
}

impl Handler<Relay> for Player {
    fn handle(&mut self, relay: Relay, ctx: &mut Ctx) -> Outcome {
        let rumour = Rumour { source: ctx.id().get(), value: relay.value };
        ctx.addr::<Player>(relay.target).try_send(rumour).map_err(|refused| refused.cause.into())
    }
}

impl Handler<Rumour> for Player {
    fn handle(&mut self, rumour: Rumour, _: &mut Ctx) {
        if self.has_room_for(rumour.source) {
            self.heard.entry(rumour.source).or_default().fold(rumour.value);
        }
    }
}

impl Handler<Heard> for Player {
    fn handle(&mut self, Heard { source }: Heard, _: &mut Ctx) -> Outcome<Tally> {
        if !self.has_room_for(source) {
            return Err(Refusal::new(Status::Overloaded, "a player keeps 4,096 sources at most"));
        }
        Ok(self.heard.get(&source).copied().unwrap_or_default())
    }
}

impl Player {
    fn has_room_for(&self, source: u64) -> bool {
        self.heard.len() < MAX_SOURCES || self.heard.contains_key(&source)
    }
}

/// Answered once the id is free, so that the next login starts a new player.
impl DeferredHandler<Quit> for Player {
    fn handle(&mut self, _: Quit, reply: Responder<Outcome>, ctx: &mut Ctx) {
        ctx.stop().then(|stopped| reply.forward(stopped.map(Ok)));
    }
}

impl Handler<Mute> for Player {
    fn handle(&mut self, _: Mute, ctx: &mut Ctx) {
        ctx.close_mailbox();
    }
}

impl Handler<Panic> for Player {
    fn handle(&mut self, _: Panic, _: &mut Ctx) {
        panic!("the client asked for a panic");
    }
}

impl AsyncHandler<Stall> for Player {
    async fn handle(&mut self, stall: Stall, ctx: &mut Ctx) {
        ctx.sleep(Duration::from_millis(stall.millis.into())).await;
    }
}

impl AsyncHandler<Ask> for Player {
    async fn handle(&mut self, Ask(mut ids): Ask, ctx: &mut Ctx) -> Outcome<Hops> {
        let Ok(next) = ids.try_get_u64_le() else { return Ok(Hops(0)) };
        let Hops(hops) = ctx.addr::<Player>(next).call(Ask(ids)).await??;
        Ok(Hops(hops + 1))
    }
}

impl Handler<Timer> for Player {
    fn handle(&mut self, Timer { millis, value }: Timer, ctx: &mut Ctx) -> Outcome {
        ctx.after(Duration::from_millis(millis.into()), Step { value })?;
        Ok(())
    }
}

impl Handler<Whoami> for Player {
    fn handle(&mut self, _: Whoami, ctx: &mut Ctx) -> Outcome<String> {
        let peer = ctx.peer().ok_or_else(|| Refusal::new(Status::NotFound, "it has no session"))?;
        // A dual-stack listener sees IPv4 clients in IPv6's form.
        Ok(peer.ip().to_canonical().to_string())
    }
}
