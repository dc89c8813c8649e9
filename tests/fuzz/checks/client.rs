//! A simulated client that writes in pieces and reads as late and as little as it likes.

use waypost::simulation::{Connection, Simulation};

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
