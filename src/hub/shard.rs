//! A shard's protocol state joined to its inbox. The runtime and the simulation both drive this.

use super::inbox::Cursor;
use super::{Admitted, Command, Figures, Hub, StoreMessage, current, find};
use crate::id::EngineId;
use crate::protocol::{
    Answer, Caller, Core, Durability, Env, Envelope, Limit, Parcel, Sent, WindowWaiter, run,
};
use crate::sync::AtomicBool;
use crate::{ActorId, Outcome};
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Wake, Waker};

pub struct Shard {
    pub engine: EngineId,
    pub index: usize,
    pub hub: Arc<Hub>,
    pub core: RefCell<Core>,
    cursor: RefCell<Cursor>,
}

impl Shard {
    pub fn new(hub: Arc<Hub>, index: usize) -> Rc<Self> {
        let engine = hub.setup.engine;
        let make_waker = Box::new(move |task| {
            Waker::from(Arc::new(TaskWaker { engine, shard: index, task, queued: false.into() }))
        });
        let env = Env::new(hub.setup.clone(), index, hub.shards[index].heartbeat.clone());
        let core = RefCell::new(Core::new(env, make_waker));
        Rc::new(Self { engine, index, hub, core, cursor: RefCell::default() })
    }

    #[inline]
    pub fn has_commands(&self) -> bool {
        self.hub.shards[self.index].inbox.is_ready(&mut self.cursor.borrow_mut())
    }

    /// Obeys at most `budget` commands from outside threads, and returns how many.
    #[inline]
    pub fn take_commands(&self, budget: usize) -> usize {
        let inbox = &self.hub.shards[self.index].inbox;
        let (mut core, mut cursor) = (self.core.borrow_mut(), self.cursor.borrow_mut());
        for done in 0..budget {
            match inbox.pop(&mut cursor) {
                None => return done,
                Some(Command::Run(step)) => {
                    step(&mut core);
                    core.settle();
                }
                Some(Command::Send { id, parcel, bytes, admitted, from_hook }) => {
                    let caller = from_hook.then(|| self.caller_for_hook(&mut core, id, &parcel));
                    let has_credit = matches!(admitted, Admitted::Ahead(Some(_)));
                    let limit = if has_credit { Limit::None } else { Limit::Backlog };
                    let sent = core.send(id, bytes, limit, Envelope { parcel, caller });
                    self.after_send(&mut core, id, admitted, sent);
                }
            }
        }
        budget
    }

    /// Gives the store what has changed, and then releases what it has committed.
    #[inline(never)]
    pub fn serve_store(&self, core: &mut Core) {
        let requests = Durability(core).take_requests();
        if let Some(link) = self.hub.store.get().filter(|_| !requests.is_empty()) {
            link.queue.send(Some(StoreMessage { shard: self.index, requests })).ok();
        }
        if core.env.may_run() {
            Durability(core).release();
        }
    }

    /// The dead-letter hook's message goes as a call. So its failure on any shard or node comes back
    /// here, to be logged, and never sets the hook off again.
    #[cold]
    fn caller_for_hook(&self, core: &mut Core, id: ActorId, parcel: &Parcel) -> Caller {
        let (hub, name) = (self.hub.clone(), parcel.meta().name);
        core.calls.open_callback(&core.env, move |answer: Answer| {
            if let Some(error) = answer.err().filter(|error| error.outcome() == Outcome::NotRun) {
                hub.log_dead_letter(id, name(), &error);
            }
        })
    }

    fn after_send(&self, core: &mut Core, id: ActorId, admitted: Admitted, sent: Sent) {
        match (admitted, sent) {
            (Admitted::Waiting(report), result) => report(core, result),
            (Admitted::Ahead(None), _) => {}
            (Admitted::Ahead(Some(credit)), Ok(Some(position))) => {
                let hub = self.hub.clone();
                let give_back =
                    WindowWaiter::Callback(Box::new(move || hub.credits.give_back(credit)));
                core.router.wait_for_window(&mut core.env, id, position, give_back);
            }
            (Admitted::Ahead(Some(credit)), _) => self.hub.credits.give_back(credit),
        }
    }

    /// Puts the shard's figures where a snapshot finds them.
    pub fn leave_figures(&self) {
        let (core, taken) = (self.core.borrow(), self.hub.clock.now());
        let (stats, is_reclaiming) = (Box::new(core.stats()), core.env.members.reclaims > 0);
        *self.hub.shards[self.index].figures.lock() = Some(Figures { taken, stats, is_reclaiming });
    }

    /// Fails all that the shard still holds, and returns the actors that had not stopped.
    pub fn abandon(&self) -> Vec<ActorId> {
        let stuck = self.core.borrow_mut().abandon();
        // Callbacks may hear of the failures. They can start nothing new, so this ends soon.
        run(&self.core, 1 << 24);
        self.hub.close(self.index);
        stuck
    }
}

struct TaskWaker {
    engine: EngineId,
    shard: usize,
    task: u32,
    /// A wake is in the inbox, so another would add nothing.
    queued: AtomicBool,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        let here = |core: &mut Core, ()| {
            (core.env.port.shard() == self.shard).then(|| core.tasks.wake(&mut core.env, self.task))
        };
        if current::with(self.engine, (), here) != Ok(Some(()))
            && !self.queued.swap(true, Ordering::AcqRel)
            && let Ok(hub) = find(self.engine)
        {
            let shard = self.shard;
            let wake = move |core: &mut Core| {
                // A swap, so that the poll sees all that a waker wrote before it found this set.
                self.queued.swap(false, Ordering::AcqRel);
                core.tasks.wake(&mut core.env, self.task);
            };
            hub.run_on(shard, wake);
        }
    }
}
