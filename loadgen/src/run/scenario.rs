//! What each scenario asks of the players.

use std::time::Duration;

use clap::ValueEnum;
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize)]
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
    /// Connections break in mid-stream and resume, and players log in afresh
    Churn,
    /// Servers are killed under load, and no answered Step may be lost; needs --store
    Crash,
}

/// What befalls one player.
#[derive(Clone, Copy)]
pub enum Mishap {
    /// It quits, and its session goes on sending to it.
    Missing(Absence),
    /// Its connection is lost in mid-stream, and it resumes on another.
    Disconnected(OldSocket),
}

/// How the wait for a missing player ends.
#[derive(Clone, Copy)]
pub enum Absence {
    UntilNotFound,
    UntilLogin,
}

#[derive(Clone, Copy, PartialEq)]
pub enum OldSocket {
    Closed,
    LeftOpen,
}

impl Scenario {
    pub fn name(self) -> &'static str {
        match self {
            Self::Forward => "forward",
            Self::Migrate => "migrate",
            Self::Retry => "retry",
            Self::Mixed => "mixed",
            Self::Churn => "churn",
            Self::Crash => "crash",
        }
    }

    /// Other requests between two Moves of one player. The numbers are odd, so that a Move lands
    /// at every point of the cycle of Steps and Echoes in turn.
    pub fn requests_between_moves(self) -> Option<usize> {
        match self {
            Self::Forward => None,
            Self::Migrate => Some(31),
            Self::Retry | Self::Crash => Some(63),
            Self::Mixed | Self::Churn => Some(127),
        }
    }

    /// How often some player has a mishap, and the kinds that come in turn. Each costs a new
    /// connection, so this goes by the clock: a faster server must not use up the client's ports.
    pub fn mishaps(self) -> Option<(Duration, &'static [Mishap])> {
        use Mishap::{Disconnected, Missing};
        const ABSENCES: &[Mishap] =
            &[Missing(Absence::UntilNotFound), Missing(Absence::UntilLogin)];
        const CHURN: &[Mishap] = &[
            Disconnected(OldSocket::Closed),
            Disconnected(OldSocket::LeftOpen),
            Missing(Absence::UntilLogin),
            Disconnected(OldSocket::Closed),
        ];
        match self {
            Self::Forward | Self::Migrate | Self::Crash => None,
            Self::Retry => Some((Duration::from_millis(20), ABSENCES)),
            Self::Mixed => Some((Duration::from_secs(1), ABSENCES)),
            Self::Churn => Some((Duration::from_millis(5), CHURN)),
        }
    }
}
