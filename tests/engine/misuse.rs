//! Mistakes give typed errors.

use crate::support::*;
use waypost::gate::Bytes;
use waypost::{Actor, Builder, Config, StartError};

#[track_caller]
fn refused_setting(builder: Builder) -> &'static str {
    match builder.start() {
        Err(StartError::Setting { key, .. }) => key,
        other => panic!("not refused: {other:?}"),
    }
}

#[test]
fn the_wrong_actor_type_is_named_and_the_actor_goes_on() {
    struct Other;
    impl Actor for Other {}
    let (builder, dead) = with_dead_letters(settings(2, |_| ()));
    let mut sim = Sim::of(builder);
    let other = sim.ok(sim.handle().spawn(1, || Other));
    let mistaken = sim.handle().addr::<Probe>(1);
    mistaken.send(Note(7));
    let error = sim.get(mistaken.call(Note(0))).unwrap_err();
    let Error::WrongType { id, actual, .. } = error else { panic!("{error:?}") };
    assert_eq!((id, actual), (other.id(), std::any::type_name::<Other>()));
    assert_eq!(sim.get(mistaken.call(task(async |_, _| ()))), Err(error.clone()));
    assert_eq!(sim.get(mistaken.call(Promise)), Err(error.clone()));
    assert_eq!(dead.take(), [(1, error, Some(7))]);
    assert_eq!(sim.get(other.stop()), Ok(()));
}

#[test]
fn a_second_spawn_of_a_live_id_fails_wherever_the_first_has_moved() {
    let mut sim = Sim::new(2);
    let actor = sim.spawn(1, 0);
    for shard in [1, 0] {
        sim.shift(actor, shard);
        let again = sim.handle().spawn(1, Probe::default);
        assert_eq!(sim.get(again), Err(Error::AlreadyExists(actor.id())));
    }
}

#[test]
fn a_shard_that_does_not_exist_is_refused() {
    let mut sim = Sim::new(2);
    let spawned = sim.handle().spawn_at(1, Place::shard(2), Probe::default);
    assert_eq!(sim.get(spawned), Err(Error::NoSuchShard(2)));
    let actor = sim.spawn(1, 0);
    assert!(matches!(sim.get(actor.migrate(Place::shard(usize::MAX))), Err(Error::MoveFailed(_))));
    assert_eq!(sim.get(actor.call(shard())), Ok(0));
}

#[test]
fn every_request_after_a_shutdown_says_so() {
    let engine = engine(2);
    let (actor, handle) = (spawn(&engine, 1, 0), engine.handle());
    engine.shutdown().unwrap();
    let refused = actor.try_send(Note(7)).unwrap_err();
    assert_eq!(refused.message.0, 7);
    let heard = Journal::default();
    let writer = heard.clone();
    actor.call(Note(0)).then(move |result| writer.push(result.err()));
    let errors = [
        Some(refused.cause),
        heard.take().remove(0),
        actor.send(Note(0)).wait().err(),
        actor.call(Note(0)).wait().err(),
        actor.stop().wait().err(),
        handle.spawn(2, Probe::default).wait().err(),
        handle.lock(1).wait().err(),
        handle.blocking(|| ()).wait().err(),
        handle.group(1).broadcast(0u64).wait().err(),
    ];
    assert_eq!(errors, [const { Some(Error::ShuttingDown) }; 9]);
}

#[test]
fn an_impossible_setting_is_named() {
    let refused = |change: fn(&mut Config)| refused_setting(settings(1, change));
    assert_eq!(refused(|config| config.shards = 0), "shards");
    assert_eq!(refused(|config| config.shards = 257), "shards");
    assert_eq!(refused(|config| config.window = 0), "window");
    assert_eq!(refused(|config| config.window_bytes = 1), "window_bytes");
    assert_eq!(refused(|config| config.backlog = config.window - 1), "backlog");
    assert_eq!(refused(|config| config.call_timeout = Duration::ZERO), "call_timeout");
    assert_eq!(refused(|config| config.shutdown_timeout = Duration::MAX / 2), "shutdown_timeout");
    assert_eq!(refused(|config| config.retries = 31), "retries");
    assert_eq!(refused(|config| config.max_output_bytes = 1), "output_pause_bytes");
}

#[test]
fn overlapping_factories_are_refused() {
    let make = |_| Probe::default();
    let builder = Engine::builder().activate(5..=9, make).activate(0..=5, make);
    assert_eq!(refused_setting(builder), "activate");
}

#[test]
fn a_port_in_use_and_a_repeated_opcode_are_refused_and_the_first_gate_goes_on() {
    let engine = engine(1);
    let address = listen(&engine);
    let Err(StartError::System { action, cause, .. }) = engine.listen(address, gate()) else {
        panic!("the port was bound twice");
    };
    assert_eq!(cause.kind(), std::io::ErrorKind::AddrInUse);
    assert!(action.contains(&address.to_string()), "{action}");
    let repeated = engine.listen("127.0.0.1:0", gate().answer(PING, |payload: Bytes| payload));
    assert!(matches!(repeated, Err(StartError::Setting { key: "gate", .. })));
    assert_eq!(Client::connect(address).ask(PING, 1, b""), Frame::reply(PING, 1, b""));
}

#[test]
fn a_number_of_shards_overrides_the_config_in_either_order() {
    let mut config = Config::default();
    config.shards = 5;
    let builder = Engine::builder;
    for builder in [builder().shards(2).config(config.clone()), builder().config(config).shards(2)]
    {
        assert_eq!(Sim::of(builder).handle().shards(), 2);
    }
}
