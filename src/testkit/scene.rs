//! What a world and its clients share, and the loop that runs it while a test waits.

use super::mover::Mover;
use super::nodes::Nodes;
use crate::api::driving::{self, Drive};
use crate::id::EngineId;
use crate::protocol::take_caught_panic;
use std::cell::{Cell, Ref, RefCell, RefMut};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

/// Well past the deadline of a call, so that a test sees that error instead.
const PATIENCE: Duration = Duration::from_secs(300);
/// A node's clock would overflow soon after.
pub(super) const END_OF_TIME: Duration = Duration::from_secs(200 * 24 * 3600);

const BUSY: &str = "a handler, a hook or the closure of `inspect` cannot wait for its own world";

pub(super) struct Scene {
    nodes: RefCell<Nodes>,
    pub mover: RefCell<Mover>,
    /// Also those that have ended.
    pub engines: RefCell<Vec<EngineId>>,
    pub patience: Cell<Duration>,
    pub allows_panics: Cell<bool>,
    /// The future that is being polled is one that `finish` takes the steps for.
    is_finishing: Cell<bool>,
    /// When some other executor's present wait runs out.
    awaited_until: Cell<Option<Duration>>,
}

struct WakeFlag(AtomicBool);

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

impl Scene {
    pub fn new(nodes: Nodes, mover: Mover) -> Rc<Self> {
        // It is an earlier world's.
        take_caught_panic();
        let scene = Rc::new(Self {
            nodes: nodes.into(),
            mover: mover.into(),
            engines: RefCell::default(),
            patience: PATIENCE.into(),
            allows_panics: false.into(),
            is_finishing: false.into(),
            awaited_until: None.into(),
        });
        driving::register(Rc::<Self>::downgrade(&scene));
        scene
    }

    #[track_caller]
    pub fn nodes(&self) -> Ref<'_, Nodes> {
        self.nodes.try_borrow().expect(BUSY)
    }

    #[track_caller]
    pub fn nodes_mut(&self) -> RefMut<'_, Nodes> {
        self.nodes.try_borrow_mut().expect(BUSY)
    }

    pub fn is_busy(&self) -> bool {
        self.nodes.try_borrow_mut().is_err()
    }

    pub fn now(&self) -> Duration {
        self.nodes().network.now()
    }

    /// When a wait that begins now runs out. Leases and timers go on for ever, so only time can tell.
    pub fn deadline(&self) -> Duration {
        self.now().saturating_add(self.patience.get()).min(END_OF_TIME)
    }

    pub fn give_up(&self, awaited: &str) -> String {
        format!(
            "{awaited} has not come in {:?} of virtual time; if it only takes longer, call \
             `World::set_patience`",
            self.patience.get()
        )
    }

    /// Lets the next thing happen. If nothing does by `limit`, moves the clock there and returns false.
    fn step(&self, limit: Duration) -> bool {
        let mut nodes = self.nodes_mut();
        nodes.network.wake_all();
        let has_stepped = nodes.network.step(limit);
        nodes.network.set_clocks();
        self.mover.borrow_mut().after_step(&nodes);
        drop(nodes);

        let was_finishing = self.is_finishing.replace(false);
        std::iter::from_fn(|| self.nodes_mut().network.take_chore()).for_each(|chore| chore());
        self.is_finishing.set(was_finishing);

        if let Some(text) = take_caught_panic().filter(|_| !self.allows_panics.get()) {
            panic!(
                "a handler, a hook or a job panicked at {:?}: {text}\n\
                 if the test expects that, call `World::allow_panics`",
                self.now()
            );
        }
        has_stepped
    }

    /// Goes on to `end`, and fires what is due by then.
    pub fn run_to(&self, end: Duration) {
        self.awaited_until.take();
        while self.step(end) {}
        self.nodes_mut().network.hasten_alarms();
        while self.step(end) {}
    }

    /// Asks `look` after each step. Gives `None` once the patience has run out.
    pub fn try_wait<T>(&self, mut look: impl FnMut() -> Option<T>) -> Option<T> {
        let deadline = self.deadline();
        self.awaited_until.take();
        self.mover.borrow_mut().stir();
        loop {
            let found = look();
            if found.is_some() || self.now() >= deadline {
                return found;
            }
            self.step(deadline);
        }
    }

    #[track_caller]
    pub fn wait<T>(&self, awaited: &str, look: impl FnMut() -> Option<T>) -> T {
        match self.try_wait(look) {
            Some(found) => found,
            None => panic!("{}", self.give_up(awaited)),
        }
    }
}

impl Drive for Scene {
    fn runs(&self, engine: EngineId) -> bool {
        self.engines.borrow().contains(&engine)
    }

    fn finish(&self, mut future: Pin<&mut dyn Future<Output = ()>>) -> Result<(), String> {
        let flag = Arc::new(WakeFlag(true.into()));
        let waker = Waker::from(flag.clone());
        let poll = || {
            flag.0.swap(false, Relaxed).then_some(())?;
            let was_finishing = self.is_finishing.replace(true);
            let poll = future.as_mut().poll(&mut Context::from_waker(&waker));
            self.is_finishing.set(was_finishing);
            self.mover.borrow_mut().stir();
            poll.is_ready().then_some(())
        };
        self.try_wait(poll).ok_or_else(|| self.give_up("the answer"))
    }

    fn on_poll(&self, was_ready: bool, waker: &Waker) {
        if self.is_finishing.get() || self.is_busy() {
            return;
        }
        let earlier = self.awaited_until.take();
        if !was_ready {
            let deadline = earlier.unwrap_or_else(|| {
                self.mover.borrow_mut().stir();
                self.deadline()
            });
            assert!(self.now() < deadline, "{}", self.give_up("the answer"));
            self.step(deadline);
            self.awaited_until.set(Some(deadline));
            waker.wake_by_ref();
        }
    }
}
