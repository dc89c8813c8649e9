//! An actor as bytes: its state, its mailbox, and all that it carries along.

use super::{Head, TypeTable, WireGroup, WireType, encoding};
use crate::id::EngineId;
use crate::protocol::data::{
    ActorName, Binding, Caller, Envelope, Extras, Idle, MovingActor, Order, Parcel, Repeat,
    Restarts, State, Ties, Time, TimerState, Token, View, Watch, after,
};
use crate::{ActorId, Error, Result};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

/// The first byte of a moved actor.
const FORMAT: u8 = 2;

/// The state's own bytes follow. Times are what is left, since nodes share no clock.
#[derive(Serialize, Deserialize)]
struct ActorSnapshot {
    actor: WireType,
    mailbox_closed: bool,
    orders: Vec<Bytes>,
    mailbox: Vec<Bytes>,
    timers: Vec<PackedTimer>,
    idle: Option<(Duration, Duration)>,
    restarts: Option<(Duration, u32, Duration)>,
    watchers: BTreeMap<Token, ActorId>,
    watching: Vec<(ActorId, Token)>,
    session: Option<Box<Binding>>,
    logins: Vec<(u32, u64)>,
    groups: Vec<(WireGroup, WireType)>,
    name: Option<ActorName>,
    ties: Option<Box<Ties>>,
    is_movable: bool,
    view_revision: u64,
    newest_incarnation: u64,
}

impl ActorSnapshot {
    fn encode(&self) -> Result<Vec<u8>> {
        postcard::to_extend(self, vec![FORMAT]).map_err(encoding)
    }
}

#[derive(Serialize, Deserialize)]
struct PackedTimer {
    token: Token,
    /// Negative once overdue, which keeps a repeating timer's phase.
    left: i128,
    period: Option<std::num::NonZeroU64>,
    queued: bool,
    message: Bytes,
}

fn crosses(envelope: &&Envelope) -> bool {
    match envelope.parcel.get() {
        Some(Order::Evacuate(_)) => false,
        #[cfg(feature = "simulation")]
        Some(Order::Shuffle(_)) => false,
        _ => true,
    }
}

impl TypeTable {
    pub fn is_portable(&self, state: &dyn State) -> bool {
        self.actors.of_type(state.actor_type(), || "").is_ok()
    }

    /// A message as it moves with its actor.
    pub fn pack(&self, parcel: &Parcel, caller: Option<Caller>) -> Result<Bytes> {
        let caller = caller.map(|caller| Caller { hops: caller.hops.saturating_add(1), ..caller });
        let mut bytes = Vec::new();
        self.write_envelope(parcel, caller, &mut bytes, |head, out| {
            postcard::to_io(&head, out).map(drop).map_err(encoding)
        })?;
        Ok(bytes.into())
    }

    pub fn unpack(&self, bytes: &Bytes, engine: EngineId) -> Result<Envelope> {
        let (head, payload) = postcard::take_from_bytes::<Head>(bytes).map_err(encoding)?;
        self.read_envelope(head, bytes.slice_ref(payload), engine)
    }

    pub fn write_state(&self, state: &dyn State) -> Result<Bytes> {
        let mut bytes = Vec::new();
        self.actors.of_type(state.actor_type(), || state.type_name())?.write(state, &mut bytes)?;
        Ok(bytes.into())
    }

