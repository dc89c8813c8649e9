//! Clients, which pipeline requests in arbitrary pieces, read at any pace, and leave.

use super::actions::any_id;
use super::burn_fuel;
use super::gate::{CALLS, LOGIN, ONE_WAY, gate, take_frame, write_frame};
use crate::checks::{self, BAD_FRAME, Source};
use crate::dice::{below, one_in, pick};
use crate::plan::Plan;
use waypost::simulation::{Connection, Entrance, Simulation};

pub struct Clients {
    entrance: Entrance,
    seats: Vec<Option<Client>>,
    shards: usize,
    rude: bool,
    max_output_bytes: usize,
}

struct Client {
    number: usize,
    id: u64,
    shard: usize,
    connection: Connection,
    /// Every client counts from 1, so a reply for a stranger would look like its own.
    last_rpc: u32,
    unwritten: Vec<u8>,
    unparsed: Vec<u8>,
    deaf: bool,
    finished: bool,
    half_closed: bool,
}

impl Clients {
    pub fn new(sim: &Simulation, plan: &Plan) -> Self {
        Self {
            entrance: sim.listen(gate()).expect("the routes are distinct"),
            seats: (0..plan.clients).map(|_| None).collect(),
            shards: plan.config.shards,
            rude: plan.faults.rude_clients,
            max_output_bytes: plan.config.max_output_bytes,
        }
    }

    /// Lets one client do something. Returns the shard that this may have given work.
    pub fn step(&mut self, sim: &mut Simulation) -> Option<usize> {
        let seat = below(self.seats.len());
        let Some(client) = &mut self.seats[seat] else {
            return burn_fuel().then(|| self.connect(sim, seat));
        };
        let shard = client.shard;
        // One frame may pass the limit, and then comes the last one.
        let unsent = sim.unsent(client.connection);
        ensure!(unsent < self.max_output_bytes + 128, "{unsent} bytes wait for a client");
        match below(40) {
            0 if self.rude => self.disconnect(sim, seat, false),
            1 => client.finished = true,
            2 if self.rude && one_in(3) && !client.finished => {
                checks::with(|ledger| ledger.provoked(client.number));
                client.unwritten.extend(BAD_FRAME);
            }
            3..22 => {
                for _ in 0..pick(&[0, 1, 1, 3]) {
                    client.ask();
                }
                client.write(sim, pick(&[5, 20, usize::MAX, usize::MAX]));
            }
            _ if client.deaf => {}
            _ => self.read(sim, seat, pick(&[7, 30, usize::MAX, usize::MAX])),
        }
        Some(shard)
    }

    /// Has every client write and read all that it can. Returns the shards where any did.
    pub fn catch_up(&mut self, sim: &mut Simulation) -> Vec<usize> {
        let mut served = Vec::new();
        for seat in 0..self.seats.len() {
            let Some(client) = &mut self.seats[seat] else { continue };
            let shard = client.shard;
            let busy = client.write(sim, usize::MAX) | (sim.unsent(client.connection) > 0);
            self.read(sim, seat, usize::MAX);
            served.extend((busy || self.seats[seat].is_none()).then_some(shard));
        }
        served
    }

    /// Returns the shards that have lost a session.
    pub fn leave(&mut self, sim: &mut Simulation) -> Vec<usize> {
        let shards = self.seats.iter().flatten().map(|client| client.shard).collect();
        (0..self.seats.len()).for_each(|seat| self.disconnect(sim, seat, false));
        shards
    }

    fn connect(&mut self, sim: &mut Simulation, seat: usize) -> usize {
        // Mostly the first shards, so that sessions take each other's slots.
        let (id, shard) = (any_id(), below(self.shards.min(pick(&[1, 2, 64]))));
        let number = checks::with(|ledger| ledger.connected(id));
        trace!("client {number} connects to shard {shard}, as {id}");
        let mut unwritten = Vec::new();
        write_frame(&mut unwritten, LOGIN, 1, &[number as u32, id as u32]);
        checks::with(|ledger| ledger.client_asks(number, 1, None));
        self.seats[seat] = Some(Client {
            number,
            id,
            shard,
            connection: sim.connect(&self.entrance, shard),
            last_rpc: 1,
            unwritten,
            unparsed: Vec::new(),
            deaf: self.rude && one_in(4),
            finished: false,
            half_closed: false,
        });
        // The runtime drops a refused session in the same turn.
        self.read(sim, seat, usize::MAX);
        shard
    }

    fn read(&mut self, sim: &mut Simulation, seat: usize, limit: usize) {
        let Some(client) = &mut self.seats[seat] else { return };
        let whole = sim.unsent(client.connection) <= limit;
        let open = sim.read(client.connection, limit, &mut client.unparsed);
        while let Some(frame) = take_frame(&mut client.unparsed) {
            checks::with(|ledger| ledger.client_reads(client.number, frame));
        }
        if !open {
            self.disconnect(sim, seat, whole);
        }
    }

    fn disconnect(&mut self, sim: &mut Simulation, seat: usize, whole: bool) {
        if let Some(client) = self.seats[seat].take() {
            checks::with(|ledger| ledger.disconnected(client.number, whole));
            sim.disconnect(client.connection);
        }
    }
}

impl Client {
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
        write_frame(&mut self.unwritten, opcode, rpc, &[stamp]);
    }

    /// Returns whether the gate took anything.
    fn write(&mut self, sim: &mut Simulation, limit: usize) -> bool {
        let len = self.unwritten.len().min(limit);
        let ends = len == 0 && self.finished && !self.half_closed;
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
