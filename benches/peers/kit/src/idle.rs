//! Memory for each actor that waits.

use crate::usage::resident_bytes;
use crate::{Reading, Trial};

/// `spawn` starts [`Trial::size`] actors on a runtime that is already up. `census` calls each.
pub fn measure(trial: &Trial, spawn: impl FnOnce(), census: impl FnOnce() -> u64) -> Reading {
    let before = resident_bytes();
    let each = || (resident_bytes() - before) / trial.size as f64;
    spawn();
    let idle = each();
    assert_eq!(census(), 0);
    Reading::new(idle).and("after_a_call_bytes", each()).and("actors", trial.size as f64)
}
