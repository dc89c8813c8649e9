//! A session whose actor has died with its node. It gets a new actor, or is closed, so that a client
//! which only listens does not wait for ever.

use super::Sessions;
use crate::protocol::data::{Entry, Signal, after};
use crate::protocol::env::{Alarm, Asking, Env, Event};
use crate::protocol::store::{AlarmKey, Key};
use crate::{ActorId, Error};

pub(super) enum Orphan {
    /// The directory is being asked. If it has restarted, it has no entry for a dead actor.
    Suspected {
        restarted: bool,
    },
    Waiting(Key, AlarmKey),
    /// The directory is being asked for the last time.
    Overdue(Key),
}

impl Sessions {
    /// A member has ended. No session knows on which node its actor was.
    pub fn check_actors(&mut self, env: &mut Env, restarted: bool) {
        if env.directory_gone() {
            return;
        }
        for &id in self.logins.keys() {
            if let Orphan::Suspected { restarted: known } =
                self.orphans.entry(id).or_insert(Orphan::Suspected { restarted })
            {
                *known |= restarted;
                env.read_entry(id, Asking::Session(id));
            }
        }
    }

    pub fn on_actor_read(&mut self, env: &mut Env, id: ActorId, entry: Option<Entry>) {
        let is_vacant = entry.is_some_and(|entry| env.is_vacant(entry));
        let Some(&(key, _)) = self.logins.get(&id) else { return self.forget_orphan(env, id) };
        match self.orphans.get(&id) {
            _ if entry.is_some() && !is_vacant => self.on_actor_started(env, id),
            Some(Orphan::Waiting(..)) => {}
            Some(&Orphan::Overdue(waited)) if waited == key => {
                env.note("a session that outlived its actor");
                self.orphans.remove(&id);
                self.close_session(env, key, Some(Error::NotFound(id).into()));
            }
            Some(Orphan::Suspected { restarted: true }) => self.await_actor(env, id, key),
            _ if is_vacant => self.await_actor(env, id, key),
            // It had stopped, which closes no session.
            _ => _ = self.orphans.remove(&id),
        }
    }

    fn await_actor(&mut self, env: &mut Env, id: ActorId, key: Key) {
        let alarm = env.alarms.set(after(env.now, env.node_setup().lease), Alarm::Orphan(id));
        self.orphans.insert(id, Orphan::Waiting(key, alarm));
        for member in env.other_hosts().chain([env.port.member()]).collect::<Vec<_>>() {
            env.signal(env.home_on(member, id), Signal::AwaitActor { id });
        }
        if let Some(order) =
            self.session_reminder(env, id).filter(|_| env.starts_on_demand(id, None))
        {
            env.note("a session's actor activated again");
            env.wake_with(id, order);
        }
    }

    pub fn on_actor_started(&mut self, env: &mut Env, id: ActorId) {
        self.forget_orphan(env, id);
        if let Some(order) = self.session_reminder(env, id) {
            env.emit(Event::Send(id, order.envelope(None)));
        }
    }

    pub fn on_orphan_overdue(&mut self, env: &mut Env, id: ActorId) {
        if let Some(Orphan::Waiting(key, _)) =
            self.orphans.remove(&id).filter(|_| !env.directory_gone())
        {
            self.orphans.insert(id, Orphan::Overdue(key));
            env.read_entry(id, Asking::Session(id));
        }
    }

    pub(super) fn forget_orphan(&mut self, env: &mut Env, id: ActorId) {
        if let Some(Orphan::Waiting(_, alarm)) = self.orphans.remove(&id) {
            env.alarms.cancel(Some(alarm));
        }
    }
}
