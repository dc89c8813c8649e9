//! ET's own demo, for its stock client: the realm, the gate and the map on one port.

mod avatar;
mod keys;
mod messages;
mod random;

use keys::Keys;
use messages::*;
use parking_lot::Mutex;
use random::random;
use std::sync::{Arc, OnceLock};
use std::time::Instant;
use waypost::gate::et5::Routes;
use waypost::gate::{Gate, Refusal, Session, Status};
use waypost::{ActorId, Place};

pub use avatar::Avatar;

const BAD_GATE_KEY: i32 = 100_006;

#[derive(Default)]
pub struct Realm {
    keys: Mutex<Keys>,
    /// Known only once the port is bound.
    pub gate: OnceLock<String>,
}

pub fn gate(realm: Arc<Realm>) -> Gate {
    let issuer = realm.clone();
    Routes::new()
        .answer(move |_: RealmLogin| issuer.ticket())
        .login(move |login, client| realm.clone().log_in(login, client.session()))
        .answer(|_: Ping| Pong {})
        .answer(player_infos)
        .answer(|_: Reload| -> Outcome<Reloaded> {
            Err(Refusal::new(Status::Denied, "this server has no code to reload"))
        })
        .call::<Avatar, EnterMap, _>()
        .call::<Avatar, TestRequest, _>()
        .call::<Avatar, TestActorRequest, _>()
        .call::<Avatar, Transfer, _>()
        .send::<Avatar, ClickMap, _>()
        .ignore::<UnitInfo>()
        .ignore::<CreateUnits>()
        .ignore::<PathfindingResult>()
        .ignore::<Benchmark>()
        .ignore::<Greeting>()
        .ignore::<PlayerInfo>()
        .into_gate()
}

impl Realm {
    /// Like ET's demo, it checks no account or password.
    fn ticket(&self) -> Outcome<Ticket> {
        let starting = || Refusal::new(Status::Overloaded, "the server is still starting");
        let (address, key) = (self.gate.get().ok_or_else(starting)?.clone(), random()?);
        self.keys.lock().add(key, Instant::now());
        Ok(Ticket { address, key })
    }

    async fn log_in(
        self: Arc<Self>,
        login: GateLogin,
        session: Session,
    ) -> Outcome<(ActorId, LoggedIn)> {
        if !self.keys.lock().admits(login.key, Instant::now()) {
            return Err(Refusal::new(Status::Denied, "Gate key验证失败!").with_code(BAD_GATE_KEY));
        }
        let player_id = random()?;
        let id = ActorId::new(player_id.cast_unsigned());
        session.engine().spawn_at(id, Place::shard(session.shard()), Avatar::default).await?;
        Ok((id, LoggedIn { player_id }))
    }
}

fn player_infos(_: AskPlayerInfo) -> PlayerInfos {
    PlayerInfos {
        one: Some(PlayerInfo::default()),
        many: (1..=3).map(|rpc_id| PlayerInfo { rpc_id }).collect(),
        strings: vec!["9".into(), "10".into()],
        int32s: vec![4, 5, 6],
        int64s: vec![7, 8],
    }
}
