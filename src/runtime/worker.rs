//! A shard's thread. One turn reads sockets, runs actors and flushes; then it spins, then parks.

use super::links::Links;
use super::listener::Listener;
use super::peers::{self, Peers};
use super::sockets::{Arrival, Sockets};
use super::threads::DeathHook;
use super::wreck;
use crate::ActorId;
use crate::hub::{Door, Hub, Shard, current};
use crate::protocol::{Phase, Port, Time, after, guarded, run};
use crossbeam::queue::SegQueue;
use mio::{Events, Interest, Poll, Token};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

pub const WAKER: Token = Token(usize::MAX);
const LISTENERS: Token = Token(usize::MAX - 1);
/// A slice is the handlers that run between two readings of the clock, and two visits to the links.
const MAX_SLICE: usize = 256;
/// Its length is kept between these, so that another shard never waits long for an answer.
const SLICE_NS: Range<Time> = 4_000..10_000;
const SLOW_SLICE_NS: Time = 100_000;
/// How long actors may run for one client before the next is read.
const CLIENT_NS: Time = 50_000;
const COMMANDS_PER_SLICE: usize = 64;
/// How often a busy shard serves its links to other nodes. A move takes several hops over them, and
/// each would otherwise wait for a whole turn.
const PEER_VISIT_NS: Time = 50_000;
/// Likewise, so that other nodes work on the first clients' requests while the rest are read.
const READS_PER_PEER_VISIT: usize = 16;
/// A shard that has just been woken takes longer to answer. If the one that woke it parked
/// meanwhile, the two would go on waking each other.
const SPINS_AFTER_WAKING: u32 = 4;

/// Work for a shard's thread that the protocol has no part in.
pub enum Errand {
    Listen(Listener),
    Adopt(mio::net::TcpStream, Arrival),
    /// A connection to another node, or the news that there is none.
    Link {
        peer: Port,
        own: Port,
        stream: Option<std::net::TcpStream>,
    },
    /// A question from the monitor. It does not wait behind the inbox.
    Inspect(Box<dyn FnOnce(&Shard) + Send>),
    Exit,
}

#[derive(Clone)]
pub struct Errands(Arc<[SegQueue<Errand>]>);

impl Errands {
    pub fn new(shards: usize) -> Self {
        Self((0..shards).map(|_| SegQueue::new()).collect())
    }

    pub fn send(&self, hub: &Hub, shard: usize, errand: Errand) {
        self.0[shard].push(errand);
        hub.doors[shard].bell.ring();
    }

    #[inline]
    pub fn wait_for(&self, shard: usize) -> bool {
        !self.0[shard].is_empty()
    }

    /// Only those that wait now, so that a stream of them cannot hold the shard.
    #[inline]
    pub fn take(&self, shard: usize) -> impl Iterator<Item = Errand> {
        let waiting = if self.wait_for(shard) { self.0[shard].len() } else { 0 };
        (0..waiting).map_while(move |_| self.0[shard].pop())
    }
}

pub struct Worker {
    shard: Rc<Shard>,
    poll: Poll,
    events: Events,
    links: Links,
    errands: Errands,
    sockets: Sockets,
    peers: Option<Peers>,
    listeners: Vec<Listener>,
    spin: Duration,
    slice: usize,
    exiting: bool,
}

