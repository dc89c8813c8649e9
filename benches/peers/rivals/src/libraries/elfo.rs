//! One group with an actor for each id. Messages go straight to an actor's address, past the router.

use super::{Library, Mailbox, directory};
use crate::threads::Job;
use elfo::routers::{MapRouter, Outcome};
use elfo::{ActorGroup, Addr, Context, Local, Topology, message, msg};
use kit::tokens::{Station, Token};
use std::sync::OnceLock;
use tokio::runtime::Runtime;
use tokio::sync::mpsc::UnboundedReceiver;

pub struct Elfo;

/// What the jobs send with, and the group's address.
static OUTSIDE: OnceLock<(Context, Addr)> = OnceLock::new();

#[message(ret = Local<Addr>)]
struct Start(u32);

#[message]
struct Pass([u32; 4]);

#[message]
struct Step(u64);

#[message(ret = u32)]
struct Call(u64);

#[message(ret = u32)]
struct Count;

async fn run(mut ctx: Context<(), u32>) {
    let mut station = Station::new(*ctx.key());
    while let Some(envelope) = ctx.recv().await {
        msg!(match envelope {
            Pass(parts) => {
                if let Some(token) = station.pass(Token::from_parts(parts)) {
                    ctx.unbounded_send_to(*Elfo::target(&token), Pass(token.into_parts())).unwrap();
                }
            }
            Step(number) => _ = station.step(number),
            (Call(number), reply) => ctx.respond(reply, station.step(number)),
            (Count, reply) => ctx.respond(reply, station.seen),
            (Start(_), reply) => ctx.respond(reply, ctx.addr().into()),
        });
    }
}

fn outside() -> &'static Context {
    &OUTSIDE.get().expect("it has started").0
}

impl Library for Elfo {
    const NAME: &str = "elfo";
    const STEALING: Option<&str> = Some("elfo-stealing");
    const FOR_STREAMS: &[Mailbox] = &[Mailbox::Unbounded];
    const SPANS_RUNTIMES: bool = false;
    const NEEDS_DRIVERS: bool = true;
    directory!(Addr);

    fn serve(runtime: Runtime, mut jobs: UnboundedReceiver<Job>) {
        let route = MapRouter::new(|envelope| {
            msg!(match envelope {
                Start(id) => Outcome::Unicast(*id),
                _ => Outcome::Default,
            })
        });
        let serve = async {
            let topology = Topology::empty();
            let (posts, configurers) = (topology.local("posts"), topology.local("configurers"));
            let (group, config) = (posts.addr(), elfo::config::AnyConfig::default());
            posts.mount(ActorGroup::new().router(route).exec(run));
            configurers.entrypoint().mount(elfo::batteries::configurer::fixture(&topology, config));
            let take_jobs = |ctx, _| async move {
                OUTSIDE.get_or_init(|| (ctx, group));
                while let Some(job) = jobs.recv().await {
                    tokio::spawn(elfo::scope::expose().within(job));
                }
            };
            elfo::_priv::do_start(topology, false, take_jobs).await.unwrap()
        };
        runtime.block_on(serve);
        std::mem::forget(runtime);
    }

    async fn spawn(station: Station, _: Mailbox) -> Addr {
        let (ctx, group) = OUTSIDE.get().expect("it has started");
        ctx.request_to(*group, Start(station.id)).resolve().await.unwrap().into_inner()
    }

    async fn launch(token: Token) {
        outside().unbounded_send_to(*Self::target(&token), Pass(token.into_parts())).unwrap();
    }

    #[inline]
    async fn send(to: &Addr, number: u64) {
        outside().unbounded_send_to(*to, Step(number)).unwrap();
    }

    #[inline]
    async fn call(to: &Addr, number: u64) -> u32 {
        outside().request_to(*to, Call(number)).resolve().await.unwrap()
    }

    async fn count(to: &Addr) -> u32 {
        outside().request_to(*to, Count).resolve().await.unwrap()
    }
}
