//! What each scenario asks of the players.

use std::time::Duration;

use clap::ValueEnum;
use serde::Serialize;

#[derive(Clone, Copy, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Scenario {
    /// Players stay where they are
    Forward,
    /// Players move between shards and nodes all the time
    Migrate,
    /// Requests chase players that have moved or quit
    Retry,
    /// Mostly forwarding, with steady moves and a few missing players
    Mixed,
}

impl Scenario {
    pub fn name(self) -> &'static str {
        match self {
            Self::Forward => "forward",
            Self::Migrate => "migrate",
            Self::Retry => "retry",
            Self::Mixed => "mixed",
        }
    }

    /// Other requests between two Moves of one player. The numbers are odd, so that a Move lands
    /// at every point of the cycle of Steps and Echoes in turn.
    pub fn requests_between_moves(self) -> Option<usize> {
        match self {
            Self::Forward => None,
            Self::Migrate => Some(31),
            Self::Retry => Some(63),
            Self::Mixed => Some(127),
        }
    }

    /// How often some player goes missing. Each return costs a new connection, so this goes by
    /// the clock: a faster server must not use up the client's ports.
    pub fn time_between_absences(self) -> Option<Duration> {
        match self {
            Self::Forward | Self::Migrate => None,
            Self::Retry => Some(Duration::from_millis(20)),
            Self::Mixed => Some(Duration::from_secs(1)),
        }
    }
}
