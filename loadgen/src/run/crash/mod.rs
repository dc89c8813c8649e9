//! The scenario `crash`: kills servers under load, and checks that no reply is taken back.
//!
//! A [`party`] connects each [`survivor`] again and again, and its [`history`] judges its tallies.

mod history;
mod party;
mod survivor;

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};

use super::crowd::TICK;
use super::findings::Fault;
use super::flags::RunFlags;
use super::load::{self, Outcome};
use super::nodes::{Launcher, Nodes};
use super::plan::{Layout, Plan};
use super::summary::Summary;
use super::transport::OwnGate;
use party::Party;

/// For a restart, and then for the players. It outlasts a call's deadline and a restart of the store.
const PATIENCE: Duration = Duration::from_secs(60);
const RESTART_GAP: Duration = Duration::from_millis(200);
const MAX_LOAD_MICROS: u64 = 40_000;
/// One kill in so many does not wait for the players, so that it may hit their loads.
const HASTY_KILLS: u32 = 5;

pub fn measure(flags: &RunFlags) -> Result<Summary> {
    let gate = OwnGate::new(&flags.transport)?;
    let launcher = Launcher::new(flags, &gate.flags)?;
    let nodes = Nodes::start(&launcher)?;
    let shards = flags.shards_of_process();
    let layout = Layout { gates: nodes.gates(), nodes: flags.nodes, shards };
    let plan = Plan::new(flags, layout, gate.into_dialer(&flags.transport, flags.codec)?);
    let party = Party::new(plan, flags.nodes.is_some())?;
    let (started, start) = (SystemTime::now(), Instant::now());

    let mut trial = Trial { launcher, nodes, party };
    trial.run(flags.kills()).context("the client's event loop failed")?;
    let seconds = start.elapsed().as_secs_f64();
    let outcome = Outcome { found: trial.party.disperse(), started, seconds, resident: None };
    Ok(Summary::new(flags, Some(shards), outcome, None))
}

struct Trial<'a> {
    launcher: Launcher<'a>,
    nodes: Nodes,
    party: Party,
}

impl Trial<'_> {
    /// Ends at the first fault, which leaves the store as it was for a look.
    fn run(&mut self, kills: u64) -> Result<()> {
        let bar = load::progress_bar(kills);
        for kill in 0..kills {
            if kill == 0 || fastrand::u32(..HASTY_KILLS) > 0 {
                self.verify()?;
            }
            self.load_for(Duration::from_micros(fastrand::u64(..MAX_LOAD_MICROS)))?;
            if self.has_failed() {
                return Ok(());
            }
            self.crash(fastrand::usize(..self.nodes.gates().len()));
            bar.set_position(kill + 1);
            bar.set_message(format!("{} kills", kill + 1));
        }
        self.party.is_ending = true;
        self.verify()
    }

    fn has_failed(&self) -> bool {
        self.party.found.faults.total() > 0
    }

    fn fail(&mut self, fault: Fault, what: impl std::fmt::Display) {
        let found = &mut self.party.found;
        found.faults.add(fault, 1, format_args!("after {} kills, {what}", found.counts.kills));
    }

    /// Keeps up the load until every player has shown its tally.
    fn verify(&mut self) -> Result<()> {
        while let Some(lack) = self.party.lack().filter(|_| !self.has_failed()) {
            if self.party.since.elapsed() > PATIENCE {
                self.fail(Fault::Lost, format_args!("{lack} within {} s", PATIENCE.as_secs()));
            }
            self.turn(TICK)?;
        }
        Ok(())
    }

    fn load_for(&mut self, length: Duration) -> Result<()> {
        let end = Instant::now() + length;
        while let Some(left) = end.checked_duration_since(Instant::now())
            && !self.has_failed()
        {
            self.turn(left.min(TICK))?;
        }
        Ok(())
    }

    fn turn(&mut self, timeout: Duration) -> Result<()> {
        if let Err(error) = self.nodes.check() {
            self.fail(Fault::Wrong, format_args!("{error:#}"));
        }
        Ok(self.party.turn(&self.nodes.gates(), timeout)?)
    }

    /// A server cannot start while its store is away, so this keeps trying.
    fn crash(&mut self, index: usize) {
        self.nodes.kill(index);
        self.party.found.counts.kills += 1;
        let killed = Instant::now();
        while let Err(error) = self.nodes.restart(index, &self.launcher) {
            if killed.elapsed() > PATIENCE {
                return self.fail(Fault::Wrong, format_args!("{error:#}"));
            }
            tracing::warn!("{error:#}; trying again");
            std::thread::sleep(RESTART_GAP);
        }
        self.party.since = Instant::now();
    }
}
