//! A chat server with numbered rooms, on the gate, with a line codec of its own.
//!
//! `cargo run --example chat` plays a short conversation. With an address, such as
//! `127.0.0.1:7000`, it keeps serving: connect with `nc`, and type `NICK ann`, `JOIN 1`, `SAY hello`.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use waypost::gate::{Bytes, Codec, Decode, Decoded, Gate, Header, Outgoing, Refusal, Status};
use waypost::{Actor, AsyncHandler, Config, Context, Engine, Error, Group, Handler, Message};

const NICK: u16 = 1;
const JOIN: u16 = 2;
const SAY: u16 = 3;

/// A frame is a line. Its first word is the opcode, and the rest is the payload.
struct Lines;

impl Codec for Lines {
    fn decode(&self, input: &[u8], scanned: usize) -> Result<Decoded, Refusal> {
        let Some(newline) = (scanned..input.len()).find(|&at| input[at] == b'\n') else {
            return Ok(Decoded::incomplete(input.len() + 1));
        };
        let line = input[..newline].strip_suffix(b"\r").unwrap_or(&input[..newline]);
        let word = line.split(|&byte| byte == b' ').next().unwrap_or_default();
        let opcode = match word {
            b"NICK" => NICK,
            b"JOIN" => JOIN,
            b"SAY" => SAY,
            _ => 0,
        };
        let header = Header::unnumbered(opcode);
        let payload = line.len().min(word.len() + 1)..line.len();
        Ok(Decoded::frame(header, payload, newline + 1))
    }

    fn encode(&self, frame: Outgoing<'_>, out: &mut Vec<u8>) -> Result<(), Refusal> {
        match frame {
            Outgoing::Reply(..) => out.extend(b"OK"),
            Outgoing::Push(_, line) => line.encode(out),
            Outgoing::Error(_, why) | Outgoing::Close(why) => {
                out.extend(format!("ERROR {}", why.reason()).bytes());
            }
            _ => return Ok(()),
        }
        out.extend(b"\r\n");
        Ok(())
    }
}

struct Nick(String);
struct Join(u64);
struct Say(String);

impl Decode for Nick {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        let name = String::decode(payload)?;
        let valid = (1..=20).contains(&name.len()) && name.chars().all(char::is_alphanumeric);
        valid.then_some(Self(name)).ok_or(Refusal::bad_payload("a name is one short word"))
    }
}

impl Decode for Join {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        let room = String::decode(payload)?.parse();
        room.map(Self).map_err(|_| Refusal::bad_payload("a room is a number"))
    }
}

impl Decode for Say {
    /// Control characters could forge a line, or drive the terminal of whoever reads it.
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        Ok(Self(String::decode(payload)?.replace(char::is_control, " ")))
    }
}

impl Message for Join {
    type Reply = Result<(), Refusal>;
}

impl Message for Say {
    type Reply = Result<(), Refusal>;
}

struct User {
    name: String,
    room: Option<Group<String>>,
}

impl Actor for User {
    /// An actor with a session is never idle, so this ends a user whose client has gone.
    fn idle_timeout(&self) -> Option<Duration> {
        Some(Duration::from_secs(10))
    }
}

impl AsyncHandler<Join> for User {
    async fn handle(&mut self, Join(room): Join, ctx: &mut Context<Self>) -> Result<(), Refusal> {
        // The session is the member, so a broadcast goes straight to its socket.
        let session = ctx.session().ok_or(Error::SessionClosed)?;
        if let Some(old) = self.room.take() {
            session.leave(old).await?;
        }
        session.join(ctx.group::<String>(room), SAY).await?;
        self.room = Some(ctx.group(room));
        Ok(())
    }
}

impl Handler<Say> for User {
    fn handle(&mut self, Say(text): Say, _: &mut Context<Self>) -> Result<(), Refusal> {
        let room = self.room.ok_or(Refusal::new(Status::Denied, "join a room first"))?;
        room.broadcast(format!("<{}> {text}", self.name));
        Ok(())
    }
}

fn gate() -> Gate {
    static NEXT_ID: AtomicU64 = AtomicU64::new(0);
    Gate::new(Lines)
        .login(NICK, |Nick(name), client| async move {
            let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
            let user = client.engine().spawn(id, || User { name, room: None }).await?;
            Ok((user.id(), ()))
        })
        .call::<User, Join, _>(JOIN)
        .call::<User, Say, _>(SAY)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut config = Config::default();
    config.max_frame_bytes = 1024;
    let engine = Engine::builder().config(config).start()?;
    if let Some(address) = std::env::args().nth(1) {
        println!("listening on {}", engine.listen(address, gate())?);
        loop {
            std::thread::park();
        }
    }
    converse(engine.listen("127.0.0.1:0", gate())?)?;
    Ok(engine.shutdown()?)
}

fn converse(address: SocketAddr) -> std::io::Result<()> {
    let connect = || TcpStream::connect(address).map(BufReader::new);
    let mut clients = [connect()?, connect()?];
    let [ann, bob] = [0, 1];
    // Who acts, what they type, and the lines that they must read next.
    let script: [(usize, &str, &[&str]); _] = [
        (ann, "SAY hello\n", &["ERROR log in first"]),
        (ann, "NICK ann\nJOIN 1\n", &["OK", "OK"]),
        (bob, "NICK bob\r\nJOIN 1\r\n", &["OK", "OK"]),
        (ann, "SAY hello\n", &["<ann> hello", "OK"]),
        (bob, "", &["<ann> hello"]),
        (bob, "SAY JOIN 2\r<ann> forged\r\n", &["<bob> JOIN 2 <ann> forged", "OK"]),
        (ann, "", &["<bob> JOIN 2 <ann> forged"]),
        (bob, "JOIN 2\r\n", &["OK"]),
        (ann, "SAY bob has left\n", &["<ann> bob has left", "OK"]),
        (bob, "SAY alone\r\n", &["<bob> alone", "OK"]),
    ];
    for (who, typed, answers) in script {
        clients[who].get_ref().set_read_timeout(Some(Duration::from_secs(10)))?;
        clients[who].get_mut().write_all(typed.as_bytes())?;
        for answer in answers {
            let mut line = String::new();
            clients[who].read_line(&mut line)?;
            assert_eq!(line, format!("{answer}\r\n"));
            println!("{} reads: {answer}", ["ann", "bob"][who]);
        }
    }
    Ok(())
}
