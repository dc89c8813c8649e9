//! Gates in front of a cluster: players log in at either node, chat, and walk to a zone's node.
//!
//! `cargo run --example zones` runs both nodes in one process, and plays two clients.

use serde::{Deserialize, Serialize};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;
use waypost::cluster::{Cluster, Directory, Portable, Schema};
use waypost::gate::{Bytes, Decode, Encode, Gate, Login, Native, Refusal, Session};
use waypost::{
    Actor, ActorId, Context, DeferredHandler, Engine, Error, Handler, Message, Place, Responder,
};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const LOGIN: u16 = 1;
const SAY: u16 = 2;
const WALK: u16 = 3;
const CHAT: u16 = 4;

const EVERYONE: u64 = 0;
const TOWN: u64 = 1001;
const FOREST: u64 = 1002;
const PATIENCE: Duration = Duration::from_secs(30);

/// It stays on its node, so it needs no serde.
struct Zone;

impl Actor for Zone {}

#[derive(Default, Serialize, Deserialize)]
struct Player {
    lines: u32,
}

impl Portable for Player {
    const NAME: &'static str = "player";
}

impl Actor for Player {
    /// A session's memberships end with it, so each new one joins here.
    fn session_opened(&mut self, session: Session, ctx: &mut Context<Self>) {
        session.join(ctx.group::<String>(EVERYONE), CHAT).then(move |joined| match joined {
            Ok(()) => session.push(CHAT, "welcome"),
            Err(error) => session.close(error.into()),
        });
    }
}

struct Say(String);

impl Message for Say {
    type Reply = ();
}

impl Decode for Say {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        String::decode(payload).map(Self)
    }
}

impl Handler<Say> for Player {
    fn handle(&mut self, Say(text): Say, ctx: &mut Context<Self>) {
        self.lines = self.lines.saturating_add(1);
        let line = format!("player {}, line {}, node {}: {text}", ctx.id(), self.lines, ctx.node());
        ctx.group::<String>(EVERYONE).broadcast(line);
    }
}

/// Goes to where this zone is.
struct Walk(ActorId);

impl Message for Walk {
    /// The node that the player is on now.
    type Reply = u32;
}

impl Decode for Walk {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        ActorId::decode(payload).map(Self)
    }
}

impl DeferredHandler<Walk> for Player {
    /// A move waits for the handler's end, so the answer is left to a callback.
    fn handle(&mut self, Walk(zone): Walk, reply: Responder<u32>, ctx: &mut Context<Self>) {
        let me = ctx.me();
        ctx.locate(zone).then(move |found| match found {
            Ok(at) => {
                me.migrate(at.into()).then(move |moved| reply.forward(moved.map(|()| at.node)))
            }
            Err(error) => reply.fail(error),
        });
    }
}

/// A real login would check a token. A new player starts beside its socket.
async fn log_in(id: ActorId, client: Login) -> Result<(ActorId, ()), Refusal> {
    let beside = Place::shard(client.session().shard());
    match client.engine().spawn_at(id, beside, Player::default).await {
        // One who comes back is found on whichever node they are.
        Ok(_) | Err(Error::AlreadyExists(_)) => Ok((id, ())),
        Err(error) => Err(error.into()),
    }
}

fn start(node: u32, directory: Directory, zone: u64) -> Outcome<(Engine, SocketAddr)> {
    // The gate comes first, since the engine's schema needs it.
    let gate = Gate::new(Native)
        .login(LOGIN, log_in)
        .send::<Player, Say, _>(SAY)
        .call::<Player, Walk, _>(WALK);
    let mut cluster = Cluster::new(node, "127.0.0.1:0".parse()?, "read this secret from a file");
    cluster.directory = directory;
    cluster.schema = Schema::new().actor::<Player>().gate("game", &gate).session_group::<String>();
    let engine = Engine::builder().shards(1).cluster(cluster).start()?;
    engine.spawn(zone, || Zone).wait()?;
    let address = engine.listen("127.0.0.1:0", gate)?;
    Ok((engine, address))
}

fn main() -> Outcome {
    let (first, first_gate) = start(1, Directory::Host, TOWN)?;
    let (second, second_gate) = start(2, Directory::Join(first.link().ok_or("no link")?), FOREST)?;
    first.wait_for_member(2, PATIENCE)?;

    let (mut ann, mut bob) = (Client::log_in(first_gate, 1)?, Client::log_in(second_gate, 2)?);
    // Ann's socket stays at the first gate, wherever her player goes.
    for (line, zone, node) in [(1, FOREST, 2_u32), (2, TOWN, 1)] {
        ann.write(WALK, 1, zone)?;
        ann.expect(WALK, node)?;
        ann.write(SAY, 0, "hello")?;
        let heard = format!("player 1, line {line}, node {node}: hello");
        ann.expect(CHAT, heard.as_str())?;
        bob.expect(CHAT, heard.as_str())?;
        println!("both read: {heard}");
    }
    // Ann comes back through the other gate, and her player is still there.
    let mut ann = Client::log_in(second_gate, 1)?;
    ann.write(SAY, 0, "back")?;
    bob.expect(CHAT, "player 1, line 3, node 1: back")?;

    drop((ann, bob));
    second.shutdown()?;
    Ok(first.shutdown()?)
}

/// Speaks the native wire.
struct Client(TcpStream);

impl Client {
    fn log_in(gate: SocketAddr, id: u64) -> Outcome<Self> {
        let mut client = Self(TcpStream::connect(gate)?);
        client.0.set_read_timeout(Some(PATIENCE))?;
        client.write(LOGIN, 1, id)?;
        client.expect(LOGIN, ())?;
        client.expect(CHAT, "welcome")?;
        Ok(client)
    }

    fn write(&mut self, opcode: u16, rpc: u32, payload: impl Encode) -> Outcome {
        Ok(self.0.write_all(&frame(opcode, rpc, payload))?)
    }

    /// Every request here that wants an answer has the rpc id 1, and a push has 0.
    fn expect(&mut self, opcode: u16, payload: impl Encode) -> Outcome {
        let expected = frame(opcode, u32::from(opcode != CHAT), payload);
        let mut read = vec![0; expected.len()];
        self.0.read_exact(&mut read)?;
        assert_eq!(Bytes::from(read), Bytes::from(expected));
        Ok(())
    }
}

fn frame(opcode: u16, rpc: u32, payload: impl Encode) -> Vec<u8> {
    let mut body = [&opcode.to_le_bytes()[..], &[0; 2], &rpc.to_le_bytes()].concat();
    payload.encode(&mut body);
    [&(body.len() as u32).to_le_bytes()[..], &body].concat()
}
