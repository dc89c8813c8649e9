//! The established clients: an open loop with random gaps, which no handshake can keep step with.

use crate::tcp::connection::Connection;
use crate::tcp::{PAYLOAD_BYTES, Transport};
use hdrhistogram::Histogram;
use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

const CONNECTIONS: u64 = 10;
const MEAN_GAP: Duration = Duration::from_micros(50);

pub struct Regulars {
    /// Each with the times at which its unanswered requests were due.
    connections: Vec<(Connection, VecDeque<Instant>)>,
    next_due: Instant,
    scratch: Vec<u8>,
}

impl Regulars {
    pub fn connect(transport: &Transport, to: SocketAddr) -> io::Result<Self> {
        let open =
            |id| Ok((Connection::log_in(transport, to, id, PAYLOAD_BYTES)?, VecDeque::new()));
        let connections = (0..CONNECTIONS).map(open).collect::<io::Result<_>>()?;
        Ok(Self { connections, next_due: Instant::now(), scratch: vec![0; 64 << 10] })
    }

    pub fn sent(&self) -> u64 {
        self.connections.iter().map(|(connection, _)| connection.sent).sum()
    }

    pub fn are_answered(&self) -> bool {
        self.connections.iter().all(|(_, dues)| dues.is_empty())
    }

    /// Forgets what fell due while the thread did other work. The gaps have no memory, so the
    /// requests still sample all other moments evenly.
    pub fn start_afresh(&mut self) {
        self.next_due = Instant::now() + gap();
    }

    /// Sends what is due, whether or not the server keeps up, and times the replies that have come.
    pub fn turn(&mut self, latency: &mut Histogram<u64>) -> io::Result<()> {
        let now = Instant::now();
        while self.next_due <= now {
            self.connections[fastrand::usize(..CONNECTIONS as usize)].1.push_back(self.next_due);
            self.next_due += gap();
        }
        for (connection, dues) in self.connections.iter_mut().filter(|(_, dues)| !dues.is_empty()) {
            let before = connection.answered();
            connection.send_up_to(before + dues.len() as u64)?;
            connection.read(&mut self.scratch)?;
            for due in dues.drain(..(connection.answered() - before) as usize) {
                latency.saturating_record(due.elapsed().as_nanos() as u64);
            }
        }
        Ok(())
    }
}

fn gap() -> Duration {
    MEAN_GAP.mul_f64(-(1.0 - fastrand::f64()).ln())
}