    /// All that comes before the state.
    pub fn write_actor<'a>(
        &self,
        (state, extras, is_movable): (&dyn State, &Extras, bool),
        (mailbox, mailbox_closed): (impl Iterator<Item = &'a Envelope>, bool),
        view: &View,
        now: Time,
    ) -> Result<Vec<u8>> {
        let codec = self.actors.of_type(state.actor_type(), || state.type_name())?;
        if !extras.watching.is_empty() && !self.watchers.contains_key(&state.actor_type()) {
            return Err(Error::NotPortable("waypost::Stopped"));
        }
        let letter = |envelope: &Envelope| self.pack(&envelope.parcel, envelope.caller);
        let timer = |(&token, timer): (&Token, &TimerState)| {
            let left = i128::from(timer.due) - i128::from(now);
            let period = timer.repeat.and_then(|repeat| repeat.period.try_into().ok());
            let message = self.pack(&timer.message, None)?;
            Ok(PackedTimer { token, left, period, queued: timer.queued, message })
        };
        let span = |from: u64, to: u64| Duration::from_nanos(to.saturating_sub(from));
        let restarts = |r: &Restarts| (span(now, r.period_ends), r.count, r.backoff);
        // A local group ends with its node.
        let drains = extras.is_evacuating();
        let groups = extras.groups.iter().filter(|(group, _)| !drains || !self.is_local(**group));
        let groups = groups.map(|(&group, &wrap)| {
            // First, since its error names the type.
            let member = self.wire_wrap(wrap)?;
            Ok((self.wire_group(group)?, member))
        });
        let snapshot = ActorSnapshot {
            actor: codec.wire,
            mailbox_closed,
            orders: extras.orders.iter().filter(crosses).map(letter).collect::<Result<_, _>>()?,
            mailbox: mailbox.filter(crosses).map(letter).collect::<Result<_, _>>()?,
            timers: extras.timers.iter().map(timer).collect::<Result<_, Error>>()?,
            idle: extras.idle.as_ref().map(|idle| (idle.timeout, idle.rested(now))),
            restarts: extras.restarts.as_ref().map(restarts),
            watchers: extras.watchers.clone(),
            watching: extras.watching.iter().map(|(&id, watch)| (id, watch.token)).collect(),
            session: extras.session.clone(),
            logins: extras.logins.to_vec(),
            groups: groups.collect::<Result<_, Error>>()?,
            name: extras.name.clone(),
            ties: extras.ties.clone(),
            is_movable,
            view_revision: view.revision,
            newest_incarnation: view.newest,
        };
        snapshot.encode()
    }

    pub fn read_actor(
        &self,
        id: ActorId,
        bytes: Bytes,
        engine: EngineId,
        now: Time,
    ) -> Result<MovingActor> {
        let Some((&FORMAT, rest)) = bytes.split_first() else {
            let format = bytes.first().unwrap_or(&0);
            let cause = format!("a moved actor has format {format}, not {FORMAT}");
            return Err(Error::Encoding(cause.into()));
        };
        let (stored, state) = postcard::take_from_bytes::<ActorSnapshot>(rest).map_err(encoding)?;
        let state = self.actors.of_wire(stored.actor)?.1.read(bytes.slice_ref(state), engine)?;
        let letter = |bytes| self.unpack(bytes, engine);
        let timer = |timer: &PackedTimer| {
            let due = i128::from(now).saturating_add(timer.left).clamp(0, u64::MAX.into()) as u64;
            let repeat = timer.period.map(|period| Repeat { period: period.get(), clone: None });
            let message = self.unpack(&timer.message, engine)?.parcel;
            let state = TimerState { due, repeat, message, queued: timer.queued, alarm: None };
            Ok((timer.token, state))
        };
        let watch = |&(target, token): &(ActorId, Token)| {
            let wrap = self.watchers.get(&state.actor_type());
            let wrap = *wrap.ok_or_else(|| Error::unknown_type_named("waypost::Stopped"))?;
            Ok((target, Watch { token, wrap }))
        };
        let group = |&(group, wire): &(WireGroup, WireType)| {
            let (group, wrap) = (self.group(group)?, self.wrap(wire)?);
            let fits = wrap.message == group.message;
            fits.then_some((group, wrap)).ok_or_else(|| Error::unknown_type(wire))
        };
        let idle = |(timeout, rested)| Idle {
            timeout,
            since: now.saturating_sub(after(0, rested)),
            before_start: after(0, rested).saturating_sub(now),
            alarm: None,
            awaits_run: false,
        };
        let restarts =
            |(left, count, backoff)| Restarts { period_ends: after(now, left), count, backoff };
        let extras = Box::new(Extras {
            orders: stored.orders.iter().map(letter).collect::<Result<_, _>>()?,
            timers: stored.timers.iter().map(timer).collect::<Result<_, Error>>()?,
            idle: stored.idle.map(idle),
            restarts: stored.restarts.map(restarts),
            watchers: stored.watchers,
            watching: stored.watching.iter().map(watch).collect::<Result<_, Error>>()?,
            session: stored.session,
            logins: stored.logins.into(),
            groups: stored.groups.iter().map(group).collect::<Result<_, Error>>()?,
            name: stored.name,
            ties: stored.ties,
            ..Extras::default()
        });
        let mailbox = stored.mailbox.iter().map(letter).collect::<Result<_, _>>()?;
        let ActorSnapshot { mailbox_closed, is_movable, view_revision, newest_incarnation, .. } =
            stored;
        let epoch = 0;
        Ok(MovingActor {
            id,
            state,
            mailbox,
            mailbox_closed,
            extras,
            is_movable,
            epoch,
            view_revision,
            newest_incarnation,
        })
    }
}

#[cfg(all(test, not(waypost_loom)))]
mod fixture;
