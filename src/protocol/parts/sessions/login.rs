//! Binding a session to an id. The id's home shard decides which session is the latest.

use super::session::{Blocked, SessionStage, SessionState};
use super::{GateRequest, Sessions};
use crate::id::EngineId;
use crate::protocol::data::{
    Binding, Checked, FindPayload, Order, Packet, SessionOrder, SessionRef, Time, Value, after,
    attempt,
};
use crate::protocol::env::{Alarm, Env, Event};
use crate::protocol::store::{AlarmKey, Key};
use crate::protocol::transport::{TlsClient, Transport, UpgradeRequest};
use crate::wire::{Header, Refusal, Status};
use crate::{ActorId, Error};
use bytes::Bytes;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;

/// Decodes a login, and returns the task that ends by calling `decide_login`.
pub type StartLogin =
    Arc<dyn Fn(Bytes, EngineId, SessionRef) -> Result<LoginTask, Refusal> + Send + Sync>;
pub type LoginTask = Pin<Box<dyn Future<Output = ()>>>;

/// What a login may know of its connection.
#[derive(Clone, Debug)]
#[cfg_attr(not(all(feature = "tls", feature = "websocket")), allow(dead_code))]
pub struct ClientInfo {
    pub peer: SocketAddr,
    pub tls: Option<TlsClient>,
    pub upgrade: Option<Arc<UpgradeRequest>>,
}

/// A login that the user's code has accepted.
pub struct Admission {
    pub id: ActorId,
    pub reply: Value,
    pub view: FindPayload,
}

pub(super) enum LoginState {
    /// With its task and its deadline.
    Deciding(Header, Key, Time),
    Binding(Header, Admission),
    /// In a cluster, where only the actor's mailbox orders the logins at two gates. The answer is
    /// written, so that no push comes before it, and is held until the mailbox has the login.
    Arriving(AlarmKey),
}

impl SessionState {
    fn binding(&self, env: &Env, key: Key, serial: u64) -> Box<Binding> {
        Box::new(Binding { session: self.address(env, key), serial, peer: self.peer })
    }

    #[inline]
    pub(super) fn holds_output(&self) -> bool {
        matches!(self.blocked.as_deref(), Some(Blocked::Login(LoginState::Arriving(_))))
    }

    /// A session is not read during its login, so without a deadline a client that has left would
    /// keep its session for as long as the login hangs.
    pub(super) fn decision_due(&self) -> Option<Time> {
        match self.blocked.as_deref()? {
            &Blocked::Login(LoginState::Deciding(_, _, due)) => Some(due),
            _ => None,
        }
    }
}

impl Sessions {
    /// Until its login has ended.
    pub fn client_info(&self, key: Key) -> Option<ClientInfo> {
        let session = self.table.get(key).filter(|session| session.anonymous.is_some())?;
        let tls = session.transport().and_then(Transport::tls_client);
        let upgrade = session.transport().and_then(Transport::upgrade);
        Some(ClientInfo { peer: session.peer, tls, upgrade })
    }

    /// `spawn` runs the login's task.
    pub fn begin_login(
        &mut self,
        env: &mut Env,
        GateRequest { key, header, payload }: GateRequest,
        start: &StartLogin,
        spawn: impl FnOnce(&mut Env, LoginTask) -> Key,
    ) -> Checked {
        let session = &mut self.table[key.index];
        session.anonymous.iter_mut().for_each(|anonymous| anonymous.login_bytes = payload.len());
        let task = attempt(|| start(payload, env.setup.engine, env.session_ref(key)))?;
        if session.bound.is_some() {
            env.defer(|| drop(task));
            return Err(Refusal::new(Status::Denied, "this session is already logged in"));
        }
        let (task, due) = (spawn(env, task), after(env.now, env.config().call_timeout));
        session.blocked = Some(Box::new(Blocked::Login(LoginState::Deciding(header, task, due))));
        self.set_session_alarm(env, key);
        Ok(())
    }

    pub(super) fn time_out_login(&mut self, env: &mut Env, key: Key) {
        let blocked = self.table[key.index].blocked.as_deref();
        if let Some(&Blocked::Login(LoginState::Deciding(_, task, _))) = blocked {
            env.emit(Event::CancelTask(task));
            self.decide_login(env, key, Err(Error::Timeout.into()));
        }
    }

