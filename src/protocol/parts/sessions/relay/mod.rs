//! A session that has resumed through another node's gate.
//!
//! A socket cannot leave its node, and a session's address never changes. So the connection's own node,
//! its **entry**, keeps the socket and its layers, and relays the bytes of frames over the link. For the
//! session, the relay takes the place of a socket. Each direction has a window of credit.
//!
//! 1. The entry sends the claim to the shard that made the token, which passes it on to the session.
//! 2. The session has the entry repeat it, to learn how old the connection is (`RemoteClaim::asked_at`).
//! 3. It ends its old connection, and answers `Accepted`. Either end's `End` ends the relay.

pub(super) mod entry;
pub mod relayed;

use super::Sessions;
use super::session::SessionState;
use crate::protocol::data::{
    MemberId, Packet, RelayPacket, RelayStep, RemoteClaim, SessionOrder, SessionRef,
};
use crate::protocol::env::Env;
use crate::protocol::store::Key;
use crate::wire::{Refusal, Status};
use bytes::Bytes;
use std::collections::VecDeque;

const WINDOW_BYTES: isize = 256 << 10;
/// Within the least `max_transfer_bytes`.
const MAX_PACKET_BYTES: usize = 64 << 10;
/// Credit is given back in such amounts. A slow client takes one well within `output_timeout`.
const CREDIT_BYTES: usize = 16 << 10;

pub(super) struct Relay {
    /// While an entry's claim is open, the shard that made the token.
    far: SessionRef,
    credit: isize,
    /// Bytes that have come, and whose credit has not been given back.
    owed: usize,
    role: RelayRole,
}

enum RelayRole {
    Claiming(RemoteClaim),
    Entry {
        is_within_frame: bool,
    },
    /// With the cause of its connection's end, once the gate has decided that.
    Session {
        inbox: VecDeque<u8>,
        has_input_ended: bool,
        cause: Option<Refusal>,
    },
    /// Nothing more passes.
    Ended {
        is_within_frame: bool,
    },
}

impl Relay {
    fn new(far: SessionRef, role: RelayRole) -> Box<Self> {
        Box::new(Self { far, credit: WINDOW_BYTES, owed: 0, role })
    }

    pub fn is_claiming(&self) -> bool {
        matches!(self.role, RelayRole::Claiming(_))
    }

    pub fn is_entry(&self) -> bool {
        matches!(self.role, RelayRole::Entry { .. })
    }

    /// Whether it stands for a socket.
    pub fn is_session(&self) -> bool {
        matches!(self.role, RelayRole::Session { .. })
    }

    /// Whether an entry's output ends within a frame, so that nothing of its own may follow.
    pub fn is_within_frame(&self) -> bool {
        matches!(
            self.role,
            RelayRole::Entry { is_within_frame: true } | RelayRole::Ended { is_within_frame: true }
        )
    }

    /// Whether the session has said all that its client should hear.
    pub fn has_ended(&self) -> bool {
        matches!(self.role, RelayRole::Ended { .. })
    }

    pub fn buffer_bytes(&self) -> usize {
        if let RelayRole::Session { inbox, .. } = &self.role { inbox.capacity() } else { 0 }
    }

    /// The gate is ending this connection.
    pub fn note_cause(&mut self, why: Option<&Refusal>) {
        if let RelayRole::Session { cause, inbox, .. } = &mut self.role {
            (*cause, *inbox) = (why.cloned(), VecDeque::new());
        }
    }

    fn send(&self, env: &mut Env, key: Key, step: RelayStep) {
        send(env, key, self.far, step, Bytes::new());
    }

    /// The last packet says whether `bytes` end with a frame.
    fn send_data(&mut self, env: &mut Env, key: Key, bytes: &[u8], ends_frame: bool) {
        self.credit -= bytes.len() as isize;
        let mut pieces = bytes.chunks(MAX_PACKET_BYTES).peekable();
        while let Some(piece) = pieces.next() {
            let step = RelayStep::Data { ends_frame: ends_frame && pieces.peek().is_none() };
            send(env, key, self.far, step, Bytes::copy_from_slice(piece));
        }
    }

