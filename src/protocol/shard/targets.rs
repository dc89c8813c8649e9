//! A client's request on its way to the actor that its route chooses.

use super::Core;
use crate::Error;
use crate::protocol::data::{Checked, Envelope, FindPayload, Label, NOBODY, attempt};
use crate::protocol::parts::sessions::GateRequest;
use crate::protocol::parts::sessions::targets::{self, ChooseTarget, TargetRequest};
use crate::protocol::parts::{Limit, window_cost};
use bytes::Bytes;

/// A smaller payload would keep a much larger buffer alive, which no window counts.
const COPIED_BYTES: usize = 32 << 10;

/// It is always a call, so that the session can count it, and does not move while it is under way.
pub(super) fn forward(
    core: &mut Core,
    choose: &ChooseTarget,
    view: FindPayload,
    GateRequest { key, header, payload }: GateRequest,
) -> Checked {
    let Core { env, sessions, calls, .. } = core;
    let (client, anchor) = (targets::principal(sessions, env, key)?, sessions.anchor(key));
    let bytes = payload.len();
    let payload = if bytes < COPIED_BYTES { Bytes::copy_from_slice(&payload) } else { payload };
    let (engine, may_cross) = (env.setup.engine, env.in_cluster());
    let (id, name, parcel) =
        attempt(|| choose(TargetRequest { engine, client, payload, may_cross }))?;
    let parcel = Label { name, client: Some(client) }.on(parcel);

    let is_full = calls.is_full(env) || (anchor.is_some() && !calls.can_detour(env));
    let refused = Err(Error::Overloaded("max_calls"));
    let room = match if is_full { refused } else { core.reserve(id, bytes, Limit::Backlog) } {
        Ok(room) => room,
        Err(error) => {
            core.env.defer(|| drop(parcel));
            return Err(error.into());
        }
    };
    let config = core.env.config();
    let units = window_cost(bytes, config.window_unit(), config.window);
    let call = targets::admit(&mut core.sessions, &mut core.env, (key, header), view, units);
    let caller = core.open_client_call(id, call).by_way_of(anchor);
    core.dispatch(NOBODY, id, room, Envelope { parcel, caller });
    Ok(())
}
