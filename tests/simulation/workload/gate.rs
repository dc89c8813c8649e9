//! The gate's routes, and the native wire from the client's side.

use super::messages::{Later, Plain, Slow, numbers};
use super::puppet::Puppet;
use super::stage;
use crate::checks::Frame;
use crate::dice::{delay, one_in};
use waypost::ActorId;
use waypost::gate::{Bytes, Gate, Login, Native, Refusal, Resume, ResumeToken, Status};

pub const LOGIN: u16 = 1;
pub const CALLS: [u16; 3] = [2, 3, 4];
pub const ONE_WAY: u16 = 5;
pub const RESUMABLE: u16 = 6;
pub const RESUME: u16 = 7;

pub fn gate() -> Gate {
    Gate::new(Native)
        .login(LOGIN, log_in)
        .call::<Puppet, Plain, _>(CALLS[0])
        .call::<Puppet, Slow, _>(CALLS[1])
        .call::<Puppet, Later, _>(CALLS[2])
        .send::<Puppet, Plain, _>(ONE_WAY)
        .resumable::<(), ResumeToken>(RESUMABLE)
        .resume::<Resume, u64>(RESUME)
}

async fn log_in(payload: Bytes, login: Login) -> Result<(ActorId, ()), Refusal> {
    let session = login.session();
    let (client, id) = (numbers(&payload)[0], numbers(&payload)[1]);
    stage(|stage| stage.sessions.push((session, client as usize)));
    if one_in(6) {
        session.engine().sleep(delay()).await;
    }
    match one_in(12) {
        true => Err(Refusal::new(Status::Denied, "")),
        false => Ok((ActorId::new(id.into()), ())),
    }
}

pub fn write_frame(out: &mut Vec<u8>, opcode: u16, rpc: u32, payload: &[u32]) {
    let header = [8 + 4 * payload.len() as u32, opcode.into(), rpc];
    out.extend(header.iter().chain(payload).flat_map(|number| number.to_le_bytes()));
}

pub fn take_frame(input: &mut Vec<u8>) -> Option<Frame> {
    let [length, kind, rpc] = numbers(input.get(..12)?)[..] else { return None };
    let (end, status) = (4 + length as usize, (kind >> 16) as u16);
    let payload = input.get(12..end)?;
    let reason = || String::from_utf8_lossy(payload).into_owned();
    let body = if status == 0 { Ok(numbers(payload)) } else { Err(reason()) };
    input.drain(..end);
    Some(Frame { opcode: kind as u16, status, rpc, body })
}
