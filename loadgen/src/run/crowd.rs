//! All the players, on one thread and one `mio::Poll`.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, bail};
use mio::net::TcpStream;
use mio::{Events, Poll};

use super::client::Client;
use super::findings::Findings;
use super::plan::Plan;
use super::scenario::Mishap;
use super::schedule::Schedule;
use super::session::Workspace;

/// How long the server may answer nothing at all before what it owes counts as lost.
pub const PATIENCE: Duration = Duration::from_secs(10);
/// The longest wait for events, which keeps the clock-driven work going.
pub const TICK: Duration = Duration::from_millis(10);
/// Each may hold a second socket.
pub const MAX_TROUBLED: usize = 64;

pub struct Crowd<Player> {
    plan: Plan,
    poll: Poll,
    events: Events,
    players: Vec<Player>,
    ready: ReadyList,
    workspace: Workspace,
    /// In a closed loop, every reply is followed at once by a new request.
    refilling: bool,
    next_to_send: usize,
    next_to_suffer: usize,
    done: usize,
    silence: Duration,
}

impl<Player: Client> Crowd<Player> {
    /// Connects and logs in every player.
    pub fn gather(plan: Plan) -> anyhow::Result<Self> {
        let poll = Poll::new().context("cannot create an event loop")?;
        let mut players = Vec::with_capacity(plan.connections);
        for index in 0..plan.connections {
            let stream = connect(plan.gate(index))?;
            stream.set_nonblocking(true)?;
            players.push(Player::join(index, TcpStream::from_std(stream), &plan, poll.registry())?);
        }
        let mut crowd = Self {
            events: Events::with_capacity(1024),
            ready: ReadyList::new(plan.connections),
            workspace: Workspace::new(),
            refilling: false,
            next_to_send: 0,
            next_to_suffer: 0,
            done: 0,
            silence: Duration::ZERO,
            plan,
            poll,
            players,
        };
        while crowd.done == 0 && crowd.players.iter().any(Player::is_joining) {
            crowd.turn(TICK)?;
        }
        if let Some(cause) = crowd.found().faults.examples.first()
            && let Some(index) = crowd.players.iter().position(Player::is_done)
        {
            bail!("cannot log in at {}: {cause}", crowd.plan.gate(index));
        }
        Ok(crowd)
    }

    pub fn now_ns(&self) -> u64 {
        self.workspace.now_ns()
    }

    pub fn found(&self) -> &Findings {
        &self.workspace.found
    }

    pub fn is_done(&self) -> bool {
        self.done == self.players.len()
    }

    pub fn has_work(&self) -> bool {
        self.ready.len() > 0
    }

    pub fn start_closed_loop(&mut self) {
        self.refilling = true;
        (0..self.players.len()).for_each(|index| self.ready.add(index));
    }

    /// Gives what is due to the players in turn. Returns false if they had no room for all of it.
    pub fn send_due(&mut self, schedule: &mut Schedule, now_ns: u64) -> bool {
        while let Some(due_ns) = schedule.next_due_ns().filter(|&due_ns| due_ns <= now_ns) {
            let mut turns = in_turn(self.next_to_send, self.players.len());
            let Some(index) = turns.find(|&index| self.players[index].has_room(&self.plan)) else {
                return false;
            };
            self.players[index].send_next(&self.plan, due_ns, &mut self.workspace.found);
            self.ready.add(index);
            self.next_to_send = index + 1;
            schedule.advance();
        }
        true
    }

    /// Gives the next player a mishap, and says whether one took it. At least half of a crowd is
    /// spared, so that the load goes on.
    pub fn start_mishap(&mut self, mishap: Mishap) -> bool {
        let troubled = self.players.iter().filter(|player| player.is_troubled()).count();
        if troubled >= (self.players.len() / 2).clamp(1, MAX_TROUBLED) {
            return false;
        }
        let mut turns = in_turn(self.next_to_suffer, self.players.len());
        let Some(index) = turns.find(|&index| self.players[index].suffer(mishap)) else {
            return false;
        };
        self.ready.add(index);
        self.next_to_suffer = index + 1;
        true
    }

    /// Stops the load, and runs until every player has proved its tally and quit.
    pub fn disperse(mut self) -> io::Result<Findings> {
        for (index, player) in self.players.iter_mut().enumerate() {
            player.retire();
            self.ready.add(index);
        }
        while !self.is_done() {
            self.turn(TICK)?;
        }
        Ok(self.workspace.found)
    }

    /// Waits at most `timeout` for events, then gives each ready player one read and one write.
    pub fn turn(&mut self, timeout: Duration) -> io::Result<()> {
        let (began_ns, replies_before) = (self.now_ns(), self.found().replies);
        let timeout = if self.has_work() { Duration::ZERO } else { timeout };
        match self.poll.poll(&mut self.events, Some(timeout)) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            outcome => outcome?,
        }
        for event in &self.events {
            self.players[event.token().0].note(event);
            self.ready.add(event.token().0);
        }
        for _ in 0..self.ready.len() {
            if let Some(index) = self.ready.take() {
                self.serve(index);
            }
        }
        if self.found().replies == replies_before {
            self.endure_silence(Duration::from_nanos(self.now_ns() - began_ns));
        } else {
            self.silence = Duration::ZERO;
        }
        Ok(())
    }

    fn serve(&mut self, index: usize) {
        let Self { plan, workspace, .. } = self;
        let player = &mut self.players[index];
        if player.is_done() {
            return;
        }
        player.receive(plan, self.poll.registry(), workspace);
        if self.refilling {
            let now_ns = workspace.now_ns();
            while player.has_room(plan) {
                player.send_next(plan, now_ns, &mut workspace.found);
            }
        }
        player.flush(plan, self.poll.registry(), &mut workspace.found);
        if player.is_done() {
            self.done += 1;
        } else if player.is_ready() || (self.refilling && player.has_room(plan)) {
            self.ready.add(index);
        }
    }

    fn endure_silence(&mut self, turn: Duration) {
        // A turn much longer than a tick means that this process was not running, which is no
        // fault of the server's.
        self.silence += turn.min(2 * TICK);
        if self.silence >= PATIENCE {
            let cause = format!("the server answered nothing for {} s", PATIENCE.as_secs());
            for player in &mut self.players {
                player.end(&cause, &mut self.workspace.found);
            }
            self.done = self.players.len();
        }
    }
}

pub fn connect(gate: SocketAddr) -> anyhow::Result<std::net::TcpStream> {
    std::net::TcpStream::connect_timeout(&gate, PATIENCE)
        .with_context(|| format!("cannot connect to {gate}"))
}

/// Every index below `count` once, starting at `first`.
fn in_turn(first: usize, count: usize) -> impl Iterator<Item = usize> {
    (first..count).chain(0..first)
}

/// The players that have work, each at most once.
struct ReadyList {
    queue: VecDeque<usize>,
    is_listed: Vec<bool>,
}

impl ReadyList {
    fn new(players: usize) -> Self {
        Self { queue: VecDeque::with_capacity(players), is_listed: vec![false; players] }
    }

    fn len(&self) -> usize {
        self.queue.len()
    }

    fn add(&mut self, index: usize) {
        if !std::mem::replace(&mut self.is_listed[index], true) {
            self.queue.push_back(index);
        }
    }

    fn take(&mut self) -> Option<usize> {
        self.queue.pop_front().inspect(|&index| self.is_listed[index] = false)
    }
}
