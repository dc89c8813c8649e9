//! The queue from outside threads to one shard.

use super::Credit;
use crate::ActorId;
use crate::protocol::{Core, Parcel, Sent};
use crate::sync::{AtomicBool, AtomicUsize, SegQueue, fence};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

pub enum Command {
    /// A one-way message, which needs no allocation of its own. The hook is the dead-letter hook.
    Send { id: ActorId, parcel: Parcel, bytes: usize, admitted: Admitted, from_hook: bool },
    /// Any other request.
    Run(Box<dyn FnOnce(&mut Core) + Send>),
}

/// How an outside send is kept within bounds.
pub enum Admitted {
    /// It holds a credit until the window covers it.
    Ahead(Option<Credit>),
    /// Its sender waits, and learns through this what to wait for.
    Waiting(OnSent),
}

type OnSent = Box<dyn FnOnce(&mut Core, Sent) + Send>;

/// A `SegQueue` whose consumer never waits for a producer.
///
/// A producer claims its place and then fills it, and `pop` would wait at a place whose producer
/// was preempted in between. So the consumer notes the length, and pops that many only once every
/// push that had begun by then has ended. Pushes are counted in two epochs, so that a steady
/// stream of new ones cannot put that moment off for ever.
#[derive_where(Default)]
pub struct Inbox<T = Command> {
    queue: SegQueue<T>,
    pushing: [AtomicUsize; 2],
    epoch: AtomicUsize,
    closed: AtomicBool,
}

/// The consumer's side of the count.
#[derive(Default)]
pub struct Cursor {
    /// Items that are known to be whole.
    whole: usize,
    /// Items that will be, once the pushes of the earlier epoch have ended.
    claimed: usize,
}

impl<T> Inbox<T> {
    /// Hands the item back if the inbox is closed. Wake the shard afterwards.
    pub fn push(&self, item: T) -> Result<(), T> {
        let pushing = self.begin_push();
        let result = if self.closed.load(Relaxed) { Err(item) } else { Ok(item) };
        let result = result.map(|item| self.queue.push(item));
        pushing.fetch_sub(1, Release);
        result
    }

    fn begin_push(&self) -> &AtomicUsize {
        loop {
            let epoch = self.epoch.load(Relaxed);
            self.pushing[epoch].fetch_add(1, Relaxed);
            fence(SeqCst);
            if self.epoch.load(Relaxed) == epoch {
                return &self.pushing[epoch];
            }
            self.pushing[epoch].fetch_sub(1, Release);
        }
    }

    /// Whether `pop` would give an item. If a push holds that up, its ring is still to come.
    #[inline]
    pub fn is_ready(&self, cursor: &mut Cursor) -> bool {
        cursor.whole > 0 || (!self.queue.is_empty() && self.advance(cursor))
    }

    fn advance(&self, cursor: &mut Cursor) -> bool {
        if cursor.claimed == 0 {
            cursor.claimed = self.queue.len();
            self.epoch.fetch_xor(1, Relaxed);
            fence(SeqCst);
        }
        if self.pushing[self.epoch.load(Relaxed) ^ 1].load(Acquire) == 0 {
            cursor.whole = std::mem::take(&mut cursor.claimed);
        }
        cursor.whole > 0
    }

    #[inline]
    pub fn pop(&self, cursor: &mut Cursor) -> Option<T> {
        cursor.whole = self.is_ready(cursor).then(|| cursor.whole - 1)?;
        self.queue.pop()
    }

    pub fn len(&self) -> usize {
        self.queue.len()
    }

    /// Refuses all later pushes, and returns all that earlier ones left.
    pub fn close(&self) -> Vec<T> {
        self.closed.store(true, Relaxed);
        fence(SeqCst);
        while self.pushing.iter().any(|count| count.load(Acquire) > 0) {
            crate::sync::yield_now();
        }
        std::iter::from_fn(|| self.queue.pop()).collect()
    }
}

#[cfg(all(test, not(waypost_loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_producer_preempted_in_mid_push_does_not_hold_the_consumer() {
        let (inbox, mut cursor) = (Inbox::default(), Cursor::default());
        let preempted = inbox.begin_push();
        inbox.push(1).unwrap();
        assert_eq!(inbox.pop(&mut cursor), None);

        preempted.fetch_sub(1, Release);
        let later = inbox.begin_push();
        assert_eq!(inbox.pop(&mut cursor), Some(1), "a later push holds up nothing earlier");
        later.fetch_sub(1, Release);
    }

    #[test]
    fn a_closed_inbox_gives_everything_back() {
        let inbox = Inbox::default();
        inbox.push(1).unwrap();
        assert_eq!((inbox.close(), inbox.push(2)), (vec![1], Err(2)));
    }
}
