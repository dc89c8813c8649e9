//! Backpressure: how much a sender may have unhandled, and who waits for that to shrink.

use crate::ActorId;
use crate::protocol::{Caller, Core, Key, Packet, Port};
use smallvec::SmallVec;
use std::collections::VecDeque;

/// How full a sender may be and still admit a message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Limit {
    Window,
    Backlog,
    /// The caller has a bound of its own.
    None,
}

/// How many messages of a window `bytes` count as.
#[inline(always)]
pub fn window_cost(bytes: usize, unit_bytes: usize, backlog: u32) -> u32 {
    if bytes <= unit_bytes { 1 } else { bytes.div_ceil(unit_bytes).min(backlog as usize) as u32 }
}

pub enum WindowWaiter {
    Call(Caller),
    Session(Key),
    Callback(Box<dyn FnOnce()>),
}

/// Each with the place in the running total that it waits for the window to reach.
pub(super) type Waiters = VecDeque<(u32, WindowWaiter)>;

impl Core {
    /// Tells `waiter` when the window covers `position`.
    pub fn wait_for_window(&mut self, id: ActorId, position: u32, waiter: WindowWaiter) {
        self.note("a wait for a window");
        self.senders.waiters.get_or_default(id.get()).push_back((position, waiter));
    }

    /// Tells `waiter` when the window covers all that has been sent so far.
    pub(in crate::protocol) fn wait_for_room(&mut self, id: ActorId, waiter: WindowWaiter) {
        let position = self.senders.table.get(id.get()).map_or(0, |sender| sender.sent);
        self.wait_for_window(id, position, waiter);
    }

    /// Whether a message under `Limit::Backlog` would be admitted.
    pub(in crate::protocol) fn check_backlog(&self, id: ActorId) -> Result<(), crate::Error> {
        let unhandled = self.senders.table.get(id.get()).map(|s| s.sent.wrapping_sub(s.handled));
        match unhandled.unwrap_or(0) < self.senders.backlog {
            true => Ok(()),
            false => Err(crate::Error::Overloaded("backlog")),
        }
    }

    pub(in crate::protocol) fn answer_marker(&mut self, id: ActorId, origin: Port, total: u32) {
        self.post(origin, Packet::Marked { id, total });
    }

    pub(in crate::protocol) fn on_marked(&mut self, id: ActorId, total: u32) {
        // Answers from before and after a move take different links, so an older one may be last.
        if let Some(sender) = self.senders.table.get_mut(id.get())
            && total.wrapping_sub(sender.handled) <= sender.sent.wrapping_sub(sender.handled)
        {
            sender.handled = total;
            self.release_waiters(id);
        }
    }

    /// Runs the callbacks among the waiters, whose senders are about to be forgotten.
    pub(super) fn return_credits(&mut self) {
        for id in self.senders.waiters.ids() {
            for (_, waiter) in self.senders.waiters.remove(id).unwrap_or_default() {
                if let WindowWaiter::Callback(callback) = waiter {
                    self.defer(callback);
                }
            }
        }
    }

    /// Lets go all whose turn has come, or all of them if the sender is gone.
    pub(super) fn release_waiters(&mut self, id: ActorId) {
        let Some(waiters) = self.senders.waiters.get_mut(id.get()) else { return };
        let handled = self.senders.table.get(id.get()).map(|sender| sender.handled);
        let window = self.senders.window as i32;
        let covered = |(position, _): &&(u32, _)| {
            handled.is_none_or(|handled| (position.wrapping_sub(handled) as i32) < window)
        };
        let count = waiters.iter().take_while(covered).count();
        // The queue is settled first, since a session that is let go may join it again at once.
        let released: SmallVec<[_; 4]> = waiters.drain(..count).collect();
        if waiters.is_empty() {
            self.senders.waiters.remove(id.get());
        }
        for (_, waiter) in released {
            match waiter {
                WindowWaiter::Call(caller) => self.acknowledge(Some(caller), Ok(())),
                WindowWaiter::Session(key) => self.on_session_window(key),
                WindowWaiter::Callback(callback) => self.defer(callback),
            }
        }
    }
}
