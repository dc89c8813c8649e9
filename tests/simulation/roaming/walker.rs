//! A client that resumes by the book, and knows each frame that it is due.

use super::layers::{Carried, ClientLayers, FINAL, Stack, WS_PING, masked};
use super::world::{LOGIN, RESUMABLE, RESUME, STEP, World};
use crate::checks::Frame;
use crate::dice::{below, one_in};
use crate::run::Totals;
use crate::workload::{take_frame, write_frame};
use waypost::gate::Status;
use waypost::simulation::Client;

pub struct Walker {
    pub id: u64,
    token: Vec<u32>,
    /// The words in each of its steps so far.
    steps: Vec<usize>,
    received: usize,
    connection: Connection,
    /// Connections that it has left without a word.
    abandoned: Vec<Client>,
    /// Why the gate has refused or ended each connection that it still wanted.
    pub causes: Vec<String>,
    resumes: u64,
}

struct Connection {
    socket: Client,
    layers: ClientLayers,
    unwritten: Vec<u8>,
    input: Vec<u8>,
    /// The next step to send, once the session is on this connection.
    next: Option<usize>,
    pings: usize,
}

fn frame(opcode: u16, rpc: u32, payload: &[u32]) -> Vec<u8> {
    let mut bytes = Vec::new();
    write_frame(&mut bytes, opcode, rpc, payload);
    bytes
}

fn payload(step: usize, words: usize) -> Vec<u32> {
    (step as u32..).take(words).collect()
}

impl Connection {
    fn open(world: &mut World, node: usize, websocket: bool) -> Self {
        let stack = Stack { proxy: one_in(2), tls: one_in(2), websocket };
        let socket = world.connect(node, stack);
        trace!("{socket:?} connects to node {} over {stack:?}", node + 1);
        let layers = ClientLayers::new(stack, ([192, 0, 2, 1], socket.0 as u16).into());
        Self { socket, layers, unwritten: Vec::new(), input: Vec::new(), next: None, pings: 0 }
    }

    /// Gives the frames that have come, and whether more may follow.
    fn exchange(&mut self, world: &mut World, writes_all: bool) -> (Vec<Frame>, bool) {
        let mut bytes = Vec::new();
        let is_open = world.network.client_read(self.socket, &mut bytes);
        self.layers.receive(&bytes);
        let mut frames = Vec::new();
        for carried in std::mem::take(&mut self.layers.carried) {
            match carried {
                Carried::Bytes(bytes) => {
                    self.input.extend(bytes);
                    frames.extend(std::iter::from_fn(|| take_frame(&mut self.input)));
                    let is_cut = self.layers.stack.websocket && !self.input.is_empty();
                    ensure!(!is_cut, "a message holds a part of a frame");
                }
                Carried::Pong(_) => self.pings = self.pings.checked_sub(1).expect("it has pinged"),
                Carried::Text(text) | Carried::TlsFailed(text) => ensure!(false, "{text}"),
                _ => {}
            }
        }
        self.unwritten.extend(self.layers.take_output());
        let len = if writes_all { self.unwritten.len() } else { below(self.unwritten.len() + 1) };
        if len > 0 {
            world.network.client_write(self.socket, self.unwritten.drain(..len).as_slice());
        }
        (frames, is_open)
    }
}

impl Walker {
    /// At one of the first two nodes.
    pub fn log_in(world: &mut World, id: u64, websocket: bool) -> Self {
        let mut connection = Connection::open(world, id as usize % 2, websocket);
        connection.layers.send(&frame(LOGIN, 1, &[id as u32]));
        connection.layers.send(&frame(RESUMABLE, 1, &[]));
        let mut frames = Vec::new();
        world.until("it has a token", |world| {
            frames.extend(connection.exchange(world, one_in(2)).0);
            frames.len() == 2
        });
        let token = frames.remove(1).body.expect("the login succeeds");
        connection.next = Some(0);
        let (steps, received, abandoned, causes, resumes) = Default::default();
        Self { id, token, steps, received, connection, abandoned, causes, resumes }
    }

