//! A player of ET's demo: realm, gate and map, then requests, clicks and transfers until it hangs up.

mod clicks;
mod wire;

use std::fmt::Display;
use std::io;

use anyhow::{bail, ensure};
use mio::Registry;
use mio::event::Event;
use mio::net::TcpStream;
use prost::Message;

use super::client::Client;
use super::findings::{Fault, Findings};
use super::ledger::{Ledger, Request, Timing};
use super::plan::Plan;
use super::rhythm::{Beat, Rhythm};
use super::session::Workspace;
use super::socket::Socket;
use super::wire::{Frame, ONE_WAY, Opcode};
use clicks::Clicks;
use wire::{Envelope, Number, Text, Ticket, opcode};

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Joining,
    Playing,
    /// Writing the last of its requests.
    Leaving,
    /// Reading to the end of the stream, which the gate sends behind the last reply.
    HangingUp,
    Done,
}

pub struct Player {
    socket: Socket,
    game: Game,
}

/// All but the socket, which is borrowed while its frames are checked.
struct Game {
    index: usize,
    phase: Phase,
    ledger: Ledger,
    rhythm: Rhythm,
    clicks: Clicks,
    info: Text,
    /// It only grows, so each transfer leads to another shard.
    map_index: i32,
    /// From the realm's answer until the gate's login is sent.
    key: Option<i64>,
}

impl Player {
    fn send(&mut self, opcode: u16, request: Request, timing: Option<Timing>, body: &impl Message) {
        let rpc_id = self.game.ledger.open(request, timing);
        wire::put_frame(self.socket.output(), opcode, rpc_id, body);
    }

    fn read(&mut self, workspace: &mut Workspace) -> anyhow::Result<()> {
        let Some(count) = self.socket.read(&mut workspace.scratch)? else { return Ok(()) };
        let now_ns = workspace.now_ns();
        self.socket.split(&workspace.scratch[..count], |bytes| {
            while let Some((opcode, body)) = wire::take_frame(bytes)? {
                self.game.check(opcode, body, now_ns, &mut workspace.found)?;
            }
            Ok(())
        })?;
        // The realm's address is not dialled, so that a run reaches only its target.
        if let Some(number) = self.game.key.take() {
            self.send(opcode::GATE_LOGIN, Request::Login, None, &Number { number });
            self.send(opcode::ENTER_MAP, Request::Login, None, &());
        }
        if self.is_joining() && self.game.ledger.is_empty() {
            self.game.phase = Phase::Playing;
        }
        Ok(())
    }
}

impl Game {
    fn check(
        &mut self,
        opcode: u16,
        body: &[u8],
        now_ns: u64,
        found: &mut Findings,
    ) -> anyhow::Result<()> {
        let asked = opcode.wrapping_sub(1);
        // The ledger knows calls by the native requests that they stand for.
        let (native, text) = match (opcode, asked) {
            (opcode::GREETING | opcode::CREATE_UNITS, _) if self.phase == Phase::Joining => {
                return Ok(());
            }
            (opcode::PATH, _) => {
                self.clicks.check(&wire::decode(body)?, &mut found.faults);
                return Ok(());
            }
            (_, opcode::REALM_LOGIN | opcode::GATE_LOGIN | opcode::ENTER_MAP) => {
                (Opcode::Login, None)
            }
            (_, opcode::TEST) => (Opcode::Step, Some("response actor rpc")),
            (_, opcode::TEST_ACTOR) => (Opcode::Echo, Some("actor rpc response")),
            (_, opcode::TRANSFER) => (Opcode::Move, None),
            _ => bail!("the server sent opcode {opcode}, which nothing asked for"),
        };
        let Envelope { rpc_id, error, message } = wire::decode(body)?;
        let (status, rpc_id) = (u16::from(error != 0), rpc_id.cast_unsigned());
        let reply = Frame { opcode: native as u16, status, rpc_id, payload: body };
        let Some(request) = self.ledger.answer(reply, now_ns, found) else { return Ok(()) };
        self.rhythm.note_reply(request);
        if error != 0 {
            let reason = &message[..message.floor_char_boundary(120)];
            let cause = format!("opcode {asked} failed with Error {error} {reason:?}");
            ensure!(request != Request::Login, cause);
            match request {
                Request::Move { .. } if error == wire::RPC_FAILED => {
                    found.counts.moves_refused += 1
                }
                _ => found.faults.add(Fault::Wrong, 1, format_args!("{cause}")),
            }
            return Ok(());
        }
        match request {
            Request::Step { steps } => self.clicks.note_answer_behind(steps),
            Request::Move { .. } => found.counts.moves += 1,
            _ if asked == opcode::REALM_LOGIN => self.key = Some(wire::decode::<Ticket>(body)?.key),
            _ => {}
        }
        if let Some(text) = text
            && wire::decode::<Text>(body)?.text != text
        {
            let example = format_args!("opcode {asked} with rpc id {rpc_id} got a wrong answer");
            found.faults.add(Fault::Wrong, 1, example);
        }
        Ok(())
    }
}

