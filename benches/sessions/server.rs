//! The server, and the handle to its process.

use crate::client::{ECHO, LOGIN, RESUMABLE};
use std::io::{self, BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use waypost::gate::{Bytes, Decode, Gate, Login, Native, Refusal, ResumeToken};
use waypost::{Actor, ActorId, Context, Engine, Handler, Message, Place};

/// The variable that makes this program a server.
pub const SHARDS: &str = "WAYPOST_BENCH_SHARDS";

/// 64 bytes of state, a little more than a player of the demo world has.
#[derive(Default)]
struct Player([u64; 8]);

impl Actor for Player {}

struct Echo(Bytes);

impl Message for Echo {
    type Reply = Bytes;
}

impl Decode for Echo {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        Ok(Self(payload))
    }
}

impl Handler<Echo> for Player {
    fn handle(&mut self, Echo(payload): Echo, _: &mut Context<Self>) -> Bytes {
        self.0[payload.len() % 8] += 1;
        payload
    }
}

async fn login(id: u64, client: Login) -> Result<(ActorId, u64), Refusal> {
    let beside = Place::shard(client.session().shard());
    Ok((client.engine().spawn_at(id, beside, Player::default).await?.id(), id))
}

/// Runs with default settings until its standard input ends.
pub fn serve(shards: usize) -> io::Result<()> {
    let mut config = waypost::Config::default();
    (config.shards, config.force_pin) = (shards, true);
    let engine = Engine::builder().config(config).start().map_err(io::Error::other)?;
    let gate = Gate::new(Native)
        .login(LOGIN, login)
        .call::<Player, Echo, _>(ECHO)
        .resumable::<(), ResumeToken>(RESUMABLE);
    println!("{}", engine.listen("127.0.0.1:0", gate).map_err(io::Error::other)?);
    io::copy(&mut io::stdin(), &mut io::sink()).map(drop)
}

pub struct Server {
    process: Child,
    pub address: SocketAddr,
}

impl Server {
    pub fn start(shards: usize) -> io::Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.env(SHARDS, shards.to_string()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let (mut process, mut line) = (command.spawn()?, String::new());
        BufReader::new(process.stdout.take().expect("it is piped")).read_line(&mut line)?;
        Ok(Self { process, address: line.trim().parse().map_err(io::Error::other)? })
    }

    /// Counted page by page, since the figure in `status` may lag.
    pub fn resident_bytes(&self) -> io::Result<f64> {
        let rollup = std::fs::read_to_string(format!("/proc/{}/smaps_rollup", self.process.id()))?;
        let mut words = rollup.split_whitespace().skip_while(|&word| word != "Rss:");
        let kibibytes = words.nth(1).unwrap_or_default().parse::<f64>();
        Ok(kibibytes.map_err(io::Error::other)? * 1024.0)
    }
}

impl Drop for Server {
    /// Waiting closes its standard input.
    fn drop(&mut self) {
        self.process.wait().ok();
    }
}
