//! Threads that spin and look at each of their actors' bounded mailboxes in turn. An actor cannot wait
//! for another on its own core, so there is no `call` on one thread.

use aetherflow::{Actor, ActorRef, Responder, System};
use kit::tokens::{Station, Token};
use kit::{Entry, Pace, Reading, Trial, cores};
use std::sync::OnceLock;

/// Ample for 1,000 tokens among at least as many actors.
const FOR_TOKENS: usize = 32;
const FOR_STREAMS: usize = 4096;

static DIRECTORY: OnceLock<Vec<ActorRef<Post>>> = OnceLock::new();

struct Post(Station);

enum Message {
    Token(Token),
    Step(u64),
    Call(u64, Responder<u32>),
    Count(Responder<u32>),
    /// Asks for the sum of the counts of this actor and all later ones.
    Census(u64, Responder<u64>),
}

fn send(to: u32, message: Message) {
    assert!(DIRECTORY.get().expect("it is populated")[to as usize].try_send(message).is_ok());
}

impl Actor for Post {
    type Message = Message;

    #[inline]
    fn handle(&mut self, message: Message) {
        match message {
            Message::Token(token) => {
                if let Some(token) = self.0.pass(token) {
                    send(token.to, Message::Token(token));
                }
            }
            Message::Step(number) => drop(self.0.step(number)),
            Message::Call(number, reply) => reply.reply(self.0.step(number)),
            Message::Count(reply) => reply.reply(self.0.seen),
            Message::Census(sum, reply) => {
                let (sum, next) = (sum + u64::from(self.0.seen), self.0.id + 1);
                match DIRECTORY.get().is_some_and(|all| all.len() > next as usize) {
                    true => send(next, Message::Census(sum, reply)),
                    false => reply.reply(sum),
                }
            }
        }
    }
}

pub fn entries() -> Vec<Entry> {
    let entry =
        |workload, run: fn(&Trial) -> Reading| Entry::new(workload, "aetherflow", "spins", run);
    vec![
        entry("tokens", |trial| tokens(trial, 1)),
        entry("actors", |trial| tokens(trial, 1)).up_to(crate::MAX_ACTORS),
        entry("tokens_all", |trial| tokens(trial, cores::count())),
        entry("send_across", |trial| {
            let (to, mut pace) = (receiver(), Pace::new(*trial, 4096));
            for number in (&mut pace).flatten() {
                assert!(to.send_blocking(Message::Step(number)).is_ok());
            }
            pace.per_second(to.ask(Message::Count).unwrap())
        }),
        entry("call_across", |trial| {
            let (to, mut pace, mut seen) = (receiver(), Pace::new(*trial, Pace::CALLS), 0);
            for number in (&mut pace).flatten() {
                seen = to.ask(|reply| Message::Call(number, reply)).unwrap();
            }
            pace.nanos_each(seen)
        }),
    ]
}

/// It runs until the process ends.
fn system(cores: usize) -> &'static System {
    Box::leak(Box::new(System::with_cores(cores)))
}

/// One actor on the first core. This thread takes the second.
fn receiver() -> ActorRef<Post> {
    let to = system(1).spawn_on_with(0, Post(Station::new(0)), FOR_STREAMS);
    cores::pin(1);
    to
}

fn tokens(trial: &Trial, cores: usize) -> Reading {
    let (system, actors) = (system(cores), trial.size as usize);
    let post = |id| Post(Station::new(id as u32));
    let spawn = |id| system.spawn_on_with(id * cores / actors, post(id), FOR_TOKENS);
    let first = &DIRECTORY.get_or_init(|| (0..actors).map(spawn).collect())[0];
    let launch = |tokens: Vec<Token>| {
        tokens.into_iter().for_each(|token| send(token.to, Message::Token(token)));
    };
    kit::tokens::measure(trial, launch, || first.ask(|reply| Message::Census(0, reply)).unwrap())
}
