//! The users of a cluster: actors, clients and each node's outside thread. They act at random until
//! the run's fuel is spent, and tell the model all that they do and see.

mod actions;
mod clients;
mod messages;
mod puppet;

pub use actions::{Action, act_outside};
pub use clients::{Clients, is_the_gates_own};

use super::model;
use super::plan::Plan;
use crate::dice::{below, pick};
use messages::{Beat, Later, Pay, Plain, Shout, Slow, SlowBeat, Tick, Unportable};
use puppet::Puppet;
use std::cell::RefCell;
use std::sync::LazyLock;
use waypost::cluster::Schema;
use waypost::{Builder, DeadLetter, Engine};

thread_local! {
    /// Its fuel is what is left.
    static PLAN: RefCell<Option<Plan>> = const { RefCell::new(None) };
}

fn plan<T>(step: impl FnOnce(&mut Plan) -> T) -> T {
    PLAN.with_borrow_mut(|plan| step(plan.as_mut().expect("a run has begun")))
}

pub fn begin(plan: &Plan) {
    PLAN.set(Some(plan.clone()));
}

pub fn has_fuel() -> bool {
    plan(|plan| plan.fuel > 0)
}

/// An action and its target, while the fuel lasts.
pub fn draw() -> Option<(Action, u64)> {
    plan(|plan| {
        plan.fuel = plan.fuel.checked_sub(1)?;
        Some((pick(&plan.actions), below(plan.ids as usize) as u64))
    })
}

pub fn schema(with_state: bool) -> Schema {
    static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
        Schema::new()
            .message::<Puppet, Plain, _>()
            .message::<Puppet, Slow, _>()
            .message::<Puppet, Later, _>()
            .message::<Puppet, Pay, _>()
            .message::<Puppet, Tick, _>()
            .message::<Puppet, Beat, _>()
            .message::<Puppet, SlowBeat, _>()
            .group::<Puppet, Shout, _>()
            .watcher::<Puppet, _>()
            .gate("gate", &clients::gate())
    });
    if with_state { SCHEMA.clone().actor::<Puppet>() } else { SCHEMA.clone() }
}

pub fn builder(plan: &Plan) -> Builder {
    let builder = Engine::builder().config(plan.config.clone()).on_dead_letter(on_dead_letter);
    match plan.activated.checked_sub(1) {
        Some(last) => builder.activate(0..=last, |_| Puppet::default()),
        None => builder,
    }
}

fn on_dead_letter(letter: DeadLetter) {
    let cause = letter.cause().clone();
    let stamp = letter.into_message().map(|Plain(stamp)| stamp);
    let stamp = stamp.or_else(|letter| letter.into_message().map(|Slow(stamp)| stamp));
    // The rest are broadcasts, to members that have gone.
    if let Ok(stamp) = stamp.or_else(|letter| letter.into_message().map(|Unportable(stamp)| stamp))
    {
        model::with(|model| model.dead_letter(stamp, &cause));
    }
}
