//! A simulated client that writes in pieces and reads as late and as little as it likes.

use super::frame::{self, Frame, HEADER};
use super::server::{RESUMABLE, RESUME};
use waypost::simulation::{Connection, Simulation, VirtualGate};

pub struct Client<'a> {
    engine: &'a mut Simulation,
    connection: Connection,
    max_unsent: usize,
    open: bool,
    received: Vec<u8>,
}

impl<'a> Client<'a> {
    /// Fails if more than `max_unsent` bytes ever wait for this client.
    pub fn new(engine: &'a mut Simulation, connection: Connection, max_unsent: usize) -> Self {
        Self { engine, connection, max_unsent, open: true, received: Vec::new() }
    }

    /// Each habit gives the size of one piece, whether the engine runs after it, and what is read.
    pub fn write(&mut self, mut stream: &[u8], habits: &[u8]) {
        const PIECES: [usize; 16] = [1, 2, 3, 4, 5, 7, 11, 12, 13, 16, 29, 64, 200, 999, 9999, !0];
        const READS: [usize; 8] = [0, 0, 0, 1, 5, 12, 50, !0];
        for habit in habits.iter().map(|&habit| usize::from(habit)).cycle() {
            let read = READS[habit >> 5];
            if stream.is_empty() || !self.wait_until_heard(read.max(16)) {
                return;
            }
            let piece = &stream[..stream.len().min(PIECES[habit & 15])];
            stream = &stream[self.engine.write(self.connection, piece)..];
            if habit & 16 != 0 {
                self.engine.settle();
            }
            self.read(read);
        }
    }

    /// Takes all that the engine has to say so far.
    pub fn catch_up(&mut self) {
        self.engine.settle();
        while self.read(usize::MAX) > 0 {
            self.engine.settle();
        }
    }

    /// Returns the token, and how many frames came before it.
    pub fn ask_for_token(&mut self) -> (Vec<u8>, usize) {
        self.catch_up();
        let earlier = frame::split(&self.received, usize::MAX).0.len();
        (self.exchange(RESUMABLE, Vec::new(), 16), earlier)
    }

    /// Loses the connection and any part of a frame. Returns how many frames the gate has had.
    pub fn resume(
        &mut self,
        to: (&VirtualGate, usize),
        (token, earlier): &(Vec<u8>, usize),
    ) -> usize {
        let (frames, _) = frame::split(&self.received, usize::MAX);
        self.received.truncate(frames.iter().map(Frame::size).sum());
        if frames.len() % 2 == 0 {
            self.engine.disconnect(self.connection);
        }
        self.connection = self.engine.connect(to.0, to.1);
        let count = ((frames.len() - earlier) as u64).to_le_bytes();
        let taken = self.exchange(RESUME, [token, &count[..]].concat(), 8);
        u64::from_le_bytes(taken.try_into().expect("it has 8 bytes")) as usize
    }

    /// A request whose reply comes next, and is kept out of what was received.
    fn exchange(&mut self, opcode: u16, payload: Vec<u8>, reply_len: usize) -> Vec<u8> {
        let request = Frame { opcode, status: 0, rpc: 1, payload };
        assert_eq!(self.engine.write(self.connection, &request.to_bytes()), request.size());
        self.engine.settle();
        let mut reply = Vec::new();
        self.engine.read(self.connection, HEADER + reply_len, &mut reply);
        let expected = Frame { payload: reply.split_off(HEADER), ..request };
        assert_eq!(reply, expected.to_bytes()[..HEADER]);
        expected.payload
    }

    /// Closes the writing side, reads to the end, and returns all that was received.
    pub fn finish(mut self) -> Vec<u8> {
        if self.wait_until_heard(usize::MAX) {
            self.engine.write(self.connection, &[]);
        }
        self.catch_up();
        assert!(!self.open, "the session outlives its input");
        self.engine.disconnect(self.connection);
        self.received
    }

    /// Reads only as much as it takes for the gate to read again. False if the session has ended.
    fn wait_until_heard(&mut self, step: usize) -> bool {
        while self.open && !self.engine.is_reading(self.connection) {
            self.engine.settle();
            if !self.engine.is_reading(self.connection) {
                assert!(self.read(step) > 0 || !self.open, "the session neither reads nor writes");
            }
        }
        self.open
    }

    fn read(&mut self, limit: usize) -> usize {
        let (unsent, before) = (self.engine.unsent(self.connection), self.received.len());
        assert!(unsent <= self.max_unsent, "{unsent} bytes wait, past {}", self.max_unsent);
        self.open = self.open && self.engine.read(self.connection, limit, &mut self.received);
        self.received.len() - before
    }
}
