//! One seed, from the first join to the last empty table.

use super::model;
use super::operator::Operator;
use super::plan::{Ending, Plan};
use super::workload::{self, Action, Clients};
use crate::dice::{self, below, one_in, pick};
use crate::journal::{self, Journal};
use crate::run::Totals;
use crate::workload::take_frame;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;
use waypost::Tables;
use waypost::simulation::{Conditions, Network, Observation};

/// Far more than any sound run takes.
const MAX_STEPS: u64 = 2_000_000;
/// For anything to end once the faults have, and the backoffs before restarts.
const MAX_SETTLING: Duration = Duration::from_secs(8);
/// For a node without a lease, whose drain and hooks each wait in vain.
const MAX_SHUTDOWN: Duration = Duration::from_secs(60);
/// Between two looks at whether things have settled.
const GLANCE: Duration = Duration::from_millis(4);

pub fn run(seed: u64, tracing: bool, totals: &mut Totals) -> Journal {
    run_with(seed, tracing, totals, |_| ())
}

pub fn run_with(
    seed: u64,
    tracing: bool,
    totals: &mut Totals,
    adjust: impl FnOnce(&mut Plan),
) -> Journal {
    journal::open(tracing);
    dice::seed(seed);
    let mut plan = Plan::draw();
    adjust(&mut plan);
    trace!("{plan:?}");
    model::begin(&plan);
    workload::begin(&plan);
    let mut network = Network::new(seed, Conditions::FAIR, observe, tracing);
    network.offloads_all = seed % 4 == 3;
    let operator = Operator::new(&mut network, &plan);
    let mut run = Run { network, operator, clients: Clients::default(), plan, steps: 0 };
    // The journal has recorded any panic.
    catch_unwind(AssertUnwindSafe(|| run.play())).ok();
    let journal = journal::close();
    if journal.violation.is_none() {
        run.network.count_rare_events(totals);
        *totals.entry("(steps)").or_default() += run.steps;
        model::with(|model| model.add_figures(totals));
    }
    journal
}

fn observe(now: Duration, news: Observation) {
    journal::set_now(now);
    match news {
        Observation::Turn => {}
        Observation::Step(line) => trace!("{line}"),
        Observation::OutputWithoutLease(process) => {
            ensure!(false, "{process:?} wrote after its lease")
        }
        Observation::BadInput(process, cause) => {
            ensure!(false, "{process:?} refused a peer: {cause}")
        }
        Observation::LeaseLost(process) => model::with(|model| model.lost_lease(process)),
        Observation::FramesWithoutLease(process, bytes) => {
            let mut bytes = bytes.to_vec();
            while let Some(frame) = take_frame(&mut bytes) {
                let is_own = workload::is_the_gates_own(&frame);
                ensure!(is_own, "{process:?} wrote {frame:?} after its lease");
            }
        }
        Observation::IdTaken(id) => model::with(|model| model.id_taken(id.get())),
        Observation::ActorLost(process, id) => {
            model::with(|model| model.reported_lost(process, id.get()))
        }
        Observation::CutOff(process) => model::with(|model| model.cut_off(process)),
        Observation::ShutdownOverdue(process) => {
            model::with(|model| model.shutdown_stalled(process))
        }
        Observation::Exited(process, result) => {
            model::with(|model| model.shut_down(process, result))
        }
    }
}

struct Run {
    network: Network,
    operator: Operator,
    clients: Clients,
    plan: Plan,
    steps: u64,
}

impl Run {
    fn play(&mut self) {
        self.settle("the nodes join", |run| run.operator.all_know_each_other(&run.network));
        self.network.set_conditions(self.plan.conditions);
        for id in self.plan.activated..self.plan.ids {
            let process = pick(&self.operator.seats).process;
            self.network
                .outside(process, |engine| workload::act_outside(engine, Action::Spawn, id));
        }
        while workload::has_fuel() && !journal::has_failed() {
            let longest = if one_in(40) { self.plan.lease } else { self.plan.pace };
            self.pass(longest * below(100) as u32 / 100);
            self.stir();
        }
        if let Ending::DirectoryStops { goodbye } = self.plan.ending {
            return self.outlive_the_directory(goodbye);
        }
        self.heal();
        self.probe();
        self.wind_up();
    }

    fn outlive_the_directory(&mut self, goodbye: bool) {
        self.settle("the directory is open", |run| {
            run.network.directory_is_open() && run.network.directory_is_known()
        });
        let (lease, mut seats) = (self.plan.lease, self.operator.running());
        // So that moves are often under way.
        if let Some(seat) = seats.last().filter(|seat| self.network.has_joined(seat.process)) {
            self.operator.shut_down(&mut self.network, seat.process);
            self.pass(self.plan.config.linger + GLANCE * below(100) as u32 / 50);
        }
        let calm =
            self.network.disturbed_until() == Duration::ZERO && !self.network.has_pause_ahead();
        // Such a link can keep a move open until the leases end.
        let Conditions { link_rate, cut_odds, latency, .. } = self.plan.conditions;
        // With so short a deadline, the source may learn of a win that the goodbye hides from the winner.
        let unsteady =
            link_rate > 0 || cut_odds > 0 || self.plan.config.move_timeout <= 8 * latency;
        model::with(|model| model.directory_stops(goodbye && calm, unsteady));
        self.network.stop_directory(goodbye);
        while !seats.is_empty() {
            self.pass(pick(&[Duration::ZERO, GLANCE, lease / 2, lease * 4]));
            let process = seats.swap_remove(below(seats.len())).process;
            if !model::with(|model| model.node(process).ended) {
                self.operator.shut_down(&mut self.network, process);
            }
        }
        let deadline = self.network.now() + MAX_SHUTDOWN;
        while !journal::has_failed() && !self.operator.running().is_empty() {
            ensure!(self.network.now() < deadline, "a shutdown never ends: {:?}", self.tables());
            self.pass(lease);
        }
        model::with(|model| model.check_all_saved());
    }

