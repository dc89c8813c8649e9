//! Clients, which pipeline requests in arbitrary pieces, read at any pace, resume, and leave.

use super::actions::any_id;
use super::burn_fuel;
use super::gate::{CALLS, LOGIN, ONE_WAY, gate, take_frame, write_frame};
use super::resuming::{Heard, Resuming};
use crate::checks::{self, BAD_FRAME, Frame, Source};
use crate::dice::{below, one_in, pick};
use crate::plan::{Faults, Plan};
use std::collections::BTreeMap;
use waypost::gate::Status;
use waypost::simulation::{Connection, Simulation, VirtualGate};

pub struct Clients {
    entrance: VirtualGate,
    seats: Vec<Option<Client>>,
    shards: usize,
    faults: Faults,
    max_unsent: usize,
    are_calm: bool,
    /// How many visitors have begun to move on.
    moves_seen: u64,
    /// Shards that a client may have given work.
    touched: Vec<usize>,
}

struct Client {
    number: usize,
    id: u64,
    connection: Connection,
    resuming: Option<Resuming>,
    /// Connections that it has lost, and that the gate may still take for alive.
    lost: Vec<Connection>,
    /// The gate has given up on this connection, but not on the session.
    timed_out: bool,
    /// Every client counts from 1, so a reply for a stranger would look like its own.
    last_rpc: u32,
    unwritten: Vec<u8>,
    unparsed: Vec<u8>,
    deaf: bool,
    finished: bool,
    half_closed: bool,
}

impl Clients {
    pub fn new(plan: &Plan) -> Self {
        // One frame may pass the limit, and then comes the last one. A resume sends all it holds.
        let resent = if plan.faults.lost_connections { plan.config.max_resume_bytes } else { 0 };
        Self {
            entrance: waypost::simulation::VirtualGate::new(gate())
                .expect("the routes are distinct"),
            seats: (0..plan.clients).map(|_| None).collect(),
            shards: plan.config.shards,
            faults: plan.faults,
            max_unsent: plan.config.max_output_bytes.max(resent) + 160,
            are_calm: plan.calm_clients,
            moves_seen: 0,
            touched: Vec::new(),
        }
    }

    pub fn take_touched(&mut self) -> Vec<usize> {
        std::mem::take(&mut self.touched)
    }

    /// Lets one client do something.
    pub fn step(&mut self, sim: &mut Simulation) {
        let seat = below(self.seats.len());
        let Some(client) = &mut self.seats[seat] else {
            if burn_fuel() {
                self.connect(sim, seat);
            }
            return;
        };
        self.touched.extend(sim.shard_of(client.connection));
        let unsent = sim.unsent(client.connection);
        ensure!(unsent < self.max_unsent, "{unsent} bytes wait for a client");
        match below(40) {
            0..3 if self.are_calm && !one_in(8) => {}
            8..22 | 23..26 if self.are_calm => self.read(sim, seat, usize::MAX),
            0 if self.faults.rude_clients => self.disconnect(sim, seat, false),
            1 => client.finished = true,
            2 if self.faults.rude_clients && one_in(3) && !client.finished => {
                checks::with(|ledger| ledger.provoked(client.number));
                client.send(&BAD_FRAME);
            }
            3..22 => {
                for _ in 0..pick(&[0, 1, 1, 3]) {
                    client.ask();
                }
                client.write(sim, pick(&[5, 20, usize::MAX, usize::MAX]));
            }
            22..26 if client.can_resume() => self.reconnect(sim, seat),
            _ if client.deaf => {}
            _ => self.read(sim, seat, pick(&[7, 30, usize::MAX, usize::MAX])),
        }
    }

    /// Has clients leave just as a session begins to move, which chance alone seldom brings about.
    pub fn interrupt_moves(&mut self, sim: &mut Simulation) {
        if !self.are_calm || !self.faults.lost_connections {
            return;
        }
        let mut events = BTreeMap::new();
        sim.count_rare_events(&mut events);
        let moves = events.get("a visitor about to move on").copied().unwrap_or(0);
        if std::mem::replace(&mut self.moves_seen, moves) < moves && one_in(2) {
            for seat in 0..self.seats.len() {
                if self.seats[seat].as_ref().is_some_and(Client::can_resume) {
                    self.reconnect(sim, seat);
                }
            }
        }
    }

    /// Has every client write and read all that it can. Returns whether any did.
    pub fn catch_up(&mut self, sim: &mut Simulation) -> bool {
        let mut served = false;
        for seat in 0..self.seats.len() {
            let Some(client) = &mut self.seats[seat] else { continue };
            let (connection, shard) = (client.connection, sim.shard_of(client.connection));
            let busy = client.write(sim, usize::MAX) | (sim.unsent(connection) > 0);
            self.read(sim, seat, usize::MAX);
            if busy || self.seats[seat].as_ref().is_none_or(|c| c.connection != connection) {
                self.touched.extend(shard);
                served = true;
            }
        }
        served
    }

    pub fn leave(&mut self, sim: &mut Simulation) {
        (0..self.seats.len()).for_each(|seat| self.disconnect(sim, seat, false));
    }

    /// Mostly to the first shards, so that sessions take each other's slots.
    fn dial(&mut self, sim: &mut Simulation, client: usize) -> Connection {
        let shard = below(self.shards.min(pick(&[1, 2, 64])));
        trace!("client {client} connects to shard {shard}");
        self.touched.push(shard);
        sim.connect(&self.entrance, shard)
    }

    fn hang_up(&mut self, sim: &mut Simulation, connection: Connection) {
        self.touched.extend(sim.shard_of(connection));
        sim.disconnect(connection);
    }

