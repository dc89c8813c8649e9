//! The end of a relay that has the session. The driver finds no socket for it, and has the shard serve it.

use super::{Relay, RelayRole, relay_of, send};
use crate::protocol::data::{
    Packet, RelayPacket, RelayStep, RemoteClaim, SessionOrder, SessionRef, Time,
};
use crate::protocol::env::Env;
use crate::protocol::parts::sessions::handover::NewConnection;
use crate::protocol::parts::sessions::layered::Layered;
use crate::protocol::parts::sessions::resume::{ResumeRequest, UNKNOWN_TOKEN, failed};
use crate::protocol::parts::sessions::session::{Attachment, SessionStage, SessionState};
use crate::protocol::parts::sessions::{Peer, Route, Sessions};
use crate::protocol::store::Key;
use crate::protocol::transport::Layers;
use crate::wire::{Header, Refusal, Status};
use bytes::Bytes;
use std::collections::VecDeque;
use std::io::Read;
use std::mem::take;

/// A slower answer to `Again` must leave no doubt that its connection is the newer.
const MAX_DOUBT_NS: Time = 250_000_000;

pub(super) fn on_claim(
    sessions: &mut Sessions,
    env: &mut Env,
    to: SessionRef,
    key: Key,
    entry: SessionRef,
    claim: RemoteClaim,
) {
    let (step, bytes) = (RelayStep::Claim(claim), Bytes::new());
    let order = SessionOrder::Relay(Box::new(RelayPacket { from: entry, step, bytes }));
    if let Some(anchor) = sessions.tokens.get(&claim.digest).filter(|_| to.key == Key::NONE) {
        let anchor = SessionRef { port: anchor.port, ..env.session_ref(anchor.key) };
        env.post(anchor.port, Packet::Session(anchor, order));
    } else if let Some(away) = sessions.away(key) {
        away.pass_on(env, order);
    } else {
        decide(sessions, env, key, entry, claim);
    }
}

pub(in crate::protocol::parts::sessions) fn refuse(
    env: &mut Env,
    entry: SessionRef,
    refusal: Refusal,
) {
    send(env, Key::NONE, entry, RelayStep::Refused(refusal), Bytes::new());
}

/// A claim that is good waits until the session's old connection has gone, and then comes here again.
pub(in crate::protocol::parts::sessions) fn decide(
    sessions: &mut Sessions,
    env: &mut Env,
    key: Key,
    entry: SessionRef,
    claim: RemoteClaim,
) {
    let RemoteClaim { digest, wire, opcode, rpc, received, peer, age, asked_at } = claim;
    let session = sessions.open(key);
    let route = session.as_ref().and_then(|it| it.gate.routes.get(usize::from(opcode))?.clone());
    let resume = session.and_then(|it| it.resume.as_mut()).filter(|it| it.digest == digest);
    let (Some(resume), Some(Route::Resume(route))) = (resume, route) else {
        return refuse(env, entry, failed(UNKNOWN_TOKEN));
    };
    // The entry took its age between then and now.
    let is_clear = |at: Time| {
        env.now.saturating_sub(at) < MAX_DOUBT_NS || at.saturating_sub(age) >= resume.connection
    };
    let Some(asked_at) = asked_at.filter(|&at| at >= resume.attached_at && is_clear(at)) else {
        return send(env, key, entry, RelayStep::Again(env.now), Bytes::new());
    };
    let request = ResumeRequest { route, header: Header::new(opcode, Some(rpc)), received };
    let (earliest, latest) = (asked_at.saturating_sub(age), env.now.saturating_sub(age));
    if let Err(refusal) = sessions.check_claim(env, key, wire, received, latest) {
        return refuse(env, entry, refusal);
    } else if env.gate_has_ended(entry) {
        return;
    }
    let session = &mut sessions.table[key.index];
    if session.attachment != Attachment::Down {
        let resume = session.resume.as_mut().expect("it has the claim's token");
        resume.refuse_waiting(env);
        resume.waiting = Some(Box::new((entry, claim)));
        let cause = Refusal::new(Status::Replaced, "a new connection has resumed the session");
        return sessions.cut_connection(env, key, Some(cause));
    }
    let role = RelayRole::Session { inbox: VecDeque::new(), has_input_ended: false, cause: None };
    let mut layered = Layered::new(&Layers::default(), env.now);
    layered.relay.insert(Relay::new(entry, role)).send(env, key, RelayStep::Accepted);
    let peer = Peer { address: peer, order: earliest };
    let connection = NewConnection { peer, layered: Some(layered), output: Vec::new() };
    sessions.attach_connection(env, key, &request, connection);
}

