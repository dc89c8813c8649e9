//! The order of one turn: a shard reads its sockets, runs actors, fires alarms and writes.

use super::clients::ClientSockets;
use super::peers::PeerSockets;
use super::slice::Slice;
use super::{DriverCommand, DriverCommands, Io, SocketOwner};
use crate::hub::Shard;
use crate::protocol::{Phase, Time, after, run, run_without_actors};
use std::rc::Rc;

/// How long actors may run for one client before the next is read.
const CLIENT_NS: Time = 50_000;
const COMMANDS_PER_SLICE: usize = 64;
/// How often a busy shard serves its links to other nodes. A move takes several hops over them, and
/// each would otherwise wait for a whole turn.
const PEER_VISIT_NS: Time = 50_000;
/// Likewise, so that other nodes work on the first clients' requests while the rest are read.
const READS_PER_PEER_VISIT: usize = 16;

pub struct Worker<I: Io> {
    pub shard: Rc<Shard>,
    pub io: I,
    pub commands: DriverCommands<I>,
    pub clients: ClientSockets<I>,
    /// A lone engine has none.
    peers: Option<PeerSockets<I>>,
    slice: Slice,
    /// How long actors may run in one turn.
    turn_ns: Time,
    pub exiting: bool,
}

impl<I: Io> Worker<I> {
    pub fn new(shard: Rc<Shard>, io: I, commands: DriverCommands<I>) -> Self {
        let (clients, peers) =
            (ClientSockets::default(), shard.hub.setup.node.is_some().then(PeerSockets::default));
        let turn_ns = after(0, shard.hub.setup.config.turn);
        Self { shard, io, commands, clients, peers, slice: Slice::FIRST, turn_ns, exiting: false }
    }

    pub fn turn(&mut self) {
        let started = self.io.now();
        self.read_and_run(started);
        self.write();
        self.shard.core.borrow_mut().env.latencies.turns.record(self.io.now() - started, 1);
    }

    /// The first half of a turn.
    #[inline]
    pub fn read_and_run(&mut self, now: Time) {
        self.shard.core.borrow_mut().env.set_time(now);
        self.take_events();
        if self.commands.wait_for(self.shard.index) {
            self.take_commands();
        }
        self.io.accept(now, self.shard.core.borrow().env.phase() == Phase::Running);
        self.serve_clients();
        self.read_peers();
        self.run_actors();
    }

    /// The second half. The clock was read after the last handler, so nothing leaves from a turn that
    /// has outlasted the lease.
    #[inline]
    pub fn write(&mut self) {
        let core = &mut *self.shard.core.borrow_mut();
        core.fire_alarms();
        if core.has_store_work() {
            self.shard.serve_store(core);
        }
        if let Some(peers) = &mut self.peers {
            peers.write(&mut self.io, core);
            core.env.set_time(self.io.now());
        }
        self.clients.write(&self.io, core);
        self.clients.hand_over(&mut self.io, core, &self.commands);
        self.io.flush(core);
    }

    #[inline]
    pub fn take_events(&mut self) {
        let core = &mut *self.shard.core.borrow_mut();
        self.io.take_events(|event| match event.owner {
            SocketOwner::Client(index) => self.clients.on_event(core, index, event),
            SocketOwner::Peer(port) => {
                self.peers.iter_mut().for_each(|peers| peers.on_event(port, event))
            }
        });
    }

    /// Returns how many there were.
    pub fn take_commands(&mut self) -> usize {
        let (io, core) = (&mut self.io, &self.shard.core);
        let obey = |command| match command {
            DriverCommand::Adopt(stream, new) => {
                self.clients.adopt(io, &mut core.borrow_mut(), stream, new)
            }
            DriverCommand::Link { peer, own, connection } => {
                let peers = self.peers.as_mut().expect("only a node has links to others");
                peers.adopt(io, &mut core.borrow_mut(), (peer, own), connection);
            }
            DriverCommand::Io(step) => step(io),
            DriverCommand::Inspect(query) => query(&self.shard),
            DriverCommand::Exit => self.exiting = true,
        };
        self.commands.take(self.shard.index).map(obey).count()
    }

