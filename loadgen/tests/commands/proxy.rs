//! A proxy that mistreats exactly one frame, over all of its connections.

use std::io::{self, BufReader, BufWriter, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

pub const ECHO: u16 = 3;
pub const STEP: u16 = 4;
pub const QUIT: u16 = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Victim {
    Request(u16),
    OneWay(u16),
    Reply(u16),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mischief {
    Drop,
    Repeat,
    /// Trades places with the next frame, where that is of the same kind.
    Swap,
    FlipLastBit,
    /// Breaks the connection in its place.
    Cut,
}

pub struct Proxy {
    pub address: SocketAddr,
    plot: Arc<Plot>,
}

struct Plot {
    deed: Option<(Mischief, Victim)>,
    is_done: AtomicBool,
}

impl Proxy {
    pub fn start(server: SocketAddr, deed: Option<(Mischief, Victim)>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let plot = Arc::new(Plot { deed, is_done: AtomicBool::new(false) });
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
        let opcode = u16::from_le_bytes([frame[4], frame[5]]);
        match (carries_replies, &frame[8..12]) {
            (true, _) => Victim::Reply(opcode),
            (false, [0, 0, 0, 0]) => Victim::OneWay(opcode),
            (false, _) => Victim::Request(opcode),
        }
    };
    loop {
        if input.buffer().is_empty() {
            output.flush()?;
        }
        let mut frames = vec![read_frame(&mut input)?];
        match plot.mischief_for(kind(&frames[0])) {
            Some(Mischief::Swap) => {
                frames.push(read_frame(&mut input)?);
                if kind(&frames[0]) == kind(&frames[1]) && plot.claim() {
                    frames.reverse();
                }
            }
            Some(Mischief::Drop) if plot.claim() => frames.clear(),
            Some(Mischief::Repeat) if plot.claim() => frames.push(frames[0].clone()),
            Some(Mischief::FlipLastBit) if plot.claim() => *frames[0].last_mut().unwrap() ^= 1,
            Some(Mischief::Cut) if plot.claim() => return Ok(()),
            _ => {}
        }
        frames.iter().try_for_each(|frame| output.write_all(frame))?;
    }
}

fn read_frame(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    input.read_exact(&mut length)?;
    let mut frame = length.to_vec();
    frame.resize(4 + u32::from_le_bytes(length) as usize, 0);
    input.read_exact(&mut frame[4..])?;
    Ok(frame)
}
