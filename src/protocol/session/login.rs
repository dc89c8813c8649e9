//! Binding a session to an id. The id's home shard decides which session is the latest.

use super::routing::attempt;
use super::table::{Blocked, Session};
use super::{FindPayload, SessionOrder};
use crate::id::EngineId;
use crate::protocol::alarms::{Alarm, AlarmKey};
use crate::protocol::delivery::Then;
use crate::protocol::{Core, Key, Order, Packet, SessionRef, Time, Value, after};
use crate::wire::{Header, Refusal, Status};
use crate::{ActorId, Error};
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
    pub view: FindPayload,
}

pub(super) enum Login {
    /// With its task and its deadline.
    Deciding(Header, Key, Time),
    Binding(Header, Admission),
    /// In a cluster, where only the actor's mailbox orders the logins at two gates. The answer is
    /// written, so that no push comes before it, and is held until the mailbox has the login.
    Arriving(AlarmKey),
}

impl Session {
    #[inline]
    pub(super) fn holds_output(&self) -> bool {
        matches!(self.blocked.as_deref(), Some(Blocked::Login(Login::Arriving(_))))
    }

    /// A session is not read during its login, so without a deadline a client that has left would
    /// keep its session for as long as the login hangs.
    pub(super) fn decision_due(&self) -> Option<Time> {
        match self.blocked.as_deref()? {
            &Blocked::Login(Login::Deciding(_, _, due)) => Some(due),
            _ => None,
        }
    }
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
        let due = after(self.now, self.config().call_timeout);
        let login = Login::Deciding(header, self.spawn_task(task), due);
        self.sessions.table[key.index].blocked = Some(Box::new(Blocked::Login(login)));
        self.set_session_alarm(key);
        Ok(())
    }

    pub(super) fn time_out_login(&mut self, key: Key) {
        let blocked = self.sessions.table[key.index].blocked.as_deref();
        if let Some(&Blocked::Login(Login::Deciding(_, task, _))) = blocked {
            self.cancel_task(task);
            self.decide_login(key, Err(Error::Timeout.into()));
        }
    }

    pub(super) fn cancel_login(&mut self, login: Login) {
        match login {
            Login::Deciding(_, task, _) => self.cancel_task(task),
            Login::Binding(..) => {}
            Login::Arriving(deadline) => self.alarms.cancel(Some(deadline)),
        }
    }

    fn take_login(&mut self, key: Key) -> Option<Login> {
        match *self.sessions.open(key)?.blocked.take()? {
            Blocked::Login(login) => Some(login),
            Blocked::Window(..) => unreachable!("nothing is forwarded before the login ends"),
        }
    }

    pub fn decide_login(&mut self, key: Key, verdict: Result<Admission, Refusal>) {
        let Some(Login::Deciding(header, ..)) = self.take_login(key) else { return };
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
        let opened = Order::SessionOpened { session: self.session_ref(key), serial };
        if let Some(cluster) = &mut self.cluster {
            cluster.logins.insert(admission.id.get(), (key, serial));
            let due = after(self.now, self.config().call_timeout);
            let login = Login::Arriving(self.alarms.set(due, Alarm::LoginOverdue(key)));
            self.sessions.table[key.index].blocked = Some(Box::new(Blocked::Login(login)));
            self.send_and_flush(admission.id, opened, Then::Login(key));
        } else {
            self.send_order(admission.id, opened);
        }
        self.write_answer(key, header, (admission.view)(&admission.reply));
        self.take_frames(key);
        self.sessions.mark_dirty(key);
    }

    /// Lets the answer go, and the frames behind the login.
    pub(in crate::protocol) fn finish_login(&mut self, key: Key) {
        if self.sessions.open(key).is_some_and(|session| session.holds_output()) {
            self.release_blocked(key);
            self.take_frames(key);
            self.sessions.mark_dirty(key);
        }
    }

    /// What must go first to a new address of `id`. Only this node knows of its sessions, and the
    /// actor may have started on another since the login.
    pub(in crate::protocol) fn session_reminder(&mut self, id: ActorId) -> Option<Order> {
        let &(key, serial) = self.cluster.as_ref()?.logins.get(id.get())?;
        self.sessions.open(key).filter(|session| !session.holds_output())?;
        Some(Order::SessionRemains { session: self.session_ref(key), serial })
    }

    pub(in crate::protocol) fn on_unbind(&mut self, id: ActorId, session: SessionRef) {
        if self.directory.bindings.get(id.get()).is_some_and(|(bound, _)| *bound == session) {
            self.directory.bindings.remove(id.get());
        }
        self.post(session.port, Packet::Unbound { id, session });
    }

    /// From now on no new actor is told of this session, so the present one is the last to tell.
    pub(in crate::protocol) fn on_unbound(&mut self, id: ActorId, session: SessionRef) {
        if let Some(logins) = self.cluster.as_mut().map(|cluster| &mut cluster.logins)
            && logins.get(id.get()).is_some_and(|&(key, _)| key == session.key)
        {
            logins.remove(id.get());
        }
        self.send_order(id, Order::SessionClosed(session));
    }
}
