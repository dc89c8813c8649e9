//! State is kept: a shutdown moves or saves each actor, or its result names that actor. And a result
//! that is an error has a cause.

use super::Model;
use waypost::simulation::Process;
use waypost::{ActorId, ShutdownError, UndoneKind};

/// The actors that a result names as this kind of work.
fn named(result: &Result<(), ShutdownError>, kind: UndoneKind) -> Vec<ActorId> {
    match result {
        Err(ShutdownError::Deadline(ids)) if kind == UndoneKind::NotStopped => ids.clone(),
        Err(ShutdownError::Incomplete(all)) => {
            all.iter().filter(|undone| undone.kind == kind).flat_map(|u| u.ids.clone()).collect()
        }
        _ => Vec::new(),
    }
}

fn drops_only_open_moves(result: &Result<(), ShutdownError>) -> bool {
    let Err(ShutdownError::Incomplete(all)) = result else { return false };
    all.iter().all(|u| u.kind != UndoneKind::NotStopped || u.cause.contains("never settled"))
}

impl Model {
    /// With `calm`, it has said goodbye to nodes that no fault has touched.
    pub fn directory_stops(&mut self, calm: bool, unsteady_links: bool) {
        self.may_leave_moves_open = unsteady_links;
        (self.directory_stopped, self.stranded) = (true, true);
        self.may_lose_state |= !calm || self.loses_answers;
    }

    pub fn shutdown_stalled(&mut self, process: Process) {
        ensure!(
            self.directory_stopped || self.has_restarted || self.bereaved,
            "the shutdown of {process:?} hangs"
        );
    }

    pub fn shut_down(&mut self, process: Process, result: &Result<(), ShutdownError>) {
        trace!("{process:?} has shut down: {result:?}");
        let dropped = named(result, UndoneKind::NotStopped);
        let unmoved = named(result, UndoneKind::NotMoved);
        let may_drop = self.bereaved
            || self.may_lose_state
            || (self.may_leave_moves_open && drops_only_open_moves(result));
        ensure!(dropped.is_empty() || may_drop, "{process:?} has dropped actors: {result:?}");
        let may_keep = self.stranded || self.bereaved;
        ensure!(unmoved.is_empty() || may_keep, "{process:?} has not moved actors: {result:?}");
        ensure!(result.is_ok() || dropped.len() + unmoved.len() > 0, "{result:?} is untrue");

        for life in self.lives.iter_mut().filter(|life| !life.ended || life.has_vanished) {
            let is_named = dropped.contains(&life.id.into());
            let is_left = life.places == [process] && !life.is_accounted_for;
            ensure!(is_named || !is_left, "actor {} is lost in silence: {result:?}", life.id);
            life.endangered |= is_named;
            life.is_accounted_for |= is_named;
        }
        self.has_deaths |= self.bereaved || self.has_restarted;
        self.exited(process);
    }

    /// Every node has shut down.
    pub fn check_all_saved(&self) {
        for life in self.lives.iter().filter(|life| !life.ended) {
            ensure!(life.endangered, "actor {} is lost, and no shutdown has named it", life.id);
        }
    }
}
