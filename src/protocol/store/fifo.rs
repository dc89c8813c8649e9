//! A queue in a ring whose size is a power of two. `VecDeque` takes twice the instructions, and
//! copies an item that this builds in its place.

pub struct Fifo<T> {
    /// At least one place is free, and a free place is `None`.
    ring: Box<[Option<T>]>,
    head: usize,
    tail: usize,
}

impl<T> Default for Fifo<T> {
    fn default() -> Self {
        Self { ring: Box::new([None]), head: 0, tail: 0 }
    }
}

impl<T> Fifo<T> {
    #[inline(always)]
    fn wrap(&self, index: usize) -> usize {
        index & self.ring.len().wrapping_sub(1)
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.head == self.tail
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.wrap(self.tail.wrapping_sub(self.head))
    }

    /// The item that has `distance` others before it, which must not exceed the length.
    #[inline(always)]
    pub fn ahead(&self, distance: usize) -> Option<&T> {
        self.ring.get(self.wrap(self.head + distance))?.as_ref()
    }

    #[inline(always)]
    pub fn ahead_mut(&mut self, distance: usize) -> Option<&mut T> {
        self.ring.get_mut(self.wrap(self.head + distance))?.as_mut()
    }

    #[inline(always)]
    pub fn push(&mut self, make: impl FnOnce() -> T) {
        let tail = self.tail;
        self.tail = self.wrap(tail + 1);
        // A free place is empty, so there is nothing to drop.
        std::mem::forget(self.ring[tail].replace(make()));
        if self.tail == self.head {
            self.grow();
        }
    }

    pub fn pop_last_if(&mut self, is_meant: impl FnOnce(&T) -> bool) -> Option<T> {
        let last = self.wrap(self.tail.wrapping_sub(1));
        self.ring[last].take_if(|item| is_meant(item)).inspect(|_| self.tail = last)
    }

    /// Moves the last item to the front, if `is_meant`.
    pub fn advance_last(&mut self, is_meant: impl FnOnce(&T) -> bool) {
        let (last, first) =
            (self.wrap(self.tail.wrapping_sub(1)), self.wrap(self.head.wrapping_sub(1)));
        if self.ring[last].as_ref().is_some_and(is_meant) {
            self.ring.swap(first, last);
            (self.head, self.tail) = (first, last);
        }
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self) {
        let mut ring = std::mem::take(&mut self.ring).into_vec();
        ring.rotate_left(self.head);
        (self.head, self.tail) = (0, ring.len());
        ring.resize_with(2 * ring.len(), || None);
        self.ring = ring.into();
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<T> {
        if self.is_empty() {
            return None;
        }
        let head = self.head;
        self.head = self.wrap(head + 1);
        self.ring[head].take()
    }

    /// Takes items for as long as it is asked.
    #[inline(always)]
    pub fn drain(&mut self) -> impl Iterator<Item = T> {
        std::iter::from_fn(|| self.pop())
    }

    /// Has an empty queue start again at its first place, which is still in the cache.
    #[inline(always)]
    pub fn rewind(&mut self) {
        if self.is_empty() {
            (self.head, self.tail) = (0, 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_item_can_go_first() {
        for len in 0..9 {
            let mut queue = Fifo::default();
            (0..len).for_each(|number| queue.push(|| number));
            queue.advance_last(|_| false);
            queue.advance_last(|_| true);
            assert!(queue.drain().eq((0..len).map(|nth| (nth + len - 1) % len)));
        }
    }

    #[test]
    fn order_survives_growth_at_any_point_of_the_ring() {
        let (mut queue, mut popped) = (Fifo::default(), Vec::new());
        for number in 0..1000 {
            queue.push(|| number);
            assert_eq!(queue.ahead(queue.len() - 1), Some(&number));
            popped.extend((number % 3 == 0).then(|| queue.pop().unwrap()));
            queue.rewind();
        }
        popped.extend(queue.drain());
        assert!(popped.into_iter().eq(0..1000) && queue.is_empty());
    }
}
