//! State is kept: an actor vanishes only with its process, or when its id is or may be taken, and then
//! its node reports that.

use super::Model;
use waypost::simulation::Process;

impl Model {
    pub fn lost_lease(&mut self, process: Process) {
        ensure!(!self.healed, "{process:?} lost its lease with no fault");
        self.bereaved = true;
        self.end_holds(|holder| holder == process);
        for life in self.lives.iter_mut().filter(|life| life.places.contains(&process)) {
            life.is_absent |= self.is_harsh || self.has_restarted;
        }
    }

    pub fn killed(&mut self, process: Process) {
        self.lost_lease(process);
        self.has_deaths = true;
        for life in self.lives.iter_mut().filter(|life| life.places.contains(&process)) {
            (life.endangered, life.is_accounted_for) = (true, true);
        }
        self.exited(process);
    }

    /// After an outage of all, every node must have had the time to come back.
    pub fn id_taken(&mut self, id: u64) {
        trace!("id {id} is taken");
        for life in self.lives.iter_mut().filter(|life| life.id == id) {
            life.endangered |= self.is_harsh || self.has_restarted;
        }
    }

    /// If it `is_calm`, each node can return, and none has missed any news.
    pub fn directory_restarts(&mut self, is_calm: bool) {
        (self.has_restarted, self.stranded, self.may_leave_moves_open) = (true, true, true);
        self.is_forgetting |= self.is_harsh || !is_calm;
        self.may_lose_state |= self.is_forgetting;
        if self.is_forgetting {
            self.lives.iter_mut().for_each(|life| life.endangered = true);
            self.end_holds(|_| true);
        }
    }

    pub fn reported_lost(&mut self, process: Process, id: u64) {
        trace!("{process:?} reports actor {id} as lost");
        ensure!(
            self.bereaved || self.has_restarted,
            "actor {id} is reported as lost, with no fault"
        );
        for life in
            self.lives.iter_mut().filter(|life| life.id == id && life.places.contains(&process))
        {
            life.is_accounted_for = true;
        }
    }

    pub(super) fn check_losses(&self) {
        for life in self.lives.iter().filter(|life| life.has_vanished) {
            ensure!(life.is_accounted_for, "actor {} was lost in silence", life.id);
        }
    }
}