    pub fn step(&mut self, size: usize) {
        self.steps.push(1 + size / 4);
    }

    pub fn ping(&mut self) {
        if self.connection.layers.stack.websocket {
            self.connection.layers.send_raw(&masked(FINAL | WS_PING, b"there?"));
            self.connection.pings += 1;
        }
    }

    /// Whether a WebSocket's close had that code. A stream has none to check.
    pub fn was_closed_with(&mut self, world: &mut World, code: u16) -> bool {
        let (Connection { socket, layers, .. }, mut bytes) = (&mut self.connection, Vec::new());
        while world.network.client_read(*socket, &mut bytes) && !bytes.is_empty() {
            layers.receive(&std::mem::take(&mut bytes));
        }
        layers.receive(&bytes);
        !layers.stack.websocket || layers.carried.contains(&Carried::Close(code))
    }

    /// Until it next writes all that it has.
    pub fn limit_reads(&self, world: &mut World, room: usize) {
        world.network.set_client_room(self.connection.socket, Some(room));
    }

    pub fn roam(&mut self, world: &mut World, node: usize, says_goodbye: bool) {
        let new = Connection::open(world, node, self.connection.layers.stack.websocket);
        match std::mem::replace(&mut self.connection, new).socket {
            old if says_goodbye => world.network.disconnect(old),
            old => self.abandoned.push(old),
        }
        let claim = [&self.token[..], &[self.received as u32, 0]].concat();
        self.connection.layers.send(&frame(RESUME, 1, &claim));
    }

    pub fn exchange(&mut self, world: &mut World, is_eager: bool) {
        let Connection { layers, next, socket, .. } = &mut self.connection;
        while let Some(step) = next.filter(|&step| step < self.steps.len()) {
            layers.send(&frame(STEP, step as u32 + 1, &payload(step, self.steps[step])));
            *next = Some(step + 1);
        }
        if is_eager && one_in(3) {
            world.network.set_client_room(*socket, None);
        }
        let (frames, is_open) = self.connection.exchange(world, is_eager);
        let mut is_refused = false;
        for frame in frames {
            is_refused |= !self.take(frame);
        }
        if is_refused || !is_open {
            self.roam(world, below(world.nodes.len()), true);
        }
    }

    /// Returns false if the connection is of no more use.
    fn take(&mut self, Frame { opcode, status, rpc, body }: Frame) -> bool {
        trace!("walker {} gets {opcode} with {status} for {rpc}", self.id);
        let step = self.received / 2;
        match (opcode, body) {
            (RESUME, Ok(count)) => {
                ensure!(count[0] as usize <= self.steps.len(), "the gate has had {count:?}");
                (self.connection.next, self.resumes) = (Some(count[0] as usize), self.resumes + 1);
            }
            (STEP, Ok(body)) => {
                let due = match self.received % 2 {
                    0 => (0, payload(step, self.steps[step])),
                    _ => (step as u32 + 1, Vec::new()),
                };
                ensure!((rpc, body) == due, "walker {} was due frame {}", self.id, self.received);
                self.received += 1;
            }
            (_, body) => {
                // Two connections that were made within a link's delay cannot be told apart.
                let cause = body.err().unwrap_or_default();
                let is_fair =
                    cause.contains(" connection") || status == Status::ShuttingDown as u16;
                ensure!(is_fair, "walker {} got {opcode} with {status}: {cause}", self.id);
                self.causes.push(cause);
                return false;
            }
        }
        true
    }

    pub fn is_done(&self) -> bool {
        self.received == 2 * self.steps.len() && self.connection.next.is_some()
    }

    pub fn leave(&mut self, world: &mut World, totals: &mut Totals) {
        let sockets = self.abandoned.drain(..).chain([self.connection.socket]);
        sockets.for_each(|socket| world.network.disconnect(socket));
        *totals.entry("(steps)").or_default() += self.steps.len() as u64;
        *totals.entry("(resumes)").or_default() += self.resumes;
        *totals.entry("(connections refused or replaced)").or_default() += self.causes.len() as u64;
    }
}