impl Worker {
    pub fn new(
        shard: Rc<Shard>,
        poll: Poll,
        links: Links,
        errands: Errands,
        peers: Option<Peers>,
        spin: Duration,
    ) -> Self {
        let (events, sockets) = (Events::with_capacity(1024), Sockets::default());
        Self {
            shard,
            poll,
            events,
            links,
            errands,
            sockets,
            peers,
            listeners: Vec::new(),
            spin,
            slice: 1,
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
        let Self { shard, mut poll, mut links, errands, sockets, peers, listeners, .. } = self;
        wreck::announce(&shard, &cause);
        guarded(|| on_death(shard.index, &cause)).ok();
        drop((sockets, peers, listeners));
        if !self.exiting {
            wreck::serve(&shard, &mut links, &mut poll, &errands);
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
        core.borrow_mut().set_time(started);
        self.note_events();
        self.run_errands();
        if core.borrow().may_act() {
            self.accept(started);
            self.serve_clients();
        }
        self.read_peers();
        self.run_actors();

        let mut core = core.borrow_mut();
        // The clock was read after the last handler, so a turn that outlasted the lease ends here.
        if core.may_act() {
            core.fire_alarms();
            self.peers.iter_mut().for_each(|peers| peers.write(&mut core));
            self.sockets.write(&mut core, &hub.clock);
            self.sockets.hand_over(self.poll.registry(), hub, &self.errands);
        }
        self.links.flush(&mut core, hub);
        core.record_turn(hub.clock.now() - started);
    }

    fn note_events(&mut self) {
        let core = &mut *self.shard.core.borrow_mut();
        for event in &self.events {
            match event.token() {
                WAKER => {}
                LISTENERS => {
                    self.listeners.iter_mut().for_each(|listener| listener.due = Some(core.now()))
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
        for nth in 1..=self.sockets.readable() {
            if !core.borrow().may_act() {
                return;
            }
            let was_idle = !core.borrow().has_work();
            self.sockets.read_next(&mut core.borrow_mut(), &hub.clock);
            if nth % READS_PER_PEER_VISIT == 0 {
                self.visit_peers();
            }
            if was_idle {
                let until = core.borrow().now() + CLIENT_NS;
                while self.run_slice() > 0
                    && core.borrow().has_work()
                    && core.borrow().now() < until
                {}
                self.sockets.write_answered(&mut core.borrow_mut(), &hub.clock);
            }
        }
    }

    fn read_peers(&mut self) {
        let core = &mut *self.shard.core.borrow_mut();
        if let Some(peers) = self.peers.as_mut().filter(|_| core.may_act()) {
            peers.read(core);
        }
    }

    fn run_actors(&mut self) {
        let Shard { hub, core, .. } = &*self.shard.clone();
        let started = core.borrow().now();
        let (deadline, mut visit) =
            (after(started, hub.setup.config.turn), started + PEER_VISIT_NS);
        while self.run_slice() > 0 && core.borrow().has_work() {
            let now = core.borrow().now();
            if now >= deadline {
                return;
            } else if now >= visit {
                self.visit_peers();
                visit = core.borrow().now() + PEER_VISIT_NS;
            }
        }
    }

    /// Writes to other nodes and reads from them, ahead of the turn's end.
    fn visit_peers(&mut self) {
        let Some(peers) = self.peers.as_mut().filter(|_| self.shard.core.borrow().may_act()) else {
            return;
        };
        peers.write(&mut self.shard.core.borrow_mut());
        self.yield_to_node();
        self.poll_sockets();
        self.note_events();
        self.read_peers();
        self.shard.core.borrow_mut().set_time(self.shard.hub.clock.now());
    }

    /// The directory is served by the node's other threads, which may be waiting for this core.
    fn yield_to_node(&self) {
        if self.shard.core.borrow().awaits_directory() {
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
        if core.borrow().may_act() {
            done += run(core, self.slice);
        }
        let mut core = core.borrow_mut();
        self.links.flush(&mut core, hub);
        if done > 0 {
            let before = core.now();
            core.set_time(hub.clock.now());
            self.slice = match core.now() - before {
                SLOW_SLICE_NS.. => 1,
                took if took >= SLICE_NS.end && done >= self.slice => self.slice.div_ceil(2),
                took if took < SLICE_NS.start => (2 * self.slice).min(MAX_SLICE),
                _ => self.slice,
            };
        }
        done
    }

    fn accept(&mut self, now: Time) {
        if !self.listeners.is_empty() && self.shard.core.borrow().phase() != Phase::Running {
            self.listeners.clear();
        }
        for listener in self.listeners.iter_mut().filter(|l| l.due.is_some_and(|due| due <= now)) {
            listener.accept(now, &self.shard.hub, &self.errands);
        }
    }

    fn run_errands(&mut self) {
        for errand in self.errands.take(self.shard.index) {
            match errand {
                Errand::Adopt(stream, arrival) => {
                    self.sockets.adopt(
                        stream,
                        arrival,
                        &mut self.shard.core.borrow_mut(),
                        self.poll.registry(),
                    );
                }
                Errand::Listen(listener) => self.listeners.push(listener),
                Errand::Link { peer, own, stream } => {
                    let peers = self.peers.as_mut().expect("only a node has links to others");
                    peers.adopt(
                        peer,
                        own,
                        stream,
                        &mut self.shard.core.borrow_mut(),
                        self.poll.registry(),
                    );
                }
                Errand::Inspect(question) => question(&self.shard),
                Errand::Exit => self.exiting = true,
            }
        }
    }

    /// Whether another thread has left something here.
    #[inline]
    fn has_input(&self) -> bool {
        self.links.has_input()
            || self.shard.has_commands()
            || self.errands.wait_for(self.shard.index)
            || self.links.can_flush(&mut self.shard.core.borrow_mut())
    }

    fn has_work(&self) -> bool {
        let core = self.shard.core.borrow();
        let busy = core.has_work() || core.has_dirty_sessions() || self.sockets.has_input();
        let abroad =
            self.peers.as_ref().is_some_and(|peers| peers.has_work() || core.has_cluster_output());
        let due = core.may_act() && (busy || abroad);
        drop(core);
        due || self.exiting || self.has_input()
    }

    /// Past the lease, only word from the node's own thread can change anything.
    fn next_alarm(&self) -> Option<Time> {
        let listeners = self.listeners.iter().filter_map(|listener| listener.due);
        let core = self.shard.core.borrow();
        listeners.chain(core.next_alarm()).min().filter(|_| core.may_act())
    }

    /// Returns true as soon as there is something to do.
    fn spin(&mut self) -> bool {
        // Enough for the clock to cost little, or a few where a socket may be waiting meanwhile.
        let checks = if self.has_sockets() { 4 } else { 32 };
        if self.spin.is_zero() {
            return false;
        }
        let spin = self.spin * if self.links.take_woken() { SPINS_AFTER_WAKING } else { 1 };
        let (alarm, until) = (self.next_alarm(), after(self.shard.core.borrow().now(), spin));
        loop {
            self.yield_to_node();
            self.poll_sockets();
            if !self.events.is_empty() {
                return true;
            }
            for check in 0..checks {
                if self.links.has_input() || (check % 4 == 0 && self.has_input()) {
                    // Another thread may be waiting, so it is served before the rest of a turn.
                    self.run_slice();
                    return true;
                }
                std::hint::spin_loop();
            }
            let now = self.shard.hub.clock.now();
            self.shard.core.borrow_mut().set_time(now);
            if alarm.is_some_and(|alarm| alarm <= now) {
                return true;
            } else if now >= until {
                return false;
            }
        }
    }

    fn has_sockets(&self) -> bool {
        let linked = self.peers.as_ref().is_some_and(|peers| !peers.is_empty());
        linked || !self.sockets.is_empty() || !self.listeners.is_empty()
    }

    fn poll_sockets(&mut self) {
        if self.has_sockets() {
            self.poll(Some(Duration::ZERO));
        }
    }

    fn park(&mut self) {
        let shard = self.shard.clone();
        let now = shard.hub.clock.now();
        let timeout =
            self.next_alarm().map(|alarm| Duration::from_nanos(alarm.saturating_sub(now)));
        let Door { bell, pulse, .. } = &*shard.hub.doors[shard.index];
        pulse.rest();
        let sleep = bell.prepare_to_sleep(|| self.has_input());
        self.poll(if sleep { timeout } else { Some(Duration::ZERO) });
        bell.woken();
    }

    fn poll(&mut self, timeout: Option<Duration>) {
        match self.poll.poll(&mut self.events, timeout) {
            Err(error) if error.kind() != std::io::ErrorKind::Interrupted => {
                panic!("cannot poll: {error}")
            }
            _ => {}
        }
    }
}

/// Registers from the caller's thread, so that a failure can be reported there.
pub fn register(registry: &mio::Registry, listener: &mut Listener) -> std::io::Result<()> {
    registry.register(&mut listener.socket, LISTENERS, Interest::READABLE)
}
