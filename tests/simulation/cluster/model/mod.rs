//! What the users have done and seen, and whether that keeps the promises.

mod errors;
mod exits;
mod lives;
mod locks;
mod losses;
mod notes;
mod sessions;

pub use notes::{Kind, Request};

use super::plan::Plan;
use super::workload::Action;
use crate::journal;
use crate::run::Totals;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;
use waypost::simulation::Process;
use waypost::{Handle, Tables};

/// In fair conditions, from a `stopped` hook until everyone has heard of it.
const STOP: Duration = Duration::from_millis(10);

/// Rises with everything that is sent, so it also tells which of two things came first.
pub type Stamp = u32;
/// One actor from its start to its end, wherever it moves. They count up from 0.
pub type LifeId = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Outside(Process),
    Actor(LifeId),
    Client(usize),
}

pub struct Node {
    engine: Handle,
    /// Its schema lacks the actor's state.
    is_old: bool,
    was_cut_off: bool,
    pub leaving: bool,
    pub ended: bool,
}

#[derive(Default)]
pub struct Model {
    lease: Duration,
    /// How long a sender looks for a missing id, and how often one has. Behind a small window,
    /// requests do that one after another.
    search: Duration,
    searches: u32,
    /// The longest that restarts can have held mailboxes.
    backoffs: Duration,
    /// The latest that one of them can end.
    pub backoffs_end: Duration,
    activated: u64,
    sends_unportable: bool,
    has_refuser: bool,
    /// A user's own move, stop or panic may drop a responder.
    drops_responders: bool,
    loses_answers: bool,
    /// When the last fault ends, once that is known.
    pub calm_from: Option<Duration>,
    /// Every node is a member again, and nothing from before is in flight.
    pub healed: bool,

    stamp: Stamp,
    nodes: Vec<Node>,
    /// A node has died or lost its lease.
    bereaved: bool,
    /// A process has ended with no time to say what it had.
    has_deaths: bool,
    /// The plan's faults can keep one node from the directory while another reaches it.
    is_harsh: bool,
    has_restarted: bool,
    /// It has just taken a lock or pushed.
    pub busy: Option<Process>,
    /// The directory is restarting, and some node may be unable to return to it.
    pub is_forgetting: bool,
    holders: BTreeMap<u64, locks::Holder>,
    /// A node has drained with no other host to be sure of.
    stranded: bool,
    /// A node has drained while some shard had an old view.
    pub heir_may_be_unknown: bool,
    directory_stopped: bool,
    /// It has, and some node may be unable to tell that it can save an actor.
    may_lose_state: bool,
    /// It has, and a link may be too slow to settle a move without it.
    may_leave_moves_open: bool,
    /// When an actor last ended by itself.
    last_end: Duration,

    notes: BTreeMap<Stamp, notes::Record>,
    open_calls: usize,
    /// The last stamp that each id has handled from each source.
    latest: BTreeMap<(Source, u64), Stamp>,
    shouts: BTreeMap<Stamp, notes::Shout>,
    lives: Vec<lives::Life>,
    roles: BTreeMap<u64, lives::Role>,
    clients: Vec<sessions::Client>,
}

thread_local! {
    static MODEL: RefCell<Model> = RefCell::default();
}

pub fn begin(plan: &Plan) {
    let sends_unportable = plan.actions.contains(&Action::SendUnportable);
    let (lease, activated) = (plan.lease, plan.activated);
    let search = plan.config.retry_backoff * ((1 << plan.config.retries) - 1);
    let ends_actors = |action| [Action::Move, Action::MoveSelf, Action::Stop].contains(action);
    MODEL.set(Model {
        lease,
        search,
        activated,
        sends_unportable,
        has_refuser: plan.refuser.is_some(),
        drops_responders: plan.panics || plan.actions.iter().any(ends_actors),
        is_harsh: plan.conditions.directory_odds + plan.conditions.delay_odds > 0
            || plan.faults.iter().any(|fault| !fault.is_harmless()),
        loses_answers: plan.conditions.directory_odds + plan.conditions.delay_odds > 0,
        ..Model::default()
    });
}

/// `step` must not call the engine, which may call back.
pub fn with<T>(step: impl FnOnce(&mut Model) -> T) -> T {
    MODEL.with_borrow_mut(step)
}

impl Model {
    fn stamp(&mut self) -> Stamp {
        self.stamp += 1;
        self.stamp
    }

    pub fn node(&self, process: Process) -> &Node {
        &self.nodes[process.0]
    }

    pub fn process_of(&self, engine: Handle) -> Process {
        Process(self.nodes.iter().position(|node| node.engine == engine).expect("it was started"))
    }

    pub fn started(&mut self, engine: Handle, is_old: bool) {
        self.nodes.push(Node { engine, is_old, was_cut_off: false, leaving: false, ended: false });
    }

    /// Returns false if it is draining already.
    pub fn begin_drain(&mut self, process: Process, has_heir: bool) -> bool {
        let begins = !std::mem::replace(&mut self.nodes[process.0].leaving, true);
        self.stranded |= begins && !has_heir;

        begins
    }

    pub fn any_draining(&self) -> bool {
        self.nodes.iter().any(|node| node.leaving && !node.ended)
    }

    pub fn cut_off(&mut self, process: Process) {
        ensure!(!self.healed, "{process:?} has no lease, with no fault");
        self.nodes[process.0].was_cut_off = true;
    }

    fn exited(&mut self, process: Process) {
        trace!("{process:?} has ended");
        self.nodes[process.0].ended = true;
        self.excuse_calls(|request| request.origin == process);
    }

    pub fn expects_nothing(&self) -> bool {
        self.check_deadlines(journal::now());
        self.open_calls == 0 && !self.expects_an_actor() && journal::now() > self.last_end + STOP
    }

    /// Holds when nothing is in flight, and every actor that lives has been heard from.
    pub fn check_rest(&self, shards: &[Tables]) {
        self.check_losses();
        self.check_notes();
        self.check_watches();
        self.check_sessions();
        let living = self.living_ids().len() as u64;
        let sum = |size: fn(&Tables) -> u64| shards.iter().map(size).sum::<u64>();
        let sizes = (sum(|tables| tables.actors), sum(|tables| tables.directory));
        ensure!(sizes == (living, living), "{living} actors live, but: {shards:?}");
    }

    pub fn add_figures(&self, totals: &mut Totals) {
        let drains = self.nodes.iter().filter(|node| node.leaving).count();
        for (name, count) in [
            ("(requests)", self.notes.len()),
            ("(drains)", drains),
            ("(runs that restart the directory)", usize::from(self.has_restarted)),
            ("(runs that may lose nothing)", usize::from(!self.bereaved)),
        ] {
            *totals.entry(name).or_default() += count as u64;
        }
    }
}
