//! Backpressure: how much a sender may have unhandled, and who waits for that to shrink.

use super::Router;
use crate::protocol::data::Caller;
use crate::protocol::env::{Env, Event};
use crate::protocol::store::Key;
use crate::{ActorId, Error, Result};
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

impl Router {
    /// Tells `who` when the window covers that running total.
    pub fn wait_for_window(&mut self, env: &mut Env, id: ActorId, total: u32, who: WindowWaiter) {
        env.note("a wait for a window");
        self.waiters.get_or_default(id.get()).push_back((total, who));
    }

    /// Tells `waiter` when the window covers all that has been sent so far.
    pub fn wait_for_room(&mut self, env: &mut Env, id: ActorId, waiter: WindowWaiter) {
        let position = self.table.get(id.get()).map_or(0, |sender| sender.sent);
        self.wait_for_window(env, id, position, waiter);
    }

    /// Whether a message under `Limit::Backlog` would be admitted.
    pub fn check_backlog(&self, id: ActorId) -> Result {
        let unhandled = self.table.get(id.get()).map(|s| s.sent.wrapping_sub(s.handled));
        match unhandled.unwrap_or(0) < self.backlog {
            true => Ok(()),
            false => Err(Error::Overloaded("backlog")),
        }
    }

    /// Whether a message under `Limit::Window` would be admitted.
    pub fn has_window_room(&self, id: ActorId) -> bool {
        self.table.get(id.get()).is_none_or(|it| it.sent.wrapping_sub(it.handled) < self.window)
    }

    pub fn on_marked(&mut self, env: &mut Env, id: ActorId, total: u32) {
        // Answers from before and after a move take different links, so an older one may be last.
        if let Some(sender) = self.table.get_mut(id.get())
            && total.wrapping_sub(sender.handled) <= sender.sent.wrapping_sub(sender.handled)
        {
            sender.handled = total;
            self.release_waiters(env, id);
        }
    }

    /// Runs the callbacks among the waiters, whose senders are about to be forgotten.
    pub(super) fn return_credits(&mut self, env: &mut Env) {
        for id in self.waiters.ids() {
            for (_, waiter) in self.waiters.remove(id).unwrap_or_default() {
                if let WindowWaiter::Callback(callback) = waiter {
                    env.defer(callback);
                }
            }
        }
    }

    /// Lets go all whose turn has come, or all of them if the sender is gone.
    pub(super) fn release_waiters(&mut self, env: &mut Env, id: ActorId) {
        let Some(waiters) = self.waiters.get_mut(id.get()) else { return };
        let handled = self.table.get(id.get()).map(|sender| sender.handled);
        let window = self.window as i32;
        let covered = |(position, _): &&(u32, _)| {
            handled.is_none_or(|handled| (position.wrapping_sub(handled) as i32) < window)
        };
        let count = waiters.iter().take_while(covered).count();
        for (_, waiter) in waiters.drain(..count) {
            match waiter {
                WindowWaiter::Call(caller) => env.acknowledge(Some(caller), Ok(())),
                WindowWaiter::Session(key) => env.emit(Event::WindowOpened(key)),
                WindowWaiter::Callback(callback) => env.defer(callback),
            }
        }
        if waiters.is_empty() {
            self.waiters.remove(id.get());
        }
    }
}
