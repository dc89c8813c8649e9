//! Actors that are reached by a name, and fresh ids.

use crate::support::*;
use serde::{Deserialize, Serialize};
use std::path::Path;
use waypost::cluster::{Named, Portable};
use waypost::durable::{Durable, DurableType, Sqlite};
use waypost::{Actor, Builder, Context, Handler, Message, NamedAddr, StartError};

fn named_probes() -> Builder {
    let probe = |name: &str| Probe { notes: vec![name.len() as u64], ..Probe::default() };
    settings(2, |_| ()).activate_named(probe)
}

#[test]
fn each_name_has_its_own_actor_whose_factory_gets_it() {
    let mut sim = Sim::of(named_probes());
    for name in ["Knights", "knights", "Knights ", "é", "e\u{301}", &"n".repeat(1024)] {
        let guild = sim.handle().named::<Probe>(name).unwrap();
        guild.try_send(Note(1)).unwrap();
        guild.send(Note(2));
        assert_eq!(sim.ok(guild.call(notes())), [name.len() as u64, 1, 2]);
        let own = sim.ok(guild.call(run(|_, ctx| (ctx.name(), ctx.id()))));
        assert_eq!(own, (Some(name.into()), guild.id()));
    }
    for len in [0, 1025] {
        assert_eq!(sim.handle().named::<Probe>(&"n".repeat(len)), Err(Error::BadName(len)));
    }
}

#[test]
fn the_id_of_a_name_is_that_of_every_build() {
    let sim = Sim::new(1);
    let ids = (sim.handle().named::<Probe>("Knights"), sim.handle().named::<Guild>("Knights"));
    assert_eq!(
        [ids.0.unwrap().id(), ids.1.unwrap().id()].map(ActorId::get),
        [0xc059_2ae7_31ca_7d2f, 0xcc92_ad47_e5d0_2e9f]
    );
}

#[test]
fn a_name_never_reaches_another_actor_that_has_its_id() {
    let letters = Journal::default();
    let heard = letters.clone();
    let hook =
        move |letter: waypost::DeadLetter| heard.push(letter.into_message().map(|Note(n)| n).ok());
    let mut sim = Sim::of(named_probes().on_dead_letter(hook));
    let guild = sim.handle().named::<Probe>("Knights").unwrap();
    let stranger = sim.spawn(guild.id().get(), 0);
    guild.send(Note(7));
    assert_eq!(sim.get(guild.call(Note(1))), Err(Error::NameClash(guild.id())));
    assert_eq!((sim.ok(stranger.call(notes())), letters.take()), (vec![], vec![Some(7)]));
}

#[test]
fn a_message_that_races_a_stop_goes_to_the_names_next_actor_and_its_id_alone_starts_none() {
    let mut sim = Sim::of(named_probes());
    let guild = sim.handle().named::<Probe>("Knights").unwrap();
    let plain = sim.ok(guild.start());
    plain.stop();
    guild.send(Note(1));
    assert_eq!(sim.ok(plain.call(notes())), [7, 1]);
    sim.ok(plain.stop());
    assert_eq!(sim.wait(plain.call(Note(2))), Err(Error::NotFound(guild.id())));
}

