//! The survivors' connections, which are made anew whenever they end.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use mio::net::TcpStream;
use mio::{Events, Poll, Token};

use super::survivor::Survivor;
use crate::run::findings::Findings;
use crate::run::plan::Plan;
use crate::run::socket::Socket;
use crate::run::wire::{CLOSE_NOTICE, Frame};

pub struct Party {
    plan: Plan,
    members: Vec<(Survivor, Option<Socket>)>,
    poll: Poll,
    events: Events,
    scratch: Vec<u8>,
    pub found: Findings,
    /// When the last restart ended.
    pub since: Instant,
    pub is_ending: bool,
}

impl Party {
    pub fn new(plan: Plan, in_cluster: bool) -> io::Result<Self> {
        let member = |index| (Survivor::new(&plan, index, in_cluster), None);
        Ok(Self {
            members: (0..plan.connections).map(member).collect(),
            poll: Poll::new()?,
            events: Events::with_capacity(plan.connections),
            scratch: vec![0; 64 << 10],
            found: Findings::new(),
            since: Instant::now(),
            is_ending: false,
            plan,
        })
    }

    /// What some player has not yet shown since the last restart.
    pub fn lack(&self) -> Option<String> {
        self.members.iter().find_map(|(survivor, _)| survivor.lack(self.since, self.is_ending))
    }

    /// Reads, and then writes, so that a kill after it finds requests under way.
    pub fn turn(&mut self, gates: &[SocketAddr], timeout: Duration) -> io::Result<()> {
        let is_ready = self.members.iter().flat_map(|it| &it.1).any(Socket::is_ready);
        match self
            .poll
            .poll(&mut self.events, Some(if is_ready { Duration::ZERO } else { timeout }))
        {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            outcome => outcome?,
        }
        for event in &self.events {
            self.members[event.token().0].1.iter_mut().for_each(|socket| socket.note(event));
        }
        for index in 0..self.members.len() {
            if self.serve(index, gates[index % gates.len()]).is_err() {
                let (survivor, socket) = &mut self.members[index];
                survivor.cut_off(&mut self.found);
                *socket = None;
            }
        }
        Ok(())
    }

    pub fn disperse(mut self) -> Findings {
        self.members.iter_mut().for_each(|(survivor, _)| survivor.cut_off(&mut self.found));
        self.found
    }

    /// An error ends the connection.
    fn serve(&mut self, index: usize, gate: SocketAddr) -> Result<()> {
        let Self { plan, members, poll, scratch, found, since, is_ending, .. } = self;
        let (survivor, socket) = &mut members[index];
        let socket = match socket {
            Some(socket) => socket,
            None if survivor.is_paused() => return Ok(()),
            None => {
                let fresh =
                    Socket::new(TcpStream::connect(gate)?, None, poll.registry(), Token(index))?;
                let socket = socket.insert(fresh);
                survivor.log_in(socket.output(), found);
                socket
            }
        };
        while let Some(count) = socket.read(scratch)? {
            socket.split(&scratch[..count], |bytes| {
                while let Some(frame) = Frame::take(bytes)? {
                    let goes_on =
                        frame.opcode != CLOSE_NOTICE && survivor.hear(frame, *since, found);
                    ensure!(goes_on, "the session is over");
                }
                Ok(())
            })?;
        }
        survivor.send(plan, *is_ending, socket.output(), found);
        // A dead server's last replies are promises too, so only a read may end the connection.
        socket.flush().ok();
        Ok(())
    }
}