    fn connect(&mut self, sim: &mut Simulation, seat: usize) {
        let id = if self.are_calm { seat as u64 } else { any_id() };
        let number = checks::with(|ledger| ledger.connected(id));
        trace!("client {number} will log in as {id}");
        let mut unwritten = Vec::new();
        write_frame(&mut unwritten, LOGIN, 1, &[number as u32, id as u32]);
        checks::with(|ledger| ledger.client_asks(number, 1, None));
        let resumable = self.faults.lost_connections && !one_in(4);
        self.seats[seat] = Some(Client {
            number,
            id,
            connection: self.dial(sim, number),
            resuming: resumable.then(|| Resuming::ask_for_token(&mut unwritten)),
            lost: Vec::new(),
            timed_out: false,
            last_rpc: 1,
            unwritten,
            unparsed: Vec::new(),
            deaf: self.faults.rude_clients && !self.are_calm && one_in(4),
            finished: false,
            half_closed: false,
        });
        // The runtime drops a refused session in the same turn.
        self.read(sim, seat, usize::MAX);
    }

    /// Loses what was on its way in either direction. The gate may not hear of that.
    fn reconnect(&mut self, sim: &mut Simulation, seat: usize) {
        let Some(mut client) = self.seats[seat].take() else { return };
        trace!("client {} loses its connection", client.number);
        match one_in(2) {
            true => self.hang_up(sim, client.connection),
            false => client.lost.push(client.connection),
        }
        client.connection = self.dial(sim, client.number);
        client.unwritten = client.resuming.as_mut().expect("it can resume").claim();
        (client.unparsed, client.timed_out) = Default::default();
        self.seats[seat] = Some(client);
        self.read(sim, seat, usize::MAX);
    }

    fn read(&mut self, sim: &mut Simulation, seat: usize, limit: usize) {
        let Some(client) = &mut self.seats[seat] else { return };
        let whole = sim.unsent(client.connection) <= limit;
        let whole = whole && (limit == usize::MAX || sim.shard_of(client.connection).is_some());
        let open = sim.read(client.connection, limit, &mut client.unparsed);
        let mut refused = false;
        while let Some(frame) = take_frame(&mut client.unparsed).filter(|_| !refused) {
            refused = !client.hear(frame);
        }
        if !open && !refused && client.timed_out && client.can_resume() {
            self.reconnect(sim, seat);
        } else if !open || refused {
            let whole = whole && !refused && !client.timed_out;
            self.disconnect(sim, seat, whole);
        } else if !client.is_claiming() {
            std::mem::take(&mut client.lost).into_iter().for_each(|lost| self.hang_up(sim, lost));
        }
    }

    fn disconnect(&mut self, sim: &mut Simulation, seat: usize, whole: bool) {
        if let Some(client) = self.seats[seat].take() {
            checks::with(|ledger| ledger.disconnected(client.number, whole));
            for connection in client.lost.into_iter().chain([client.connection]) {
                self.hang_up(sim, connection);
            }
        }
    }
}

impl Client {
    fn can_resume(&self) -> bool {
        !self.half_closed && self.resuming.as_ref().is_some_and(Resuming::has_token)
    }

    fn is_claiming(&self) -> bool {
        self.resuming.as_ref().is_some_and(Resuming::is_claiming)
    }

    /// Returns false if the frame refuses a resume.
    fn hear(&mut self, frame: Frame) -> bool {
        let heard = match &mut self.resuming {
            Some(resuming) => resuming.hear(frame),
            None => Heard::Other(frame),
        };
        match heard {
            Heard::Exchange(missed) => self.unwritten.extend(missed),
            Heard::Refused(reason, away) => {
                checks::with(|ledger| ledger.resume_refused(self.number, &reason, away));
                return false;
            }
            Heard::Other(Frame { opcode: 0, status, body: Err(reason), .. })
                if status == Status::Timeout as u16
                    && reason.contains("frame_timeout")
                    && self.can_resume() =>
            {
                self.timed_out = true
            }
            Heard::Other(frame) => checks::with(|ledger| ledger.client_reads(self.number, frame)),
        }
        true
    }

    fn send(&mut self, frame: &[u8]) {
        self.resuming.iter_mut().for_each(|resuming| resuming.note_sent(frame));
        if !self.is_claiming() {
            self.unwritten.extend(frame);
        }
    }

    fn ask(&mut self) {
        if self.finished || !burn_fuel() {
            return;
        }
        let opcode = pick(&[CALLS[0], CALLS[0], CALLS[0], CALLS[1], CALLS[2], ONE_WAY]);
        self.last_rpc += 1;
        let rpc = if one_in(4) { 0 } else { self.last_rpc };
        let stamp = checks::with(|ledger| {
            let request = ledger.request(Source::Client(self.number), Some(self.id));
            ledger.write_note(request, rpc != 0 && opcode != ONE_WAY, false);
            if rpc != 0 {
                ledger.client_asks(self.number, rpc, Some(request.stamp));
            }
            request.stamp
        });
        trace!("client {} writes #{stamp}: opcode {opcode}, rpc {rpc}", self.number);
        let mut frame = Vec::new();
        write_frame(&mut frame, opcode, rpc, &[stamp]);
        self.send(&frame);
    }

    /// Returns whether the gate took anything.
    fn write(&mut self, sim: &mut Simulation, limit: usize) -> bool {
        let len = self.unwritten.len().min(limit);
        let ends = len == 0 && self.finished && !self.half_closed && !self.is_claiming();
        if (len == 0 && !ends) || !sim.is_reading(self.connection) {
            return false;
        } else if ends {
            trace!("client {} half-closes", self.number);
            self.half_closed = true;
            checks::with(|ledger| ledger.half_closed(self.number));
        }
        let taken = sim.write(self.connection, &self.unwritten[..len]);
        self.unwritten.drain(..taken);
        true
    }
}
