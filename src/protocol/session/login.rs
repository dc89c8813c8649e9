//! Binding a session to an id. The id's home shard decides which session is the latest.

use super::routing::attempt;
use super::table::Blocked;
use super::{SessionOrder, View};
use crate::ActorId;
use crate::id::EngineId;
use crate::protocol::{Core, Key, Order, Packet, SessionRef, Value};
use crate::wire::{Header, Refusal, Status};
use bytes::Bytes;
use std::pin::Pin;
use std::sync::Arc;

/// Decodes a login, and returns the task that ends by calling [`Core::decide_login`].
pub type StartLogin = Arc<
    dyn Fn(Bytes, EngineId, SessionRef) -> Result<Pin<Box<dyn Future<Output = ()>>>, Refusal>
        + Send
        + Sync,
>;

/// A login that the user's code has accepted.
pub struct Admission {
    pub id: ActorId,
    pub reply: Value,
    pub view: View,
}

pub(super) enum Login {
    Deciding(Header, Key),
    Binding(Header, Admission),
}

impl Core {
    pub(super) fn begin_login(
        &mut self,
        key: Key,
        header: Header,
        payload: Bytes,
        start: &StartLogin,
    ) -> Result<(), Refusal> {
        let task = attempt(|| start(payload, self.setup.engine, self.session_ref(key)))?;
        if self.sessions.table[key.index].bound.is_some() {
            self.defer(|| drop(task));
            return Err(Refusal::new(Status::Denied, "this session is already logged in"));
        }
        let login = Login::Deciding(header, self.spawn_task(task));
        self.sessions.table[key.index].blocked = Some(Box::new(Blocked::Login(login)));
        Ok(())
    }

    pub(super) fn cancel_login(&mut self, login: Login) {
        if let Login::Deciding(_, task) = login {
            self.cancel_task(task);
        }
    }

    fn take_login(&mut self, key: Key) -> Option<Login> {
        match *self.sessions.open(key)?.blocked.take()? {
            Blocked::Login(login) => Some(login),
            Blocked::Window(_) => unreachable!("nothing is forwarded before the login ends"),
        }
    }

    pub fn decide_login(&mut self, key: Key, verdict: Result<Admission, Refusal>) {
        let Some(Login::Deciding(header, _)) = self.take_login(key) else { return };
        // Each login sends the actor a few orders, so logins must stop when it stops taking them.
        match verdict.and_then(|admitted| Ok(self.check_backlog(admitted.id).map(|()| admitted)?)) {
            Ok(admission) => {
                let (id, session) = (admission.id, &mut self.sessions.table[key.index]);
                session.bound = Some(id);
                session.blocked = Some(Box::new(Blocked::Login(Login::Binding(header, admission))));
                self.post(self.home(id.get()), Packet::Bind { id, session: self.session_ref(key) });
            }
            Err(refusal) => {
                self.write_answer(key, header, Err(&refusal));
                self.take_frames(key);
                self.sessions.mark_dirty(key);
            }
        }
    }

    pub(in crate::protocol) fn on_bind(&mut self, id: ActorId, session: SessionRef) {
        let serial = self.serial();
        if let Some((old, _)) = self.directory.bindings.insert(id.get(), (session, serial)) {
            self.replace_session(old);
        }
        self.post(
            session.port,
            Packet::Session { key: session.key, order: SessionOrder::Bound(serial) },
        );
    }

    pub(in crate::protocol) fn replace_session(&mut self, old: SessionRef) {
        self.note("a session replaced");
        let cause = Refusal::new(Status::Replaced, "another session has logged in under this id");
        self.post(old.port, Packet::Session { key: old.key, order: SessionOrder::Close(cause) });
    }

    pub(super) fn on_bound(&mut self, key: Key, serial: u64) {
        let Some(Login::Binding(header, admission)) = self.take_login(key) else { return };
        let session = self.session_ref(key);
        self.send_order(admission.id, Order::SessionOpened { session, serial });
        self.write_answer(key, header, (admission.view)(&admission.reply));
        self.take_frames(key);
        self.sessions.mark_dirty(key);
    }

    pub(in crate::protocol) fn on_unbind(&mut self, id: ActorId, session: SessionRef) {
        if self.directory.bindings.get(id.get()).is_some_and(|(bound, _)| *bound == session) {
            self.directory.bindings.remove(id.get());
        }
        self.post(session.port, Packet::Unbound { id, session });
    }

    /// From now on no new actor is told of this session, so the present one is the last to tell.
    pub(in crate::protocol) fn on_unbound(&mut self, id: ActorId, session: SessionRef) {
        self.send_order(id, Order::SessionClosed(session));
    }
}