    pub(super) fn cancel_login(&mut self, env: &mut Env, login: LoginState) {
        match login {
            LoginState::Deciding(_, task, _) => env.emit(Event::CancelTask(task)),
            LoginState::Binding(..) => {}
            LoginState::Arriving(deadline) => env.alarms.cancel(Some(deadline)),
        }
    }

    fn take_login(&mut self, key: Key) -> Option<LoginState> {
        match *self.open(key)?.blocked.take()? {
            Blocked::Login(login) => Some(login),
            _ => unreachable!("nothing is forwarded before the login ends"),
        }
    }

    pub fn decide_login(&mut self, env: &mut Env, key: Key, verdict: Result<Admission, Refusal>) {
        let Some(LoginState::Deciding(header, ..)) = self.take_login(key) else { return };
        match verdict {
            Ok(admission) => {
                let (id, session) = (admission.id, &mut self.table[key.index]);
                session.bound = Some(id);
                session.blocked =
                    Some(Box::new(Blocked::Login(LoginState::Binding(header, admission))));
                env.post(
                    env.home(id.get()),
                    Packet::Bind(id, env.session_ref(key), session.peer.into()),
                );
            }
            Err(refusal) => {
                self.write_answer(env, key, header, Err(&refusal));
                self.resume_input(env, key);
            }
        }
    }

    pub(super) fn on_bound(&mut self, env: &mut Env, key: Key, serial: u64) {
        let Some(LoginState::Binding(header, admission)) = self.take_login(key) else { return };
        let opened = Order::SessionOpened(self.table[key.index].binding(env, key, serial));
        if env.in_cluster() {
            self.logins.insert(admission.id, (key, serial));
            let due = after(env.now, env.config().call_timeout);
            let login = LoginState::Arriving(env.alarms.set(due, Alarm::LoginOverdue(key)));
            self.table[key.index].blocked = Some(Box::new(Blocked::Login(login)));
            env.emit(Event::Login(admission.id, opened, key));
        } else {
            env.send_order(admission.id, opened);
        }
        self.write_answer(env, key, header, (admission.view)(&admission.reply));
        self.resume_input(env, key);
    }

    /// Lets the answer go, and the frames behind the login.
    pub fn finish_login(&mut self, env: &mut Env, key: Key) {
        if self.open(key).is_some_and(|session| session.holds_output()) {
            self.release_blocked(env, key);
            self.resume_input(env, key);
        }
    }

    /// What must go first to a new address of `id`. Only this node knows of its sessions, and the
    /// actor may have started on another since the login.
    pub fn session_reminder(&mut self, env: &Env, id: ActorId) -> Option<Order> {
        let is_open = |(key, _): &&(Key, u64)| {
            self.table.get(*key).is_some_and(|session| {
                session.stage == SessionStage::Open
                    && !session.holds_output()
                    && !session.is_moving()
            })
        };
        let logins = self.logins.get(&id).into_iter().chain(self.visiting_logins.get(&id));
        let &(key, serial) = logins.filter(is_open).max_by_key(|(_, serial)| *serial)?;
        let session = &mut self.table[key.index];
        // A flush that has begun does not cover this order.
        session.flushed_frames.iter_mut().for_each(|frames| *frames = u64::MAX);
        Some(Order::SessionRemains(session.binding(env, key, serial)))
    }

    /// The client has resumed from `peer`. Its actor hears of that before its next frame, and so do all
    /// who may tell a later actor of the session.
    pub(super) fn readdress(&mut self, env: &mut Env, key: Key, peer: SocketAddr) {
        let session = &mut self.table[key.index];
        let (at, earlier) = (session.address(env, key), std::mem::replace(&mut session.peer, peer));
        let Some(id) = session.bound.filter(|_| earlier != peer) else { return };
        session.flushed_frames.iter_mut().for_each(|frames| *frames = u64::MAX);
        env.send_order(id, Order::SessionReaddressed(Box::new((at, peer))));
        env.post(env.home(id.get()), Packet::Readdress(id, at, peer.into()));
        if session.visit.is_some() {
            env.post(at.port, Packet::Session(at, SessionOrder::Readdress(peer.into())));
        }
    }

    /// From now on no new actor is told of this session, so the present one is the last to tell.
    pub fn on_unbound(&mut self, env: &mut Env, id: ActorId, session: SessionRef) {
        if self.logins.get(&id).is_some_and(|&(key, _)| key == session.key) {
            self.logins.remove(&id);
            self.forget_orphan(env, id);
        }
        env.send_order(id, Order::SessionClosed(session));
    }
}
