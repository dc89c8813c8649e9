//! A task that loops over an mpsc channel, with a oneshot channel for each reply.

use super::{CAPACITY, Library, Mailbox, directory};
use kit::tokens::{Station, Token};
use kit::tree::{Leaves, Total};
use tokio::sync::{mpsc, oneshot};

pub struct Tokio(Station);

pub enum Message {
    Token(Token),
    Step(u64),
    Call(u64, oneshot::Sender<u32>),
    Count(oneshot::Sender<u32>),
}

pub enum Addr {
    Unbounded(mpsc::UnboundedSender<Message>),
    Bounded(mpsc::Sender<Message>),
}

impl Addr {
    #[inline]
    fn send_now(&self, message: Message) {
        assert!(matches!(self, Self::Unbounded(to) if to.send(message).is_ok()));
    }

    #[inline]
    async fn send(&self, message: Message) {
        match self {
            Self::Bounded(to) => assert!(to.send(message).await.is_ok()),
            Self::Unbounded(_) => self.send_now(message),
        }
    }
}

impl Tokio {
    #[inline]
    fn handle(&mut self, message: Message) {
        match message {
            Message::Token(token) => {
                if let Some(token) = self.0.pass(token) {
                    Self::target(&token).send_now(Message::Token(token));
                }
            }
            Message::Step(number) => drop(self.0.step(number)),
            Message::Call(number, reply) => reply.send(self.0.step(number)).unwrap(),
            Message::Count(reply) => reply.send(self.0.seen).unwrap(),
        }
    }
}

/// The two kinds of receiver share no trait.
macro_rules! drain {
    ($inbox:ident, $actor:ident) => {
        tokio::spawn(async move {
            let mut batch = Vec::new();
            while $inbox.recv_many(&mut batch, CAPACITY).await > 0 {
                batch.drain(..).for_each(|message| $actor.handle(message));
            }
        })
    };
}

impl Library for Tokio {
    const NAME: &str = "tokio";
    const STEALING: Option<&str> = Some("tokio-stealing");
    const FOR_STREAMS: &[Mailbox] = &[Mailbox::Drained, Mailbox::Bounded];
    const MOST_ACTORS: u64 = 1_000_000;
    directory!(Addr);

    async fn spawn(station: Station, mailbox: Mailbox) -> Addr {
        let mut actor = Self(station);
        if let Mailbox::Bounded = mailbox {
            let (addr, mut inbox) = mpsc::channel(CAPACITY);
            drain!(inbox, actor);
            return Addr::Bounded(addr);
        }
        let (addr, mut inbox) = mpsc::unbounded_channel();
        match mailbox {
            Mailbox::Drained => drain!(inbox, actor),
            _ => tokio::spawn(async move {
                while let Some(message) = inbox.recv().await {
                    actor.handle(message);
                }
            }),
        };
        Addr::Unbounded(addr)
    }

    async fn launch(token: Token) {
        Self::target(&token).send_now(Message::Token(token));
    }

    #[inline]
    fn send(to: &Addr, number: u64) -> impl Future<Output = ()> {
        to.send(Message::Step(number))
    }

    #[inline]
    async fn call(to: &Addr, number: u64) -> u32 {
        let (reply, result) = oneshot::channel();
        to.send_now(Message::Call(number, reply));
        result.await.unwrap()
    }

    async fn count(to: &Addr) -> u32 {
        let (reply, result) = oneshot::channel();
        to.send(Message::Count(reply)).await;
        result.await.unwrap()
    }
}

pub async fn tree(leaves: Leaves) -> u64 {
    let (parent, mut sums) = mpsc::unbounded_channel();
    branch(leaves, parent);
    sums.recv().await.unwrap()
}

/// A leaf gets no message, so it has no channel.
fn branch(leaves: Leaves, parent: mpsc::UnboundedSender<u64>) {
    tokio::spawn(async move {
        let mut sum = leaves.number();
        if sum.is_none() {
            let ((addr, mut sums), mut total) = (mpsc::unbounded_channel(), Total::default());
            leaves.children().for_each(|child| branch(child, addr.clone()));
            while sum.is_none() {
                sum = total.add(sums.recv().await.unwrap());
            }
        }
        parent.send(sum.unwrap()).unwrap();
    });
}
