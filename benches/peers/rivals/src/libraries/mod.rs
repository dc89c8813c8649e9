//! The same actor in each library.

mod actix;
mod elfo;
mod kameo;
mod ractor;
mod tokio;
mod xtra;

pub use self::{actix::Actix, elfo::Elfo, kameo::Kameo, ractor::Ractor, tokio::Tokio, xtra::Xtra};
use crate::threads::{Job, Layout, Threads};
use ::tokio::runtime::Runtime;
use ::tokio::sync::mpsc::UnboundedReceiver;
use kit::Entry;
use kit::tokens::{Station, Token};
use std::sync::OnceLock;

/// The room in a bounded mailbox.
const CAPACITY: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub enum Mailbox {
    Unbounded,
    /// Unbounded, and read many messages at a time.
    Drained,
    Bounded,
}

/// Implemented by each library's actor.
pub trait Library: 'static {
    const NAME: &str;
    /// Its name on a work-stealing runtime, if it can run on one.
    const STEALING: Option<&str>;
    const FOR_STREAMS: &[Mailbox];
    /// Whether its actors can be spread over several current-thread runtimes.
    const SPANS_RUNTIMES: bool = true;
    const NEEDS_DRIVERS: bool = false;
    const MOST_ACTORS: u64 = crate::MAX_ACTORS;
    type Addr: Send + Sync + 'static;

    /// The lookup by id is an index into a `Vec`.
    fn directory() -> &'static OnceLock<Vec<Self::Addr>>;

    #[inline]
    fn target(token: &Token) -> &'static Self::Addr {
        &Self::directory().get().expect("it is populated")[token.to as usize]
    }

    /// Makes a task of each job.
    fn serve(runtime: Runtime, mut jobs: UnboundedReceiver<Job>) {
        runtime.block_on(async {
            while let Some(job) = jobs.recv().await {
                ::tokio::spawn(job);
            }
        });
        // Dropping a runtime would stop its actors, at a cost in time.
        std::mem::forget(runtime);
    }

    fn spawn(
        station: Station,
        mailbox: Mailbox,
    ) -> impl Future<Output = Self::Addr> + Send + 'static;
    fn launch(token: Token) -> impl Future<Output = ()> + Send;
    fn send(to: &Self::Addr, number: u64) -> impl Future<Output = ()> + Send;
    fn call(to: &Self::Addr, number: u64) -> impl Future<Output = u32> + Send;
    fn count(to: &Self::Addr) -> impl Future<Output = u32> + Send;
}

/// On the libraries whose actors are the smallest.
pub fn trees() -> Vec<Entry> {
    fn on<L: Library, F: Future<Output = u64> + Send + 'static>(
        grow: fn(kit::tree::Leaves) -> F,
    ) -> Entry {
        Entry::new("tree", L::NAME, "pinned", move |trial| {
            let threads = Threads::start::<L>(Layout::Pinned(1));
            kit::tree::measure(trial, |leaves| threads.run(0, grow(leaves)))
        })
    }
    vec![on::<Tokio, _>(tokio::tree), on::<Actix, _>(actix::tree)]
}

/// A number of a stream or a call, for the libraries that have a type for each message.
struct Step(u64);

/// Asks how many messages the actor has seen.
struct Count;

/// A generic function cannot have a static for each type.
macro_rules! directory {
    ($addr:ty) => {
        type Addr = $addr;

        #[inline]
        fn directory() -> &'static std::sync::OnceLock<Vec<$addr>> {
            static DIRECTORY: std::sync::OnceLock<Vec<$addr>> = std::sync::OnceLock::new();
            &DIRECTORY
        }
    };
}
use directory;
