//! The embedded back end: one node keeps the directory, and the others reach it through its link port.

use super::backend::{Backend, Report, Reporter};
use super::dial::dial;
use crate::hub::Clock;
use crate::protocol::link::handshake::Purpose;
use crate::protocol::{Asker, DirectoryState, Request, Response, View};
use crate::runtime::owned_thread::{OwnedThread, spawn};
use crossbeam::channel::{Receiver, Sender, bounded, select_biased, unbounded};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::Arc;
use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant};

const MAX_FRAME: usize = 1 << 20;
/// Frames that wait for one connection. More are dropped, which any asker must expect.
const MAX_QUEUED: usize = 1 << 20;
const REDIAL: Duration = Duration::from_millis(100);
/// For a guest that does not read.
const GOODBYE_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum HostFrame {
    Answer(Asker, Response),
    View(View),
    /// The host's last frame, behind its last view and answer.
    Goodbye,
}

/// A queue in which a flood of lookups cannot delay a renewal.
#[derive_where(Clone)]
struct Lanes<T> {
    urgent: Sender<T>,
    other: Sender<T>,
}

struct LaneEnds<T> {
    urgent: Receiver<T>,
    other: Receiver<T>,
}

fn lanes<T>() -> (Lanes<T>, LaneEnds<T>) {
    let (urgent, other) = (unbounded(), unbounded());
    (Lanes { urgent: urgent.0, other: other.0 }, LaneEnds { urgent: urgent.1, other: other.1 })
}

impl<T> Lanes<T> {
    fn send(&self, asker: Option<Asker>, item: T) {
        let lane =
            if matches!(asker, Some(Asker::Shard { .. })) { &self.other } else { &self.urgent };
        if lane.len() < MAX_QUEUED {
            lane.send(item).ok();
        }
    }
}

impl<T> LaneEnds<T> {
    /// `Ok(None)` if the wait ran out.
    fn receive(&self, wait: Duration) -> Result<Option<T>, crossbeam::channel::RecvError> {
        select_biased! {
            recv(self.urgent) -> item => item.or_else(|end| self.other.try_recv().or(Err(end))).map(Some),
            recv(self.other) -> item => item.map(Some),
            default(wait) => Ok(None),
        }
    }
}

impl<T: Serialize> LaneEnds<T> {
    /// Writes until the connection fails, `alive` ends, or, with `Ok`, the senders are gone.
    fn write_to(&self, stream: impl Write, alive: impl Fn() -> bool) -> io::Result<()> {
        let mut out = BufWriter::new(stream);
        while let Ok(item) = self.receive(Duration::from_millis(250)) {
            if let Some(item) = item {
                let frame = postcard::to_stdvec(&item).map_err(io::Error::other)?;
                out.write_all(&(frame.len() as u32).to_le_bytes())?;
                out.write_all(&frame)?;
            }
            if !alive() {
                return Err(io::Error::other("the connection was closed"));
            } else if self.urgent.is_empty() && self.other.is_empty() {
                out.flush()?;
            }
        }
        out.flush()
    }
}

fn read_frames<T: DeserializeOwned>(stream: impl Read, mut take: impl FnMut(T)) -> io::Result<()> {
    let (mut input, mut frame, mut length) = (BufReader::new(stream), Vec::new(), [0; 4]);
    loop {
        input.read_exact(&mut length)?;
        let length =
            Some(u32::from_le_bytes(length) as usize).filter(|&length| length <= MAX_FRAME);
        frame.resize(length.ok_or(io::ErrorKind::InvalidData)?, 0);
        input.read_exact(&mut frame)?;
        take(postcard::from_bytes(&frame).map_err(io::Error::other)?);
    }
}

/// Reads and writes one connection on two threads, until either gives up.
fn converse<In: DeserializeOwned, Out: Serialize>(
    stream: &TcpStream,
    outgoing: &LaneEnds<Out>,
    take: impl FnMut(In) + Send,
) -> io::Result<()> {
    std::thread::scope(|scope| {
        let read =
            || read_frames(stream, take).inspect_err(|_| drop(stream.shutdown(Shutdown::Both)));
        let reader = Builder::new().name("waypost-directory".into()).spawn_scoped(scope, read)?;
        let written = outgoing.write_to(stream, || !reader.is_finished());
        stream.shutdown(Shutdown::Both).ok();
        written
    })
}

fn report(reporter: &Reporter, frame: HostFrame) {
    reporter(match frame {
        HostFrame::Answer(asker, response) => Report::Answer(asker, response),
        HostFrame::View(view) => Report::View(view),
        HostFrame::Goodbye => Report::Goodbye,
    });
}

/// The back end of every node but the host.
pub struct Guest {
    /// Dropped first, which ends the connection.
    requests: Lanes<(Asker, Request)>,
    _thread: OwnedThread,
}

impl Guest {
    /// `patience` is how long a connection may be silent. Renewals keep a live one from being so.
    pub fn start(
        host: SocketAddr,
        secret: Vec<u8>,
        patience: Duration,
        reporter: Reporter,
    ) -> io::Result<Self> {
        let ((requests, outgoing), (stop, stopped)) = (lanes(), bounded(1));
        let connect = move || {
            let stream = dial(host, &secret, Purpose::Directory)?;
            stream.set_read_timeout(Some(patience))?;
            stream.set_write_timeout(Some(patience)).map(|()| stream)
        };
        let thread = spawn("directory", move || {
            let unreachable = |error: &io::Error| {
                let refused = error.kind() == io::ErrorKind::ConnectionRefused;
                reporter(Report::Unreachable { refused });
            };
            while let Err(error) = connect()
                .inspect_err(unreachable)
                .and_then(|stream| converse(&stream, &outgoing, |frame| report(&reporter, frame)))
            {
                reporter(Report::Trouble(format!("the directory's host at {host}: {error}")));
                // They will be asked again, and must not pile up meanwhile.
                outgoing.urgent.try_iter().chain(outgoing.other.try_iter()).for_each(drop);
                if stopped.recv_timeout(REDIAL.min(patience / 4)).is_ok() {
                    return;
                }
            }
        })?;
        Ok(Self { requests, _thread: OwnedThread::new(thread, move || _ = stop.send(())) })
    }
}

