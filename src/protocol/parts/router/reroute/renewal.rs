//! A sender that hears of its target's move does at once what its next bounce would make it do.

use super::{Pause, Router};
use crate::ActorId;
use crate::protocol::data::{Address, MemberId, Port};
use crate::protocol::env::{Env, Phase};

impl Router {
    /// The news may be old, and then costs only a needless pause.
    pub fn on_left(&mut self, env: &mut Env, id: ActorId, left: MemberId, new_home: Port) {
        let is_useful = env.phase() == Phase::Running
            && env.may_act()
            && env.view().members.contains_key(&new_home.member());
        let address = self.table.get_mut(id.get()).map(|sender| &mut sender.address);
        let is_stale = |at: &mut Address| is_useful && at.port.member() == left;
        if let Some(stale) = address.and_then(|address| address.take_if(is_stale)) {
            env.note("a route renewed before it bounced");
            self.pauses.get_or_default(id.get()).fence(env, id, stale.port);
            self.look_up_at(env, new_home, id, None, false);
        }
    }
}

impl Pause {
    /// Only a renewal fences before its first bounce.
    pub(super) fn note_bounce(&self, env: &mut Env) {
        if self.fencing && self.bounced.is_empty() {
            env.note("a bounce while its route was being renewed");
        }
    }
}
