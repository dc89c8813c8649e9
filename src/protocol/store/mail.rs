//! Many FIFO queues in one pool of nodes. An empty queue is eight bytes and owns no memory.

use super::chunks::Chunks;

const NONE: u32 = u32::MAX;

pub struct Queue {
    head: u32,
    tail: u32,
}

impl Queue {
    pub const EMPTY: Self = Self { head: NONE, tail: NONE };

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.head == NONE
    }
}

#[repr(align(64))]
struct QueueNode<T> {
    item: Option<T>,
    next: u32,
}

pub struct QueuePool<T> {
    nodes: Chunks<QueueNode<T>>,
    /// Last freed, first used: that node is still in the cache.
    free: u32,
    len: usize,
}

impl<T> Default for QueuePool<T> {
    fn default() -> Self {
        Self { nodes: Chunks::default(), free: NONE, len: 0 }
    }
}

impl<T> QueuePool<T> {
    /// Makes the item only once its place is known, so that it is written just once.
    #[inline(always)]
    pub fn push(&mut self, queue: &mut Queue, make: impl FnOnce() -> T) -> &T {
        let index = self.next_free();
        match queue.is_empty() {
            true => queue.head = index,
            false => self.nodes[queue.tail].next = index,
        }
        queue.tail = index;
        self.fill(index, NONE, make)
    }

    pub fn push_front(&mut self, queue: &mut Queue, item: T) {
        let index = self.next_free();
        if queue.is_empty() {
            queue.tail = index;
        }
        self.fill(index, std::mem::replace(&mut queue.head, index), || item);
    }

    #[inline(always)]
    fn next_free(&mut self) -> u32 {
        if self.free == NONE {
            self.free =
                self.nodes.grow(|next| QueueNode { item: None, next: next.unwrap_or(NONE) });
        }
        self.free
    }

    #[inline(always)]
    fn fill(&mut self, index: u32, next: u32, make: impl FnOnce() -> T) -> &T {
        let node = &mut self.nodes[index];
        self.free = std::mem::replace(&mut node.next, next);
        self.len += 1;
        // A free node is empty, so there is nothing to drop.
        std::mem::forget(node.item.replace(make()));
        node.item.as_ref().expect("it was just filled")
    }

    #[inline(always)]
    pub fn front(&self, queue: &Queue) -> Option<&T> {
        self.nodes.get(queue.head)?.item.as_ref()
    }

    #[inline(always)]
    pub fn prefetch(&self, queue: &Queue) {
        self.nodes.get(queue.head).map(super::prefetch);
    }

    #[inline(always)]
    pub fn pop(&mut self, queue: &mut Queue) -> Option<T> {
        let index = queue.head;
        let node = self.nodes.get_mut(index)?;
        queue.head = std::mem::replace(&mut node.next, self.free);
        self.free = index;
        self.len -= 1;
        node.item.take()
    }

    pub fn drain(&mut self, queue: &mut Queue) -> Vec<T> {
        std::iter::from_fn(|| self.pop(queue)).collect()
    }

    pub fn iter<'a>(&'a self, queue: &Queue) -> impl Iterator<Item = &'a T> + use<'a, T> {
        std::iter::successors(self.nodes.get(queue.head), |at| self.nodes.get(at.next))
            .filter_map(|node| node.item.as_ref())
    }

    /// Items in all queues.
    pub fn len(&self) -> usize {
        self.len
    }
}
