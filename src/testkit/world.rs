//! What a test can do to its nodes.

use super::TestClient;
use super::mover::Mover;
use super::nodes::Nodes;
use super::scene::{END_OF_TIME, Scene};
use super::seeds::is_replay;
use crate::api::{driving, ping};
use crate::gate::Gate;
use crate::id::mix;
use crate::protocol::take_caught_panic;
use crate::simulation::{Conditions, Dice, Site};
use crate::{Actor, Builder, Error, Handle, Recipient, ShutdownError, Stats};
use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

/// How long a world goes on when it is dropped, so that its last messages are handled.
const LAST_MOMENTS: Duration = Duration::from_millis(20);

/// One engine, or the nodes of a cluster, on this thread and under a virtual clock.
///
/// Nothing happens unless the test waits: in [`Pending::wait`](crate::Pending::wait), in an `.await` of
/// a `Pending`, or in a method here or of a [`TestClient`]. The same test and seed always give the same run.
///
/// # Panics
/// Whatever would fail a test is a panic: a node that cannot start or is not running, a wait that outlasts
/// the [patience](Self::set_patience), and a panic in a handler, a hook or a job. So that the last
/// messages can still do that, a world runs for 20 ms more when it is dropped. No `stopped` hook runs then.
#[derive(derive_more::Debug)]
#[debug("World {{ .. }}")]
pub struct World {
    scene: Rc<Scene>,
    build: Box<dyn Fn(u32) -> Builder>,
    dice: RefCell<Dice>,
}

impl World {
    /// Starts the nodes 1 to `nodes`, at most 1,024, and returns once they know each other. `build` gives
    /// the builder for a number, now and at each restart.
    ///
    /// With several nodes each needs [`Builder::cluster`], as from [`cluster`](super::cluster). The world
    /// replaces its number, its addresses and its directory. A node has 2 shards unless
    /// [`Builder::shards`] says otherwise, since the default in a `Config` depends on the machine.
    #[track_caller]
    pub fn start(nodes: u32, build: impl Fn(u32) -> Builder + 'static) -> Self {
        let mover = Mover::new(Dice(0), false);
        let scene = Scene::new(Nodes::new(0, Conditions::FAIR, false), mover);
        Self { scene, build: Box::new(build), dice: Dice(0).into() }.with_nodes(nodes)
    }

    /// Like [`start`](Self::start), but `seed` decides how long everything takes, and actors are
    /// [moved at random](Self::set_moves). Get the seed from [`for_seeds`](super::for_seeds).
    #[track_caller]
    pub fn seeded(seed: u64, nodes: u32, build: impl Fn(u32) -> Builder + 'static) -> Self {
        let mut dice = Dice(mix(!seed));
        let conditions = Conditions {
            latency: Duration::from_micros([50, 200, 1000][dice.up_to(2)]),
            wake: Duration::from_micros([10, 50, 400][dice.up_to(2)]),
            delay_odds: [0, 20][dice.up_to(1)],
            delay: Duration::from_millis(5),
            ..Conditions::FAIR
        };
        let mover = Mover::new(Dice(dice.any()), true);
        let scene = Scene::new(Nodes::new(seed, conditions, is_replay(seed)), mover);
        Self { scene, build: Box::new(build), dice: dice.into() }.with_nodes(nodes)
    }

    #[track_caller]
    fn with_nodes(self, nodes: u32) -> Self {
        assert!(nodes > 0, "a world needs a node");
        for node in 1..=nodes {
            self.launch(node);
        }
        for node in 1..=nodes {
            self.await_join(node);
        }
        self
    }

    #[track_caller]
    fn launch(&self, node: u32) {
        let builder = (self.build)(node);
        let started = self.scene.nodes_mut().start(node, builder).map(|engine| engine.handle());
        match started {
            Ok(handle) => self.scene.engines.borrow_mut().push(handle.engine),
            Err(cause) => panic!("node {node} cannot start: {cause}"),
        }
    }

    #[track_caller]
    fn await_join(&self, node: u32) {
        let has_joined = || self.scene.nodes().has_joined(node).then_some(());
        self.scene.wait(&format!("the join of node {node}"), has_joined);
    }

