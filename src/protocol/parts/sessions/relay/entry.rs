//! The end of a relay that has the socket.

use super::{Relay, RelayRole, relay_of, send};
use crate::Error;
use crate::protocol::data::{Port, RelayStep, RemoteClaim, SessionRef};
use crate::protocol::env::{Env, Phase};
use crate::protocol::parts::sessions::Sessions;
use crate::protocol::parts::sessions::layered::Layered;
use crate::protocol::parts::sessions::session::{Blocked, SessionStage, SessionState};
use crate::protocol::store::Key;
use crate::protocol::transport::{Layers, Transport};
use crate::wire::Header;
use bytes::Bytes;
use std::mem::take;

/// The session's frames wait for the answer.
pub fn claim(sessions: &mut Sessions, env: &mut Env, key: Key, issuer: Port, claim: RemoteClaim) {
    let session = &mut sessions.table[key.index];
    let far = SessionRef { port: issuer, key: Key::NONE, ..env.session_ref(key) };
    let layered = session.layered.get_or_insert_with(|| Layered::new(&Layers::default(), env.now));
    (layered.relay, layered.opened_at) =
        (Some(Relay::new(far, RelayRole::Claiming(claim))), env.now);
    session.blocked = Some(Box::new(Blocked::Relay));
    send(env, key, far, RelayStep::Claim(claim), Bytes::new());
    sessions.set_session_alarm(env, key);
}

pub(super) fn on_verdict(
    sessions: &mut Sessions,
    env: &mut Env,
    key: Key,
    from: SessionRef,
    step: RelayStep,
) {
    let session = &mut sessions.table[key.index];
    let accepted_at = session.anonymous.as_ref().map_or(0, |anonymous| anonymous.order);
    let Some(relay) = relay_of(session) else { return };
    let RelayRole::Claiming(claim) = relay.role else { return };
    match step {
        RelayStep::Again(asked_at) => {
            let (age, asked_at) = (env.now.saturating_sub(accepted_at), Some(asked_at));
            relay.send(env, key, RelayStep::Claim(RemoteClaim { age, asked_at, ..claim }));
        }
        RelayStep::Accepted => {
            (relay.far, relay.role) = (from, RelayRole::Entry { is_within_frame: false });
            begin(sessions, env, key);
        }
        RelayStep::Refused(refusal) => {
            env.counters.failed_resumes += 1;
            session.layered.iter_mut().for_each(|layered| layered.relay = None);
            session.blocked = None;
            let header = Header::new(claim.opcode, Some(claim.rpc));
            sessions.write_answer(env, key, header, Err(&refusal));
            sessions.resume_input(env, key);
        }
        _ => {}
    }
}

fn begin(sessions: &mut Sessions, env: &mut Env, key: Key) {
    sessions.end_anonymity(key);
    let session = &mut sessions.table[key.index];
    let pipelined = [&take(&mut session.partial)[..], &take(&mut session.unread)].concat();
    // It counts as an open call, which keeps the connection open after its input has ended.
    (session.blocked, session.open_calls, session.need) = (None, 1, 0);
    session.transport_mut().into_iter().for_each(Transport::forget_upgrade);
    forward(env, key, session, &pipelined, &[]);
    if session.input_ended || env.phase() != Phase::Running {
        end_input(env, key, session);
    }
    sessions.reset_session_alarm(env, key);
    sessions.resume_input(env, key);
}

/// Sends on what the client has sent, and what the layers have answered. Only the session can put the
/// latter between two frames.
pub fn forward(env: &mut Env, key: Key, session: &mut SessionState, frames: &[u8], answers: &[u8]) {
    let Some(relay) = relay_of(session) else { return };
    relay.send_data(env, key, frames, false);
    if !answers.is_empty() {
        relay.credit -= answers.len() as isize;
        send(env, key, relay.far, RelayStep::Answers, Bytes::copy_from_slice(answers));
    }
    if relay.credit <= 0 {
        session.blocked = Some(Box::new(Blocked::Relay));
    }
}

/// The session answers what it has been sent, and then ends the relay.
pub fn end_input(env: &mut Env, key: Key, session: &mut SessionState) {
    if let Some(relay) = relay_of(session).filter(|relay| relay.is_entry()) {
        relay.send(env, key, RelayStep::InputEnded);
    }
}

pub fn on_written(env: &mut Env, key: Key, session: &mut SessionState) {
    let unsent = session.unsent();
    if let Some(relay) = relay_of(session).filter(|relay| relay.is_entry()) {
        relay.give_credit(env, key, unsent);
    }
}

pub(super) fn on_step(
    sessions: &mut Sessions,
    env: &mut Env,
    key: Key,
    step: RelayStep,
    bytes: &[u8],
) {
    let session = &mut sessions.table[key.index];
    let is_open = session.stage == SessionStage::Open;
    let Some(relay) = relay_of(session).filter(|_| is_open) else { return };
    match step {
        RelayStep::Data { ends_frame } => {
            relay.role = RelayRole::Entry { is_within_frame: !ends_frame };
            sessions.spares.lend_to(&mut session.output);
            session.output.extend_from_slice(bytes);
            sessions.mark_dirty(key);
            sessions.account(env, key);
        }
        RelayStep::Credit(bytes) => {
            relay.credit += bytes as isize;
            if relay.credit > 0 && session.blocked.take().is_some() {
                session.clocks.excuse(env.now);
                sessions.resume_input(env, key);
            }
        }
        RelayStep::End(cause) => {
            relay.role = RelayRole::Ended { is_within_frame: relay.is_within_frame() };
            let leaving = (env.phase() != Phase::Running).then(|| Error::ShuttingDown.into());
            sessions.close_session(env, key, cause.or(leaving));
        }
        _ => {}
    }
}
