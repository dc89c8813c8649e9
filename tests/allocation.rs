//! The path from a socket to a handler and back allocates nothing and copies no payload, and the
//! buffers that a shard keeps for that have a bound.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use waypost::cluster::{Cluster, Directory, Named, Schema};
use waypost::gate::{Bytes, Codec, Decode, Decoded, Encode, Gate, Native, Outgoing, Refusal};
use waypost::simulation::{Simulation, VirtualGate};
use waypost::{Actor, ActorId, Builder, Config, Context, Engine, Handler, Message, Place};

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
    static BYTES: Cell<u64> = const { Cell::new(0) };
    static FREED_BYTES: Cell<u64> = const { Cell::new(0) };
}

/// Counts for each thread. `allocation-counter` measures only within a closure, and a shard's loop
/// cannot be put in one.
struct Counting;

#[allow(unsafe_code)]
// SAFETY: every request goes to the system's allocator unchanged, and counting allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        BYTES.set(BYTES.get() + layout.size() as u64);
        // SAFETY: the caller's promises are the ones that `System` asks for.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        FREED_BYTES.set(FREED_BYTES.get() + layout.size() as u64);
        // SAFETY: the block came from `System`, with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

const LOGIN: u16 = 1;
const ECHO: u16 = 2;
const INSPECT: u16 = 3;
const GATE_ALLOCATIONS: u16 = 4;
const GATE_BYTES: u16 = 5;
const HOLD: u16 = 6;

struct Player;

impl Actor for Player {}

impl Named for Player {
    const NAME: &'static str = "player";
}

struct Echo(Bytes);

impl Message for Echo {
    type Reply = Bytes;
}

impl Decode for Echo {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        Ok(Self(payload))
    }
}

impl Handler<Echo> for Player {
    fn handle(&mut self, Echo(payload): Echo, _: &mut Context<Self>) -> Bytes {
        payload
    }
}

/// Asks for the allocations of the actor's thread, and for where the handler finds this payload.
struct Inspect(Bytes);

impl Message for Inspect {
    type Reply = Numbers<2>;
}

impl Decode for Inspect {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        Ok(Self(payload))
    }
}

impl Handler<Inspect> for Player {
    fn handle(&mut self, Inspect(payload): Inspect, _: &mut Context<Self>) -> Numbers<2> {
        Numbers([ALLOCATIONS.get(), payload.as_ptr().addr() as u64])
    }
}

/// Is never answered, which keeps its session from following the actor.
struct Hold;

impl Message for Hold {
    type Reply = ();
}

impl Decode for Hold {
    fn decode(_: Bytes) -> Result<Self, Refusal> {
        Ok(Self)
    }
}

impl waypost::DeferredHandler<Hold> for Player {
    fn handle(&mut self, _: Hold, reply: waypost::Responder<()>, _: &mut Context<Self>) {
        std::mem::forget(reply);
    }
}

struct Numbers<const N: usize>([u64; N]);

impl<const N: usize> Encode for Numbers<N> {
    fn encode(&self, out: &mut Vec<u8>) {
        self.0.iter().for_each(|number| out.extend_from_slice(&number.to_le_bytes()));
    }
}

fn frame(opcode: u16, payload: &[u8]) -> Vec<u8> {
    let length = 8 + payload.len() as u32;
    [&length.to_le_bytes()[..], &opcode.to_le_bytes(), &[0, 0, 1, 0, 0, 0], payload].concat()
}

fn gate(codec: impl Codec) -> Gate {
    Gate::new(codec)
        .login(LOGIN, |_: Bytes, client| async move {
            Ok((ActorId::new(1), Numbers([client.session().shard() as u64])))
        })
        .call::<Player, Echo, _>(ECHO)
        .call::<Player, Inspect, _>(INSPECT)
        .call::<Player, Hold, _>(HOLD)
        .answer(GATE_ALLOCATIONS, |_: Bytes| Numbers([ALLOCATIONS.get()]))
        .answer(GATE_BYTES, |_: Bytes| Numbers([BYTES.get()]))
}

