//! A ten-way tree of actors. Each starts its children, sends their sum to its parent, and stops.

use crate::{Reading, Trial};
use std::time::Instant;

pub const WAYS: u32 = 10;

/// The leaves under one actor.
#[derive(Clone, Copy)]
pub struct Leaves {
    pub first: u32,
    pub count: u32,
}

impl Leaves {
    /// The leaf's number, if this is one.
    pub fn number(self) -> Option<u64> {
        (self.count == 1).then_some(self.first.into())
    }

    pub fn children(self) -> impl Iterator<Item = Self> {
        let count = self.count / WAYS;
        (0..WAYS).map(move |nth| Self { first: self.first + nth * count, count })
    }
}

/// The sums that an actor has had from its children.
#[derive(Default)]
pub struct Total {
    sum: u64,
    parts: u32,
}

impl Total {
    /// Gives the total with the last part.
    pub fn add(&mut self, part: u64) -> Option<u64> {
        (self.sum, self.parts) = (self.sum + part, self.parts + 1);
        (self.parts == WAYS).then_some(self.sum)
    }
}

/// Actors a second, for one tree with [`Trial::size`] leaves. `grow` gives the root's sum.
pub fn measure(trial: &Trial, grow: impl FnOnce(Leaves) -> u64) -> Reading {
    let (leaves, began) = (u64::from(WAYS).pow(trial.size.ilog10()), Instant::now());
    let sum = grow(Leaves { first: 0, count: leaves as u32 });
    let rate = ((10 * leaves - 1) / 9) as f64 / began.elapsed().as_secs_f64();
    assert_eq!(sum, leaves * (leaves - 1) / 2, "a leaf was lost or counted twice");
    Reading::new(rate).and("each_ns", 1e9 / rate)
}
