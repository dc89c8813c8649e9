//! The round trips of well-behaved clients, alone and beside a flood and a client that never reads.
//!
//! All share one shard. One thread plays every client, and feeds the rude ones between two timed
//! requests, so that the clients do not compete for a core. The kernel's buffers keep the flood up
//! in the meantime.

use crate::client::{ECHO, HEADER, ask, connect, frame, login};
use crate::server::Server;
use hdrhistogram::Histogram;
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

const CLIENTS: usize = 16;
/// The size of the flood's frames, after a case with no rude client.
const CASES: [Option<usize>; 4] = [None, Some(HEADER), Some(64), Some(64 << 10)];
const BATCH_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
struct Outcome {
    p50_ns: f64,
    p99_ns: f64,
    flood_per_second: f64,
}

pub fn run(rounds: usize, length: Duration) -> io::Result<()> {
    // The server's shard takes the first core. It must start before this thread is pinned.
    let server = Server::start(1)?;
    let cores = core_affinity::get_core_ids().unwrap_or_default();
    if !cores.get(1).is_some_and(|&core| core_affinity::set_for_current(core)) {
        println!("The client has no core of its own, so these figures mean little.");
    }
    let mut ids = 0..;
    let mut log_in = || {
        let stream = connect(server.address)?;
        ask(&stream, &login(ids.next().expect("it has no end"))).map(|()| stream)
    };
    let clients = (0..CLIENTS).map(|_| log_in()).collect::<io::Result<Vec<_>>>()?;

    let mut outcomes = CASES.map(|_| Vec::new());
    for round in 0..rounds {
        for case in (0..CASES.len()).map(|turn| (turn + round) % CASES.len()) {
            let mut rude = Vec::new();
            if let Some(size) = CASES[case] {
                rude.push(Rude::new(log_in()?, 64 << 10, false)?);
                rude[0].stall()?;
                rude.push(Rude::new(log_in()?, size, true)?);
            }
            measure(&clients, &mut rude, length / 7)?;
            outcomes[case].push(measure(&clients, &mut rude, length - length / 7)?);
        }
    }
    print(&outcomes);
    Ok(())
}

fn measure(clients: &[TcpStream], rude: &mut [Rude], length: Duration) -> io::Result<Outcome> {
    let mut trips = Histogram::<u64>::new_with_max(60_000_000_000, 3).expect("valid bounds");
    let (request, start, mut flood) = (frame(ECHO, &[7; 64 - HEADER]), Instant::now(), 0.0);
    for client in clients.iter().cycle() {
        for rude in rude.iter_mut() {
            rude.send()?;
            flood += rude.receive()?;
        }
        let sent = Instant::now();
        ask(client, &request)?;
        trips.saturating_record(sent.elapsed().as_nanos() as u64);
        if start.elapsed() >= length {
            break;
        }
    }
    let [p50_ns, p99_ns] = [0.5, 0.99].map(|quantile| trips.value_at_quantile(quantile) as f64);
    Ok(Outcome { p50_ns, p99_ns, flood_per_second: flood / start.elapsed().as_secs_f64() })
}

/// Sends requests as fast as its socket takes them.
struct Rude {
    stream: TcpStream,
    frame_bytes: usize,
    batch: Vec<u8>,
    sent: usize,
    /// Empty if it never reads.
    scratch: Vec<u8>,
}

impl Rude {
    fn new(stream: TcpStream, frame_bytes: usize, reads: bool) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        let batch = frame(ECHO, &vec![0; frame_bytes - HEADER]).repeat(BATCH_BYTES / frame_bytes);
        let scratch = vec![0; if reads { BATCH_BYTES } else { 0 }];
        Ok(Self { stream, frame_bytes, batch, sent: 0, scratch })
    }

    /// Returns whether the socket took anything.
    fn send(&mut self) -> io::Result<bool> {
        let len = or_nothing(self.stream.write(&self.batch[self.sent..]))?;
        self.sent = (self.sent + len) % self.batch.len();
        Ok(len > 0)
    }

    /// Returns the number of replies.
    fn receive(&mut self) -> io::Result<f64> {
        Ok(or_nothing(self.stream.read(&mut self.scratch))? as f64 / self.frame_bytes as f64)
    }

    /// Sends until the server has stopped reading.
    fn stall(&mut self) -> io::Result<()> {
        while self.send()? {
            while self.send()? {}
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }
}

fn or_nothing(result: io::Result<usize>) -> io::Result<usize> {
    result.or_else(|error| if error.kind() == ErrorKind::WouldBlock { Ok(0) } else { Err(error) })
}

fn print(outcomes: &[Vec<Outcome>]) {
    let rounds = outcomes[0].len();
    println!(
        "Round trips of {CLIENTS} clients in turn, with 64-byte frames. Medians of {rounds} rounds.\n"
    );
    println!(
        "{:<34}{:>10}{:>10}{:>14}   p99 / alone (least to most)",
        "", "p50, µs", "p99, µs", "flood, k/s"
    );
    for (case, own) in CASES.iter().zip(outcomes) {
        let sorted = |figure: fn(&Outcome, &Outcome) -> f64| {
            let mut values: Vec<_> =
                own.iter().zip(&outcomes[0]).map(|(a, b)| figure(a, b)).collect();
            values.sort_by(f64::total_cmp);
            values
        };
        let p50 = sorted(|own, _| own.p50_ns / 1e3)[rounds / 2];
        let p99 = sorted(|own, _| own.p99_ns / 1e3)[rounds / 2];
        let flood = sorted(|own, _| own.flood_per_second / 1e3)[rounds / 2];
        // Round by round, since the machine's speed drifts.
        let ratios = sorted(|own, alone| own.p99_ns / alone.p99_ns);
        let (least, ratio, most) = (ratios[0], ratios[rounds / 2], ratios[rounds - 1]);
        let name =
            case.map_or("alone".into(), |size| format!("stall, flood of {size}-byte frames"));
        println!(
            "{name:<34}{p50:>10.1}{p99:>10.1}{flood:>14.0}   {ratio:.2} ({least:.2} to {most:.2})"
        );
    }
}
