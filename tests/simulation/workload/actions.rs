//! What any user can do through a handle.

use super::follow::Wait;
use super::messages::{Echo, Later, Plain, Shout, Slow};
use super::puppet::{Impostor, Puppet};
use super::{Kept, burn_fuel, let_go, stage};
use crate::checks::{self, Lane, Member, Note, PUSH, Request, SHOUT, Source};
use crate::dice::{below, delay, one_in, pick};
use crate::journal::now;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use waypost::gate::{Refusal, Session, Status};
use waypost::{Addr, Context, Error, Handle, Handles, Message, Place};

pub const GROUPS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Send,
    TrySend,
    Call,
    Burst,
    /// Small one-way messages to several actors, which a busy shard stages.
    Gossip,
    Move,
    Stop,
    Spawn,
    CloseMailbox,
    Broadcast,
    Push,
    JoinSession,
    CloseSession,
    Lock,
    LetGo,
    Sleep,
    Block,
    // Only an actor can do the rest.
    MoveSelf,
    StopSelf,
    SetTimer,
    CancelTimer,
    Watch,
    Join,
}

impl Action {
    pub const WEIGHTS: &[(Self, usize)] = &[
        (Self::Send, 6),
        (Self::TrySend, 4),
        (Self::Call, 10),
        (Self::Burst, 3),
        (Self::Move, 5),
        (Self::Stop, 2),
        (Self::Spawn, 3),
        (Self::CloseMailbox, 1),
        (Self::Broadcast, 4),
        (Self::Push, 6),
        (Self::JoinSession, 2),
        (Self::CloseSession, 1),
        (Self::Lock, 2),
        (Self::LetGo, 4),
        (Self::Sleep, 2),
        (Self::Block, 1),
        (Self::MoveSelf, 6),
        (Self::StopSelf, 1),
        (Self::SetTimer, 3),
        (Self::CancelTimer, 2),
        (Self::Watch, 3),
        (Self::Join, 3),
    ];
}

/// Whoever is acting.
#[derive(Clone, Copy)]
pub struct Agent {
    pub source: Source,
    /// The shard, for an actor.
    pub shard: Option<usize>,
    pub can_await: bool,
}

fn engine() -> Handle {
    stage(|stage| stage.engine)
}

pub fn any_id() -> u64 {
    below(stage(|stage| stage.plan.ids) as usize) as u64
}

/// Now and then, one that does not exist.
pub fn any_shard() -> usize {
    let shards = stage(|stage| stage.plan.config.shards);
    if one_in(30) { shards } else { below(shards) }
}

/// Mostly a recent one.
fn any_session() -> Option<(Session, usize)> {
    let back = pick(&[0, 0, 1, 2, 3, 5]);
    stage(|stage| stage.sessions.iter().rev().take(back + 1).next_back().copied())
}

impl Agent {
    pub fn outside() -> Self {
        Self { source: Source::Outside, shard: None, can_await: false }
    }

    pub fn callback() -> Self {
        Self { source: Source::Nobody, ..Self::outside() }
    }

    pub(super) fn request(self, what: impl std::fmt::Debug, target: Option<u64>) -> Request {
        let request = checks::with(|ledger| ledger.request(self.source, target));
        trace!("{:?} makes #{}: {what:?}, target {target:?}", self.source, request.stamp);
        request
    }

