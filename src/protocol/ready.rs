//! The actors and tasks that have something to do, in the order they will run.

use super::Core;
use std::cell::RefCell;

/// Runs the actor or task with this index for about this many units of work, and returns how many.
pub type Runner = fn(&RefCell<Core>, u32, usize) -> usize;

/// Carries the code to run, so that the choice of it waits for no other memory.
#[derive(Clone, Copy)]
pub struct Ready {
    pub run: Runner,
    pub index: u32,
    pub is_task: bool,
}

/// A ring whose size is a power of two. `VecDeque` takes twice the instructions.
pub struct ReadyQueue {
    ring: Box<[Ready]>,
    head: usize,
    tail: usize,
}

impl Default for ReadyQueue {
    fn default() -> Self {
        let nothing = Ready { run: |_, _, _| 0, index: 0, is_task: false };
        Self { ring: Box::new([nothing; 16]), head: 0, tail: 0 }
    }
}

impl ReadyQueue {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.head == self.tail
    }

    /// The next to run, if no other waits.
    #[inline(always)]
    pub fn only(&self) -> Option<Ready> {
        let after_it = (self.head + 1) & (self.ring.len() - 1);
        self.ring.get(self.head).copied().filter(|_| after_it == self.tail)
    }

    /// The index that will run after `distance` others, if that many wait.
    #[inline(always)]
    pub fn ahead(&self, distance: usize) -> u32 {
        self.ring[(self.head + distance) & (self.ring.len() - 1)].index
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.tail.wrapping_sub(self.head) & (self.ring.len() - 1)
    }

    #[inline(always)]
    pub fn push(&mut self, ready: Ready) {
        self.ring[self.tail] = ready;
        self.tail = (self.tail + 1) & (self.ring.len() - 1);
        if self.tail == self.head {
            self.grow();
        }
    }

    #[cold]
    fn grow(&mut self) {
        self.ring.rotate_left(self.head);
        (self.head, self.tail) = (0, self.ring.len());
        self.ring = self.ring.repeat(2).into();
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<Ready> {
        let ready = *self.ring.get(self.head).filter(|_| !self.is_empty())?;
        self.head = (self.head + 1) & (self.ring.len() - 1);
        Some(ready)
    }

    pub fn forget_actors(&mut self) {
        let mut all = std::mem::take(self);
        std::iter::from_fn(|| all.pop())
            .filter(|ready| ready.is_task)
            .for_each(|task| self.push(task));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_survives_growth_at_any_point_of_the_ring() {
        let (mut queue, mut popped) = (ReadyQueue::default(), Vec::new());
        for index in 0..1000 {
            queue.push(Ready { run: |_, _, _| 0, index, is_task: false });
            popped.extend((index % 3 == 0).then(|| queue.pop().unwrap().index));
        }
        popped.extend(std::iter::from_fn(|| queue.pop()).map(|ready| ready.index));
        assert!(popped.into_iter().eq(0..1000));
    }
}