impl Client for Player {
    fn join(index: usize, stream: TcpStream, plan: &Plan, registry: &Registry) -> io::Result<Self> {
        let game = Game {
            index,
            phase: Phase::Joining,
            ledger: Ledger::default(),
            rhythm: Rhythm::new(plan, index),
            clicks: Clicks::default(),
            info: Text { text: "x".repeat(plan.echo(0).len()) },
            map_index: 0,
            key: None,
        };
        let mut player = Self { socket: plan.socket(index, stream, registry)?, game };
        let account = Text { text: format!("player{}", plan.player_id(index)) };
        player.send(opcode::REALM_LOGIN, Request::Login, None, &account);
        Ok(player)
    }

    fn is_joining(&self) -> bool {
        self.game.phase == Phase::Joining
    }

    fn is_done(&self) -> bool {
        self.game.phase == Phase::Done
    }

    fn has_room(&self, plan: &Plan) -> bool {
        self.game.phase == Phase::Playing
            && self.game.ledger.len() < plan.depth
            && !self.socket.is_backed_up()
    }

    fn is_ready(&self) -> bool {
        self.socket.is_ready()
    }

    fn note(&mut self, event: &Event) {
        self.socket.note(event);
    }

    fn retire(&mut self) {
        if !self.is_done() {
            self.game.phase = Phase::Leaving;
        }
    }

    fn send_next(&mut self, plan: &Plan, due_ns: u64, found: &mut Findings) {
        let Self { socket, game } = self;
        let (beat, path) = game.rhythm.next_beat(plan, game.ledger.len());
        let timing = Some(Timing { path, due_ns });
        found.counts.sent += 1;
        if beat == Beat::OneWayStepsThenEcho {
            for _ in 0..2 {
                wire::put_frame(socket.output(), opcode::CLICK, ONE_WAY, &game.clicks.next_click());
                found.counts.one_way += 1;
            }
        }
        match beat {
            Beat::Move => {
                game.map_index = game.map_index.wrapping_add(1);
                let map = Number { number: game.map_index.into() };
                self.send(opcode::TRANSFER, Request::Move { node: 0, shard: 0 }, timing, &map);
            }
            Beat::Step => {
                let request = Request::Step { steps: game.clicks.sent() };
                self.send(opcode::TEST, request, timing, &());
            }
            Beat::Echo | Beat::OneWayStepsThenEcho => {
                let rpc_id = game.ledger.open(Request::Echo { variant: 0 }, timing);
                wire::put_frame(socket.output(), opcode::TEST_ACTOR, rpc_id, &game.info);
            }
        }
    }

    fn receive(&mut self, _: &Plan, _: &Registry, workspace: &mut Workspace) {
        if let Err(cause) = self.read(workspace) {
            self.end(cause, &mut workspace.found);
        }
    }

    fn flush(&mut self, plan: &Plan, _: &Registry, found: &mut Findings) {
        let may_hang_up = plan.dialer.can_half_close() || self.game.ledger.is_empty();
        if let Err(cause) = self.socket.flush() {
            self.end(cause, found);
        } else if self.game.phase == Phase::Leaving
            && self.socket.output().is_empty()
            && may_hang_up
        {
            self.socket.finish_writing();
            self.game.phase = Phase::HangingUp;
        }
    }

    fn end(&mut self, cause: impl Display, found: &mut Findings) {
        let Game { index, phase, ledger, clicks, .. } = &mut self.game;
        let hung_up = *phase == Phase::HangingUp && self.socket.has_ended();
        if !hung_up && *phase != Phase::Done {
            found.faults.add(Fault::Wrong, 1, format_args!("connection {index}: {cause}"));
        }
        clicks.conclude(&mut found.faults);
        ledger.write_off(&mut found.faults);
        *phase = Phase::Done;
    }
}
