//! Ids that never repeat, made without asking any other node.
//!
//! An id is a tick of the wall clock and a lane. A process counts up from the tick at which it began, and
//! never passes the present, so a later process begins above it. Processes that run together have different lanes.

use super::Clock;
use crate::protocol::{LeaseState, MemberId};
use crate::{ActorId, Error};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

/// The 50 bits of ticks last until the year 2112.
const TICK_NS: u64 = 4_000;
const LANES: u64 = 1 << 12;
const NO_LANE: u64 = LANES;

pub struct FreshIds {
    /// The tick at the engine's time 0.
    first: u64,
    next: AtomicU64,
    lane: AtomicU64,
}

impl FreshIds {
    /// `random` picks the lane of a lone engine.
    pub fn new(clock: &Clock, random: u64) -> Self {
        let tick = clock.wall_time() as u64 * 1000 / TICK_NS;
        let first = tick.saturating_sub(clock.now() / TICK_NS);
        Self { first, next: tick.into(), lane: (crate::id::mix(random) % LANES).into() }
    }

    fn present(&self, clock: &Clock) -> u64 {
        self.first + clock.now() / TICK_NS
    }

    /// Members are numbered in a row, so two share a lane only if 4,096 have joined in the older one's life.
    pub fn on_lease(&self, clock: &Clock, lease: &LeaseState) {
        let Some(own) = lease.ticket.map(|ticket| ticket.member) else { return };
        let lane_of = |member: MemberId| lease.view.cluster.wrapping_add(member.into()) % LANES;
        let is_taken =
            lease.view.members.range(..own).any(|(&older, _)| lane_of(older) == lane_of(own));
        let lane = if is_taken { NO_LANE } else { lane_of(own) };
        if self.lane.load(SeqCst) != lane {
            // Another process may have had that lane until now.
            self.next.fetch_max(self.present(clock), SeqCst);
            self.lane.store(lane, SeqCst);
        }
    }

    pub fn next(&self, clock: &Clock) -> Result<ActorId, Error> {
        let lane = self.lane.load(SeqCst);
        if lane == NO_LANE {
            return Err(Error::Unavailable("an older node makes the same ids; restart this one"));
        }
        let tick = self.next.fetch_add(1, SeqCst);
        while matches!(clock, Clock::Real(_)) && self.present(clock) <= tick {
            std::hint::spin_loop();
        }
        Ok(ActorId::new(ActorId::FRESH.start + tick * LANES + lane))
    }
}