#[test]
fn factories_that_could_start_the_wrong_actor_are_refused() {
    let reason = |builder: Builder| match builder.start() {
        Err(StartError::Setting { reason, .. }) => reason,
        other => panic!("{other:?}"),
    };
    assert!(reason(named_probes().activate(.., |_| Probe::default())).contains("ActorId::CHOSEN"));
    assert!(reason(named_probes().activate_named(|_| Probe::default())).contains("Named::NAME"));
    assert!(reason(named_probes().durable(..9, guilds())).contains("durable_named"));
    let all = named_probes().activate(ActorId::CHOSEN, |_| Probe::default());
    all.activate(ActorId::FRESH, |_| Probe::default()).start().unwrap();
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Roll {
    members: Vec<u64>,
    ally: Option<NamedAddr<Guild>>,
}

impl Portable for Roll {
    const NAME: &'static str = "roll";
}

struct Guild(String, Durable<Roll>);

impl Actor for Guild {}

impl Named for Guild {
    const NAME: &'static str = "guild";
}

#[derive(Serialize, Deserialize)]
enum Deed {
    Look,
    Admit(u64),
    Ally(NamedAddr<Guild>),
    /// Has its ally admit that number after so long.
    Recommend(u64, Duration),
    Pass(u64),
}

impl Message for Deed {
    type Reply = (String, Vec<u64>);
}

impl Portable for Deed {
    const NAME: &'static str = "deed";
}

impl Handler<Deed> for Guild {
    fn handle(&mut self, deed: Deed, ctx: &mut Context<Self>) -> (String, Vec<u64>) {
        match deed {
            Deed::Look => {}
            Deed::Admit(member) => self.1.update(|roll| roll.members.push(member)),
            Deed::Ally(ally) => self.1.update(|roll| roll.ally = Some(ally)),
            Deed::Recommend(member, delay) => {
                _ = ctx.durable_after(delay, Deed::Pass(member)).unwrap()
            }
            Deed::Pass(member) => _ = self.1.ally.as_ref().unwrap().send(Deed::Admit(member)),
        }
        (self.0.clone(), self.1.members.clone())
    }
}

fn guilds() -> DurableType<Guild, Roll> {
    DurableType::named(|name, roll| Guild(name.into(), roll)).timer::<Deed, _>()
}

fn with_guilds(file: &Path) -> Engine {
    let builder = patient(2, |_| ()).activate_named(|_| Probe::default());
    builder.store(Sqlite::open(file).unwrap()).durable_named(guilds()).start().unwrap()
}

#[test]
fn a_durable_name_is_found_again_also_by_its_id_and_by_its_timer() {
    let folder = tempfile::tempdir().unwrap();
    let engine = with_guilds(&folder.path().join("world.db"));
    let [knights, mages, monks] =
        ["Knights", "Mages", "Monks"].map(|it| engine.named::<Guild>(it).unwrap());
    monks.send(Deed::Admit(3));
    knights.send(Deed::Admit(1));
    mages.send(Deed::Ally(knights.clone()));
    mages.call(Deed::Recommend(2, secs(1))).wait().unwrap();
    engine.shutdown().unwrap();

    let engine = with_guilds(&folder.path().join("world.db"));
    let by_id = engine.addr::<Guild>(monks.id()).call(Deed::Look);
    assert_eq!(by_id.wait(), Ok(("Monks".into(), vec![3])));
    let knights = engine.named::<Guild>("Knights").unwrap();
    until(|| knights.call(Deed::Look).wait() == Ok(("Knights".into(), vec![1, 2])));
}

#[test]
fn an_id_whose_name_was_never_stored_fails_and_hurts_no_message_with_the_name() {
    let folder = tempfile::tempdir().unwrap();
    let engine = with_guilds(&folder.path().join("world.db"));
    for number in 0..50 {
        let guild = engine.named::<Guild>(&number.to_string()).unwrap();
        let by_id = engine.addr::<Guild>(guild.id()).call(Deed::Look);
        if number == 0 {
            let error = by_id.wait().unwrap_err();
            assert!(error.to_string().contains("reach it by its name"), "{error}");
        }
        assert_eq!(guild.call(Deed::Look).wait(), Ok((number.to_string(), vec![])));
    }
}

#[test]
fn two_names_with_one_id_do_not_share_a_row() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("world.db");
    let engine = with_guilds(&file);
    let [knights, mages] = ["Knights", "Mages"].map(|it| engine.named::<Guild>(it).unwrap());
    knights.call(Deed::Admit(1)).wait().unwrap();
    engine.shutdown().unwrap();
    // No such pair of names is known, so the row is put under the other's id.
    let (sql, id) = ("UPDATE waypost_actors SET id = ?1", mages.id().get() as i64);
    assert_eq!(rusqlite::Connection::open(&file).unwrap().execute(sql, [id]), Ok(1));

    let engine = with_guilds(&file);
    let answer = engine.named::<Guild>("Mages").unwrap().call(Deed::Admit(2)).wait();
    assert_eq!(answer, Err(Error::NameClash(mages.id())));
}

#[test]
fn fresh_ids_never_repeat_between_threads_or_runs() {
    let mut all = std::collections::BTreeSet::new();
    for _ in 0..3 {
        let engine = engine(1);
        let take = || Vec::from_iter((0..2000).map(|_| engine.fresh_id().unwrap()));
        let ids = std::thread::scope(|scope| {
            [(); 2].map(|()| scope.spawn(take)).map(|it| it.join().unwrap())
        });
        // The next run may have the same lane, so its ticks must be higher.
        assert!(all.last() < ids.iter().flatten().min());
        all.extend(ids.concat());
    }
    assert_eq!(all.len(), 12_000);
}
