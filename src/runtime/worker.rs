//! A shard's thread, and the order of one turn: it reads sockets, runs actors and writes.

mod idle;
mod slice;

use super::dead_shard;
use super::driver_commands::{DriverCommand, DriverCommands};
use super::links::Links;
use super::listener::Listener;
use super::peers::{self, Peers};
use super::sockets::Sockets;
use super::threads::DeathHook;
use crate::ActorId;
use crate::hub::{Shard, current};
use crate::protocol::{Phase, Time, after, guarded, run, run_without_actors};
use mio::{Events, Interest, Poll, Token};
use slice::Slice;
use std::rc::Rc;
use std::time::Duration;

pub const WAKER: Token = Token(usize::MAX);
const LISTENERS: Token = Token(usize::MAX - 1);
/// How long actors may run for one client before the next is read.
const CLIENT_NS: Time = 50_000;
const COMMANDS_PER_SLICE: usize = 64;
/// How often a busy shard serves its links to other nodes. A move takes several hops over them, and
/// each would otherwise wait for a whole turn.
const PEER_VISIT_NS: Time = 50_000;
/// Likewise, so that other nodes work on the first clients' requests while the rest are read.
const READS_PER_PEER_VISIT: usize = 16;
/// A longer wait for the directory is not for want of a core.
const MAX_YIELDING_NS: Time = 5_000_000;

pub struct Worker {
    shard: Rc<Shard>,
    poll: Poll,
    events: Events,
    links: Links,
    driver_commands: DriverCommands,
    sockets: Sockets,
    peers: Option<Peers>,
    listeners: Vec<Listener>,
    spin: Duration,
    slice: Slice,
    /// Since when the directory has been awaited without a break.
    awaiting_since: Option<Time>,
    exiting: bool,
}

impl Worker {
    pub fn new(
        shard: Rc<Shard>,
        poll: Poll,
        links: Links,
        driver_commands: DriverCommands,
        peers: Option<Peers>,
        spin: Duration,
    ) -> Self {
        let (events, sockets) = (Events::with_capacity(1024), Sockets::default());
        Self {
            shard,
            poll,
            events,
            links,
            driver_commands,
            sockets,
            peers,
            listeners: Vec::new(),
            spin,
            slice: Slice::FIRST,
            awaiting_since: None,
            exiting: false,
        }
    }

    /// Returns the actors that had not stopped, and the links for the owner to empty.
    pub fn run(mut self, on_death: &DeathHook) -> (Vec<ActorId>, Links) {
        let _entered = current::enter(&self.shard);
        let Err(cause) = guarded(|| self.serve()) else {
            let stuck = self.shard.abandon();
            self.shard.leave_figures();
            return (stuck, self.links);
        };
        let Self { shard, mut poll, mut links, driver_commands, sockets, peers, listeners, .. } =
            self;
        dead_shard::announce(&shard, &cause);
        guarded(|| on_death(shard.index, &cause)).ok();
        drop((sockets, peers, listeners));
        if !self.exiting {
            dead_shard::serve(&shard, &mut links, &mut poll, &driver_commands);
        }
        (Vec::new(), links)
    }

    fn serve(&mut self) {
        while !self.exiting {
            self.turn();
            if self.has_work() {
                self.poll_sockets();
            } else if !self.spin() {
                self.park();
            }
        }
    }

    fn turn(&mut self) {
        let Shard { hub, core, .. } = &*self.shard.clone();
        let started = hub.clock.now();
        core.borrow_mut().env.set_time(started);
        self.note_events();
        self.run_driver_commands();
        self.accept(started);
        self.serve_clients();
        self.read_peers();
        self.run_actors();

        let mut core = core.borrow_mut();
        core.fire_alarms();
        // The clock was read after the last handler, so nothing leaves from a turn that outlasted the
        // lease.
        if let Some(peers) = self.peers.as_mut().filter(|_| core.env.may_act()) {
            peers.write(&mut core);
            core.env.set_time(hub.clock.now());
        }
        self.sockets.write(&mut core, &hub.clock);
        self.sockets.hand_over(self.poll.registry(), hub, &self.driver_commands);
        self.links.flush(&mut core, hub);
        core.env.latencies.turns.record(hub.clock.now() - started, 1);
    }

    fn note_events(&mut self) {
        let core = &mut *self.shard.core.borrow_mut();
        for event in &self.events {
            match event.token() {
                WAKER => {}
                LISTENERS => {
                    self.listeners.iter_mut().for_each(|listener| listener.due = Some(core.env.now))
                }
                Token(peers::FIRST_TOKEN..) => {
                    self.peers.iter_mut().for_each(|peers| peers.on_event(event))
                }
                _ => self.sockets.on_event(event, core),
            }
        }
        self.events.clear();
    }

