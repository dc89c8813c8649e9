//! The thread that calls the store. It keeps one transaction under way, and the next takes all that has
//! gathered meanwhile.

use super::owned_thread::spawn;
use super::store_guard::{FirstReservation, StoreGuard};
use crate::durable::Store;
use crate::durable::committer::Committer;
use crate::hub::{Hub, StoreLink, StoreMessage};
use crate::protocol::{Incident, guarded};
use crossbeam::channel::{Receiver, Sender, bounded, unbounded};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

const FIRST_BACKOFF: Duration = Duration::from_millis(10);
const MAX_BACKOFF: Duration = Duration::from_millis(500);
/// Between tries to reserve the store for an engine that is starting.
const START_GAP: Duration = Duration::from_millis(20);
const MAX_SPIN: Duration = Duration::from_millis(1);
/// A store that hangs must not hang the engine's end.
const EXIT_GRACE: Duration = Duration::from_secs(2);

/// Dropping it ends the thread.
pub struct StoreThread {
    queue: Sender<Option<StoreMessage>>,
    alive: Receiver<()>,
}

impl StoreThread {
    pub fn start(hub: &Arc<Hub>, store: Arc<dyn Store>) -> io::Result<(Self, FirstReservation)> {
        let (guard, reserved) = StoreGuard::new(store.clone())?;
        let ((queue, incoming), (running, alive), hub) = (unbounded(), bounded(0), hub.clone());
        hub.store.get_or_init(|| StoreLink::new(queue.clone()));
        spawn("store", move || {
            let _running = running;
            super::panics::limit_on_this_thread();
            serve(&hub, Committer::new(hub.clone(), store), guard, &incoming);
        })?;
        Ok((Self { queue, alive }, reserved))
    }
}

impl Drop for StoreThread {
    fn drop(&mut self) {
        self.queue.send(None).ok();
        self.alive.recv_timeout(EXIT_GRACE).ok();
    }
}

fn serve(
    hub: &Hub,
    mut committer: Committer,
    mut guard: StoreGuard,
    incoming: &Receiver<Option<StoreMessage>>,
) {
    let link = hub.store.get().expect("it was set before this thread began");
    // After a failure: how long it has waited, and until when it waits now.
    let mut retry: Option<(Duration, Instant)> = None;
    loop {
        let wait =
            |due: u64| Instant::now() + Duration::from_nanos(due.saturating_sub(hub.clock.now()));
        let work = committer.due().map_or(guard.check_at, |due| wait(due).min(guard.check_at));
        let first = incoming.recv_deadline(retry.map_or(work, |retry| retry.1));
        let is_roused = matches!(&first, Ok(Some(message)) if message.requests.is_empty());
        if is_roused && retry.is_none() && committer.due() != Some(0) {
            let (began, spin) = (Instant::now(), 2 * hub.setup.config.spin);
            let waits = || incoming.is_empty() && began.elapsed() < spin.min(MAX_SPIN);
            while waits() && link.spin_once(&hub.clock) {}
        }
        for message in first.into_iter().chain(incoming.try_iter().take(incoming.len())) {
            let Some(message) = message else { return };
            committer.submit(message);
        }
        if retry.is_some_and(|retry| Instant::now() < retry.1) {
            continue;
        }
        link.begin_step(hub.clock.now());
        let failure = match guard.check(hub) {
            Ok(true) => committer.step(Committer::deliver).err(),
            Ok(false) => {
                link.end_step(None);
                std::thread::sleep(START_GAP);
                continue;
            }
            Err(error) => Some(error),
        };
        link.end_step(failure.as_ref().map(ToString::to_string));
        retry = match (failure, retry) {
            (None, None) => None,
            (None, Some(_)) => guarded(|| tracing::info!("the store works again")).ok().and(None),
            (Some(error), earlier) => {
                hub.store_errors.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
                let cause = format_args!("{error}");
                hub.setup.incidents.record(hub.clock.now(), Incident::StoreFailed, None, cause);
                let backoff = earlier.map_or(FIRST_BACKOFF, |it| (2 * it.0).min(MAX_BACKOFF));
                Some((backoff, Instant::now() + backoff))
            }
        };
    }
}
