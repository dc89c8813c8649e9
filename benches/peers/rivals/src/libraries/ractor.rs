//! Its mailboxes are always unbounded. Actors have no name, and calls no timeout.

use super::{Library, Mailbox, directory};
use kit::tokens::{Station, Token};
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};

pub struct Ractor;

pub enum Message {
    Token(Token),
    Step(u64),
    Call(u64, RpcReplyPort<u32>),
    Count(RpcReplyPort<u32>),
}

type Addr = ActorRef<Message>;

impl Actor for Ractor {
    type Msg = Message;
    type State = Station;
    type Arguments = Station;

    async fn pre_start(&self, _: Addr, station: Station) -> Result<Station, ActorProcessingErr> {
        Ok(station)
    }

    async fn handle(
        &self,
        _: Addr,
        message: Message,
        station: &mut Station,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::Token(token) => station.pass(token).into_iter().for_each(forward),
            Message::Step(number) => drop(station.step(number)),
            Message::Call(number, reply) => reply.send(station.step(number)).unwrap(),
            Message::Count(reply) => reply.send(station.seen).unwrap(),
        }
        Ok(())
    }
}

#[inline]
fn forward(token: Token) {
    assert!(Ractor::target(&token).cast(Message::Token(token)).is_ok());
}

impl Library for Ractor {
    const NAME: &str = "ractor";
    const STEALING: Option<&str> = Some("ractor-stealing");
    const FOR_STREAMS: &[Mailbox] = &[Mailbox::Unbounded];
    directory!(Addr);

    async fn spawn(station: Station, _: Mailbox) -> Addr {
        Actor::spawn(None, Self, station).await.unwrap().0
    }

    async fn launch(token: Token) {
        forward(token);
    }

    #[inline]
    async fn send(to: &Addr, number: u64) {
        assert!(to.cast(Message::Step(number)).is_ok());
    }

    #[inline]
    async fn call(to: &Addr, number: u64) -> u32 {
        to.call(|reply| Message::Call(number, reply), None).await.unwrap().unwrap()
    }

    async fn count(to: &Addr) -> u32 {
        to.call(Message::Count, None).await.unwrap().unwrap()
    }
}