    /// Reads each ready client once, so that a flood starves no neighbour. While no actor is kept
    /// waiting, a client is answered before the next is read: its frames are still in the cache, and
    /// it can work while the others are served.
    fn serve_clients(&mut self) {
        let Shard { hub, core, .. } = &*self.shard.clone();
        core.borrow_mut().continue_sessions();
        let mut time_for_actors = after(0, hub.setup.config.turn);
        for nth in 1..=self.sockets.reads_due() {
            let at_once = !core.borrow().has_work() && time_for_actors > 0;
            self.sockets.read_next(&mut core.borrow_mut(), &hub.clock);
            if nth % READS_PER_PEER_VISIT == 0 {
                self.visit_peers();
            }
            if at_once {
                let began = core.borrow().env.now;
                let spent = || core.borrow().env.now - began;
                while self.run_slice() > 0 && core.borrow().has_work() && spent() < CLIENT_NS {}
                time_for_actors = time_for_actors.saturating_sub(spent());
                self.sockets.write_answered(&mut core.borrow_mut(), &hub.clock);
            }
        }
    }

    fn read_peers(&mut self) {
        let core = &mut *self.shard.core.borrow_mut();
        if let Some(peers) = self.peers.as_mut().filter(|_| core.env.may_act()) {
            peers.read(core);
        }
    }

    fn run_actors(&mut self) {
        let Shard { hub, core, .. } = &*self.shard.clone();
        let started = core.borrow().env.now;
        let (deadline, mut visit) =
            (after(started, hub.setup.config.turn), started + PEER_VISIT_NS);
        while self.run_slice() > 0 && core.borrow().has_work() {
            let now = core.borrow().env.now;
            if now >= deadline {
                return;
            } else if now >= visit {
                self.visit_peers();
                visit = core.borrow().env.now + PEER_VISIT_NS;
            }
        }
    }

    /// Writes to other nodes and reads from them, ahead of the turn's end.
    fn visit_peers(&mut self) {
        let Some(peers) = self.peers.as_mut().filter(|_| self.shard.core.borrow().env.may_act())
        else {
            return;
        };
        peers.write(&mut self.shard.core.borrow_mut());
        self.yield_to_node();
        self.poll_sockets();
        self.note_events();
        self.read_peers();
        self.shard.core.borrow_mut().env.set_time(self.shard.hub.clock.now());
    }

    /// The directory is served by the node's other threads, which may be waiting for this core.
    fn yield_to_node(&mut self) {
        let core = self.shard.core.borrow();
        self.awaiting_since =
            core.awaits_directory().then(|| self.awaiting_since.unwrap_or(core.env.now));
        if self.awaiting_since.is_some_and(|since| core.env.now - since < MAX_YIELDING_NS) {
            std::thread::yield_now();
        }
    }

    /// Returns how much it did. Links cost no system call, so every slice serves them.
    fn run_slice(&mut self) -> usize {
        let Shard { hub, core, .. } = &*self.shard;
        let mut done = self.links.receive(&mut core.borrow_mut(), hub);
        if done > 0 {
            self.links.flush(&mut core.borrow_mut(), hub);
        }
        done += self.shard.take_commands(COMMANDS_PER_SLICE);
        let may_act = core.borrow().env.may_act();
        let ran = if may_act { run(core, self.slice.handlers) } else { run_without_actors(core) };
        done += ran;
        let mut core = core.borrow_mut();
        self.links.flush(&mut core, hub);
        if done > 0 {
            let before = core.env.now;
            core.env.set_time(hub.clock.now());
            self.slice.adapt(ran, core.env.now - before);
        }
        done
    }

    fn accept(&mut self, now: Time) {
        if !self.listeners.is_empty() && self.shard.core.borrow().env.phase() != Phase::Running {
            self.listeners.clear();
        }
        for listener in self.listeners.iter_mut().filter(|l| l.due.is_some_and(|due| due <= now)) {
            listener.accept(now, &self.shard.hub, &self.driver_commands);
        }
    }

    fn run_driver_commands(&mut self) {
        for driver_command in self.driver_commands.take(self.shard.index) {
            match driver_command {
                DriverCommand::Adopt(stream, arrival) => {
                    self.sockets.adopt(
                        stream,
                        arrival,
                        &mut self.shard.core.borrow_mut(),
                        self.poll.registry(),
                    );
                }
                DriverCommand::Listen(listener) => self.listeners.push(listener),
                DriverCommand::Link { peer, own, stream } => {
                    let peers = self.peers.as_mut().expect("only a node has links to others");
                    peers.adopt(
                        peer,
                        own,
                        stream,
                        &mut self.shard.core.borrow_mut(),
                        self.poll.registry(),
                    );
                }
                DriverCommand::Inspect(query) => query(&self.shard),
                DriverCommand::Exit => self.exiting = true,
            }
        }
    }
}

/// Registers from the caller's thread, so that a failure can be reported there.
pub fn register(registry: &mio::Registry, listener: &mut Listener) -> std::io::Result<()> {
    registry.register(&mut listener.socket, LISTENERS, Interest::READABLE)
}