    /// Reads each ready client once, so that a flood starves no neighbour. While no actor is kept
    /// waiting, a client is answered before the next is read: its frames are still in the cache, and
    /// it can work while the others are served.
    fn serve_clients(&mut self) {
        let core = &self.shard.clone().core;
        core.borrow_mut().continue_sessions();
        self.clients.renew_shares();
        let (mut used, mut were_quick) = (0, true);
        for nth in 1..=self.clients.begin_reads() {
            let (is_idle, has_time) =
                (!core.borrow().has_work(), self.io.has_time(used, self.turn_ns));
            // The rest come first in the next turn. Behind slow handlers that would be too long a wait.
            if is_idle && !has_time && were_quick && used > 0 {
                break;
            }
            let at_once = is_idle && has_time;
            self.clients.read_next(&self.io, &mut core.borrow_mut());
            if nth % READS_PER_PEER_VISIT == 0 {
                self.visit_peers();
            }
            if at_once {
                let began = core.borrow().env.now;
                let spent = || core.borrow().env.now - began;
                while self.run_slice() > 0
                    && core.borrow().has_work()
                    && self.io.has_time(spent(), CLIENT_NS)
                {}
                were_quick &= spent() < CLIENT_NS;
                used += spent();
                self.clients.write_answered(&self.io, &mut core.borrow_mut());
            }
        }
    }

    fn read_peers(&mut self) {
        let core = &mut *self.shard.core.borrow_mut();
        if let Some(peers) = self.peers.as_mut().filter(|_| core.env.may_act()) {
            peers.read(&mut self.io, core);
        }
    }

    fn run_actors(&mut self) {
        let core = &self.shard.clone().core;
        let started = core.borrow().env.now;
        let (mut visited, mut done) = (started, 0);
        core.borrow_mut().is_behind = false;
        while let ran @ 1.. = self.run_slice()
            && core.borrow().has_work()
        {
            let now = core.borrow().env.now;
            done += ran as u64;
            if !self.io.has_time(now - started, self.turn_ns) {
                // Many quick handlers are no reason to give up the direct path, which works them off soonest.
                let wait = (now - started) / done * core.borrow().backlog() as u64;
                core.borrow_mut().is_behind = !self.io.has_time(wait, self.turn_ns);
                return;
            } else if !self.io.has_time(now - visited, PEER_VISIT_NS) {
                self.visit_peers();
                visited = core.borrow().env.now;
            }
        }
    }

    /// Writes to other nodes and reads from them, ahead of the turn's end.
    fn visit_peers(&mut self) {
        let core = &self.shard.core;
        let Some(peers) = self.peers.as_mut().filter(|_| core.borrow().env.may_act()) else {
            return;
        };
        peers.write(&mut self.io, &mut core.borrow_mut());
        self.io.yield_to_node(&core.borrow());
        self.io.poll();
        self.take_events();
        self.read_peers();
        self.shard.core.borrow_mut().env.set_time(self.io.now());
    }

    /// Returns how much it did. Links cost no system call, so every slice serves them.
    pub fn run_slice(&mut self) -> usize {
        let (io, core) = (&mut self.io, &self.shard.core);
        let mut done = io.receive(&mut core.borrow_mut());
        if done > 0 {
            io.flush(&mut core.borrow_mut());
        }
        done += self.shard.take_commands(io.budget(COMMANDS_PER_SLICE));
        let (may_run, budget) = (core.borrow().env.may_run(), io.budget(self.slice.handlers));
        let ran = if may_run { run(core, budget) } else { run_without_actors(core) };
        let core = &mut *core.borrow_mut();
        io.flush(core);
        if done + ran > 0 {
            let before = core.env.now;
            let now = io.now().max(before);
            if core.balance.is_on() && ran > 0 {
                core.balance.record(&core.env, now - before);
            }
            core.env.set_time(now);
            self.slice.adapt(ran, now - before);
        }
        done + ran
    }

    /// Their sessions and links are not told.
    pub fn close_sockets(&mut self) {
        (self.clients, self.peers) = (ClientSockets::default(), None);
    }

    pub fn has_sockets(&self) -> bool {
        !self.clients.is_empty() || self.peers.as_ref().is_some_and(|peers| !peers.is_empty())
    }

    /// Whether another thread has left something here.
    #[inline]
    pub fn has_input(&self) -> bool {
        self.shard.has_commands()
            || self.commands.wait_for(self.shard.index)
            || self.io.has_packets(&mut self.shard.core.borrow_mut())
    }

    /// If not, the shard may sleep until its next alarm or event.
    pub fn has_work(&self) -> bool {
        let core = self.shard.core.borrow();
        let busy = core.has_work()
            || core.has_store_work()
            || core.sessions.sessions_need_turn()
            || self.clients.has_work();
        let due = busy || self.peers.as_ref().is_some_and(|peers| peers.has_work(&core));
        drop(core);
        due || self.exiting || self.has_input()
    }
}