    /// Takes one action, if there is fuel for it.
    pub fn act(self, ctx: Option<&mut Context<Puppet>>) -> Option<Wait> {
        burn_fuel().then_some(())?;
        match (stage(|stage| pick(&stage.plan.actions)), ctx) {
            (how @ (Action::Send | Action::TrySend | Action::Call), _) => self.write(how, any_id()),
            (Action::Burst, _) => {
                let (id, hasty) = (any_id(), Self { can_await: false, ..self });
                for _ in 0..2 + below(4) {
                    hasty.write(pick(&[Action::Send, Action::TrySend, Action::Call]), id);
                }
                None
            }
            (Action::Gossip, Some(_)) => {
                let hasty = Self { can_await: false, ..self };
                for _ in 0..2 + below(3) {
                    burn_fuel()
                        .then(|| hasty.write(pick(&[Action::Send, Action::TrySend]), any_id()));
                }
                None
            }
            (Action::Move, _) => self.migrate(any_id(), any_shard()),
            (Action::Stop, _) => self.stop(any_id()),
            (Action::Spawn, _) => self.spawn(any_id()),
            (Action::CloseMailbox, ctx) if one_in(4) => self.close_mailbox(ctx),
            (Action::Broadcast, _) => self.broadcast(),
            (Action::Push, ctx) => {
                let own = ctx.and_then(|ctx| ctx.session()).filter(|_| !one_in(4));
                let (session, client) = own.map(|s| (s, client_of(s))).or_else(any_session)?;
                session.push(PUSH, Shout(checks::with(|l| l.pushing(self.source, client))));
                None
            }
            (Action::JoinSession, _) => self.join_session(),
            (Action::CloseSession, _) => {
                let (session, client) = any_session()?;
                trace!("{:?} closes the session of client {client}", self.source);
                checks::with(|ledger| ledger.provoked(client));
                session.close(Refusal::new(Status::Denied, ""));
                None
            }
            (Action::Lock, _) => self.lock(),
            (Action::LetGo, _) => {
                let_go(if self.shard.is_some() { self.source } else { Source::Nobody });
                None
            }
            (Action::Sleep, _) if self.can_await => {
                let duration = delay();
                let (due, sleep) = (now() + duration, engine().sleep(duration));
                Some(Box::pin(async move {
                    sleep.await;
                    ensure!(now() >= due, "a sleep ended before {due:?}");
                }))
            }
            (Action::Block, _) => {
                let request = self.request(Action::Block, None);
                self.follow(request, engine().blocking(move || request.stamp), move |result| {
                    let right = result.as_ref().ok().is_none_or(|&stamp| stamp == request.stamp);
                    ensure!(right, "{request:?} gave {result:?}");
                })
            }
            (action, Some(ctx)) => self.act_on_self(action, ctx),
            (_, None) => self.write(Action::Send, any_id()),
        }
    }

    fn write(self, how: Action, id: u64) -> Option<Wait> {
        let (request, kind) = (self.request(how, Some(id)), below(60));
        let note = Note { stamp: request.stamp, bytes: if one_in(10) { 150 } else { 8 } };
        checks::with(|ledger| {
            ledger.write_note(request, how == Action::Call, kind < 2);
            match (self.shard, self.source, how) {
                (Some(shard), ..) => ledger.admit(note, Lane::Shard(shard), how == Action::TrySend),
                (_, Source::Outside, Action::TrySend) => {
                    ledger.admit(note, Lane::OutsideTrySend, true)
                }
                _ => {}
            }
        });
        let (puppet, impostor) = (engine().addr::<Puppet>(id), engine().addr::<Impostor>(id));
        match kind {
            0 => self.post(how, request, impostor, Plain(note)),
            1 => self.post(how, request, impostor, Slow(note)),
            2..34 => self.post(how, request, puppet, Plain(note)),
            34..54 => self.post(how, request, puppet, Slow(note)),
            _ => self.post(how, request, puppet, Later(note)),
        }
    }

    fn post<A: Handles<M, Via>, M: Message<Reply = Echo>, Via>(
        self,
        how: Action,
        request: Request,
        to: Addr<A>,
        message: M,
    ) -> Option<Wait> {
        let conclude = move |result: Result<Echo, Error>| {
            let echo = result.as_ref().map(|echo| echo.request);
            checks::with(|ledger| ledger.concluded(request.stamp, echo));
        };
        match how {
            Action::Call => self.follow(request, to.call(message), conclude),
            Action::Send => self.follow(request, to.send(message), drop),
            _ => {
                let cause = to.try_send(message).err()?.cause;
                checks::with(|ledger| ledger.answered(request, Some(&cause)));
                conclude(Err(cause));
                None
            }
        }
    }

    fn migrate(self, id: u64, shard: usize) -> Option<Wait> {
        let request =
            Request { place: Some(shard), ..self.request((Action::Move, shard), Some(id)) };
        let pending = engine().addr::<Puppet>(id).migrate(Place::shard(shard));
        self.follow(request, pending, move |result| {
            if result.is_ok() {
                checks::with(|ledger| ledger.obeyed(request, id));
                checks::with(|ledger| ledger.move_granted(request, id, shard));
            }
        })
    }

