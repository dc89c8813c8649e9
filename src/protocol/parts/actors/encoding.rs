//! A frozen actor's state as bytes, for a move to another node. Another thread encodes a large one.

use super::slot::ActorSlot;
use crate::Result;
use crate::protocol::data::{EncodedState, NodeInfo, Packet, after};
use crate::protocol::env::{Alarm, Env};
use crate::protocol::link::trial;
use crate::protocol::store::Key;
use bytes::Bytes;

impl ActorSlot {
    pub fn destination<'a>(&self, env: &'a Env) -> Option<&'a NodeInfo> {
        env.view().members.get(&self.extras.as_ref()?.open_move.as_ref()?.member)
    }

    /// Gives nothing if the state has gone to another thread.
    pub fn encode_state(&mut self, env: &mut Env, actor: Key) -> Option<Result<Bytes>> {
        if let Some(encoded) = self.extras().encoded.take() {
            return Some(*encoded);
        }
        let state = self.state.take().expect("a frozen actor has its state");
        let schema = env.node_setup().schema.clone();
        let checked =
            self.destination(env).map_or(Ok(()), |node| schema.check_actor(&*state, node));
        let encode = || checked.and_then(|()| schema.write_state(&*state));
        if let encoded @ Some(_) = trial::within(env.setup.large_state, encode) {
            self.state = Some(state);
            return encoded;
        }
        env.note("a state encoded on another thread");
        let extras = self.extras();
        // It cannot give up without its state.
        env.alarms.cancel(extras.open_move.as_ref().map(|open| open.deadline));
        extras.fencing = true;
        env.offload(Box::new(move || {
            let bytes = schema.write_state(&*state);
            Some(Packet::Encoded(Box::new(EncodedState { actor, state, bytes })))
        }));
        None
    }

    pub fn on_encoded(
        &mut self,
        env: &mut Env,
        EncodedState { actor, state, bytes }: EncodedState,
    ) {
        self.state = Some(state);
        let (extras, due) = (self.extras(), after(env.now, env.config().move_timeout));
        (extras.encoded, extras.fencing) = (Some(Box::new(bytes)), false);
        let open_move = extras.open_move.as_mut().expect("the actor is moving");
        open_move.deadline = env.alarms.set(due, Alarm::MoveDeadline(actor.index));
    }
}
