//! A logged-in player of ET's demo, with its unit once it has entered the map.

use super::messages::*;
use super::random::random;
use serde::{Deserialize, Serialize};
use std::time::Duration;
use waypost::gate::{Refusal, Session, Status, et5};
use waypost::{Actor, Context, DeferredHandler, Handler, Place, Responder};

const SPAWN_POINT: [f32; 3] = [-10.0, 0.0, -10.0];

type Ctx = Context<Avatar>;

#[derive(Default, Serialize, Deserialize)]
pub struct Avatar {
    unit: Option<Unit>,
}

#[derive(Serialize, Deserialize)]
struct Unit {
    id: i64,
    position: [f32; 3],
}

impl waypost::cluster::Portable for Avatar {
    const NAME: &'static str = "et5 avatar";
}

impl Actor for Avatar {
    fn session_opened(&mut self, session: Session, _: &mut Ctx) {
        et5::push(session, Greeting { info: "recv hotfix message success".into() });
    }

    /// Each login makes a new player, so nobody comes back for one whose session has gone.
    fn idle_timeout(&self) -> Option<Duration> {
        Some(Duration::from_secs(10))
    }
}

impl Avatar {
    fn on_map(&self) -> Outcome<()> {
        let missing = || Refusal::new(Status::NotFound, "enter the map first");
        self.unit.as_ref().map(drop).ok_or_else(missing)
    }
}

impl Handler<EnterMap> for Avatar {
    fn handle(&mut self, _: EnterMap, ctx: &mut Ctx) -> Outcome<EnteredMap> {
        let (unit_id, [x, y, z]) = (random()?, SPAWN_POINT);
        self.unit = Some(Unit { id: unit_id, position: SPAWN_POINT });
        if let Some(session) = ctx.session() {
            et5::push(session, CreateUnits { units: vec![UnitInfo { unit_id, x, y, z }] });
        }
        Ok(EnteredMap { unit_id })
    }
}

impl Handler<TestRequest> for Avatar {
    fn handle(&mut self, _: TestRequest, _: &mut Ctx) -> Outcome<TestResponse> {
        self.on_map().map(|()| TestResponse { response: "response actor rpc".into() })
    }
}

impl Handler<TestActorRequest> for Avatar {
    fn handle(&mut self, _: TestActorRequest, _: &mut Ctx) -> Outcome<TestActorResponse> {
        self.on_map().map(|()| TestActorResponse { info: "actor rpc response".into() })
    }
}

impl Handler<ClickMap> for Avatar {
    fn handle(&mut self, to: ClickMap, ctx: &mut Ctx) {
        let (Some(unit), Some(session)) = (&mut self.unit, ctx.session()) else { return };
        let [x, y, z] = std::mem::replace(&mut unit.position, [to.x, to.y, to.z]);
        let (xs, ys, zs) = (vec![to.x], vec![to.y], vec![to.z]);
        et5::push(session, PathfindingResult { id: unit.id, x, y, z, xs, ys, zs });
    }
}

impl DeferredHandler<Transfer> for Avatar {
    fn handle(&mut self, to: Transfer, reply: Responder<Outcome<Transferred>>, ctx: &mut Ctx) {
        if let Err(refusal) = self.on_map() {
            return reply.send(Err(refusal));
        }
        let shard = to.map_index.rem_euclid(ctx.shards() as i32) as usize;
        ctx.migrate(Place::shard(shard))
            .then(|moved| reply.forward(moved.map(|()| Ok(Transferred {}))));
    }
}
