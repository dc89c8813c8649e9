//! `detach` makes a message one-way. The mailbox is a binary heap, which does not keep the order of
//! sending, so a stream's numbers are only counted.

use super::{CAPACITY, Count, Library, Mailbox, Step, directory};
use kit::tokens::{Station, Token};
use xtra::{Actor, Address, Context, Handler};

pub struct Xtra(Station);

impl Actor for Xtra {
    type Stop = ();

    async fn stopped(self) {}
}

impl Handler<Token> for Xtra {
    type Return = ();

    async fn handle(&mut self, token: Token, _: &mut Context<Self>) {
        if let Some(token) = self.0.pass(token) {
            Self::launch(token).await;
        }
    }
}

impl Handler<Step> for Xtra {
    type Return = u32;

    async fn handle(&mut self, _: Step, _: &mut Context<Self>) -> u32 {
        self.0.step(self.0.seen.into())
    }
}

impl Handler<Count> for Xtra {
    type Return = u32;

    async fn handle(&mut self, _: Count, _: &mut Context<Self>) -> u32 {
        self.0.seen
    }
}

impl Library for Xtra {
    const NAME: &str = "xtra";
    const STEALING: Option<&str> = Some("xtra-stealing");
    const FOR_STREAMS: &[Mailbox] = &[Mailbox::Unbounded, Mailbox::Bounded];
    directory!(Address<Xtra>);

    async fn spawn(station: Station, kind: Mailbox) -> Address<Self> {
        let (addr, mailbox) = match kind {
            Mailbox::Bounded => xtra::Mailbox::bounded(CAPACITY),
            _ => xtra::Mailbox::unbounded(),
        };
        tokio::spawn(xtra::run(mailbox, Self(station)));
        addr
    }

    #[inline]
    async fn launch(token: Token) {
        assert!(Self::target(&token).send(token).detach().await.is_ok());
    }

    #[inline]
    async fn send(to: &Address<Self>, number: u64) {
        assert!(to.send(Step(number)).detach().await.is_ok());
    }

    #[inline]
    async fn call(to: &Address<Self>, number: u64) -> u32 {
        to.send(Step(number)).await.unwrap()
    }

    async fn count(to: &Address<Self>) -> u32 {
        to.send(Count).await.unwrap()
    }
}
