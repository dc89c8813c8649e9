//! `try_send` skips the future of a `tell`, and an unbounded mailbox never refuses it.

use super::{CAPACITY, Count, Library, Mailbox, Step, directory};
use kameo::actor::{Actor, ActorRef, Spawn};
use kameo::error::Infallible;
use kameo::mailbox;
use kameo::message::{Context, Message};
use kit::tokens::{Station, Token};

pub struct Kameo(Station);

impl Actor for Kameo {
    type Args = Station;
    type Error = Infallible;

    async fn on_start(station: Station, _: ActorRef<Self>) -> Result<Self, Infallible> {
        Ok(Self(station))
    }
}

impl Message<Token> for Kameo {
    type Reply = ();

    async fn handle(&mut self, token: Token, _: &mut Context<Self, ()>) {
        self.0.pass(token).into_iter().for_each(forward);
    }
}

impl Message<Step> for Kameo {
    type Reply = u32;

    async fn handle(&mut self, Step(number): Step, _: &mut Context<Self, u32>) -> u32 {
        self.0.step(number)
    }
}

impl Message<Count> for Kameo {
    type Reply = u32;

    async fn handle(&mut self, _: Count, _: &mut Context<Self, u32>) -> u32 {
        self.0.seen
    }
}

#[inline]
fn forward(token: Token) {
    assert!(Kameo::target(&token).tell(token).try_send().is_ok());
}

impl Library for Kameo {
    const NAME: &str = "kameo";
    const STEALING: Option<&str> = Some("kameo-stealing");
    const FOR_STREAMS: &[Mailbox] = &[Mailbox::Unbounded, Mailbox::Bounded];
    directory!(ActorRef<Kameo>);

    async fn spawn(station: Station, kind: Mailbox) -> ActorRef<Self> {
        let mailbox = match kind {
            Mailbox::Bounded => mailbox::bounded(CAPACITY),
            _ => mailbox::unbounded(),
        };
        Self::spawn_with_mailbox(station, mailbox)
    }

    async fn launch(token: Token) {
        forward(token);
    }

    #[inline]
    async fn send(to: &ActorRef<Self>, number: u64) {
        if to.tell(Step(number)).try_send().is_err() {
            // Awaiting the request itself would box its future.
            assert!(to.tell(Step(number)).send().await.is_ok());
        }
    }

    #[inline]
    async fn call(to: &ActorRef<Self>, number: u64) -> u32 {
        to.ask(Step(number)).send().await.unwrap()
    }

    async fn count(to: &ActorRef<Self>) -> u32 {
        to.ask(Count).send().await.unwrap()
    }
}