    /// For all that has come but the bytes that are still `waiting`.
    fn give_credit(&mut self, env: &mut Env, key: Key, waiting: usize) {
        let passed_on = self.owed.saturating_sub(waiting);
        if passed_on >= CREDIT_BYTES {
            self.owed -= passed_on;
            self.send(env, key, RelayStep::Credit(passed_on as u32));
        }
    }
}

fn send(env: &mut Env, key: Key, to: SessionRef, step: RelayStep, bytes: Bytes) {
    let packet = RelayPacket { from: env.session_ref(key), step, bytes };
    env.post(to.port, Packet::Session(to, SessionOrder::Relay(Box::new(packet))));
}

fn relay_of(session: &mut SessionState) -> Option<&mut Relay> {
    session.layered.as_mut()?.relay.as_deref_mut()
}

/// `key` is that of `to`, unless `to` is another incarnation's.
pub(super) fn receive(
    sessions: &mut Sessions,
    env: &mut Env,
    to: SessionRef,
    key: Key,
    packet: RelayPacket,
) {
    let RelayPacket { from, step, bytes } = packet;
    let is_open = sessions.open(key).is_some();
    let relay = sessions.table.get_mut(key).and_then(relay_of);
    let is_claiming = relay
        .as_ref()
        .is_some_and(|it| it.is_claiming() && it.far.port.member() == from.port.member());
    let mut relay = relay.filter(|relay| relay.far == from);
    relay.iter_mut().for_each(|relay| relay.owed += bytes.len());
    match (step, relay) {
        (RelayStep::Claim(claim), _) => relayed::on_claim(sessions, env, to, key, from, claim),
        (step, _) if is_claiming && is_open => entry::on_verdict(sessions, env, key, from, step),
        (RelayStep::Accepted, _) => send(env, key, from, RelayStep::End(None), Bytes::new()),
        (step, Some(relay)) if relay.is_entry() => entry::on_step(sessions, env, key, step, &bytes),
        (step, Some(relay)) if relay.is_session() => {
            relayed::on_step(sessions, env, key, step, &bytes)
        }
        _ => {}
    }
}

/// The session is about to lose its connection, which may be a relay.
pub(super) fn end(env: &mut Env, key: Key, session: &mut SessionState) {
    let Some(relay) = relay_of(session) else { return };
    let is_within_frame = relay.is_within_frame();
    match std::mem::replace(&mut relay.role, RelayRole::Ended { is_within_frame }) {
        RelayRole::Entry { .. } => relay.send(env, key, RelayStep::End(None)),
        RelayRole::Session { cause, .. } => relay.send(env, key, RelayStep::End(cause)),
        RelayRole::Claiming(_) | RelayRole::Ended { .. } => {}
    }
}

/// Ends the relays to `members`, whose links have ended.
pub fn end_all_to(sessions: &mut Sessions, env: &mut Env, members: &[MemberId]) {
    for key in sessions.table.keys() {
        let relay = sessions.table.get_mut(key).and_then(relay_of);
        let Some(relay) = relay.filter(|it| members.contains(&it.far.port.member())) else {
            continue;
        };
        let (from, gone) =
            (relay.far, |status| Refusal::new(status, "the session's node has gone"));
        let step = match relay.role {
            RelayRole::Claiming(_) => RelayStep::Refused(gone(Status::ResumeFailed)),
            RelayRole::Entry { .. } => RelayStep::End(Some(gone(Status::OutcomeUnknown))),
            _ => RelayStep::End(None),
        };
        receive(
            sessions,
            env,
            env.session_ref(key),
            key,
            RelayPacket { from, step, bytes: Bytes::new() },
        );
    }
}