fn builder(shards: usize) -> Builder {
    // On a busy machine a call could otherwise grow old enough to be given an alarm.
    let hour = Duration::from_secs(3600);
    let mut config = Config::default();
    (config.shards, config.pin, config.lease) = (shards, false, hour);
    (config.cycle_check, config.call_timeout, config.sender_idle) = (hour, hour, hour);
    Engine::builder().config(config)
}

/// A client that is logged in on shard 0 of `engine`.
struct World {
    socket: TcpStream,
    engine: Engine,
    _players_node: Option<Engine>,
}

impl World {
    /// The player is on `shard`.
    fn new(shard: usize, codec: impl Codec) -> Self {
        let engine = builder(shard + 1).start().unwrap();
        engine.spawn_at(1, Place::shard(shard), || Player).wait().unwrap();
        Self::log_in(engine, gate(codec), None)
    }

    fn across_nodes() -> Self {
        let start = |node, directory| {
            let mut cluster = Cluster::new(node, ([127, 0, 0, 1], 0).into(), [7; 16]);
            (cluster.directory, cluster.schema) =
                (directory, Schema::new().gate("gate", &gate(Native)));
            builder(1).cluster(cluster).start().unwrap()
        };
        let host = start(1, Directory::Host);
        host.spawn(1, || Player).wait().unwrap();
        Self::log_in(start(2, Directory::Join(host.link().unwrap())), gate(Native), Some(host))
    }

    fn log_in(engine: Engine, gate: Gate, _players_node: Option<Engine>) -> Self {
        let socket = TcpStream::connect(engine.listen("127.0.0.1:0", gate).unwrap()).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let mut world = Self { socket, engine, _players_node };
        assert_eq!(world.ask(LOGIN), [0]);
        world
    }

    fn numbers<const N: usize>(&mut self) -> [u64; N] {
        let mut reply = vec![0; 12 + 8 * N];
        self.socket.read_exact(&mut reply).unwrap();
        assert_eq!(reply[6..8], [0, 0], "the status");
        std::array::from_fn(|n| u64::from_le_bytes(reply[12 + 8 * n..][..8].try_into().unwrap()))
    }

    fn ask<const N: usize>(&mut self, opcode: u16) -> [u64; N] {
        self.socket.write_all(&frame(opcode, b"")).unwrap();
        self.numbers()
    }

    /// So far, on the gate's shard and on the actor's.
    fn allocations(&mut self) -> [u64; 2] {
        [self.ask::<1>(GATE_ALLOCATIONS)[0], self.ask::<2>(INSPECT)[0]]
    }

    /// Echoes `batches` of `frames` each, and gives the allocations that each side made meanwhile.
    fn round(&mut self, (payload, frames, batches): Load) -> [u64; 2] {
        let (before, batch) = (self.allocations(), frame(ECHO, &vec![7; payload]).repeat(frames));
        assert!(before.iter().all(|&count| count > 0), "the start was not counted");
        let mut replies = vec![0; batch.len()];
        for _ in 0..batches {
            self.socket.write_all(&batch).unwrap();
            self.socket.read_exact(&mut replies).unwrap();
            assert!(replies == batch);
        }
        let after = self.allocations();
        [0, 1].map(|side| after[side] - before[side])
    }
}

/// The bytes of a payload, the frames of a batch, and the batches of a round.
type Load = (usize, usize, usize);

/// On one shard, as a visitor, across two shards, and across two nodes.
fn worlds() -> impl Iterator<Item = World> {
    let visiting = || {
        let mut world = World::new(1, Native);
        while world.engine.stats().unwrap().counters.session_moves == 0 {
            world.allocations();
        }
        world
    };
    let crossing = || {
        let mut world = World::new(1, Native);
        world.socket.write_all(&frame(HOLD, b"")).unwrap();
        world
    };
    [|| World::new(0, Native), visiting, crossing, World::across_nodes]
        .into_iter()
        .map(|start| start())
}

