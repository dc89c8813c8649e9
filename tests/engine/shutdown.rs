//! Stopping an actor or the engine accounts for every message.

use crate::support::*;

#[test]
fn every_message_queued_behind_a_stop_fails_or_is_a_dead_letter() {
    let (builder, dead) = with_dead_letters(settings(2, |_| ()));
    let mut sim = Sim::of(builder);
    let (actor, events) = sim.start(1, 1, Probe::default());
    let held = hold(actor);
    let mut calls = Vec::new();
    for n in (0..1000).step_by(2) {
        if n == 400 {
            actor.stop();
        }
        actor.send(Note(n));
        calls.push(actor.call(Note(n + 1)));
    }
    sim.settle();
    drop(held);
    let missing = Error::NotFound(actor.id());
    let results: Vec<_> = calls.into_iter().map(|call| sim.get(call).err()).collect();
    assert_eq!(results, [vec![None; 200], vec![Some(missing.clone()); 300]].concat());
    let handled = (0..400).map(Event::Noted).chain([Event::Stopped(StopReason::Requested)]);
    assert!(events.take().into_iter().eq(handled));
    let lost = (400..1000).step_by(2).map(|n| (1, missing.clone(), Some(n)));
    assert!(dead.take().into_iter().eq(lost));
}

#[test]
fn a_shutdown_handles_what_is_queued_and_then_runs_the_hook() {
    let (engine, events) = (engine(2), Events::default());
    let probe = Probe::writing(&events);
    let actor = engine.spawn(1, || probe).wait().unwrap();
    let held = hold(actor);
    let calls: Vec<_> = (0..1000).map(|n| actor.call(Note(n))).collect();
    until(|| tables(&engine).queued >= 1000);
    let handle = engine.handle();
    let shutdown = std::thread::spawn(|| engine.shutdown());
    until(|| handle.group(1).broadcast(0u64).wait().is_err());
    drop(held);
    assert_eq!(shutdown.join().unwrap(), Ok(()));
    assert!(calls.into_iter().map(|call| call.wait().unwrap()).eq(1..=1000));
    assert_eq!(events.take().pop(), Some(Event::Stopped(StopReason::Shutdown)));
}

#[test]
fn messages_that_race_a_shutdown_and_moves_are_each_handled_or_dead_once() {
    for _ in 0..10 {
        let (builder, dead) = with_dead_letters(patient(3, |_| ()));
        let (engine, events) = (builder.start().unwrap(), Events::default());
        let probe = Probe::writing(&events);
        let actor = engine.spawn(1, || probe).wait().unwrap();
        let source = std::thread::spawn(move || {
            let mut sent = 0;
            loop {
                match actor.try_send(Note(sent)) {
                    Ok(()) if sent % 50 == 0 => {
                        drop(actor.migrate(Place::shard(sent as usize % 3)))
                    }
                    Ok(()) => {}
                    Err(refused) if refused.cause == Error::ShuttingDown => return sent,
                    Err(_) => {
                        std::thread::yield_now();
                        continue;
                    }
                }
                sent += 1;
            }
        });
        until(|| events.len() >= 1000);
        assert_eq!(engine.shutdown(), Ok(()));
        let sent = source.join().unwrap();
        let mut ended: Vec<_> = dead.take().into_iter().map(|(.., n)| n.unwrap()).collect();
        ended.extend(events.take().into_iter().filter_map(|event| match event {
            Event::Noted(n) => Some(n),
            _ => None,
        }));
        ended.sort_unstable();
        assert!(ended == upto(sent), "{} of {sent} are accounted for", ended.len());
    }
}

#[test]
fn a_shutdown_names_the_actor_that_waits_for_ever_and_fails_its_mailbox() {
    let (builder, dead) = with_dead_letters(patient(1, |c| c.shutdown_timeout = ms(200)));
    let engine = builder.start().unwrap();
    let stuck = spawn(&engine, 7, 0);
    let running = stuck.call(task(async |_, _| std::future::pending::<()>().await));
    (0..1000).for_each(|n| drop(stuck.send(Note(n))));
    let queued = stuck.call(Note(0));
    until(|| tables(&engine).queued > 1001);
    assert_eq!(engine.shutdown(), Err(ShutdownError::Deadline(vec![stuck.id()])));
    assert_eq!(running.wait(), Err(Error::OutcomeUnknown));
    assert_eq!(queued.wait(), Err(Error::ShuttingDown));
    until(|| dead.len() >= 1000);
    assert!(dead.take().into_iter().eq((0..1000).map(|n| (7, Error::ShuttingDown, Some(n)))));
}

