//! The actor that a client logs in as.

use super::messages::*;
use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;
use waypost::gate::{Refusal, Status};
use waypost::{Actor, AsyncHandler, Context, DeferredHandler, Error, Handler, Place, Responder};

/// Sources that one player keeps a tally for.
const MAX_SOURCES: usize = 4096;

type Outcome<T = ()> = Result<T, Refusal>;

/// A store gets all of it, since a durable actor takes nothing else to another node.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Record {
    pub tally: Tally,
    pub moves: u64,
    pub heard: BTreeMap<u64, Tally>,
}

pub trait Keeper: Send + Sized + 'static {
    fn record(&self) -> &Record;

    fn change<R>(&mut self, change: impl FnOnce(&mut Record) -> R) -> R;

    fn step_after(
        ctx: &mut Context<Player<Self>>,
        delay: Duration,
        step: Step,
    ) -> Result<(), Error>;
}

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct Player<K>(pub K);

impl<K: Keeper> Actor for Player<K> {
    fn moved(&mut self, _: &mut Context<Self>) {
        self.0.change(|record| record.moves += 1);
    }
}

impl<K: Keeper> Handler<Echo> for Player<K> {
    fn handle(&mut self, Echo(payload): Echo, _: &mut Context<Self>) -> Bytes {
        payload
    }
}

impl<K: Keeper> Handler<Step> for Player<K> {
    fn handle(&mut self, step: Step, _: &mut Context<Self>) -> Tally {
        self.0.change(|record| {
            record.tally.fold(step.value);
            record.tally
        })
    }
}

impl<K: Keeper> Handler<Stats> for Player<K> {
    fn handle(&mut self, _: Stats, ctx: &mut Context<Self>) -> Report {
        let &Record { tally, moves, .. } = self.0.record();
        Report { tally, node: ctx.node(), shard: ctx.shard() as u32, moves }
    }
}

impl<K: Keeper> DeferredHandler<Move> for Player<K> {
    fn handle(&mut self, to: Move, reply: Responder<Outcome>, ctx: &mut Context<Self>) {
        ctx.migrate(Place::node(to.node).with_shard(to.shard as usize))
            .then(|moved| reply.forward(moved.map(Ok)));
    }
}

impl<K: Keeper> Handler<Push> for Player<K> {
    fn handle(&mut self, push: Push, ctx: &mut Context<Self>) {
        let Some(session) = ctx.session() else { return };
        for index in 0..u64::from(push.count) {
            session.push(PUSH, Padded { index, size: push.size as usize });
        }
    }
}

impl<K: Keeper> Handler<Relay> for Player<K> {
    fn handle(&mut self, relay: Relay, ctx: &mut Context<Self>) -> Outcome {
        let rumour = Rumour { source: ctx.id().get(), value: relay.value };
        ctx.addr::<Self>(relay.target).try_send(rumour).map_err(|refused| refused.cause.into())
    }
}

impl<K: Keeper> Handler<Rumour> for Player<K> {
    fn handle(&mut self, rumour: Rumour, _: &mut Context<Self>) {
        if self.has_room_for(rumour.source) {
            self.0
                .change(|record| record.heard.entry(rumour.source).or_default().fold(rumour.value));
        }
    }
}

impl<K: Keeper> Handler<Heard> for Player<K> {
    fn handle(&mut self, Heard { source }: Heard, _: &mut Context<Self>) -> Outcome<Tally> {
        if !self.has_room_for(source) {
            return Err(Refusal::new(Status::Overloaded, "a player keeps 4,096 sources at most"));
        }
        Ok(self.0.record().heard.get(&source).copied().unwrap_or_default())
    }
}

impl<K: Keeper> Player<K> {
    fn has_room_for(&self, source: u64) -> bool {
        let heard = &self.0.record().heard;
        heard.len() < MAX_SOURCES || heard.contains_key(&source)
    }
}

/// Answered once the id is free, so that the next login starts a new player.
impl<K: Keeper> DeferredHandler<Quit> for Player<K> {
    fn handle(&mut self, _: Quit, reply: Responder<Outcome>, ctx: &mut Context<Self>) {
        // Of a stored player, only the tally and the timers outlast a Quit.
        self.0.change(|record| *record = Record { tally: record.tally, ..Record::default() });
        ctx.stop().then(|stopped| reply.forward(stopped.map(Ok)));
    }
}

impl<K: Keeper> Handler<Mute> for Player<K> {
    fn handle(&mut self, _: Mute, ctx: &mut Context<Self>) {
        ctx.close_mailbox();
    }
}

impl<K: Keeper> Handler<Panic> for Player<K> {
    fn handle(&mut self, _: Panic, _: &mut Context<Self>) {
        panic!("the client asked for a panic");
    }
}

impl<K: Keeper> AsyncHandler<Stall> for Player<K> {
    async fn handle(&mut self, stall: Stall, ctx: &mut Context<Self>) {
        ctx.sleep(Duration::from_millis(stall.millis.into())).await;
    }
}

impl<K: Keeper> AsyncHandler<Ask> for Player<K> {
    async fn handle(&mut self, Ask(mut ids): Ask, ctx: &mut Context<Self>) -> Outcome<Hops> {
        let Ok(next) = ids.try_get_u64_le() else { return Ok(Hops(0)) };
        let Hops(hops) = ctx.addr::<Self>(next).call(Ask(ids)).await??;
        Ok(Hops(hops + 1))
    }
}

impl<K: Keeper> Handler<Timer> for Player<K> {
    fn handle(&mut self, Timer { millis, value }: Timer, ctx: &mut Context<Self>) -> Outcome {
        Ok(K::step_after(ctx, Duration::from_millis(millis.into()), Step { value })?)
    }
}

impl<K: Keeper> Handler<Whoami> for Player<K> {
    fn handle(&mut self, _: Whoami, ctx: &mut Context<Self>) -> Outcome<String> {
        let peer = ctx.peer().ok_or_else(|| Refusal::new(Status::NotFound, "it has no session"))?;
        // A dual-stack listener sees IPv4 clients in IPv6's form.
        Ok(peer.ip().to_canonical().to_string())
    }
}
