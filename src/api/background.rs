//! Futures that run beside an actor's handlers.

use super::dispatch::catching;
use super::request::request;
use super::{Actor, Context, Pending};
use crate::Error;
use crate::hub::current;
use crate::protocol::{
    Awaits, Core, Env, Event, Failure, Incident, Token, Value, background, is_holding,
};
use std::time::Duration;

/// Names a background task of one actor. Dropping it does not end the task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct BackgroundTask(Token);

impl<A: Actor> Context<A> {
    /// Runs `task` on this shard while the mailbox goes on. It has no access to the state, so it reports
    /// through [`me`](Self::me). A panic in it is logged, and ends only the task.
    ///
    /// It is dropped when this actor stops or restarts, and before each [`moved`](Actor::moved) and
    /// [`move_failed`](Actor::move_failed), so start it again in both if it must go on. Rebalancing leaves
    /// an actor alone while it has a task. A task does not keep its actor from being idle.
    ///
    /// A durable actor's task begins once the changes before it are committed.
    pub fn background(
        &mut self,
        task: impl Future<Output = ()> + 'static,
    ) -> Result<BackgroundTask, Error> {
        let (engine, id) = (self.engine, self.id());
        let committed: Pending<()> = match self.with(is_holding)? {
            true => {
                request(engine, 0, Awaits::Other, |core, to| core.reply(to, Ok(Value::new(()))))
                    .timeout(Duration::MAX)
            }
            false => Pending::ready(engine, Ok(())),
        };
        let run = move |actor, token| async move {
            let failure = if committed.await.is_ok() { catching(task).await.err() } else { None };
            let end = |Core { env, actors, .. }: &mut Core, ()| {
                background::remove(actors, actor, token);
                if let Some(Failure::Panicked(cause)) = failure {
                    env.counters.panics += 1;
                    env.log_actor(Incident::Panic("a background task"), id, &cause);
                }
            };
            current::with(engine, (), end).ok();
        };
        let added = self.with(|Core { env, actors, tasks, .. }| {
            let spawn = |env: &mut Env, actor, token| tasks.spawn(env, Box::pin(run(actor, token)));
            background::add(actors, env, spawn)
        });
        added?.map(BackgroundTask)
    }

    /// Drops `task` where it is suspended. Returns false if it has ended, or is another actor's.
    pub fn cancel_background(&mut self, task: BackgroundTask) -> bool {
        let cancel = |Core { env, actors, .. }: &mut Core| {
            let key = background::remove(actors, actors.current_key(env)?, task.0)?;
            env.emit(Event::CancelTask(key));
            Some(())
        };
        self.with(cancel).is_ok_and(|found| found.is_some())
    }
}
