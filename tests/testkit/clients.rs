//! A world's clients.

use crate::support::*;
use waypost::cluster::Schema;
use waypost::gate::{Bytes, Codec, Decode, Decoded, Gate, Header, Native, Outgoing};
use waypost::gate::{Refusal, Resume, ResumeToken, Status};
use waypost::testkit::{self, World, for_seeds};
use waypost::{Actor, ActorId, Context, Engine, Handler, Message};

const LOGIN: u16 = 1;
const COUNT: u16 = 2;
const TICK: u16 = 3;

#[derive(Default, serde::Serialize, serde::Deserialize, waypost::cluster::Portable)]
struct Player(u64);

impl Actor for Player {}

/// Pushes so many numbers.
#[derive(Message)]
#[message(reply = Result<u64, Refusal>)]
struct Count(u64);

impl Decode for Count {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        u64::decode(payload).map(Self)
    }
}

impl Handler<Count> for Player {
    fn handle(&mut self, Count(count): Count, ctx: &mut Context<Self>) -> Result<u64, Refusal> {
        if count == 0 {
            return Err(Refusal::new(Status::Denied, "too few").with_code(2000));
        }
        for _ in 0..count {
            self.0 += 1;
            ctx.session().into_iter().for_each(|session| session.push(TICK, self.0));
        }
        Ok(self.0)
    }
}

fn gate() -> Gate {
    Gate::new(Native)
        .login(LOGIN, |id: ActorId, _| async move { Ok((id, ())) })
        .call::<Player, Count, _>(COUNT)
        .resumable::<(), ResumeToken>(15)
        .resume::<Resume, u64>(16)
}

fn node(_: u32) -> waypost::Builder {
    let schema = Schema::new().actor::<Player>().gate("game", &gate());
    Engine::builder().activate(.., |_| Player(0)).cluster(testkit::cluster(schema))
}

#[test]
fn replies_and_pushes_keep_their_order_while_the_player_moves() {
    for_seeds(20, |seed| {
        let world = World::seeded(seed, 2, node);
        let mut client = world.connect(1, &gate());
        assert_eq!(client.call::<u64>(COUNT, 1_u64).unwrap_err().status(), Status::NotLoggedIn);
        client.call::<()>(LOGIN, 7_u64).unwrap();
        client.send(COUNT, 1_u64);
        let [first, second] = [2_u64, 3].map(|count| client.request(COUNT, count));
        assert_eq!((client.reply(second), client.reply(first)), (Ok(6_u64), Ok(3_u64)));
        assert_eq!(client.push(TICK), Ok(1_u64));
        assert_eq!(client.pushes::<u64>(TICK), [2, 3, 4, 5, 6]);
        let refusal = client.call::<u64>(COUNT, 0_u64).unwrap_err();
        assert_eq!((refusal.code(), refusal.reason()), (Some(2000), "too few"));
    });
}

#[test]
fn a_client_hears_why_its_connection_has_ended() {
    let world = World::start(2, node);
    let [mut old, mut new, mut last] = [1, 1, 2].map(|node| world.connect(node, &gate()));
    old.call::<()>(LOGIN, 7_u64).unwrap();
    new.call::<()>(LOGIN, 7_u64).unwrap();
    assert_eq!(old.closed().status(), Status::Replaced);
    assert_eq!(old.push::<u64>(TICK).unwrap_err().status(), Status::Replaced);
    last.call::<()>(LOGIN, 8_u64).unwrap();
    world.stop(2).unwrap();
    assert_eq!(last.closed().status(), Status::ShuttingDown);
    world.kill(1);
    assert_eq!(new.call::<u64>(COUNT, 1_u64).unwrap_err().status(), Status::OutcomeUnknown);
}

#[test]
fn what_a_dropped_client_has_sent_arrives_and_it_can_resume_elsewhere() {
    let world = World::start(2, node);
    let mut client = world.connect(1, &gate());
    client.call::<()>(LOGIN, 7_u64).unwrap();
    let token = client.call::<[u8; 16]>(15, ()).unwrap();
    client.send(COUNT, 2_u64);
    drop(client);
    world.advance(SECOND);
    let mut client = world.connect(2, &gate());
    assert_eq!(client.call(16, [&token[..], &[0; 8]].concat()), Ok(1_u64));
    assert_eq!([client.push(TICK), client.push(TICK)], [Ok(1_u64), Ok(2)]);
}

#[test]
fn misuse_is_named() {
    let world = World::start(1, member);
    assert_fails("`Schema::gate`", || world.connect(1, &gate()));
    let world = World::start(1, node);
    assert_fails("without PROXY", || world.connect(1, &gate().websocket()).send(LOGIN, ()));
    let mut client = world.connect(1, &gate());
    assert_fails("has sent no `u32`", || client.call::<u32>(LOGIN, 7_u64));
    world.set_patience(SECOND);
    assert_fails("a push with opcode 3 has not come", || client.push::<u64>(TICK));
}

/// Each byte is a request, and a reply is its payload.
struct Letters;

impl Codec for Letters {
    fn decode(&self, input: &[u8], _: usize) -> Result<Decoded, Refusal> {
        match input.first() {
            None => Ok(Decoded::incomplete(1)),
            Some(b'!') => Err(Refusal::new(Status::BadFrame, "no shouting")),
            Some(_) => Ok(Decoded::frame(Header::unnumbered(1), 0..1, 1)),
        }
    }

    fn encode(&self, frame: Outgoing<'_>, out: &mut Vec<u8>) -> Result<(), Refusal> {
        if let Outgoing::Reply(_, body) = frame {
            body.encode(out);
        }
        Ok(())
    }
}

#[test]
fn another_codec_is_spoken_in_bytes() {
    let world = World::start(1, alone);
    let gate = Gate::new(Letters).answer(1, |letter: String| letter.to_uppercase());
    let mut client = world.connect(1, &gate);
    client.write("abc");
    assert_eq!(client.read(), b"ABC");
    client.write("!");
    assert_eq!(client.read(), b"");
}