impl Backend for Guest {
    fn ask(&self, asker: Asker, request: Request) {
        self.requests.send(Some(asker), (asker, request));
    }
}

enum HostInput {
    /// From the guest with this number, or from the host's own node.
    Ask(Option<u64>, Asker, Request),
    Enter(TcpStream),
    Exit(u64),
    Stop,
}

/// The back end of the node that keeps the directory.
pub struct Host {
    inputs: Lanes<HostInput>,
    _thread: OwnedThread,
}

struct GuestLink {
    frames: Lanes<HostFrame>,
    stream: Arc<TcpStream>,
    thread: JoinHandle<()>,
}

impl Host {
    pub fn start(state: DirectoryState, lease: Duration, reporter: Reporter) -> io::Result<Self> {
        let ((inputs, incoming), guests) = (lanes(), BTreeMap::new());
        let (own, stop) = (inputs.clone(), inputs.clone());
        let host = HostThread { state, patience: lease, reporter, inputs, guests, admitted: 0 };
        let thread = spawn("directory", move || host.run(&incoming))?;
        let _thread = OwnedThread::new(thread, move || stop.send(None, HostInput::Stop));
        Ok(Self { inputs: own, _thread })
    }

    /// Takes the authenticated connections of other nodes.
    pub fn admit(&self) -> impl Fn(TcpStream) + Send + use<> {
        let inputs = self.inputs.clone();
        move |stream| inputs.send(None, HostInput::Enter(stream))
    }
}

impl Backend for Host {
    fn ask(&self, asker: Asker, request: Request) {
        self.inputs.send(Some(asker), HostInput::Ask(None, asker, request));
    }
}

struct HostThread {
    state: DirectoryState,
    patience: Duration,
    reporter: Reporter,
    inputs: Lanes<HostInput>,
    guests: BTreeMap<u64, GuestLink>,
    admitted: u64,
}

impl HostThread {
    fn run(mut self, incoming: &LaneEnds<HostInput>) {
        let (clock, mut told) = (Clock::Real(Instant::now()), 0);
        loop {
            let wait = self.state.next_expiry().map(|due| due.saturating_sub(clock.now()));
            match incoming.receive(wait.map_or(Duration::from_secs(3600), Duration::from_nanos)) {
                Ok(Some(HostInput::Ask(guest, asker, request))) => {
                    let answer = HostFrame::Answer(asker, self.state.handle(clock.now(), request));
                    match guest.map(|guest| self.guests.get(&guest)) {
                        Some(Some(guest)) => guest.frames.send(Some(asker), answer),
                        Some(None) => {}
                        None => report(&self.reporter, answer),
                    }
                }
                Ok(Some(HostInput::Enter(stream))) => {
                    self.admit(stream).unwrap_or_else(|error| tracing::warn!(%error, "cannot serve a node's directory connection"));
                }
                Ok(Some(HostInput::Exit(guest))) => {
                    drop(self.guests.remove(&guest).map(|v| v.thread.join()))
                }
                Ok(None) => self.state.expire(clock.now()),
                Ok(Some(HostInput::Stop)) | Err(_) => break,
            }
            let view = self.state.view();
            if std::mem::replace(&mut told, view.revision) != view.revision {
                let frame = HostFrame::View(view.clone());
                self.guests.values().for_each(|guest| guest.frames.send(None, frame.clone()));
                report(&self.reporter, frame);
            }
        }
        self.say_goodbye();
    }

    fn say_goodbye(self) {
        let dismiss = |GuestLink { frames, stream, thread }| {
            frames.other.send(HostFrame::Goodbye).ok();
            (stream, thread)
        };
        let guests: Vec<_> = self.guests.into_values().map(dismiss).collect();
        let deadline = Instant::now() + GOODBYE_TIMEOUT;
        for (stream, thread) in guests {
            while !thread.is_finished() && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(1));
            }
            stream.shutdown(Shutdown::Both).ok();
            thread.join().ok();
        }
    }

    fn admit(&mut self, stream: TcpStream) -> io::Result<()> {
        stream.set_nonblocking(false)?;
        stream.set_read_timeout(Some(self.patience))?;
        self.admitted += 1;
        let (number, inputs, stream) = (self.admitted, self.inputs.clone(), Arc::new(stream));
        let ((frames, outgoing), theirs) = (lanes(), stream.clone());
        frames.send(None, HostFrame::View(self.state.view().clone()));
        let thread = spawn("directory", move || {
            let ask = |(asker, request)| {
                inputs.send(Some(asker), HostInput::Ask(Some(number), asker, request))
            };
            converse(&theirs, &outgoing, ask).ok();
            inputs.send(None, HostInput::Exit(number));
        })?;
        self.guests.insert(number, GuestLink { frames, stream, thread });
        Ok(())
    }
}

#[cfg(all(test, not(waypost_loom)))]
mod fixture;
