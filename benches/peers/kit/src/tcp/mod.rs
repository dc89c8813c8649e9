//! The workloads on sockets. All of them stay on loopback.

mod client;
mod connection;
mod idle;
mod room;
mod storm;
mod transport;

use crate::far_side::FarSide;
use crate::tls::{Identity, Key};
use crate::usage::cpu_of_other_threads;
use crate::{Entry, Reading, Trial, cores};
pub use client::{Client, Outcome};
pub use idle::idle_entry;
pub use room::room_entries;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
pub use storm::storm_entries;
pub use transport::Transport;

pub const LOGIN: u16 = 1;
pub const ECHO: u16 = 2;
/// Goes to every member of the room, as it is.
pub const SAY: u16 = 3;
pub const HEADER_BYTES: usize = 12;
/// Makes a frame of 64 bytes.
pub const PAYLOAD_BYTES: usize = 64 - HEADER_BYTES;

/// Gives the requests that a server's actors have handled.
pub type Handled = Box<dyn Fn(Option<&mut FarSide>) -> u64>;

/// An echo service, which runs until the process ends.
pub struct Server {
    pub address: SocketAddr,
    /// `None` if it has no actors.
    pub handled: Option<Handled>,
}

#[derive(Clone, Copy)]
enum Load {
    /// So many connections x so many in flight, with frames of so many bytes.
    Busy(usize, u64, usize),
    /// 1 x 1.
    Single,
    /// 16 connections with payloads of [`Trial::size`].
    Payload,
    /// 10 connections that offer [`Trial::size`] requests a second.
    Open,
}

const BUSY: Load = Load::Busy(100, 16, 64);

/// The server has the first core, and the client the second.
pub fn gate_entries(
    system: &'static str,
    setting: &str,
    start: impl Fn() -> Server + Copy + 'static,
) -> [Entry; 10] {
    let loads = [
        ("gate", BUSY),
        ("gate_256b", Load::Busy(100, 16, 256)),
        ("gate_1k", Load::Busy(100, 16, 1 << 10)),
        ("gate_16k", Load::Busy(100, 16, 16 << 10)),
        ("gate_x64", Load::Busy(100, 64, 64)),
        ("gate_x256", Load::Busy(100, 256, 64)),
        ("gate_crowd", Load::Busy(2000, 1, 64)),
        ("gate_p99", Load::Single),
        ("payload", Load::Payload),
        ("load", Load::Open),
    ];
    loads.map(|(workload, load)| {
        Entry::new(workload, system, setting, move |trial| {
            cores::pin(0);
            let server = start();
            cores::pin(1);
            measure(trial, load, &server, &Transport::default(), None).expect("the server answers")
        })
    })
}

/// Placed as in [`gate_entries`].
pub fn websocket_entries(
    system: &'static str,
    setting: &str,
    start: impl Fn() -> Server + Copy + 'static,
) -> [Entry; 2] {
    let transport = || Transport { tls: None, websocket: true };
    layered(["ws", "ws_16k"], system, setting, move || (start(), transport()))
}

/// Placed as in [`gate_entries`].
pub fn tls_entries(
    system: &'static str,
    setting: &str,
    start: impl Fn(&Identity) -> Server + Copy + 'static,
) -> [Entry; 2] {
    layered(["tls", "tls_16k"], system, setting, move || {
        let identity = Identity::new(Key::Ecdsa);
        (start(&identity), Transport::tls(&identity.certificate()))
    })
}

fn layered(
    [small, large]: [&'static str; 2],
    system: &'static str,
    setting: &str,
    start: impl Fn() -> (Server, Transport) + Copy + 'static,
) -> [Entry; 2] {
    [(small, BUSY), (large, Load::Busy(100, 1, 16 << 10))].map(|(workload, load)| {
        Entry::new(workload, system, setting, move |trial| {
            cores::pin(0);
            let (server, transport) = start();
            cores::pin(1);
            measure(trial, load, &server, &transport, None).expect("the server answers")
        })
    })
}

/// The near side, the far side and the client have a core each, or else none is pinned. On the far
/// side, `start` gets `None` and does not return.
pub fn relay_entries(
    system: &'static str,
    setting: &str,
    start: impl Fn(Option<&mut FarSide>) -> Server + Copy + 'static,
) -> [Entry; 2] {
    let pin = |core| {
        if cores::three() {
            cores::pin(core);
        }
    };
    [("relay", BUSY), ("relay_p99", Load::Single)].map(|(workload, load)| {
        Entry::new(workload, system, setting, move |trial| {
            let mut far = (!trial.far_side).then(FarSide::start);
            pin(if trial.far_side { 2 } else { 0 });
            let server = start(far.as_mut());
            pin(1);
            measure(trial, load, &server, &Transport::default(), far.as_mut())
                .expect("the server answers")
        })
    })
}

fn measure(
    trial: &Trial,
    load: Load,
    server: &Server,
    transport: &Transport,
    mut far: Option<&mut FarSide>,
) -> io::Result<Reading> {
    let (connections, depth, payload_bytes) = match load {
        Load::Busy(connections, depth, bytes) => (connections, depth, bytes - HEADER_BYTES),
        Load::Single => (1, 1, PAYLOAD_BYTES),
        Load::Payload => (16, ((256 << 10) / trial.size).clamp(1, 16), trial.size as usize),
        Load::Open => (10, 0, PAYLOAD_BYTES),
    };
    let own_core = far.is_none() || cores::three();
    let mut client = Client::over(transport, server.address, connections, payload_bytes, own_core)?;
    let mut drive = |duration| match load {
        Load::Open => client.open_loop(trial.size, duration),
        _ => client.closed_loop(depth, duration),
    };
    let mut cpu = || far.as_mut().map(|far| far.cpu()).unwrap_or_default() + cpu_of_other_threads();
    drive(trial.warm_up())?;
    let before = cpu();
    let outcome = drive(trial.duration)?;
    let cpu_each = (cpu() - before).as_nanos() as f64 / outcome.replies as f64;
    let sent = client.settle()?;
    if let Some(handled) = &server.handled {
        assert_eq!(handled(far), sent, "a request did not pass through a handler");
    }

    let p99 = || Reading::new(outcome.quantile(0.99)).and("p50_ns", outcome.quantile(0.5));
    Ok(match load {
        Load::Busy(..) | Load::Payload => Reading::new(outcome.per_second())
            .and("server_cpu_ns", cpu_each)
            .and("client_busy_share", outcome.busy.div_duration_f64(outcome.elapsed)),
        Load::Single => p99().and("server_cpu_ns", cpu_each),
        Load::Open => p99()
            .and("p99.9_ns", outcome.quantile(0.999))
            .and("reached_per_s", outcome.per_second()),
    })
}

pub fn unless_blocked<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        result => result.map(Some),
    }
}
