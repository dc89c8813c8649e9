//! A durable actor before its load. Its start gives the real actor in its place.

use crate::api::request_at_once;
use crate::hub::current;
use crate::protocol::{
    ActorName, Awaits, Core, Durability, Failure, LoadResult, Notification, Ownership, Policy,
    RunInfo, State, StopReason, Value, Work, guarded,
};
use crate::{Actor, Error};
use std::any::{TypeId, type_name};
use std::time::Duration;

pub(super) struct Unloaded {
    actor: TypeId,
    name: &'static str,
    /// One that has come from another node has started there.
    runs_started: bool,
}

impl Unloaded {
    pub fn of<A: Actor>(runs_started: bool) -> Self {
        Self { actor: TypeId::of::<A>(), name: type_name::<A>(), runs_started }
    }
}

async fn load(&RunInfo { engine, id, .. }: &RunInfo) -> Result<Box<dyn State>, Failure> {
    let failed = |error: Error| Failure::Failed(error.to_string().into());
    let gone = |()| failed(Error::ShuttingDown);
    let loaded = |core: &mut Core, ()| Durability(core).loaded();
    if current::with(engine, (), loaded).map_err(gone)?.is_none() {
        let ask = move |core: &mut Core, caller| Durability(core).load(id, caller);
        let row = request_at_once::<LoadResult>(engine, Awaits::Control, ask).await;
        let row = row.map_err(failed)?.map_err(Failure::Failed)?;
        let install = |core: &mut Core, copy| Durability(core).install(copy);
        current::with(engine, row, install).map_err(|_| gone(()))?.map_err(Failure::Failed)?;
    }
    let (kind, serial, name, state) =
        current::with(engine, (), loaded).map_err(gone)?.expect("it has been installed");
    let (copy, name) = (Ownership { engine, id, serial }, name.as_ref().map(ActorName::text));
    guarded(|| (kind.factory)(copy, name, state)).map_err(Failure::Panicked)
}

impl State for Unloaded {
    fn type_name(&self) -> &'static str {
        self.name
    }

    fn actor_type(&self) -> TypeId {
        self.actor
    }

    fn start(self: Box<Self>, &turn: &RunInfo) -> Work {
        Box::pin(async move {
            match load(&turn).await {
                Ok(actor) if self.runs_started => actor.start(&turn).await,
                Ok(actor) => (actor, Ok(Value::new(()))),
                Err(failure) => (self as Box<dyn State>, Err(failure)),
            }
        })
    }

    fn stop(self: Box<Self>, _: StopReason, _: &RunInfo) -> Work {
        Box::pin(async { (self as Box<dyn State>, Ok(Value::new(()))) })
    }

    fn tell(&mut self, _: Notification, _: &RunInfo) {}

    fn policy(&self) -> Policy {
        Policy::Stop
    }

    fn rebuild(&mut self) {}

    fn idle_timeout(&self) -> Option<Duration> {
        None
    }
}
