//! Requests whose route chooses their target.
//!
//! A target's window is shared by all sessions, so it must not stop one that has other targets too. Each
//! session has a window of its own instead, for all such requests that are unanswered.

use super::Sessions;
use super::session::Blocked;
use crate::id::EngineId;
use crate::protocol::data::{ActorName, ClientCall, FindPayload, Parcel, Principal, Value};
use crate::protocol::env::{Env, Incident};
use crate::protocol::store::Key;
use crate::wire::{Header, Refusal};
use crate::{ActorId, Error, Outcome};
use bytes::Bytes;
use std::sync::Arc;

pub struct TargetRequest {
    pub engine: EngineId,
    pub client: Principal,
    pub payload: Bytes,
    /// The message must stay a payload, so that it can cross nodes.
    pub may_cross: bool,
}

pub type Chosen = (ActorId, Option<ActorName>, Parcel);
pub type ChooseTarget = Arc<dyn Fn(TargetRequest) -> Result<Chosen, Refusal> + Send + Sync>;

pub fn principal(sessions: &Sessions, env: &Env, key: Key) -> Result<Principal, Refusal> {
    let session = &sessions.table[key.index];
    Ok(Principal { id: session.logged_in()?, session: session.address(env, key) })
}

/// Counts a request of so many `units`. The session takes no more frames while its window is full.
pub fn admit(
    sessions: &mut Sessions,
    env: &mut Env,
    (key, header): (Key, Header),
    view: FindPayload,
    units: u32,
) -> ClientCall {
    let (session, routed) = (&mut sessions.table[key.index], units.try_into().unwrap_or(u16::MAX));
    session.routed += u32::from(routed);
    if session.routed >= env.config().window {
        session.blocked = Some(Box::new(Blocked::Targets));
    }
    let (Header { opcode, rpc }, read_at) = (header, session.read_at);
    let (is_one_way, rpc) = (rpc.is_none(), rpc.unwrap_or(0));
    ClientCall { session: key, opcode, rpc, view, read_at, missed: false, routed, is_one_way }
}

/// For an open session. Returns whether its client wants the answer.
#[inline(never)]
pub(super) fn on_answer(
    sessions: &mut Sessions,
    env: &mut Env,
    call: ClientCall,
    answer: Result<&Value, &Error>,
) -> bool {
    let session = &mut sessions.table[call.session.index];
    session.routed -= u32::from(call.routed);
    let is_blocked = matches!(session.blocked.as_deref(), Some(Blocked::Targets));
    if is_blocked && session.routed <= env.config().window / 2 {
        sessions.on_window_opened(env, call.session);
    }
    if let (true, Err(error)) = (call.is_one_way, answer) {
        env.counters.dead_letters += u64::from(error.outcome() == Outcome::NotRun);
        env.log(Incident::UnheardFailure, error);
    }
    !call.is_one_way
}
