//! An actor as bytes: its state, its mailbox, and all that it carries along.

use super::idle::Idle;
use super::resident::Extras;
use super::supervision::Restarts;
use super::timers::{Repeat, Timer};
use super::watches::Watch;
use super::{MovingActor, State};
use crate::protocol::cluster::{Head, Schema, TOO_LARGE, WireGroup, WireType, encoding};
use crate::protocol::incidents::Incident;
use crate::protocol::{Core, Envelope, Order, Parcel, SessionRef, Token, after};
use crate::{ActorId, Error};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::any::Any;
use std::collections::BTreeMap;
use std::time::Duration;

/// The first byte of a moved actor.
const FORMAT: u8 = 1;
/// Room for the length before each message of a mailbox, and for their number.
const LENGTH_BYTES: usize = 10;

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
    session: Option<SessionRef>,
    logins: Vec<(u32, u64)>,
    groups: Vec<(WireGroup, WireType)>,
    view_revision: u64,
    newest_member: u32,
}

impl ActorSnapshot {
    fn encode(&self) -> Result<Vec<u8>, Error> {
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

fn type_of(state: &dyn State) -> std::any::TypeId {
    (state as &dyn Any).type_id()
}

fn crosses(envelope: &&Envelope) -> bool {
    !matches!(envelope.parcel.get(), Some(Order::Evacuate(_)))
}

fn pack(
    schema: &Schema,
    parcel: &Parcel,
    caller: Option<crate::protocol::Caller>,
) -> Result<Bytes, Error> {
    let caller = caller
        .map(|caller| crate::protocol::Caller { hops: caller.hops.saturating_add(1), ..caller });
    let mut bytes = Vec::new();
    schema.write_envelope(parcel, caller, &mut bytes, |head, out| {
        postcard::to_io(&head, out).map(drop).map_err(encoding)
    })?;
    Ok(bytes.into())
}

impl MovingActor {
    pub fn groups(&self) -> impl Iterator<Item = crate::protocol::GroupKey> {
        self.extras.groups.keys().copied()
    }
}

impl Core {
    fn schema(&self) -> &Schema {
        &self.cluster.as_ref().expect("only a node's actors cross").setup.schema
    }

    /// Remembers whether the type is portable, for when a handler has the state.
    pub(in crate::protocol) fn note_type(&mut self, slot: u32, state: &dyn State) {
        if self.cluster.is_some() {
            self.set_rooted(slot, self.schema().actors.of_type(type_of(state), || "").is_err());
        }
    }

    /// Names, once, a message whose timer would keep a portable actor from leaving the node.
    pub(super) fn check_timer_can_move(&mut self, slot: u32, message: &Parcel) {
        let kind = message.meta();
        if self.is_portable(slot)
            && self.schema().messages.of_type(kind.route, || "").is_err()
            && self.cluster.as_mut().is_some_and(|cluster| cluster.named_timers.insert(kind.route))
        {
            let (id, name) = (self.actors[slot].id, (kind.name)());
            self.log_actor(Incident::TimerCannotMove(name), id, "add it with `Schema::message`");
        }
    }

    fn unpack(&self, bytes: &Bytes) -> Result<Envelope, Error> {
        let (head, payload) = postcard::take_from_bytes::<Head>(bytes).map_err(encoding)?;
        self.schema().read_envelope(head, bytes.slice_ref(payload), self.setup.engine)
    }

    /// A copy of a message whose `Clone` stayed behind on another node.
    pub(super) fn recode(&self, parcel: &Parcel) -> Result<Parcel, Error> {
        Ok(self.unpack(&pack(self.schema(), parcel, None)?)?.parcel)
    }

    /// In a drain, the mailbox holds only what came after the order to leave. A message there that
    /// cannot cross fails, as it would a moment later, or steady traffic could keep the actor here.
    pub(super) fn encode_for_move(&mut self, slot: u32) -> Result<Bytes, Error> {
        let encoded = self.encode_actor(slot, true);
        let open_move = self.actors[slot].extras().open_move.as_ref();
        if encoded.is_ok() || open_move.is_none_or(|open_move| open_move.evacuation.is_none()) {
            return encoded;
        }
        let used = self.encode_actor(slot, false)?.len() + LENGTH_BYTES;
        let mut room = self.config().max_transfer_bytes.saturating_sub(used);
        let (id, mailbox) = (self.actors[slot].id, self.mail.drain(&mut self.actors[slot].mailbox));
        let mut refused = Vec::new();
        for envelope in mailbox {
            let left = pack(self.schema(), &envelope.parcel, envelope.caller)
                .and_then(|bytes| room.checked_sub(bytes.len() + LENGTH_BYTES).ok_or(TOO_LARGE));
            match left {
                Ok(left) => room = left,
                Err(_) if envelope.parcel.get::<Order>().is_some() => {}
                Err(error) => {
                    refused.push((envelope, error));
                    continue;
                }
            }
            self.enqueue(slot, envelope);
        }
        refused.into_iter().for_each(|(envelope, error)| self.fail(id, envelope, error));
        self.encode_actor(slot, true)
    }

    /// Changes nothing, so that the actor can go on if this fails.
    fn encode_actor(&self, slot: u32, with_mailbox: bool) -> Result<Bytes, Error> {
        let (schema, actor) = (self.schema(), &self.actors[slot]);
        let state = actor.state.as_deref().expect("a frozen actor has its state");
        let extras = actor.extras.as_deref().expect("they hold the move");
        let codec = schema.actors.of_type(type_of(state), || state.type_name())?;
        if !extras.watching.is_empty() && !schema.watchers.contains_key(&type_of(state)) {
            return Err(Error::NotPortable("waypost::Stopped"));
        }
        let letter = |envelope: &Envelope| pack(schema, &envelope.parcel, envelope.caller);
        let timer = |(&token, timer): (&Token, &Timer)| {
            let (left, message) =
                (i128::from(timer.due) - i128::from(self.now), pack(schema, &timer.message, None)?);
            let period = timer.repeat.and_then(|repeat| repeat.period.try_into().ok());
            Ok(PackedTimer { token, left, period, queued: timer.queued, message })
        };
        let span = |from: u64, to: u64| Duration::from_nanos(to.saturating_sub(from));
        // A local group ends with its node.
        let drains =
            extras.open_move.as_ref().is_some_and(|open_move| open_move.evacuation.is_some());
        let groups = extras.groups.iter().filter(|(group, _)| !drains || !schema.is_local(**group));
        let mailbox = self.mail.iter(&actor.mailbox).take_while(|_| with_mailbox);
        let groups = groups.map(|(&group, &wrap)| {
            // First, since its error names the type.
            let member = schema.wire_wrap(wrap)?;
            Ok((schema.wire_group(group)?, member))
        });
        let actor_snapshot = ActorSnapshot {
            actor: codec.wire,
            mailbox_closed: actor.mailbox_closed,
            orders: extras.orders.iter().filter(crosses).map(letter).collect::<Result<_, _>>()?,
            mailbox: mailbox.filter(crosses).map(letter).collect::<Result<_, _>>()?,
            timers: extras.timers.iter().map(timer).collect::<Result<_, Error>>()?,
            idle: extras.idle.as_ref().map(|idle| (idle.timeout, span(idle.since, self.now))),
            restarts: extras
                .restarts
                .as_ref()
                .map(|r| (span(self.now, r.period_ends), r.count, r.backoff)),
            watchers: extras.watchers.clone(),
            watching: extras.watching.iter().map(|(&id, watch)| (id, watch.token)).collect(),
            session: extras.session,
            logins: extras.logins.to_vec(),
            groups: groups.collect::<Result<_, Error>>()?,
            view_revision: self.view_revision(),
            newest_member: self.newest_member(),
        };
        let mut bytes = actor_snapshot.encode()?;
        codec.write(state, &mut bytes)?;
        if bytes.len() > self.config().max_transfer_bytes {
            Err(TOO_LARGE)
        } else {
            Ok(bytes.into())
        }
    }

    pub(in crate::protocol) fn decode_actor(
        &self,
        id: ActorId,
        bytes: Bytes,
    ) -> Result<MovingActor, Error> {
        let (actor_snapshot, state) = match bytes.split_first() {
            Some((&FORMAT, rest)) => {
                postcard::take_from_bytes::<ActorSnapshot>(rest).map_err(encoding)?
            }
            other => {
                let format = other.map_or(0, |(&format, _)| format);
                return Err(Error::Encoding(
                    format!("a moved actor has format {format}, not {FORMAT}").into(),
                ));
            }
        };
        let schema = self.schema();
        let state = schema
            .actors
            .of_wire(actor_snapshot.actor)?
            .1
            .read(bytes.slice_ref(state), self.setup.engine)?;
        let timer = |timer: &PackedTimer| {
            let due =
                i128::from(self.now).saturating_add(timer.left).clamp(0, u64::MAX.into()) as u64;
            let repeat = timer.period.map(|period| Repeat { period: period.get(), clone: None });
            let message = self.unpack(&timer.message)?.parcel;
            Ok((timer.token, Timer { due, repeat, message, queued: timer.queued, alarm: None }))
        };
        let watch = |&(target, token): &(ActorId, Token)| {
            let wrap = *schema
                .watchers
                .get(&type_of(&*state))
                .ok_or_else(|| Error::unknown_type_named("waypost::Stopped"))?;
            Ok((target, Watch { token, wrap }))
        };
        let group = |&(group, wire): &(WireGroup, WireType)| {
            let (group, wrap) = (schema.group(group)?, schema.wrap(wire)?);
            if wrap.message == group.message {
                Ok((group, wrap))
            } else {
                Err(Error::unknown_type(wire))
            }
        };
        let since = |rested| self.now.saturating_sub(after(0, rested));
        let extras = Extras {
            orders: actor_snapshot
                .orders
                .iter()
                .map(|bytes| self.unpack(bytes))
                .collect::<Result<_, _>>()?,
            timers: actor_snapshot.timers.iter().map(timer).collect::<Result<_, Error>>()?,
            idle: actor_snapshot.idle.map(|(timeout, rested)| Idle {
                timeout,
                since: since(rested),
                alarm: None,
            }),
            restarts: actor_snapshot.restarts.map(|(left, count, backoff)| Restarts {
                period_ends: after(self.now, left),
                count,
                backoff,
            }),
            watchers: actor_snapshot.watchers,
            watching: actor_snapshot.watching.iter().map(watch).collect::<Result<_, Error>>()?,
            session: actor_snapshot.session,
            logins: actor_snapshot.logins.into(),
            groups: actor_snapshot.groups.iter().map(group).collect::<Result<_, Error>>()?,
            ..Extras::default()
        };
        let mailbox = actor_snapshot
            .mailbox
            .iter()
            .map(|bytes| self.unpack(bytes))
            .collect::<Result<_, _>>()?;
        let (mailbox_closed, extras) = (actor_snapshot.mailbox_closed, Box::new(extras));
        Ok(MovingActor {
            id,
            state,
            mailbox,
            mailbox_closed,
            extras,
            epoch: 0,
            view_revision: actor_snapshot.view_revision,
            newest_member: actor_snapshot.newest_member,
        })
    }
}

#[cfg(all(test, not(waypost_loom)))]
mod fixture;
