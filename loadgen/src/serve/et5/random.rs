//! Keys and ids that a client cannot guess.

use super::messages::Outcome;
use waypost::gate::{Refusal, Status};

pub fn random() -> Outcome<i64> {
    let failed = |_| Refusal::new(Status::HandlerFailed, "the system's random source failed");
    getrandom::u64().map(u64::cast_signed).map_err(failed)
}
