//! When a shard itself dies, the owner hears of it and nobody is left waiting. Every deadline here is
//! far off, so none of these tests can pass by one.

use crate::support::*;
use std::sync::mpsc;
use waypost::ShardState;
use waypost::simulation::kill_shard;

fn doomed() -> (Engine, mpsc::Receiver<(usize, String)>) {
    let (tell, told) = mpsc::channel();
    let builder = patient(2, |config| {
        (config.call_timeout, config.shutdown_timeout) = (10 * PATIENCE, 10 * PATIENCE);
    });
    let builder = builder.on_shard_death(move |shard, cause| _ = tell.send((shard, cause.into())));
    (builder.start().unwrap(), told)
}

fn assert_cut_off<T: std::fmt::Debug>(result: Result<T, Error>) {
    assert!(matches!(result, Err(Error::OutcomeUnknown | Error::ShuttingDown)), "{result:?}");
}

#[test]
fn the_owner_is_told_callers_get_errors_and_the_other_shard_s_actors_save() {
    for (dead, alive) in [(0, 1), (1, 0)] {
        let ((engine, told), events) = (doomed(), Events::default());
        let victims = [1, 2, 3, 4].map(|id| spawn(&engine, id, dead));
        let savers = [5, 6, 7, 8].map(|id| {
            let probe = Probe::writing(&events);
            engine.spawn_at(id, Place::shard(alive), || probe).wait().unwrap()
        });
        let forever = || task(async |_, _| std::future::pending::<()>().await);
        let heard = Journal::default();
        for (saver, victim) in savers.into_iter().zip(victims) {
            let heard = heard.clone();
            saver.send(task(async move |_, _| {
                heard.push(victim.call(forever()).await);
                // The dead shard turns this one away.
                heard.push(victim.call(forever()).await);
            }));
        }
        until(|| tables(&engine).tasks == 8);
        let outside = victims.map(|victim| victim.call(Note(0)));

        kill_shard(engine.handle(), dead);
        assert_eq!(told.recv_timeout(PATIENCE), Ok((dead, "killed by a test".into())));
        let state = |shard: usize| engine.snapshot().wait().unwrap().shards[shard].state;
        assert_eq!(state(dead), ShardState::Dead);
        until(|| state(alive) == ShardState::Stopped);

        outside.into_iter().for_each(|call| assert_cut_off(call.wait()));
        assert_eq!(heard.len(), 8);
        heard.take().into_iter().for_each(assert_cut_off);
        let saved =
            events.take().into_iter().filter(|e| *e == Event::Stopped(StopReason::Shutdown));
        assert_eq!(saved.count(), 4);
        assert_eq!(victims[0].call(Note(0)).wait(), Err(Error::ShuttingDown));
        let snapshot = engine.snapshot().wait().unwrap();
        assert_eq!(snapshot.shards[alive].stats.counters.handled, 4);
        assert!(snapshot.health().unwrap_err().contains(&format!("shard {dead} is dead")));
        assert!(engine.listen("127.0.0.1:0", gate()).is_err());
        assert_eq!(engine.shutdown(), Err(ShutdownError::ShardDied(dead)));
    }
}

#[test]
fn clients_on_either_shard_are_answered_or_closed() {
    let (engine, _told) = doomed();
    let (_held, gate) = ([1, 2].map(|id| hold_now(spawn(&engine, id, 1))), listen(&engine));
    // Connections go to the shards in turn.
    let [mut beside, mut on_dead] = [1, 2].map(|id| {
        let mut client = Client::login(gate, id);
        client.write(&step(0));
        client.ask(PING, 1, b"");
        client
    });
    kill_shard(engine.handle(), 1);
    assert_eq!(on_dead.read(), None);
    let errors = [Status::OutcomeUnknown, Status::ShuttingDown].map(|s| Frame::error(STEP, 1, s));
    assert!(errors.contains(&beside.read().unwrap()));
    assert_eq!(beside.read(), Some(Frame::close(Status::ShuttingDown)));
    assert_eq!(beside.read(), None);
    until(|| std::net::TcpStream::connect(gate).is_err());
}