/// A shutdown would wait for the held call.
impl Drop for World {
    fn drop(&mut self) {
        self.engine.hurry_shutdown();
    }
}

/// When a buffer reaches its full size depends on timing, but it does so only once. So an allocation
/// for each request, buffer, window or turn leaves no run of clean rounds.
#[test]
fn forwarding_allocates_nothing() {
    for (index, mut world) in worlds().enumerate() {
        for load in [(52, 32, 200), (20_000, 1, 100)] {
            let mut rounds = Vec::new();
            while !rounds.ends_with(&[[0, 0]; 8]) {
                rounds.push(world.round(load));
                assert!(rounds.len() < 64, "world {index}, {load:?}: {rounds:?}");
            }
        }
    }
}

#[test]
fn a_frame_larger_than_a_read_buffer_allocates_only_as_its_buffers_double() {
    const FRAMES: usize = 16;
    for (index, mut world) in worlds().enumerate() {
        world.round((1 << 20, 1, 2));
        let each = world.round((1 << 20, 1, FRAMES)).map(|count| count / FRAMES as u64);
        let most = if index < 3 { 12 } else { 24 };
        assert!(each[0] > 0 && each.iter().all(|&count| count <= most), "world {index}: {each:?}");
    }
}

#[test]
fn a_claimed_length_allocates_nothing_before_its_bytes_come() {
    let mut world = World::new(0, Native);
    let [before] = world.ask(GATE_BYTES);
    for length in [1 << 20, u32::MAX] {
        let mut liar = TcpStream::connect(world.socket.peer_addr().unwrap()).unwrap();
        liar.write_all(&length.to_le_bytes()).unwrap();
        liar.shutdown(std::net::Shutdown::Write).unwrap();
        liar.read_to_end(&mut Vec::new()).unwrap();
    }
    let [after] = world.ask(GATE_BYTES);
    assert!(after - before < 64 << 10, "{} bytes", after - before);
}

/// Reports where each payload lies in the bytes that the gate has read.
struct Locating(std::sync::mpsc::Sender<u64>);

impl Codec for Locating {
    fn decode(&self, input: &[u8], scanned: usize) -> Result<Decoded, Refusal> {
        let decoded = Native.decode(input, scanned)?;
        if let Decoded::Frame { payload, .. } = &decoded {
            self.0.send(input[payload.clone()].as_ptr().addr() as u64).ok();
        }
        Ok(decoded)
    }

    fn encode(&self, frame: Outgoing<'_>, out: &mut Vec<u8>) -> Result<(), Refusal> {
        Native.encode(frame, out)
    }
}

#[test]
fn a_payload_reaches_its_handler_where_it_was_read_also_after_a_bounce() {
    let (report, located) = std::sync::mpsc::channel();
    let mut world = World::new(1, Locating(report));
    located.recv().unwrap();
    for shard in [1, 0, 1] {
        world.engine.addr::<Player>(1).migrate(Place::shard(shard)).wait().unwrap();
        world.socket.write_all(&frame(INSPECT, &[7; 88]).repeat(3)).unwrap();
        let handled = [(); 3].map(|()| world.numbers::<2>()[1]);
        assert_eq!(located.try_iter().collect::<Vec<_>>(), handled);
        assert_eq!(handled, [0, 100, 200].map(|offset| handled[0] + offset), "one buffer");
    }
}

const MIB: i64 = 1 << 20;

/// The bytes that `work` allocates on this thread, and by how many it grows the heap.
fn measure(work: impl FnOnce()) -> (i64, i64) {
    let before = (BYTES.get(), FREED_BYTES.get());
    work();
    let allocated = (BYTES.get() - before.0) as i64;
    (allocated, allocated - (FREED_BYTES.get() - before.1) as i64)
}

