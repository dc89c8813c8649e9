//! What the gate makes of a codec's answers, including those that cannot be true.

use crate::support::*;
use waypost::gate::{Bytes, Codec, Decoded, Gate, Header, Native, Outgoing};
use waypost::simulation::{Connection, VirtualGate};

/// Waits for eight bytes and then gives this answer, whatever they are. Writes the native wire.
struct Fixed(Decoded);

impl Codec for Fixed {
    fn decode(&self, input: &[u8], _: usize) -> Result<Decoded, Refusal> {
        Ok(if input.len() < 8 { Decoded::incomplete(8) } else { self.0.clone() })
    }

    fn encode(&self, frame: Outgoing<'_>, out: &mut Vec<u8>) -> Result<(), Refusal> {
        Native.encode(frame, out)
    }
}

fn ping(payload: std::ops::Range<usize>, len: usize) -> Decoded {
    Decoded::frame(Header::new(PING, Some(1)), payload, len)
}

fn connect(sim: &mut Sim, codec: impl Codec) -> Connection {
    let gate = Gate::new(codec).answer(PING, |payload: Bytes| payload);
    sim.connect(&VirtualGate::new(gate).unwrap(), 0)
}

/// What a client gets for eight bytes that it sends in pieces of `size`, and whether it may stay.
fn outcome(answer: &Decoded, size: usize) -> (Vec<Frame>, bool) {
    let mut sim = Sim::new(1);
    let client = connect(&mut sim, Fixed(answer.clone()));
    b"<abcdef>".chunks(size).for_each(|piece| sim.send(client, piece));
    (sim.frames(client), sim.is_open(client))
}

#[test]
fn a_payload_may_lie_anywhere_in_its_frame() {
    for (payload, expected) in [(0..8, "<abcdef>"), (1..7, "abcdef"), (0..0, ""), (8..8, "")] {
        for size in [8, 3] {
            let replies = vec![Frame::reply(PING, 1, expected.as_bytes())];
            assert_eq!(outcome(&ping(payload.clone(), 8), size), (replies, true), "{payload:?}");
        }
    }
}

#[test]
fn an_answer_that_cannot_be_true_closes_the_session() {
    let backwards = std::ops::Range { start: 5, end: 4 };
    let frames = [ping(0..0, 0), ping(0..8, 9), ping(0..8, 7), ping(backwards, 8)];
    for answer in frames.into_iter().chain([0, 7, 8].map(Decoded::incomplete)) {
        for size in [8, 3] {
            let closed = (vec![Frame::close(Status::BadFrame)], false);
            assert_eq!(outcome(&answer, size), closed, "{answer:?} in pieces of {size}");
        }
    }
}

/// The native wire, except that this function writes the reply to rpc 2.
struct SecondReply(fn(&mut Vec<u8>));

impl Codec for SecondReply {
    fn decode(&self, input: &[u8], scanned: usize) -> Result<Decoded, Refusal> {
        Native.decode(input, scanned)
    }

    fn encode(&self, frame: Outgoing<'_>, out: &mut Vec<u8>) -> Result<(), Refusal> {
        match frame {
            Outgoing::Reply(Header { rpc: Some(2), .. }, _) => self.0(out),
            frame => Native.encode(frame, out)?,
        }
        Ok(())
    }
}

fn three_pings(second_reply: fn(&mut Vec<u8>)) -> (Vec<Frame>, bool) {
    let mut sim = Sim::new(1);
    let client = connect(&mut sim, SecondReply(second_reply));
    sim.send(client, &[1, 2, 3].map(|rpc| request(PING, rpc, b"")).concat());
    (sim.frames(client), sim.is_open(client))
}

#[test]
fn an_encoder_may_write_nothing() {
    let others = [1, 3].map(|rpc| Frame::reply(PING, rpc, b""));
    assert_eq!(three_pings(|_| ()), (others.to_vec(), true));
}

#[test]
fn an_encoder_that_erases_earlier_output_ends_the_stream() {
    assert_eq!(three_pings(|out| out.truncate(out.len() - 1)), (vec![], false));
}

#[test]
fn a_frame_that_the_encoder_leaves_out_does_not_count_for_a_resume() {
    let gate = Gate::new(SecondReply(|_| ()))
        .answer(PING, |payload: Bytes| payload)
        .login(LOGIN, |(), _| async { Ok((ActorId::new(1), ())) })
        .resumable::<(), waypost::gate::ResumeToken>(RESUMABLE)
        .resume::<waypost::gate::Resume, u64>(RESUME);
    let (mut sim, virtual_gate) = (Sim::new(1), VirtualGate::new(gate).unwrap());
    sim.spawn(1, 0);
    let [old, new] = [(); 2].map(|()| sim.connect(&virtual_gate, 0));
    sim.send(old, &[request(LOGIN, 1, b""), request(RESUMABLE, 1, b"")].concat());
    let token = sim.frames(old).remove(1).body.unwrap();
    sim.send(old, &[2, 3, 4].map(|rpc| request(PING, rpc, b"")).concat());
    assert_eq!(sim.frames(old).len(), 2);

    sim.send(new, &request(RESUME, 1, &[&token[..], &1u64.to_le_bytes()].concat()));
    let resumed = Frame::reply(RESUME, 1, &3u64.to_le_bytes());
    assert_eq!(sim.frames(new), [resumed, Frame::reply(PING, 4, b"")]);
}
