//! A proxy that mistreats exactly one frame, over all of its connections.

use std::io::{self, BufReader, BufWriter, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

pub const ECHO: u16 = 3;
pub const STEP: u16 = 4;
pub const QUIT: u16 = 10;
pub const RESUME: u16 = 16;

#[derive(Clone, Copy)]
pub enum Wire {
    Native,
    /// Every frame of a client counts as a request.
    Et5,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Victim {
    Request(u16),
    OneWay(u16),
    Reply(u16),
    /// The first frame behind Resume's reply.
    AfterResume,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mischief {
    Drop,
    Repeat,
    /// Trades places with the next frame, where that is of the same kind.
    Swap,
    FlipLastBit,
    /// Adds one to the count at the frame's end.
    Raise,
    Lessen,
    /// Breaks the connection in its place.
    Cut,
}

pub struct Proxy {
    pub address: SocketAddr,
    plot: Arc<Plot>,
}

struct Plot {
    wire: Wire,
    deed: Option<(Mischief, Victim)>,
    is_done: AtomicBool,
}

impl Proxy {
    pub fn start(server: SocketAddr, deed: Option<(Mischief, Victim)>) -> Self {
        Self::on(Wire::Native, server, deed)
    }

    pub fn on(wire: Wire, server: SocketAddr, deed: Option<(Mischief, Victim)>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let plot = Arc::new(Plot { wire, deed, is_done: AtomicBool::new(false) });
        let proxy = Self { address: listener.local_addr().unwrap(), plot: plot.clone() };
        thread::spawn(move || {
            for client in listener.incoming() {
                let (client, server) = (client.unwrap(), TcpStream::connect(server).unwrap());
                spawn_relay(&client, &server, false, plot.clone());
                spawn_relay(&server, &client, true, plot.clone());
            }
        });
        proxy
    }

    pub fn has_struck(&self) -> bool {
        self.plot.is_done.load(Ordering::SeqCst)
    }
}

impl Plot {
    fn mischief_for(&self, kind: Victim) -> Option<Mischief> {
        let (mischief, victim) = self.deed?;
        (kind == victim && !self.is_done.load(Ordering::SeqCst)).then_some(mischief)
    }

    /// True for one caller only.
    fn claim(&self) -> bool {
        !self.is_done.swap(true, Ordering::SeqCst)
    }
}

fn spawn_relay(from: &TcpStream, to: &TcpStream, carries_replies: bool, plot: Arc<Plot>) {
    let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    to.set_nodelay(true).unwrap();
    thread::spawn(move || {
        // However this direction ends, the other side sees an orderly end of its stream.
        let _ = relay(&from, &to, carries_replies, &plot);
        let _ = to.shutdown(Shutdown::Write);
    });
}

fn relay(from: &TcpStream, to: &TcpStream, carries_replies: bool, plot: &Plot) -> io::Result<()> {
    let (mut input, mut output) = (BufReader::new(from), BufWriter::new(to));
    let kind = |frame: &[u8]| {
        let opcode = |at: usize| u16::from_le_bytes([frame[at], frame[at + 1]]);
        match (plot.wire, carries_replies) {
            (Wire::Native, true) => Victim::Reply(opcode(4)),
            (Wire::Native, false) if frame[8..12] == [0; 4] => Victim::OneWay(opcode(4)),
            (Wire::Native, false) => Victim::Request(opcode(4)),
            (Wire::Et5, true) => Victim::Reply(opcode(2)),
            (Wire::Et5, false) => Victim::Request(opcode(2)),
        }
    };
    let mut previous = None;
    loop {
        if input.buffer().is_empty() {
            output.flush()?;
        }
        let mut frames = vec![read_frame(plot.wire, &mut input)?];
        let resumed = previous.replace(kind(&frames[0])) == Some(Victim::Reply(RESUME));
        match plot.mischief_for(if resumed { Victim::AfterResume } else { kind(&frames[0]) }) {
            Some(Mischief::Swap) => {
                frames.push(read_frame(plot.wire, &mut input)?);
                if kind(&frames[0]) == kind(&frames[1]) && plot.claim() {
                    frames.reverse();
                }
            }
            Some(Mischief::Drop) if plot.claim() => frames.clear(),
            Some(Mischief::Repeat) if plot.claim() => frames.push(frames[0].clone()),
            Some(Mischief::FlipLastBit) if plot.claim() => *frames[0].last_mut().unwrap() ^= 1,
            Some(Mischief::Raise) if plot.claim() => add_to_count(&mut frames[0], 1),
            Some(Mischief::Lessen) if plot.claim() => add_to_count(&mut frames[0], -1),
            Some(Mischief::Cut) if plot.claim() => return Ok(()),
            _ => {}
        }
        frames.iter().try_for_each(|frame| output.write_all(frame))?;
    }
}

fn add_to_count(frame: &mut [u8], change: i64) {
    let count = frame.last_chunk_mut().unwrap();
    *count = u64::from_le_bytes(*count).wrapping_add_signed(change).to_le_bytes();
}

fn read_frame(wire: Wire, input: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    let width = if let Wire::Et5 = wire { 2 } else { 4 };
    input.read_exact(&mut length[..width])?;
    let mut frame = length[..width].to_vec();
    frame.resize(width + u32::from_le_bytes(length) as usize, 0);
    input.read_exact(&mut frame[width..])?;
    Ok(frame)
}
