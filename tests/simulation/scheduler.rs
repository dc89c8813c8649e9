//! Which shard, link or deadline goes next. It knows nothing of the workload.

use crate::dice::{below, delay, one_in, pick};
use crate::plan::Faults;
use crate::{checks, journal};
use std::time::Duration;
use waypost::simulation::Simulation;

pub struct Scheduler {
    /// `None` once they have stopped.
    faults: Option<Faults>,
    /// Shards that may have packets to flush.
    unflushed: Vec<bool>,
    stalled: Option<usize>,
    /// Links that deliver nothing for now. Several share each bit.
    slow_links: u64,
}

impl Scheduler {
    pub fn new(shards: usize, faults: Faults) -> Self {
        Self { faults: Some(faults), unflushed: vec![false; shards], stalled: None, slow_links: 0 }
    }

    pub fn stop_faults(&mut self) {
        trace!("the faults stop");
        (self.faults, self.stalled, self.slow_links) = (None, None, 0);
    }

    /// Notes that a shard has just done something, for the scheduler or for a client.
    pub fn stepped(&mut self, sim: &Simulation, shard: usize) {
        self.unflushed[shard] = true;
        checks::with(|ledger| ledger.check_limits(shard, &sim.tables(shard)));
        checks::with(|ledger| ledger.end_step(shard));
    }

    /// Takes one step. Returns false if nothing can run at this time.
    pub fn step(&mut self, sim: &mut Simulation) -> bool {
        if let Some(faults) = self.faults {
            if one_in(40) {
                self.change_faults(faults);
            }
            if one_in(faults.clock_odds) {
                self.jump(sim);
            }
        }
        let progress = match one_in(2) {
            true => self.step_link(sim) || self.step_shard(sim),
            false => self.step_shard(sim) || self.step_link(sim),
        };
        progress || sim.run_blocking_job()
    }

    /// Lets time pass to the next deadline of any shard. Returns false if there is none.
    pub fn wait(&mut self, sim: &mut Simulation) -> bool {
        let alarms = (0..self.unflushed.len()).filter_map(|at| Some((sim.next_alarm(at)?, at)));
        let Some((due, shard)) = alarms.min() else { return false };
        advance(sim, due.saturating_sub(sim.now()));
        self.fire_alarms(sim, shard);
        true
    }

    fn change_faults(&mut self, faults: Faults) {
        self.stalled = (faults.stalls && one_in(2)).then(|| below(self.unflushed.len()));
        let slow = if faults.slow_links { pick(&[0, 12, 24]) } else { 0 };
        self.slow_links = (0..slow).fold(0, |links, _| links | 1 << below(64));
        if faults.stalls || faults.slow_links {
            trace!("stalled shard: {:?}; slow links: {:#x}", self.stalled, self.slow_links);
        }
    }

    /// Only some shards notice at once, so the others meet their deadlines late.
    fn jump(&mut self, sim: &mut Simulation) {
        advance(sim, delay() / pick(&[1, 4]));
        for shard in 0..self.unflushed.len() {
            let due = sim.next_alarm(shard).is_some_and(|due| due <= sim.now());
            if due && self.stalled != Some(shard) && !one_in(3) {
                self.fire_alarms(sim, shard);
            }
        }
    }

    fn fire_alarms(&mut self, sim: &mut Simulation, shard: usize) {
        trace!("shard {shard} meets its deadlines");
        sim.fire_alarms(shard);
        self.stepped(sim, shard);
    }

    fn step_link(&mut self, sim: &mut Simulation) -> bool {
        let open = |&(from, to): &(usize, usize)| {
            self.stalled != Some(to) && self.slow_links >> ((from * 7 + to) % 64) & 1 == 0
        };
        let busy = sim.busy_links();
        let link = busy[below(busy.len().max(1))..].iter().chain(&*busy).copied().find(open);
        drop(busy);
        let Some((from, to)) = link else { return false };
        for _ in 0..pick(&[1, 1, 2, 16]) {
            match sim.peek(from, to) {
                Some(packet) => trace!("link {from} -> {to}: {packet:?}"),
                None => break,
            }
            sim.deliver(from, to);
        }
        self.stepped(sim, to);
        true
    }

    fn step_shard(&mut self, sim: &mut Simulation) -> bool {
        let (shards, first) = (self.unflushed.len(), below(self.unflushed.len()));
        let awake =
            |&at: &usize| self.stalled != Some(at) && (self.unflushed[at] || sim.has_work(at));
        let Some(shard) = (first..shards).chain(0..first).find(awake) else { return false };
        if !one_in(4) {
            sim.take_commands(shard, pick(&[1, 64]));
        }
        if !one_in(4) {
            sim.run(shard, pick(&[1, 1, 3, 64]));
        }
        self.stepped(sim, shard);
        if !one_in(4) {
            let capacity = self.faults.map_or(usize::MAX, |faults| faults.link_capacity);
            self.unflushed[shard] = sim.flush(shard, capacity) > 0;
        }
        true
    }
}

fn advance(sim: &mut Simulation, by: Duration) {
    sim.advance(by);
    journal::set_now(sim.now());
}