pub(super) fn on_step(
    sessions: &mut Sessions,
    env: &mut Env,
    key: Key,
    step: RelayStep,
    bytes: &[u8],
) {
    let session = &mut sessions.table[key.index];
    let is_open = (session.stage, session.attachment) == (SessionStage::Open, Attachment::Up);
    let has_room = session.unsent() < env.config().output_pause_bytes;
    let Some(relay) = relay_of(session) else { return };
    let RelayRole::Session { inbox, has_input_ended, .. } = &mut relay.role else { return };
    match step {
        RelayStep::Data { .. } if is_open => inbox.extend(bytes),
        RelayStep::Answers => {
            let waiting = inbox.len();
            relay.give_credit(env, key, waiting);
            // A client that pings and does not read loses pongs.
            session.output.extend_from_slice(if is_open && has_room { bytes } else { &[] });
        }
        RelayStep::InputEnded => *has_input_ended = true,
        RelayStep::Credit(bytes) => relay.credit += bytes as isize,
        RelayStep::End(_) => relay.role = RelayRole::Ended { is_within_frame: false },
        _ => {}
    }
    sessions.mark_dirty(key);
    sessions.account(env, key);
}

/// Whether the session's connection is a relay.
pub fn is_relayed(sessions: &Sessions, key: Key) -> bool {
    let relay = sessions.table.get(key).and_then(SessionState::relay);
    relay.is_some_and(|it| it.is_session() || it.has_ended())
        && sessions.table[key.index].bound.is_some()
}

/// Sends as much output as there is credit for. Go on with [`Sessions::on_output`].
pub fn write(sessions: &mut Sessions, env: &mut Env, key: Key) -> usize {
    let session = &mut sessions.table[key.index];
    let credit = session.relay().filter(|it| it.is_session()).map_or(0, |it| it.credit.max(0));
    let mut bytes = Vec::new();
    session.offer(env).slices(credit as usize).iter().for_each(|it| bytes.extend_from_slice(it));
    let ends_frame = bytes.len() == session.unsent();
    relay_of(session).into_iter().for_each(|relay| relay.send_data(env, key, &bytes, ends_frame));
    bytes.len()
}

/// The last bytes for a relay that a socket replaces.
pub(in crate::protocol::parts::sessions) fn write_farewell(
    env: &mut Env,
    key: Key,
    session: &mut SessionState,
    bytes: &[u8],
) {
    if let Some(relay) = relay_of(session).filter(|relay| relay.is_session()) {
        relay.send_data(env, key, bytes, true);
    }
}

/// Gives the session one read of what the entry has sent, and says whether there was any.
pub fn read(sessions: &mut Sessions, env: &mut Env, key: Key) -> bool {
    let is_wanted = sessions.wants_input(env, key) && sessions.reads_through_layers(key);
    let relay = sessions.table.get_mut(key).and_then(relay_of).filter(|_| is_wanted);
    let Some(RelayRole::Session { inbox, has_input_ended, .. }) = relay.map(|it| &mut it.role)
    else {
        return false;
    };
    if inbox.is_empty() && !*has_input_ended {
        return false;
    }
    let mut left = take(inbox);
    let mut source = |into: &mut [u8]| left.read(into).map(Some);
    sessions.layered(key).map(|mut layered| layered.read(env, &mut source));
    if let Some(relay) = relay_of(&mut sessions.table[key.index]) {
        relay.give_credit(env, key, left.len());
        if let (RelayRole::Session { inbox, .. }, false) = (&mut relay.role, left.is_empty()) {
            *inbox = left;
        }
    }
    sessions.mark_dirty(key);
    true
}

/// Whether the driver would close a socket now. The entry lingers in its place.
pub fn is_over(sessions: &Sessions, key: Key) -> bool {
    let Some(session) = sessions.table.get(key).filter(|_| is_relayed(sessions, key)) else {
        return false;
    };
    match sessions.session_stage(key) {
        _ if session.relay().is_some_and(Relay::has_ended) => true,
        SessionStage::Closing => session.is_flushed(),
        stage => stage == SessionStage::Closed,
    }
}
