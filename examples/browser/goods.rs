//! Gold and items.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Gold,
    Potions,
    Gems,
}

/// The counts are unsigned, so no client can give a debt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Goods(BTreeMap<Kind, u64>);

impl Goods {
    pub fn of_a_new_player() -> Self {
        Self([(Kind::Gold, 100), (Kind::Potions, 5), (Kind::Gems, 2)].into())
    }

    /// What is left, if there is enough of everything.
    pub fn without(&self, goods: &Self) -> Option<Self> {
        let mut rest = self.clone();
        for (&kind, &count) in &goods.0 {
            let held = rest.0.entry(kind).or_default();
            *held = held.checked_sub(count)?;
        }
        Some(rest)
    }

    /// Add only what was taken from somebody. All that exists is far too little to overflow.
    pub fn add(&mut self, goods: &Self) {
        for (&kind, &count) in &goods.0 {
            *self.0.entry(kind).or_default() += count;
        }
    }
}
