//! The engine beside other runtimes and other engines.

use crate::support::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn tokio_tasks_call_actors_and_handlers_await_tokio_tasks() {
    let engine = engine(2);
    let actor = engine.spawn(1, Probe::default).await.unwrap();
    let callers = [0, 1, 0, 1].map(|shard| {
        tokio::spawn(async move {
            for _ in 0..50 {
                actor.send(Note(0)).await.unwrap();
                actor.migrate(Place::shard(shard)).await.unwrap();
            }
        })
    });
    futures_util::future::try_join_all(callers).await.unwrap();
    let runtime = tokio::runtime::Handle::current();
    let count = actor.call(task(async move |probe, _| {
        runtime.spawn(async { tokio::time::sleep(ms(1)).await }).await.unwrap();
        probe.notes.len()
    }));
    assert_eq!((count.await, engine.shutdown()), (Ok(200), Ok(())));
}

#[test]
fn the_default_engine_runs_with_no_runtime() {
    let engine = Engine::builder().start().unwrap();
    let actor = engine.spawn(1, Probe::default).wait().unwrap();
    pollster::block_on(engine.sleep(ms(1)));
    assert_eq!(actor.call(Note(0)).wait(), Ok(1));
}

#[test]
fn two_engines_keep_their_ids_locks_and_lives_apart() {
    let (first, second) = (engine(2), engine(1));
    let (a, b) = (spawn(&first, 1, 0), spawn(&second, 1, 0));
    let _guards = (first.lock(5).wait().unwrap(), second.lock(5).wait().unwrap());
    assert_eq!(a.call(task(async move |_, _| b.call(Note(7)).await)).wait(), Ok(Ok(1)));
    assert_eq!(a.call(notes()).wait(), Ok(vec![]));
    let foreign = second.group::<u64>(1);
    let joined = a.call(task(async move |_, ctx| ctx.join(foreign).await));
    assert_eq!(joined.wait(), Ok(Err(Error::OtherEngine)));
    drop(first);
    assert_eq!(b.call(notes()).wait(), Ok(vec![7]));
}

#[test]
fn blocking_on_a_shard_is_an_error_and_not_a_hang() {
    let (engine, other) = (engine(1), engine(1));
    let (actor, foreign) = (spawn(&engine, 1, 0), spawn(&other, 1, 0));
    let waits = actor.call(run(move |_, _| [actor, foreign].map(|to| to.call(Note(0)).wait())));
    assert_eq!(waits.wait(), Ok([const { Err(Error::BlockingOnShard) }; 2]));
    let shutdown = actor.call(run(|_, _| other.shutdown()));
    assert_eq!(shutdown.wait(), Ok(Err(ShutdownError::BlockingOnShard)));
    until(|| foreign.engine().shards() == 0);
}

/// Uses a timer, a socket and a task of whatever runtime it finds.
fn uses_tokio() -> Task<usize> {
    task(async |_, ctx| {
        tokio::time::sleep(ms(1)).await;
        let socket = tokio::net::UdpSocket::bind("127.0.0.1:0").await.unwrap();
        socket.send_to(b"four", socket.local_addr().unwrap()).await.unwrap();
        let len = socket.recv(&mut [0; 8]).await.unwrap();
        ctx.blocking(move || tokio::spawn(async move { len })).await.unwrap().await.unwrap()
    })
}

#[tokio::test]
async fn handlers_find_the_runtime_inside_which_the_engine_was_started() {
    let engine = engine(2);
    let actor = engine.spawn(1, Probe::default).await.unwrap();
    assert_eq!((actor.call(uses_tokio()).await, engine.shutdown_async().await), (Ok(4), Ok(())));
}

#[test]
fn handlers_find_the_runtime_that_the_engine_was_given_or_else_say_what_to_do() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let given = patient(1, |_| ()).tokio(runtime.handle().clone()).start().unwrap();
    assert_eq!(spawn(&given, 1, 0).call(uses_tokio()).wait(), Ok(4));
    let error = spawn(&engine(1), 1, 0).call(uses_tokio()).wait().unwrap_err().to_string();
    assert!(error.contains("feature `tokio`") && error.contains("Builder::tokio"), "{error}");
}
