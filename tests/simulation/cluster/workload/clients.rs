//! Players at the nodes' gates.

use super::messages::{Asked, number};
use super::puppet::Puppet;
use crate::checks::Frame;
use crate::cluster::model::{self, Kind, Request, Source};
use crate::cluster::operator::Seat;
use crate::dice::{below, one_in};
use crate::workload::{take_frame, write_frame};
use waypost::gate::{Bytes, Gate, Login, Native, Status};
use waypost::simulation::{Client, Network, Process};
use waypost::{ActorId, Error};

const LOGIN: u16 = 1;
const ASK: u16 = 2;
pub const PUSH: u16 = 3;

pub fn gate() -> Gate {
    let log_in = async |payload: Bytes, login: Login| {
        model::with(|model| model.admitted(number(&payload, 0) as usize, login.session()));
        Ok((ActorId::new(number(&payload, 1).into()), ()))
    };
    Gate::new(Native).login(LOGIN, log_in).call::<Puppet, Asked, _>(ASK)
}

/// Whether no actor had a part in the frame.
pub fn is_the_gates_own(frame: &Frame) -> bool {
    frame.opcode == LOGIN || (frame.body.is_err() && frame.status != Status::HandlerFailed as u16)
}

struct Player {
    socket: Client,
    gate: Process,
    id: u64,
    input: Vec<u8>,
}

#[derive(Default)]
pub struct Clients(Vec<Player>);

impl Clients {
    pub fn act(&mut self, network: &mut Network, seat: Seat, id: u64) {
        if self.0.is_empty() || one_in(4) {
            return self.connect(network, seat, id);
        }
        let index = below(self.0.len());
        let Player { socket, gate: origin, id: target, .. } = self.0[index];
        if one_in(10) {
            network.disconnect(self.0.remove(index).socket);
            return model::with(|model| model.disconnected(socket.0));
        }
        let source = Source::Client(socket.0);
        let request = Request { source, origin, target, kind: Kind::Call, portable: true };
        let stamp = model::with(|model| model.request(request));
        write(network, socket, ASK, stamp, &[stamp]);
    }

    fn connect(&mut self, network: &mut Network, seat: Seat, id: u64) {
        let entrance = waypost::simulation::VirtualGate::new(gate()).expect("the routes are valid");
        let socket = network.connect(seat.process, below(seat.shards), entrance);
        trace!("client {} logs in as {id} at {:?}", socket.0, seat.process);
        model::with(|model| model.connected(id));
        write(network, socket, LOGIN, 1, &[socket.0 as u32, id as u32]);
        self.0.push(Player { socket, gate: seat.process, id, input: Vec::new() });
    }

    pub fn read(&mut self, network: &mut Network) {
        self.0.retain_mut(|player| {
            let open = network.client_read(player.socket, &mut player.input);
            while let Some(frame) = take_frame(&mut player.input) {
                player.take(frame, open);
            }
            if !open {
                model::with(|model| model.disconnected(player.socket.0));
            }
            open
        });
    }

    /// Returns whether any was connected.
    pub fn leave(&mut self, network: &mut Network) -> bool {
        self.0.drain(..).map(|player| network.disconnect(player.socket)).count() > 0
    }
}

impl Player {
    fn take(&self, frame: Frame, open: bool) {
        let client = self.socket.0;
        trace!("client {client} gets {frame:?}");
        model::with(|model| match (frame.opcode, frame.body) {
            (LOGIN, Ok(_)) => model.logged_in(client, open),
            _ if frame.status == Status::Replaced as u16 => model.replaced(client),
            (PUSH, Ok(echo)) => model.received(client, echo[1], echo[2]),
            (ASK, Ok(echo)) => {
                model.received(client, echo[1], echo[2]);
                model.concluded(frame.rpc, Ok(Some(echo[0])));
            }
            (ASK, Err(_)) => model.concluded(frame.rpc, Err(self.error(frame.status))),
            // The cause of a close.
            (_, body) => ensure!(frame.rpc == 0, "client {client} got {body:?}"),
        });
    }

    fn error(&self, status: u16) -> Error {
        [
            (Status::NotFound, Error::NotFound(self.id.into())),
            (Status::Overloaded, Error::Unavailable("")),
            (Status::OutcomeUnknown, Error::OutcomeUnknown),
            (Status::ShuttingDown, Error::ShuttingDown),
        ]
        .into_iter()
        .find_map(|(known, error)| (known as u16 == status).then_some(error))
        .unwrap_or_else(|| Error::HandlerFailed(format!("status {status}").into()))
    }
}

fn write(network: &mut Network, socket: Client, opcode: u16, rpc: u32, payload: &[u32]) {
    let mut bytes = Vec::new();
    write_frame(&mut bytes, opcode, rpc, payload);
    network.client_write(socket, &bytes);
}