#[test]
fn a_result_that_nobody_takes_is_freed() {
    let mut sim = Simulation::new(builder(1), 1).unwrap();
    let nobody = sim.handle().addr::<Player>(1);
    let mut round = || {
        for _ in 0..1000 {
            let stopping = nobody.stop();
            sim.settle();
            drop(stopping);
        }
    };
    round();
    let (allocated, kept) = measure(round);
    assert!(kept < allocated / 100, "{kept} of {allocated} bytes");
}

/// Has `count` clients ask for a reply of `size` bytes each, and then all leave without reading it.
fn crowd(sim: &mut Simulation, count: usize, size: usize) -> (i64, i64) {
    /// Unlike a bare `Bytes`, it is copied into the output.
    #[derive(Clone)]
    struct Copied(Bytes);
    impl waypost::gate::Encode for Copied {
        fn encode(&self, out: &mut Vec<u8>) {
            out.extend_from_slice(&self.0);
        }
    }
    let reply = Copied(vec![0; size].into());
    let gate = VirtualGate::new(Gate::new(Native).answer(ECHO, move |()| reply.clone())).unwrap();
    measure(|| {
        let clients: Vec<_> = (0..count).map(|_| sim.connect(&gate, 0)).collect();
        for &client in &clients {
            sim.write(client, &frame(ECHO, b""));
            assert_eq!(sim.unsent(client), 12 + size);
        }
        clients.into_iter().for_each(|client| sim.disconnect(client));
    })
}

#[test]
fn a_shard_keeps_16_mib_of_output_buffers_and_uses_them_again() {
    let mut sim = Simulation::new(builder(1), 1).unwrap();
    let (_, kept) = crowd(&mut sim, 200, 200_000);
    assert_eq!(kept / MIB, 16);
    for _ in 0..3 {
        let (allocated, kept) = crowd(&mut sim, 80, 200_000);
        assert!(allocated < MIB && kept.abs() < MIB, "{allocated} allocated, {kept} kept");
    }
    let (_, more) = crowd(&mut sim, 200, 200_000);
    assert!(more < MIB, "{more} bytes");
}

#[test]
fn a_shard_keeps_no_large_output_buffer() {
    let mut sim = Simulation::new(builder(1), 1).unwrap();
    let (_, kept) = crowd(&mut sim, 10, 1 << 20);
    assert!(kept < MIB, "{kept} bytes");
}

#[test]
fn a_shard_keeps_4_mib_of_read_buffers_and_uses_them_again() {
    let payloads = Arc::new(Mutex::new(Vec::new()));
    let store = payloads.clone();
    let keep = move |payload: Bytes| store.lock().unwrap().push(payload);
    let mut sim = Simulation::new(builder(1), 1).unwrap();
    let client = sim.connect(&VirtualGate::new(Gate::new(Native).answer(ECHO, keep)).unwrap(), 0);
    // Each fills a read buffer, and keeps it from being used again until the round ends.
    let request = frame(ECHO, &[7; 60_000]);
    let mut round = |requests| {
        measure(|| {
            (0..requests).for_each(|_| assert_eq!(sim.write(client, &request), request.len()));
            assert_eq!(std::mem::take(&mut *payloads.lock().unwrap()).len(), requests);
        })
    };
    let (_, kept) = round(200);
    assert_eq!(kept / MIB, 4);
    let (allocated, _) = round(60);
    // The simulated socket copies each write.
    let by_the_gate = allocated - 60 * request.len() as i64;
    assert!(by_the_gate < 64 << 10, "{by_the_gate} bytes");
}

#[test]
fn an_idle_session_keeps_no_read_buffer_alive() {
    let mut sim = Simulation::new(builder(1), 1).unwrap();
    let gate = VirtualGate::new(Gate::new(Native).answer(ECHO, |_: Bytes| ())).unwrap();
    let request = frame(ECHO, &[7; 60_000]);
    let (_, kept) = measure(|| {
        for _ in 0..100 {
            let client = sim.connect(&gate, 0);
            assert_eq!(sim.write(client, &request), request.len());
        }
    });
    assert!(kept < MIB, "{kept} bytes");
}