    pub(super) fn stop(self, id: u64) -> Option<Wait> {
        let request = self.request(Action::Stop, Some(id));
        checks::with(|ledger| ledger.told_to_stop(id));
        self.follow(request, engine().addr::<Puppet>(id).stop(), move |result| {
            if result.is_ok() {
                checks::with(|ledger| ledger.obeyed(request, id));
                checks::with(|ledger| ledger.stop_granted(request, id));
            }
        })
    }

    pub(super) fn spawn(self, id: u64) -> Option<Wait> {
        let place = one_in(2).then(any_shard);
        let request = Request { place, ..self.request((Action::Spawn, place), Some(id)) };
        let made = Arc::new(AtomicBool::new(false));
        let make = {
            let made = made.clone();
            move || {
                made.store(true, Relaxed);
                Puppet::make(id, place)
            }
        };
        let pending = match place {
            Some(shard) => engine().spawn_at(id, Place::shard(shard), make),
            None => engine().spawn(id, make),
        };
        self.follow(request, pending, move |result| {
            let truthful = match &result {
                Ok(_) | Err(Error::StartFailed(_)) => made.load(Relaxed),
                Err(error) => error.outcome() == waypost::Outcome::Unknown || !made.load(Relaxed),
            };
            ensure!(truthful, "{request:?} gave {result:?}");
        })
    }

    fn close_mailbox(self, ctx: Option<&mut Context<Puppet>>) -> Option<Wait> {
        if let Some(ctx) = ctx {
            trace!("{:?} closes its mailbox", self.source);
            checks::with(|ledger| ledger.told_to_close(ctx.id().get(), true));
            ctx.close_mailbox();
            return None;
        }
        let id = any_id();
        checks::with(|ledger| ledger.told_to_close(id, false));
        let request = self.request(Action::CloseMailbox, Some(id));
        self.follow(request, engine().addr::<Puppet>(id).close_mailbox(), move |result| {
            if result.is_ok() {
                checks::with(|ledger| ledger.obeyed(request, id));
            }
        })
    }

    fn broadcast(self) -> Option<Wait> {
        let group = below(GROUPS) as u64;
        let request = self.request((Action::Broadcast, group), None);
        checks::with(|ledger| ledger.shouting(request, group));
        self.follow(request, engine().group(group).broadcast(Shout(request.stamp)), move |result| {
            if let Ok(count) = result {
                checks::with(|ledger| ledger.shouted(request.stamp, count));
            }
        })
    }

    /// Only from outside, since requests from several sources for one session have no order.
    fn join_session(self) -> Option<Wait> {
        let (session, client) = any_session().filter(|_| self.source == Source::Outside)?;
        self.change_membership(Member::Client(client), |group, joins| match joins {
            true => session.join(group, SHOUT),
            false => session.leave(group),
        })
    }

    pub(super) fn change_membership(
        self,
        member: Member,
        change: impl FnOnce(waypost::Group<Shout>, bool) -> waypost::Pending<()>,
    ) -> Option<Wait> {
        let (group, joins) = (below(GROUPS) as u64, !one_in(4));
        let request = self.request((Action::Join, member, group, joins), None);
        checks::with(|ledger| ledger.changing_membership(request.stamp, group, member, joins));
        self.follow(request, change(engine().group(group), joins), move |result| {
            if result.is_ok() {
                checks::with(|ledger| ledger.membership_changed(request.stamp, group, member));
            }
        })
    }

    fn lock(self) -> Option<Wait> {
        let key = below(3) as u64;
        self.follow(self.request((Action::Lock, key), None), engine().lock(key), move |result| {
            if let Ok(guard) = result {
                checks::with(|ledger| ledger.locked(key));
                stage(|stage| stage.kept.push(Kept::Lock(guard)));
            }
        })
    }
}

pub fn client_of(session: Session) -> usize {
    let known = stage(|stage| stage.sessions.iter().rfind(|(known, _)| *known == session).copied());
    known.expect("every session has tried to log in").1
}
