//! From an engine's number to its hub. This is what lets an `Addr` be `Copy` and never keep an
//! engine alive.

use super::Hub;
use crate::Error;
use crate::id::EngineId;
use parking_lot::Mutex;
use std::cell::RefCell;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};

type Entries = Vec<(EngineId, Weak<Hub>)>;

static ENGINES: Mutex<Entries> = Mutex::new(Vec::new());

thread_local! {
    /// The engines that this thread has used, so that a send takes no lock.
    static KNOWN: RefCell<Entries> = const { RefCell::new(Vec::new()) };
}

pub fn next_engine_id() -> EngineId {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    EngineId(NEXT.fetch_add(1, Ordering::Relaxed))
}

fn add(entries: &mut Entries, hub: &Arc<Hub>) {
    entries.retain(|(_, hub)| hub.strong_count() > 0);
    entries.push((hub.setup.engine, Arc::downgrade(hub)));
}

fn search(entries: &Entries, engine: EngineId) -> Option<Arc<Hub>> {
    entries.iter().find(|(id, _)| *id == engine)?.1.upgrade()
}

pub fn register(hub: &Arc<Hub>) {
    add(&mut ENGINES.lock(), hub);
}

pub fn find(engine: EngineId) -> Result<Arc<Hub>, Error> {
    // A handle may be dropped while the thread's own storage is being torn down.
    if let Ok(Some(hub)) = KNOWN.try_with(|known| search(&known.borrow(), engine)) {
        return Ok(hub);
    }
    let hub = search(&ENGINES.lock(), engine).ok_or(Error::ShuttingDown)?;
    KNOWN.try_with(|known| add(&mut known.borrow_mut(), &hub)).ok();
    Ok(hub)
}
