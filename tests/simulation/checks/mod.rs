//! The ledger: what the users did and saw, and whether the promises allow it.
//!
//! It takes no decisions and draws no dice.

mod errors;
mod groups;
mod lives;
mod notes;
mod streams;
mod tables;
mod timers;
mod watches;

pub use errors::Request;
pub use groups::Member;
pub use lives::{Policy, RESTART_BACKOFF, RESTART_LIMIT, Temper};
pub use notes::{Lane, Note};
pub use streams::{BAD_FRAME, Frame, PUSH, SHOUT};

use crate::plan::Plan;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use waypost::{Config, Counters};

/// Orders all that the ledger hears of, and names each message.
pub type Stamp = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Actor(u64),
    Client(usize),
    Outside,
    /// Broadcasts from outside are in order only within their group.
    OutsideTo(u64),
    /// A callback, or a reply from outside. No order is promised.
    Nobody,
}

#[derive(Default)]
pub struct Ledger {
    config: Config,
    activated: u64,
    pub shutting_down: bool,
    /// The `stopped` hooks that have failed since then.
    failed_saves: u64,
    last_stamp: Stamp,
    /// The latest thing that each receiver has had from each source.
    latest: BTreeMap<(Source, Member), Stamp>,
    open_requests: BTreeSet<Stamp>,
    waits: Vec<errors::Wait>,
    notes: BTreeMap<Stamp, notes::Record>,
    /// Window units handled so far.
    lanes: BTreeMap<(Lane, u64), u32>,
    /// The shards that have read each client's frames, and the clients read in the current step.
    readers: BTreeMap<usize, BTreeSet<usize>>,
    just_read: BTreeSet<usize>,
    roles: Vec<lives::Role>,
    timers: BTreeMap<Stamp, timers::Timer>,
    memberships: BTreeMap<(u64, Member), groups::Membership>,
    shouts: BTreeMap<Stamp, groups::Shout>,
    streams: Vec<streams::Stream>,
    locked: BTreeSet<u64>,
    /// What the engine's own counters should say.
    counted: Counters,
}

thread_local! {
    static LEDGER: RefCell<Ledger> = RefCell::default();
}

pub fn begin(plan: &Plan) {
    let roles = (0..plan.ids).map(|_| lives::Role::default()).collect();
    let (config, activated) = (plan.config.clone(), plan.activated);
    LEDGER.set(Ledger { config, activated, roles, ..Ledger::default() });
}

/// `entry` must not call the engine, which may call back.
pub fn with<T>(entry: impl FnOnce(&mut Ledger) -> T) -> T {
    LEDGER.with_borrow_mut(entry)
}

impl Ledger {
    fn stamp(&mut self) -> Stamp {
        self.last_stamp += 1;
        self.last_stamp
    }

    fn check_order(&mut self, source: Source, receiver: Member, stamp: Stamp) {
        let latest = self.latest.entry((source, receiver)).or_default();
        ensure!(
            source == Source::Nobody || *latest < stamp,
            "{receiver:?} got #{stamp} from {source:?} after #{latest}"
        );
        *latest = stamp;
    }

    /// Nothing that `source` sent up to `stamp` may reach the actor any more.
    fn close_order(&mut self, source: Source, id: u64, stamp: Stamp) {
        let latest = self.latest.entry((source, Member::Actor(id))).or_default();
        *latest = stamp.max(*latest);
    }

    pub fn locked(&mut self, key: u64) {
        ensure!(self.locked.insert(key), "lock {key} has two holders");
    }

    pub fn unlocking(&mut self, key: u64) {
        self.locked.remove(&key);
    }
}
