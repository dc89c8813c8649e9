//! The users of the engine: actors, clients and an outside thread. They act at random until the
//! run's fuel is spent, and tell the ledger all that they do and see.

mod actions;
mod clients;
mod follow;
mod gate;
mod messages;
mod own_actions;
mod puppet;
mod resuming;

pub use actions::Action;
pub use clients::Clients;
pub use follow::poll_outside;
pub use gate::{take_frame, write_frame};

use crate::checks::{self, Source, Stamp};
use crate::dice::{below, one_in};
use crate::plan::Plan;
use actions::Agent;
use messages::{Echo, Later, Plain, Shout, Slow};
use puppet::Puppet;
use std::cell::RefCell;
use waypost::gate::Session;
use waypost::{Broadcast, Builder, DeadLetter, Engine, Handle, LockGuard, Responder, Timer};

/// What the users share.
struct Stage {
    plan: Plan,
    engine: Handle,
    fuel: usize,
    /// Every session that has tried to log in, also those long gone, with its client's number.
    sessions: Vec<(Session, usize)>,
    /// Every timer, also those that have fired or are another actor's.
    timers: Vec<(Timer, Stamp)>,
    kept: Vec<Kept>,
    outside: Vec<follow::Task>,
}

/// Something that others wait for, until any user lets go of it.
enum Kept {
    Reply(Stamp, Responder<Echo>),
    Lock(LockGuard),
}

thread_local! {
    static STAGE: RefCell<Option<Stage>> = const { RefCell::new(None) };
}

/// `step` must not call the engine, which may call back.
fn stage<T>(step: impl FnOnce(&mut Stage) -> T) -> T {
    STAGE.with_borrow_mut(|stage| step(stage.as_mut().expect("a run has begun")))
}

pub fn builder(plan: &Plan) -> Builder {
    let builder = Engine::builder().config(plan.config.clone()).on_dead_letter(report_dead_letter);
    match plan.activated {
        0 => builder,
        count => builder.activate(0..=count - 1, |id| Puppet::make(id.get(), None)),
    }
}

pub fn begin(plan: &Plan, engine: Handle) {
    let (sessions, timers, kept, outside) = Default::default();
    let stage =
        Stage { plan: plan.clone(), engine, fuel: plan.fuel, sessions, timers, kept, outside };
    STAGE.set(Some(stage));
    for id in (plan.activated..plan.ids).filter(|_| !one_in(8)) {
        Agent::outside().spawn(id);
    }
}

/// Drops what a failed run has left, while its engine still exists.
pub fn end() {
    empty_tank();
    drop(stage(|stage| (std::mem::take(&mut stage.kept), std::mem::take(&mut stage.outside))));
}

pub fn fuel() -> usize {
    stage(|stage| stage.fuel)
}

pub fn empty_tank() {
    stage(|stage| stage.fuel = 0);
}

fn burn_fuel() -> bool {
    stage(|stage| stage.fuel.checked_sub(1).map(|left| stage.fuel = left).is_some())
}

pub fn act_outside() {
    Agent::outside().act(None);
}

/// Returns false if nothing is kept.
pub fn let_go_outside() -> bool {
    let_go(Source::Nobody)
}

pub fn stop(id: u64) {
    Agent::outside().stop(id);
}

fn let_go(source: Source) -> bool {
    let take =
        |kept: &mut Vec<Kept>| (!kept.is_empty()).then(|| kept.swap_remove(below(kept.len())));
    match stage(|stage| take(&mut stage.kept)) {
        Some(Kept::Reply(stamp, _)) if one_in(8) => checks::with(|ledger| ledger.botched(stamp)),
        Some(Kept::Reply(stamp, responder)) => responder.send(Echo::of(stamp, source)),
        Some(Kept::Lock(guard)) => checks::with(|ledger| ledger.unlocking(guard.key())),
        None => return false,
    }
    true
}

fn report_dead_letter(letter: DeadLetter) {
    let (id, cause) = (letter.target().get(), letter.cause().clone());
    let note = (letter.into_message().map(|Plain(note)| note))
        .or_else(|letter| letter.into_message().map(|Slow(note)| note))
        .or_else(|letter| letter.into_message().map(|Later(note)| note));
    checks::with(|ledger| match note.map_err(DeadLetter::into_message::<Broadcast<Shout>>) {
        Ok(note) => ledger.dead_letter(id, note.stamp, &cause),
        Err(Ok(shout)) => ledger.dead_shout(id, shout.0, &cause),
        Err(Err(letter)) => ensure!(false, "nobody sent the dead letter {letter:?}"),
    });
}
