//! A lock has one holder in the cluster. One whose lock has gone to another never goes on.

use super::{Model, Stamp};
use waypost::Handle;
use waypost::simulation::Process;

pub(super) struct Holder {
    process: Process,
    epoch: u64,
    /// `None` once it has let go.
    stamp: Option<Stamp>,
    has_lost_its_lease: bool,
}

impl Model {
    pub fn locked(&mut self, key: u64, engine: Handle, epoch: u64) -> Stamp {
        let (process, stamp) = (self.process_of(engine), self.stamp());
        trace!("#{stamp} holds lock {key} on {process:?} in epoch {epoch}");
        self.busy = Some(process);
        let new =
            Holder { process, epoch, stamp: Some(stamp), has_lost_its_lease: self.is_forgetting };
        if let Some(old) = self.holders.insert(key, new) {
            let is_over =
                old.stamp.is_none() || old.has_lost_its_lease || self.node(old.process).ended;
            ensure!(is_over, "lock {key} has two holders");
            ensure!(
                epoch > old.epoch || (epoch, process) == (old.epoch, old.process),
                "the epoch of lock {key} fell"
            );
        }
        stamp
    }

    pub fn uses_lock(&mut self, key: u64, stamp: Stamp) {
        ensure!(
            self.holders[&key].stamp == Some(stamp),
            "#{stamp} goes on, and lock {key} has had another holder"
        );
    }

    pub fn unlocked(&mut self, key: u64, stamp: Stamp) {
        self.holders.get_mut(&key).and_then(|holder| holder.stamp.take_if(|held| *held == stamp));
    }

    pub(super) fn end_holds(&mut self, is_ended: impl Fn(Process) -> bool) {
        self.holders
            .values_mut()
            .for_each(|holder| holder.has_lost_its_lease |= is_ended(holder.process));
    }
}
