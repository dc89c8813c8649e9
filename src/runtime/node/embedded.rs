//! The embedded back end: one node keeps the directory, and the others reach it through its link port.

mod connection;

use super::backend::{Backend, Report, Reporter};
use super::dial::dial;
use crate::hub::Clock;
use crate::protocol::link::Cipher;
use crate::protocol::link::handshake::{Credentials, Purpose};
use crate::protocol::{Asker, DirectoryState, Request, Response, View};
use crate::runtime::owned_thread::{OwnedThread, spawn};
use connection::{LaneEnds, Lanes, converse, lanes};
use crossbeam::channel::bounded;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io;
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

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
        host: String,
        own: Credentials,
        patience: Duration,
        reporter: Reporter,
    ) -> io::Result<Self> {
        let ((requests, outgoing), (stop, stopped)) = (lanes(), bounded(1));
        let thread = spawn("directory", move || {
            let unreachable = |error: &io::Error| {
                let refused = error.kind() == io::ErrorKind::ConnectionRefused;
                reporter(Report::Unreachable { refused });
            };
            let connect = || {
                let (stream, agreement) =
                    dial(&host, &own, Purpose::Directory).inspect_err(unreachable)?;
                stream.set_read_timeout(Some(patience))?;
                stream.set_write_timeout(Some(patience))?;
                converse(&stream, agreement.cipher, &outgoing, |frame| report(&reporter, frame))
            };
            while let Err(error) = connect() {
                reporter(Report::Trouble(format!("the directory's host at {host}: {error}")));
                // They will be asked again, and must not pile up meanwhile.
                outgoing.clear();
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
    Enter(TcpStream, Option<Cipher>),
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
    /// `state` must be at time 0.
    pub fn start(state: DirectoryState, lease: Duration, reporter: Reporter) -> io::Result<Self> {
        let ((inputs, incoming), guests) = (lanes(), BTreeMap::new());
        let (own, stop) = (inputs.clone(), inputs.clone());
        let host = HostThread { state, patience: lease, reporter, inputs, guests, admitted: 0 };
        let thread = spawn("directory", move || host.run(&incoming))?;
        let _thread = OwnedThread::new(thread, move || stop.send(None, HostInput::Stop));
        Ok(Self { inputs: own, _thread })
    }

    /// Takes the authenticated connections of other nodes.
    pub fn admit(&self) -> impl Fn(TcpStream, Option<Cipher>) + Send + use<> {
        let inputs = self.inputs.clone();
        move |stream, cipher| inputs.send(None, HostInput::Enter(stream, cipher))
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
        let (clock, mut told) = (Clock::start(), 0);
        loop {
            let wait = self.state.next_expiry().saturating_sub(clock.now());
            match incoming.receive(Duration::from_nanos(wait)) {
                Ok(Some(HostInput::Ask(guest, asker, request))) => {
                    let answer = HostFrame::Answer(asker, self.state.handle(clock.now(), request));
                    match guest.map(|guest| self.guests.get(&guest)) {
                        Some(Some(guest)) => guest.frames.send(Some(asker), answer),
                        Some(None) => {}
                        None => report(&self.reporter, answer),
                    }
                }
                Ok(Some(HostInput::Enter(stream, cipher))) => {
                    if let Err(error) = self.admit(stream, cipher) {
                        tracing::warn!(%error, "cannot serve a node's directory connection");
                    }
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
            frames.send_last(HostFrame::Goodbye);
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

    fn admit(&mut self, stream: TcpStream, cipher: Option<Cipher>) -> io::Result<()> {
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
            converse(&theirs, cipher, &outgoing, ask).ok();
            inputs.send(None, HostInput::Exit(number));
        })?;
        self.guests.insert(number, GuestLink { frames, stream, thread });
        Ok(())
    }
}

#[cfg(all(test, not(waypost_loom)))]
mod fixture;