    /// The handle of a running node. It ends with that run, so get another after a restart.
    #[track_caller]
    pub fn node(&self, node: u32) -> Handle {
        self.scene.nodes().get(node).1.handle()
    }

    /// The figures of a running node.
    #[track_caller]
    pub fn stats(&self, node: u32) -> Stats {
        self.scene.nodes().get(node).1.stats()
    }

    /// Connects a client to `gate` on a running node. The gate must pass the checks of
    /// [`Engine::listen`](crate::Engine::listen).
    #[track_caller]
    pub fn connect(&self, node: u32, gate: &Gate) -> TestClient {
        let mut nodes = self.scene.nodes_mut();
        let (process, engine) = nodes.get(node);
        let shard = self.dice.borrow_mut().up_to(engine.shards() - 1);
        let gate = match engine.listen(gate.clone()) {
            Ok(gate) => gate,
            Err(error) => panic!("node {node} cannot listen: {error}"),
        };
        let has_layers = gate.has_layers();
        TestClient::new(self.scene.clone(), nodes.network.connect(process, shard, gate), has_layers)
    }

    /// Runs the world until `future` has ended. It may await anything that the world's own code wakes.
    #[track_caller]
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        driving::block_on(&*self.scene, future)
    }

    /// Runs the world until `condition` holds. It may call and inspect actors.
    ///
    /// It is asked ever more seldom, at steps of an eighth of the time so far, so it must be one that lasts.
    #[track_caller]
    pub fn until(&self, mut condition: impl FnMut() -> bool) {
        let (start, deadline) = (self.now(), self.scene.deadline());
        while !condition() {
            let now = self.now();
            assert!(now < deadline, "{}", self.scene.give_up("the condition"));
            let pause = ((now - start) / 8).max(Duration::from_micros(50));
            self.scene.run_to(deadline.min(now + pause));
        }
    }

    /// Gives `look` the actor, wherever it is, once it has handled what the test has sent it from
    /// the node of `actor`. If that node has ended, another takes its place.
    ///
    /// Like a message, this starts an actor that is activated on demand, and waits for one whose node has
    /// just died. A durable state may show a change that has yet to be committed.
    #[track_caller]
    pub fn inspect<A: Actor, T>(&self, actor: impl Recipient<A>, look: impl FnOnce(&A) -> T) -> T {
        let (engine, (id, name), mut look) = (actor.engine(), actor.into_parts(), Some(look));
        let awaited = format!("the state of actor {id}");
        let mut failure = None;
        let deadline = self.scene.deadline();
        while self.now() < deadline {
            let turn = ping::<()>(self.running_or_other(engine), (id, name.clone()));
            failure = self.block_on(turn).err();
            match &failure {
                Some(Error::OutcomeUnknown | Error::Timeout | Error::Unavailable(_)) => {
                    self.scene.run_to(self.now() + Duration::from_millis(100));
                }
                Some(error) => panic!("cannot inspect actor {id}: {error}"),
                None => break,
            }
        }
        if let Some(error) = failure {
            panic!("{}; the last error was: {error}", self.scene.give_up(&awaited));
        }
        let found = self.scene.wait(&awaited, || {
            let nodes = self.scene.nodes();
            let state = nodes.owner(id)?.state::<A>(id).transpose()?;
            look.take().map(|look| state.map(|state| look(&state)))
        });
        match found {
            Ok(seen) => seen,
            Err(actual) => panic!("cannot inspect actor {id}: {}", Error::WrongType { id, actual }),
        }
    }

    #[track_caller]
    fn running_or_other(&self, engine: Handle) -> Handle {
        let nodes = self.scene.nodes();
        let handles: Vec<_> = nodes.running().map(|(_, _, engine)| engine.handle()).collect();
        if handles.contains(&engine) {
            engine
        } else {
            *handles.first().expect("no node is running")
        }
    }

    /// The time since the world began. Durable timers take that beginning for the Unix epoch.
    pub fn now(&self) -> Duration {
        self.scene.now()
    }

    /// Lets exactly `duration` pass, with all that happens in it. A timer that is due by then comes before
    /// whatever the test sends next. The clock ends at 200 days.
    #[track_caller]
    pub fn advance(&self, duration: Duration) {
        let end = self.now().saturating_add(duration);
        assert!(end <= END_OF_TIME, "a world's clock ends at 200 days");
        self.scene.mover.borrow_mut().stir();
        self.scene.run_to(end);
    }

    /// A number that the seed decides, such as for which node to kill, and when.
    #[track_caller]
    pub fn random(&self, range: Range<u32>) -> u32 {
        assert!(!range.is_empty(), "no number is in {range:?}");
        range.start + self.dice.borrow_mut().up_to((range.end - range.start - 1) as usize) as u32
    }

    /// Ends a running node with no warning, as `kill -9` does. The others take over its ids once its
    /// [`lease`](crate::Config::lease) has ended.
    #[track_caller]
    pub fn kill(&self, node: u32) {
        let mut nodes = self.scene.nodes_mut();
        let process = nodes.get(node).0;
        nodes.trace(format_args!("node {node} is killed"));
        nodes.network.kill(process);
        // Its destructors and callbacks have run, which those of a real process would not.
        take_caught_panic();
    }

    /// Shuts a running node down as [`Engine::shutdown`](crate::Engine::shutdown) does, with a drain.
    #[track_caller]
    pub fn stop(&self, node: u32) -> Result<(), ShutdownError> {
        let process = self.scene.nodes().get(node).0;
        self.scene.nodes().trace(format_args!("node {node} shuts down"));
        self.scene.nodes_mut().network.shut_down(process);
        let result = || self.scene.nodes_mut().network.take_exit(process);
        self.scene.wait(&format!("the end of node {node}"), result)
    }

    /// Starts a node anew, and kills it first if it runs. It returns once the node has joined, which after
    /// a kill takes until its earlier lease has ended.
    #[track_caller]
    pub fn restart(&self, node: u32) {
        let count = self.scene.nodes().count();
        assert!((1..=count).contains(&node), "there is no node {node}; the nodes are 1 to {count}");
        if self.scene.nodes().running().any(|it| it.0 == node) {
            self.kill(node);
        }
        self.launch(node);
        self.await_join(node);
    }

    /// Starts a node with the next number, and returns that once it has joined.
    #[track_caller]
    pub fn add_node(&self) -> u32 {
        let node = self.scene.nodes().count() + 1;
        self.launch(node);
        self.await_join(node);
        node
    }

    /// Stops all threads of a running node for the next `length`, as SIGSTOP does. It returns at once.
    #[track_caller]
    pub fn pause(&self, node: u32, length: Duration) {
        let mut nodes = self.scene.nodes_mut();
        let process = nodes.get(node).0;
        nodes.trace(format_args!("node {node} pauses for {length:?}"));
        nodes.network.pause(process, None, length.min(END_OF_TIME));
    }

    /// Lets nothing pass between two running nodes for the next `length`. Both keep their leases. It
    /// returns at once.
    #[track_caller]
    pub fn partition(&self, one: u32, other: u32, length: Duration) {
        let mut nodes = self.scene.nodes_mut();
        nodes.trace(format_args!("nodes {one} and {other} are apart for {length:?}"));
        for (from, to) in [(one, other), (other, one)] {
            nodes.get(from);
            nodes.network.partition(Site::Node(from), Site::Node(to), length.min(END_OF_TIME));
        }
    }

    /// Whether actors are moved at random while handlers run or the test waits: any of them between
    /// shards, and portable and durable ones between nodes too. Default: only in a seeded world.
    pub fn set_moves(&self, is_on: bool) {
        self.scene.mover.borrow_mut().is_on = is_on;
    }

    /// How much virtual time one wait may take before the test fails. Default: 5 minutes.
    pub fn set_patience(&self, patience: Duration) {
        self.scene.patience.set(patience);
    }

    /// From now on, a panic in a handler, a hook or a job has only the effect that it has in a real engine.
    pub fn allow_panics(&self) {
        self.scene.allows_panics.set(true);
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if !std::thread::panicking() && !self.scene.is_busy() {
            self.set_moves(false);
            self.scene.run_to(self.now() + LAST_MOMENTS);
        }
    }
}