    fn pass(&mut self, time: Duration) {
        let end = self.network.now() + time;
        while !journal::has_failed() && self.network.step(end) {
            self.steps += 1;
            if self.plan.is_contested {
                self.pause_the_busy();
            }
            if self.network.directory_is_open() {
                model::with(|model| model.is_forgetting = false);
            }
            ensure!(self.steps < MAX_STEPS, "the run does not end: {:?}", self.tables());
        }
        journal::set_now(self.network.now());
        self.clients.read(&mut self.network);
    }

    fn pause_the_busy(&mut self) {
        let busy =
            model::with(|model| model.busy.take().filter(|&process| !model.node(process).ended));
        if let Some(process) = busy.filter(|_| workload::has_fuel() && one_in(6)) {
            self.network.pause(process, None, self.plan.lease * 3 / 2);
        }
    }

    /// One action from outside, or one fault.
    fn stir(&mut self) {
        let Self { network, operator, plan, clients, .. } = self;
        operator.restart(network, plan, 6);
        let running = operator.running();
        let Some(&seat) = running.get(below(running.len().max(1))) else { return };
        if !plan.faults.is_empty() && one_in(plan.fault_odds) {
            return operator.inflict(network, plan, pick(&plan.faults), seat);
        } else if !network.has_joined(seat.process) {
            return;
        }
        let Some((action, id)) = workload::draw() else { return };
        match action {
            Action::Client => clients.act(network, seat, id),
            _ => network.outside(seat.process, |engine| workload::act_outside(engine, action, id)),
        }
    }

    fn settle(&mut self, goal: &str, mut done: impl FnMut(&mut Self) -> bool) {
        trace!("waiting until {goal}");
        let began = self.network.now();
        while !journal::has_failed() && !done(self) {
            let deadline = began.max(model::with(|model| model.backoffs_end)) + MAX_SETTLING;
            ensure!(self.network.now() < deadline, "never: {goal}: {:?}", self.tables());
            self.pass(GLANCE);
        }
        trace!("{:?}", self.tables());
    }

    fn tables(&self) -> Vec<Tables> {
        self.operator.running().iter().flat_map(|seat| self.network.tables(seat.process)).collect()
    }

    fn rest(&mut self) {
        self.settle("all is at rest", |run| {
            let idle = |t: &Tables| t.senders + t.waits + t.queued + t.calls + t.tasks == 0;
            model::with(|model| model.expects_nothing()) && run.tables().iter().all(idle)
        });
    }

    fn heal(&mut self) {
        self.network.set_conditions(Conditions::FAIR);
        for seat in self.operator.running() {
            self.network.pause_in_next_turn(seat.process, None);
        }
        let Conditions { delay_odds, directory_odds, delay, .. } = self.plan.conditions;
        let delay = if delay_odds + directory_odds > 0 { delay } else { GLANCE };
        let calm = self.network.disturbed_until().max(self.network.now() + delay);
        model::with(|model| model.calm_from = Some(calm));
        self.pass(calm - self.network.now());
        let deadline = self.network.now() + MAX_SHUTDOWN;
        while self.network.now() < deadline
            && model::with(|model| model.any_draining())
            && !journal::has_failed()
        {
            self.pass(GLANCE);
        }
        // A renewal that was lost in the last fault can still cost a lease.
        let safe = calm
            + if self.plan.conditions.delay_odds > 0
                || self.plan.faults.iter().any(|fault| fault.can_end_a_lease())
            {
                self.plan.lease
            } else {
                GLANCE
            };
        self.settle("every node is a member", |run| {
            run.operator.restart(&mut run.network, &run.plan, 1);
            run.network.now() >= safe
                && model::with(|model| !model.any_draining())
                && run.operator.all_know_each_other(&run.network)
        });
        self.rest();
    }

    /// Reaches every id from every node, which also shows the model who has survived.
    fn probe(&mut self) {
        model::with(|model| model.healed = true);
        for seat in self.operator.running() {
            for id in 0..self.plan.ids {
                self.network.outside(seat.process, |e| workload::act_outside(e, Action::Call, id));
            }
        }
        self.settle("the probes are answered", |_| model::with(|model| model.expects_nothing()));
        model::with(|model| model.bury_the_silent());
        // A new member learns of the groups over links that may still wait to dial again.
        self.settle("the links are idle", |run| run.network.links_are_idle());
        for seat in self.operator.running() {
            self.network.outside(seat.process, |e| workload::act_outside(e, Action::Broadcast, 0));
        }
        self.pass(GLANCE);
        // No table holds a push or a close, which may wait behind a connection that died in silence.
        self.settle("the links are idle", |run| run.network.links_are_idle());
        self.pass(GLANCE);
        self.rest();
        let tables = self.tables();
        model::with(|model| model.check_rest(&tables));
    }

    fn wind_up(&mut self) {
        if self.clients.leave(&mut self.network) {
            self.pass(GLANCE);
            self.rest();
        }
        for id in model::with(|model| model.living_ids()) {
            let process = pick(&self.operator.seats).process;
            self.network.outside(process, |engine| workload::act_outside(engine, Action::Stop, id));
        }
        self.settle("every table is empty", |run| {
            let empty = |tables: &Tables| *tables == Tables::default();
            model::with(|model| model.expects_nothing()) && run.tables().iter().all(empty)
        });
    }
}
