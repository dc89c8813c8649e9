//! Engines on real threads.

use super::{Probe, ms, task};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use tokio::sync::oneshot;
use waypost::{Addr, Builder, Config, Engine, Place, Tables};

/// So long that only a hang reaches it, however busy the machine is.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// No deadline passes by accident, and a missing id is soon given up.
pub fn patient(shards: usize, change: impl FnOnce(&mut Config)) -> Builder {
    let mut config = Config::default();
    (config.shards, config.pin, config.retry_backoff) = (shards, false, ms(1));
    (config.call_timeout, config.move_timeout) = (PATIENCE, PATIENCE);
    config.shutdown_timeout = PATIENCE;
    change(&mut config);
    Engine::builder().config(config)
}

pub fn engine(shards: usize) -> Engine {
    patient(shards, |_| ()).start().unwrap()
}

pub fn spawn(engine: &Engine, id: u64, shard: usize) -> Addr<Probe> {
    engine.spawn_at(id, Place::shard(shard), Probe::default).wait().unwrap()
}

pub fn tables(engine: &Engine) -> Tables {
    engine.stats().unwrap().tables
}

/// Like `hold`, and returns only once the actor is suspended, so that no client can get ahead.
#[must_use]
pub fn hold_now(actor: Addr<Probe>) -> impl Sized {
    let ((enter, entered), (release, released)) = (mpsc::channel(), oneshot::channel::<()>());
    actor.send(task(async move |_, _| {
        enter.send(()).unwrap();
        released.await.ok();
    }));
    entered.recv_timeout(PATIENCE).unwrap();
    release
}

#[track_caller]
pub fn until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never came true");
        std::thread::sleep(ms(1));
    }
}
