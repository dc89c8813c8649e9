//! One member of a room speaks, and all hear it. It speaks again once the last has.

use super::connection::{Connection, append_frame};
use super::{SAY, Transport, unless_blocked};
use crate::usage::cpu_of_other_threads;
use crate::{Entry, Reading, Trial, cores};
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

const MEMBERS: usize = 1000;

/// The server has the first core, and the client the second.
pub fn room_entries(
    system: &'static str,
    setting: &str,
    start: impl Fn() -> SocketAddr + Copy + 'static,
) -> [Entry; 2] {
    [("broadcast", 64), ("broadcast_4k", 4 << 10)].map(|(workload, frame_bytes)| {
        Entry::new(workload, system, setting, move |trial| {
            cores::pin(0);
            let address = start();
            cores::pin(1);
            measure(trial, address, frame_bytes).expect("the server answers")
        })
    })
}

fn measure(trial: &Trial, address: SocketAddr, frame_bytes: usize) -> io::Result<Reading> {
    let mut room = Room::join(address, frame_bytes)?;
    room.talk(trial.warm_up())?;
    let before = cpu_of_other_threads();
    let (heard, elapsed) = room.talk(trial.duration)?;
    let cpu_each = (cpu_of_other_threads() - before).as_nanos() as f64 / heard;
    Ok(Reading::new(heard / elapsed.as_secs_f64()).and("server_cpu_ns", cpu_each))
}

struct Room {
    poll: Poll,
    /// Each with how much of the last frame it has had.
    members: Vec<(TcpStream, usize)>,
    frame_bytes: usize,
    said: u64,
}

impl Room {
    fn join(address: SocketAddr, frame_bytes: usize) -> io::Result<Self> {
        assert!(address.ip().is_loopback());
        let poll = Poll::new()?;
        let join = |index| {
            let mut stream =
                Connection::log_in(&Transport::default(), address, index as u64, 0)?.stream;
            poll.registry().register(&mut stream, Token(index), Interest::READABLE)?;
            Ok((stream, 0))
        };
        let members = (0..MEMBERS).map(join).collect::<io::Result<_>>()?;
        Ok(Self { poll, members, frame_bytes, said: 0 })
    }

    /// Gives the frames that members have heard, and the time that took.
    fn talk(&mut self, duration: Duration) -> io::Result<(f64, Duration)> {
        let (began, first) = (Instant::now(), self.said);
        let (mut events, mut scratch) = (Events::with_capacity(1024), vec![0; 64 << 10]);
        while began.elapsed() < duration {
            let (mut frame, mut waiting) = (Vec::new(), MEMBERS);
            append_frame(&mut frame, self.frame_bytes, SAY, self.said, 0);
            self.members.iter_mut().for_each(|(_, heard)| *heard = 0);
            self.members[0].0.write_all(&frame)?;
            while waiting > 0 {
                self.poll.poll(&mut events, Some(Duration::ZERO))?;
                for event in &events {
                    let (stream, heard) = &mut self.members[event.token().0];
                    let len = unless_blocked(stream.read(&mut scratch))?.unwrap_or(0);
                    assert!(frame[*heard..].starts_with(&scratch[..len]), "a broadcast differs");
                    *heard += len;
                    waiting -= usize::from(len > 0 && *heard == frame.len());
                }
            }
            self.said += 1;
        }
        Ok((((self.said - first) * MEMBERS as u64) as f64, began.elapsed()))
    }
}
