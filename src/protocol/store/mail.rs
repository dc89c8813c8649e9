//! Many FIFO queues in one pool of nodes. An empty queue is eight bytes and owns no memory.

const NONE: u32 = u32::MAX;

pub struct Queue {
    head: u32,
    tail: u32,
}

impl Queue {
    pub const EMPTY: Self = Self { head: NONE, tail: NONE };

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.head == NONE
    }
}

struct Node<T> {
    item: Option<T>,
    next: u32,
}

pub struct QueuePool<T> {
    nodes: Vec<Node<T>>,
    /// Last freed, first used: that node is still in the cache.
    free: u32,
    len: usize,
}

impl<T> Default for QueuePool<T> {
    fn default() -> Self {
        Self { nodes: Vec::new(), free: NONE, len: 0 }
    }
}

impl<T> QueuePool<T> {
    #[inline(always)]
    pub fn push(&mut self, queue: &mut Queue, item: T) {
        if self.free == NONE {
            self.grow();
        }
        let index = self.free;
        let node = &mut self.nodes[index as usize];
        self.free = node.next;
        node.next = NONE;
        // A free node is empty, so there is nothing to drop.
        std::mem::forget(node.item.replace(item));
        if queue.is_empty() {
            queue.head = index;
        } else {
            self.nodes[queue.tail as usize].next = index;
        }
        queue.tail = index;
        self.len += 1;
    }

    #[cold]
    fn grow(&mut self) {
        self.free = self.nodes.len() as u32;
        self.nodes.push(Node { item: None, next: NONE });
    }

    #[inline(always)]
    pub fn pop(&mut self, queue: &mut Queue) -> Option<T> {
        let index = queue.head;
        let node = self.nodes.get_mut(index as usize)?;
        queue.head = node.next;
        node.next = self.free;
        self.free = index;
        self.len -= 1;
        node.item.take()
    }

    pub fn drain(&mut self, queue: &mut Queue) -> Vec<T> {
        std::iter::from_fn(|| self.pop(queue)).collect()
    }

    pub fn iter<'a>(&'a self, queue: &Queue) -> impl Iterator<Item = &'a T> + use<'a, T> {
        let node = |index: u32| self.nodes.get(index as usize);
        std::iter::successors(node(queue.head), move |at| node(at.next))
            .filter_map(|node| node.item.as_ref())
    }

    /// Items in all queues.
    pub fn len(&self) -> usize {
        self.len
    }
}
