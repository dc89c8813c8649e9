//! `do_send` passes over the mailbox's bound. Actors are not `Send`, so none can be stolen.

use super::{Count, Library, Mailbox, Step, directory};
use crate::threads::Job;
use actix::{Actor, ActorContext, Addr, AsyncContext, Context, Handler, Message, System};
use kit::tokens::{Station, Token};
use kit::tree::{Leaves, Total};
use tokio::runtime::Runtime;
use tokio::sync::{mpsc::UnboundedReceiver, oneshot};

pub struct Actix(Station);

impl Actor for Actix {
    type Context = Context<Self>;
}

struct Pass(Token);

impl Message for Pass {
    type Result = ();
}

impl Message for Step {
    type Result = u32;
}

impl Message for Count {
    type Result = u32;
}

impl Handler<Pass> for Actix {
    type Result = ();

    fn handle(&mut self, Pass(token): Pass, _: &mut Context<Self>) {
        if let Some(token) = self.0.pass(token) {
            Self::target(&token).do_send(Pass(token));
        }
    }
}

impl Handler<Step> for Actix {
    type Result = u32;

    fn handle(&mut self, Step(number): Step, _: &mut Context<Self>) -> u32 {
        self.0.step(number)
    }
}

impl Handler<Count> for Actix {
    type Result = u32;

    fn handle(&mut self, _: Count, _: &mut Context<Self>) -> u32 {
        self.0.seen
    }
}

impl Library for Actix {
    const NAME: &str = "actix";
    const STEALING: Option<&str> = None;
    const FOR_STREAMS: &[Mailbox] = &[Mailbox::Unbounded];
    const MOST_ACTORS: u64 = 1_000_000;
    directory!(Addr<Actix>);

    fn serve(runtime: Runtime, mut jobs: UnboundedReceiver<Job>) {
        let system = System::with_tokio_rt(|| runtime);
        system.block_on(async {
            while let Some(job) = jobs.recv().await {
                actix::spawn(job);
            }
        });
        std::mem::forget(system);
    }

    async fn spawn(station: Station, _: Mailbox) -> Addr<Self> {
        let mut context = Context::new();
        // No bound, so no sender is ever parked.
        context.set_mailbox_capacity(0);
        context.run(Self(station))
    }

    async fn launch(token: Token) {
        Self::target(&token).do_send(Pass(token));
    }

    #[inline]
    async fn send(to: &Addr<Self>, number: u64) {
        to.do_send(Step(number));
    }

    #[inline]
    async fn call(to: &Addr<Self>, number: u64) -> u32 {
        to.send(Step(number)).await.unwrap()
    }

    async fn count(to: &Addr<Self>) -> u32 {
        to.send(Count).await.unwrap()
    }
}

pub async fn tree(leaves: Leaves) -> u64 {
    let (root, sum) = oneshot::channel();
    Branch { leaves, total: Total::default(), parent: Some(Parent::Root(root)) }.start();
    sum.await.unwrap()
}

struct Branch {
    leaves: Leaves,
    total: Total,
    parent: Option<Parent>,
}

enum Parent {
    Branch(Addr<Branch>),
    Root(oneshot::Sender<u64>),
}

struct Sum(u64);

impl Message for Sum {
    type Result = ();
}

impl Branch {
    fn finish(&mut self, sum: u64, ctx: &mut Context<Self>) {
        match self.parent.take().unwrap() {
            Parent::Branch(parent) => parent.do_send(Sum(sum)),
            Parent::Root(root) => root.send(sum).unwrap(),
        }
        ctx.stop();
    }
}

impl Actor for Branch {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        if let Some(number) = self.leaves.number() {
            return self.finish(number, ctx);
        }
        for leaves in self.leaves.children() {
            let parent = Some(Parent::Branch(ctx.address()));
            Self { leaves, total: Total::default(), parent }.start();
        }
    }
}

impl Handler<Sum> for Branch {
    type Result = ();

    fn handle(&mut self, Sum(part): Sum, ctx: &mut Context<Self>) {
        if let Some(sum) = self.total.add(part) {
            self.finish(sum, ctx);
        }
    }
}
