//! Finds out how many shards a target has, by moving a player of its own across them.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use mio::net::TcpStream;
use mio::{Events, Poll, Token};

use super::crowd::{self, PATIENCE, TICK};
use super::plan;
use super::socket::Socket;
use super::transport::Dialer;
use super::wire::{self, Frame, Opcode, status};
use crate::limits::MAX_SHARDS;

/// Counts the target's shards, or confirms that it has at least the `claimed` number. With
/// `nodes`, that is the fewest on any of them.
pub fn shards(
    target: SocketAddr,
    dialer: &Dialer,
    claimed: Option<usize>,
    nodes: Option<u32>,
) -> anyhow::Result<usize> {
    let counted =
        count_shards(Probe::connect(target, dialer)?, claimed.unwrap_or(MAX_SHARDS), nodes)
            .with_context(|| format!("{target} does not answer as `loadgen serve` does"))?;
    if let Some(nodes) = nodes {
        ensure!(counted > 0, "--nodes is {nodes}, but not all of nodes 1 to {nodes} take players");
    }
    if let Some(claimed) = claimed {
        ensure!(counted == claimed, "--shards is {claimed}, but {target} has only {counted}");
    }
    Ok(counted)
}

fn count_shards(mut probe: Probe, mut at_most: usize, nodes: Option<u32>) -> anyhow::Result<usize> {
    probe.call(Opcode::Login, &plan::fresh_player_id().to_le_bytes())?;
    let stats = probe.call(Opcode::Stats, &[])?;
    let (_, start) = stats.and_then(|stats| wire::decode_stats(&stats)).context("bad Stats")?;
    for node in nodes.map_or(start.node..=start.node, |nodes| 1..=nodes) {
        let mut count = usize::from(node == start.node);
        while count < at_most
            && probe.call(Opcode::Move, &wire::move_payload(node, count as u32))?.is_some()
        {
            count += 1;
        }
        at_most = count;
    }
    probe.call(Opcode::Quit, &[])?;
    Ok(at_most)
}

/// One connection, with one call at a time.
struct Probe {
    poll: Poll,
    socket: Socket,
}

impl Probe {
    fn connect(target: SocketAddr, dialer: &Dialer) -> anyhow::Result<Self> {
        let (poll, stream) = (Poll::new()?, crowd::connect(target)?);
        stream.set_nonblocking(true)?;
        let (stream, stack) = (TcpStream::from_std(stream), dialer.stack(0, target)?);
        let socket = Socket::new(stream, stack, poll.registry(), Token(0))?;
        Ok(Self { poll, socket })
    }

    /// Returns the reply's payload, or `None` for MoveFailed.
    fn call(&mut self, opcode: Opcode, payload: &[u8]) -> anyhow::Result<Option<Vec<u8>>> {
        wire::put_request(self.socket.output(), opcode, 1, payload);
        let (began, mut scratch, mut answer) = (Instant::now(), [0; 4096], None);
        loop {
            ensure!(
                began.elapsed() < PATIENCE,
                "{opcode:?} got no reply in {} s",
                PATIENCE.as_secs()
            );
            self.socket.flush()?;
            self.wait()?;
            let Some(count) = self.socket.read(&mut scratch)? else { continue };
            self.socket.split(&scratch[..count], |bytes| {
                answer = Frame::take(bytes)?.map(|reply| judge(opcode, reply)).transpose()?;
                Ok(())
            })?;
            if let Some(answer) = answer {
                return Ok(answer);
            }
        }
    }

    fn wait(&mut self) -> io::Result<()> {
        let mut events = Events::with_capacity(1);
        let timeout = if self.socket.is_ready() { Duration::ZERO } else { TICK };
        match self.poll.poll(&mut events, Some(timeout)) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            outcome => outcome?,
        }
        events.iter().for_each(|event| self.socket.note(event));
        Ok(())
    }
}

fn judge(opcode: Opcode, reply: Frame) -> anyhow::Result<Option<Vec<u8>>> {
    match reply.status {
        status::OK if reply.opcode == opcode as u16 => Ok(Some(reply.payload.to_vec())),
        status::MOVE_FAILED if opcode == Opcode::Move => Ok(None),
        _ => bail!("{opcode:?} got opcode {} with {}", reply.opcode, reply.error()),
    }
}