#[test]
fn a_shutdown_names_the_actor_that_blocks_its_thread() {
    let engine = patient(1, |config| config.shutdown_timeout = ms(50)).start().unwrap();
    let (release, released) = std::sync::mpsc::channel::<()>();
    let (enter, entered) = std::sync::mpsc::channel();
    let call = spawn(&engine, 7, 0).call(run(move |_, _| (enter.send(()), released.recv()).0));
    entered.recv_timeout(PATIENCE).unwrap();
    assert_eq!(engine.shutdown(), Err(ShutdownError::Deadline(vec![7.into()])));
    drop(release);
    assert_eq!(call.wait(), Ok(Ok(())));
}

#[test]
fn a_gate_answers_what_it_has_read_and_then_says_why_it_closes() {
    let engine = patient(2, |config| config.linger = PATIENCE).start().unwrap();
    let (held, gate) = (hold_now(spawn(&engine, 1, 1)), listen(&engine));
    let mut client = Client::login(gate, 1);
    let mut idle = Client::connect(gate);
    idle.ask(PING, 1, b"");
    client.write(&step(0));
    assert_eq!(client.ask(PING, 1, b"").opcode, PING);
    let shutdown = std::thread::spawn(|| engine.shutdown());
    assert_eq!(idle.read(), Some(Frame::close(Status::ShuttingDown)));
    drop(held);
    let frames: Vec<_> = std::iter::from_fn(|| client.read()).collect();
    assert_eq!(frames, [stepped(0), Frame::close(Status::ShuttingDown)]);
    drop((client, idle));
    assert_eq!(shutdown.join().unwrap(), Ok(()));
}

#[test]
fn a_result_that_came_before_the_shutdown_still_reaches_its_callback() {
    let engine = engine(1);
    let call = spawn(&engine, 1, 0).call(Note(0));
    engine.shutdown().unwrap();
    let heard = Journal::default();
    let writer = heard.clone();
    call.then(move |result| writer.push(result));
    assert_eq!(heard.take(), [Ok(1)]);
}

#[test]
fn a_handled_call_that_is_first_awaited_after_the_shutdown_is_not_reported_as_never_run() {
    let engine = engine(1);
    let (asker, target) = (spawn(&engine, 1, 0), spawn(&engine, 2, 0));
    let call = asker.call(run(move |_, _| target.call(Note(0)))).wait().unwrap();
    assert_eq!(target.call(notes()).wait(), Ok(vec![0]));
    engine.shutdown().unwrap();
    assert_eq!(call.wait(), Err(Error::OutcomeUnknown));
}

#[test]
fn the_mailbox_of_an_actor_between_shards_at_the_end_is_dead_lettered() {
    let (builder, dead) = with_dead_letters(settings(2, |_| ()));
    let mut sim = Sim::of(builder);
    let actor = sim.spawn(1, 0);
    let held = hold(actor);
    actor.migrate(Place::shard(1));
    (0..3).for_each(|n| actor.try_send(Note(n)).unwrap());
    sim.settle();
    drop(held);
    while sim.tables(0).actors > 0 {
        sim.take_commands(0, 64);
        sim.run(0, 64);
        for (from, to) in [(0, 1), (1, 0)] {
            // Its fences pass, and the actor itself does not.
            if sim.tables(0).actors > 0 {
                sim.flush(from, usize::MAX);
                while sim.deliver(from, to) {}
            }
        }
    }
    assert_eq!(sim.finish(), Err(ShutdownError::Deadline(vec![actor.id()])));
    assert_eq!(sim.counters().moves, 0);
    assert!(dead.take().into_iter().eq((0..3).map(|n| (1, Error::ShuttingDown, Some(n)))));
}

#[tokio::test]
async fn an_async_shutdown_leaves_its_executor_free_for_the_tasks_that_hooks_wait_for() {
    let (engine, events) = (engine(2), Events::default());
    let (save, saving) = tokio::sync::oneshot::channel();
    let probe = Probe { saving: Some(saving), ..Probe::writing(&events) };
    let handle = engine.spawn(1, || probe).await.unwrap().engine();
    // This executor has one thread, so the task runs only while the shutdown is awaited.
    tokio::spawn(async { save.send(()) });
    assert_eq!(engine.shutdown_async().await, Ok(()));
    assert_eq!(events.take().pop(), Some(Event::Stopped(StopReason::Shutdown)));
    assert_eq!(handle.spawn(2, Probe::default).await, Err(Error::ShuttingDown));
}

#[test]
fn a_shutdown_blames_no_actor_for_a_callback_that_blocks_the_thread() {
    let engine = patient(1, |config| config.shutdown_timeout = ms(50)).start().unwrap();
    let (_release, released) = std::sync::mpsc::channel::<()>();
    let (enter, entered) = std::sync::mpsc::channel();
    spawn(&engine, 7, 0).call(Note(0)).then(move |_| _ = (enter.send(()), released.recv()));
    entered.recv_timeout(PATIENCE).unwrap();
    assert_eq!(undone(engine.shutdown()), [(UndoneKind::NotStopped, 1, vec![])]);
}
