//! Many FIFO queues in one pool of nodes. An empty queue is eight bytes and owns no memory.

use super::places::{NONE, Places, Reusable};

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

impl<T> Reusable for QueueNode<T> {
    fn vacant(_: u32, next: u32) -> Self {
        Self { item: None, next }
    }

    fn generation(&self) -> u32 {
        1
    }

    #[inline(always)]
    fn link(&mut self) -> &mut u32 {
        &mut self.next
    }
}

#[derive_where(Default)]
pub struct QueuePool<T> {
    nodes: Places<QueueNode<T>>,
    len: usize,
}

impl<T> QueuePool<T> {
    /// Makes the item only once its place is known, so that it is written just once.
    #[inline(always)]
    pub fn push(&mut self, queue: &mut Queue, make: impl FnOnce() -> T) {
        let index = self.fill(NONE, make);
        match queue.is_empty() {
            true => queue.head = index,
            false => self.nodes[queue.tail].next = index,
        }
        queue.tail = index;
    }

    pub fn push_front(&mut self, queue: &mut Queue, item: T) {
        let index = self.fill(queue.head, || item);
        if queue.is_empty() {
            queue.tail = index;
        }
        queue.head = index;
    }

    #[inline(always)]
    fn fill(&mut self, next: u32, make: impl FnOnce() -> T) -> u32 {
        let (index, node) = self.nodes.take();
        node.next = next;
        self.len += 1;
        // A free node is empty, so there is nothing to drop.
        std::mem::forget(node.item.replace(make()));
        index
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
        queue.head = self.nodes.get(index)?.next;
        self.len -= 1;
        self.nodes.release(index).item.take()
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
