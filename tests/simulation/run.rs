//! One seed, from the first spawn to the last empty table.

use crate::checks;
use crate::dice::{self, below, one_in};
use crate::journal::{self, Journal};
use crate::plan::{Ending, Plan};
use crate::scheduler::Scheduler;
use crate::workload::{self, Clients};
use futures_util::FutureExt;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use waypost::simulation::Simulation;
use waypost::{Pending, Tables};

/// Far more than any sound run takes. Those can be long: with a window of 1, each frame for a missing
/// id waits out all of its own retries, while senders are swept every 2 ms.
const MAX_STEPS: u64 = 500_000;

/// How often each thing happened, over any number of runs.
pub type Totals = BTreeMap<&'static str, u64>;

pub fn run(seed: u64, tracing: bool, totals: &mut Totals) -> Journal {
    journal::open(tracing);
    dice::seed(seed);
    let plan = Plan::draw();
    trace!("{plan:?}");
    checks::begin(&plan);
    let sim = Simulation::new(workload::builder(&plan), seed).expect("the plan is valid");
    workload::begin(&plan, sim.handle());
    let scheduler = Scheduler::new(plan.config.shards, plan.faults);
    let clients = Clients::new(&plan);
    let mut run = Run { sim, scheduler, clients, plan, steps: 0 };
    // The journal has recorded any panic.
    catch_unwind(AssertUnwindSafe(|| run.play())).ok();
    let journal = journal::close();
    if journal.violation.is_none() {
        run.sim.count_rare_events(totals);
        let counters = run.sim.counters();
        for (name, count) in
            [("(steps)", run.steps), ("(messages)", counters.handled), ("(moves)", counters.moves)]
        {
            *totals.entry(name).or_default() += count;
        }
    }
    workload::end();
    journal
}

struct Run {
    sim: Simulation,
    scheduler: Scheduler,
    clients: Clients,
    plan: Plan,
    steps: u64,
}

impl Run {
    fn play(&mut self) {
        let left = if self.plan.ending == Ending::Drain { 0 } else { below(self.plan.fuel) };
        while workload::fuel() > left && self.is_sound() {
            self.step_under_faults();
        }
        match self.plan.ending {
            Ending::Drain => self.drain(),
            Ending::Shutdown | Ending::Deadline => self.shut_down(),
        }
        checks::with(|ledger| ledger.check_accounts(&self.sim.counters()));
    }

    fn is_sound(&mut self) -> bool {
        self.steps += 1;
        ensure!(self.steps < MAX_STEPS, "the run does not end: {:?}", self.tables());
        !journal::has_failed()
    }

    fn step_under_faults(&mut self) {
        if !one_in(self.plan.pace + 1) && self.scheduler.step(&mut self.sim) {
            self.clients.interrupt_moves(&mut self.sim);
            return self.note_clients();
        }
        workload::poll_outside();
        if one_in(8) {
            self.sim.run_blocking_job();
        }
        if self.plan.clients == 0 || one_in(if self.plan.calm_clients { 12 } else { 3 }) {
            workload::act_outside();
        } else {
            self.clients.step(&mut self.sim);
            self.note_clients();
        }
    }

    fn note_clients(&mut self) {
        self.clients
            .take_touched()
            .into_iter()
            .for_each(|at| self.scheduler.stepped(&self.sim, at));
    }

    /// With no faults and obliging users, runs until `done` holds at a moment when nothing can run.
    fn settle(&mut self, goal: &str, mut done: impl FnMut(&mut Self) -> bool) {
        while self.is_sound() {
            if self.scheduler.step(&mut self.sim) || workload::poll_outside() {
                continue;
            }
            let served = self.clients.catch_up(&mut self.sim);
            self.note_clients();
            if served || workload::let_go_outside() {
                continue;
            } else if done(self) {
                return;
            }
            let waited = self.scheduler.wait(&mut self.sim);
            ensure!(waited, "nothing more can happen, before {goal}: {:?}", self.tables());
        }
    }

    fn tables(&self) -> Vec<Tables> {
        (0..self.plan.config.shards).map(|shard| self.sim.tables(shard)).collect()
    }

    fn is_at_rest(&mut self) -> bool {
        let idle = |t: Tables| {
            t.senders + t.waits + t.queued + t.calls + t.tasks + t.locks + t.detached_sessions == 0
        };
        checks::with(|ledger| ledger.expects_nothing())
            && (0..self.plan.config.shards).all(|shard| idle(self.sim.tables(shard)))
    }

    fn drain(&mut self) {
        self.scheduler.stop_faults();
        self.settle("all is handled", Self::is_at_rest);
        checks::with(|ledger| ledger.check_rest(&self.tables()));

        trace!("the clients leave and the actors are stopped");
        self.clients.leave(&mut self.sim);
        self.note_clients();
        self.settle("the sessions are forgotten", Self::is_at_rest);
        checks::with(|ledger| ledger.check_rest(&self.tables()));
        // One at a time and from rest, so that even the tightest limits admit the stop.
        while let Some(id) = checks::with(|ledger| ledger.any_living())
            && self.is_sound()
        {
            workload::stop(id);
            self.settle("an actor stops", Self::is_at_rest);
        }
        self.settle("every table is empty", |run| {
            run.tables().iter().all(|tables| *tables == Tables::default())
        });
    }

    fn shut_down(&mut self) {
        checks::with(|ledger| ledger.shutting_down = true);
        for phase in 0..Simulation::SHUTDOWN_PHASES {
            trace!("shutdown phase {phase}");
            let mut shards = self.sim.begin_shutdown_phase(phase);
            let mut is_over = || {
                shards.retain_mut(|shard: &mut Pending<()>| shard.now_or_never().is_none());
                shards.is_empty()
            };
            for _ in 0..below(100) {
                if self.is_sound() && !is_over() {
                    self.step_under_faults();
                }
            }
            if self.plan.ending == Ending::Shutdown && !is_over() {
                self.scheduler.stop_faults();
                self.settle("the phase ends", |_| is_over());
            }
        }
        trace!("the shards end");
        workload::empty_tank();
        let result = self.sim.finish();
        while workload::let_go_outside() | workload::poll_outside() | self.sim.run_blocking_job() {}
        if self.plan.ending == Ending::Shutdown {
            let unstopped = checks::with(|ledger| ledger.any_living());
            ensure!(unstopped.is_none(), "left: {unstopped:?}; the result: {result:?}");
        }
        checks::with(|ledger| ledger.check_shutdown(&result, self.plan.ending == Ending::Shutdown));
    }
}
