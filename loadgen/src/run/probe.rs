//! Finds out how many shards a target has, by moving a player of its own across them.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};

use anyhow::{Context, bail, ensure};

use super::crowd::{self, PATIENCE};
use super::plan;
use super::wire::{self, Frame, Opcode, status};
use crate::limits::MAX_SHARDS;

/// Counts the target's shards, or confirms that it has at least the `claimed` number. With
/// `nodes`, that is the fewest on any of them.
pub fn shards(
    target: SocketAddr,
    claimed: Option<usize>,
    nodes: Option<u32>,
) -> anyhow::Result<usize> {
    let counted = count_shards(crowd::connect(target)?, claimed.unwrap_or(MAX_SHARDS), nodes)
        .with_context(|| format!("{target} does not answer as `loadgen serve` does"))?;
    if let Some(nodes) = nodes {
        ensure!(counted > 0, "--nodes is {nodes}, but not all of nodes 1 to {nodes} take players");
    }
    if let Some(claimed) = claimed {
        ensure!(counted == claimed, "--shards is {claimed}, but {target} has only {counted}");
    }
    Ok(counted)
}

fn count_shards(
    mut stream: TcpStream,
    mut at_most: usize,
    nodes: Option<u32>,
) -> anyhow::Result<usize> {
    stream.set_read_timeout(Some(PATIENCE))?;
    call(&mut stream, Opcode::Login, &plan::fresh_player_id().to_le_bytes())?;
    let stats = call(&mut stream, Opcode::Stats, &[])?;
    let (_, start) = stats.and_then(|stats| wire::decode_stats(&stats)).context("bad Stats")?;
    for node in nodes.map_or(start.node..=start.node, |nodes| 1..=nodes) {
        let mut count = usize::from(node == start.node);
        while count < at_most
            && call(&mut stream, Opcode::Move, &wire::move_payload(node, count as u32))?.is_some()
        {
            count += 1;
        }
        at_most = count;
    }
    call(&mut stream, Opcode::Quit, &[])?;
    Ok(at_most)
}

/// Returns the reply's payload, or `None` for MoveFailed.
fn call(stream: &mut TcpStream, opcode: Opcode, payload: &[u8]) -> anyhow::Result<Option<Vec<u8>>> {
    let mut request = Vec::new();
    wire::put_request(&mut request, opcode, 1, payload);
    stream.write_all(&request)?;

    let (mut input, mut chunk) = (Vec::new(), [0; 256]);
    loop {
        if let Some(reply) = Frame::take(&mut input.as_slice())? {
            return match reply.status {
                status::OK if reply.opcode == opcode as u16 => Ok(Some(reply.payload.to_vec())),
                status::MOVE_FAILED if opcode == Opcode::Move => Ok(None),
                _ => bail!("{opcode:?} got opcode {} with {}", reply.opcode, reply.error()),
            };
        }
        match stream.read(&mut chunk) {
            Ok(0) => bail!("it closed the connection"),
            Ok(count) => input.extend_from_slice(&chunk[..count]),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
                bail!("{opcode:?} got no reply in {} s", PATIENCE.as_secs())
            }
            Err(error) => return Err(error.into()),
        }
    }
}
