//! An engine under the virtual clock.

use super::{Event, Events, Frame, LOGIN, Probe, gate, request, secs};
use futures_util::FutureExt;
use std::ops::{Deref, DerefMut};
use waypost::simulation::{Connection, Simulation, VirtualGate};
use waypost::{Addr, Builder, Config, Engine, Error, Pending, Place, Tables};

/// The default settings, deadlines included.
pub fn settings(shards: usize, change: impl FnOnce(&mut Config)) -> Builder {
    let mut config = Config::default();
    config.shards = shards;
    change(&mut config);
    Engine::builder().config(config)
}

/// The result, if it is there.
pub fn peek<T: Send + 'static>(pending: &mut Pending<T>) -> Option<Result<T, Error>> {
    pending.now_or_never()
}

pub struct Sim {
    simulation: Simulation,
    entrance: VirtualGate,
}

impl Sim {
    pub fn new(shards: usize) -> Self {
        Self::of(settings(shards, |_| ()))
    }

    pub fn of(builder: Builder) -> Self {
        let simulation = Simulation::new(builder, 1).unwrap();
        Self { entrance: waypost::simulation::VirtualGate::new(gate()).unwrap(), simulation }
    }

    /// A result that must come with the clock standing still.
    #[track_caller]
    pub fn get<T: Send + 'static>(&mut self, mut pending: Pending<T>) -> Result<T, Error> {
        self.settle();
        peek(&mut pending).expect("no result without the clock")
    }

    #[track_caller]
    pub fn ok<T: Send + 'static>(&mut self, pending: Pending<T>) -> T {
        self.get(pending).unwrap()
    }

    /// Moves the clock from deadline to deadline until the result is there.
    #[track_caller]
    pub fn wait<T: Send + 'static>(&mut self, mut pending: Pending<T>) -> Result<T, Error> {
        let limit = self.now() + secs(3600);
        loop {
            self.settle();
            if let Some(result) = peek(&mut pending) {
                return result;
            }
            let alarms = (0..self.handle().shards()).filter_map(|shard| self.next_alarm(shard));
            let step = alarms.min().filter(|&due| due < limit).expect("it hangs") - self.now();
            self.advance(step);
        }
    }

    pub fn spawn(&mut self, id: u64, shard: usize) -> Addr<Probe> {
        self.start(id, shard, Probe::default()).0
    }

    /// Also gives what happens to the actor after it has started.
    pub fn start(&mut self, id: u64, shard: usize, probe: Probe) -> (Addr<Probe>, Events) {
        let events = probe.events.clone();
        let spawned = self.handle().spawn_at(id, Place::shard(shard), || probe);
        let actor = self.ok(spawned);
        assert_eq!(events.take().first(), Some(&Event::Started));
        (actor, events)
    }

    #[track_caller]
    pub fn shift(&mut self, actor: Addr<Probe>, shard: usize) {
        self.ok(actor.migrate(Place::shard(shard)));
    }

    /// Runs everything but one link, which keeps its packets.
    pub fn settle_without(&mut self, stalled: (usize, usize)) {
        loop {
            let mut steps = 0;
            for shard in 0..self.handle().shards() {
                steps += self.take_commands(shard, 64) + self.run(shard, 64);
                self.flush(shard, usize::MAX);
            }
            let busy = self.busy_links().to_vec();
            for (from, to) in busy.into_iter().filter(|&link| link != stalled) {
                steps += usize::from(self.deliver(from, to));
            }
            if steps == 0 {
                return;
            }
        }
    }

    pub fn sizes(&self) -> Tables {
        self.stats().tables
    }

    pub fn open(&mut self, shard: usize) -> Connection {
        self.simulation.connect(&self.entrance, shard)
    }

    pub fn login(&mut self, id: u64, shard: usize) -> Connection {
        let client = self.open(shard);
        self.send(client, &request(LOGIN, 1, &id.to_le_bytes()));
        assert_eq!(self.frames(client), [Frame::reply(LOGIN, 1, &[])]);
        client
    }

    #[track_caller]
    pub fn send(&mut self, client: Connection, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let taken = self.write(client, bytes);
            assert!(taken > 0, "the gate does not read");
            bytes = &bytes[taken..];
        }
    }

    /// All that the client gets with the clock standing still.
    pub fn frames(&mut self, client: Connection) -> Vec<Frame> {
        let mut bytes = Vec::new();
        loop {
            self.settle();
            let before = bytes.len();
            let open = self.read(client, usize::MAX, &mut bytes);
            if !open || bytes.len() == before {
                let mut rest = &bytes[..];
                return std::iter::from_fn(|| Frame::read(&mut rest)).collect();
            }
        }
    }

    pub fn is_open(&mut self, client: Connection) -> bool {
        self.read(client, 0, &mut Vec::new())
    }
}

impl Deref for Sim {
    type Target = Simulation;

    fn deref(&self) -> &Simulation {
        &self.simulation
    }
}

impl DerefMut for Sim {
    fn deref_mut(&mut self) -> &mut Simulation {
        &mut self.simulation
    }
}
