//! A turn's I/O in production: mio, the rings between shards, and the node's other threads.

use super::links::Links;
use super::listener::Listener;
use super::node::NodeHandle;
use super::platform::{self, keep_alive};
use crate::driver::{self, Io, Readiness, SocketOwner};
use crate::protocol::transport::HandshakeStep;
use crate::protocol::{Asker, Core, Dial, Job, Key, Port, Request, Time, after};
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};
use std::io;
use std::net::Shutdown;
use std::sync::Arc;
use std::time::Duration;

pub type DriverCommand = driver::DriverCommand<System>;
pub type DriverCommands = driver::DriverCommands<System>;

pub const WAKER: Token = Token(usize::MAX);
pub const LISTENERS: Token = Token(usize::MAX - 1);
/// Tokens from here up are ports. Sessions have those below.
const FIRST_PEER: usize = 1 << (usize::BITS - 2);
/// A longer wait for the directory is not for want of a core.
const MAX_YIELDING_NS: Time = 5_000_000;

pub struct System {
    pub shard: usize,
    pub commands: DriverCommands,
    pub poll: Poll,
    pub events: Events,
    pub links: Links,
    pub listeners: Vec<Listener>,
    pub node: Option<NodeHandle>,
    /// Since when the directory has been awaited without a break.
    pub awaiting_since: Option<Time>,
    /// Each of this shard's unfinished handshake steps holds a clone.
    pub steps: Arc<()>,
}

impl System {
    pub fn awaits_handshakes(&self) -> bool {
        Arc::strong_count(&self.steps) > 1
    }

    pub fn wait(&mut self, timeout: Option<Duration>) {
        match self.poll.poll(&mut self.events, timeout) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => {
                panic!("cannot poll: {error}")
            }
            _ => {}
        }
    }
}

impl Io for System {
    type Stream = TcpStream;
    const SHORT_READ_EMPTIES: bool = platform::SHORT_READ_EMPTIES;

    #[inline]
    fn now(&self) -> Time {
        self.commands.hub.clock.now()
    }

    #[inline]
    fn has_time(&mut self, used: Time, allowed: Time) -> bool {
        used < allowed
    }

    #[inline]
    fn budget(&mut self, usual: usize) -> usize {
        usual
    }

    fn poll(&mut self) {
        self.wait(Some(Duration::ZERO));
    }

    #[inline]
    fn take_events(&mut self, mut on_event: impl FnMut(Readiness)) {
        for event in &self.events {
            let owner = match event.token() {
                WAKER => continue,
                LISTENERS => {
                    self.listeners.iter_mut().for_each(|listener| listener.due = Some(0));
                    continue;
                }
                Token(at @ FIRST_PEER..) => {
                    SocketOwner::Peer(Port::from_bits((at - FIRST_PEER) as u32))
                }
                Token(index) => SocketOwner::Client(index),
            };
            let (readable, writable) = (event.is_readable(), event.is_writable());
            let (hung_up, failed) = (event.is_read_closed(), event.is_error());
            on_event(Readiness { owner, readable, writable, hung_up, failed });
        }
        self.events.clear();
    }

    fn watch(&mut self, stream: &mut TcpStream, owner: SocketOwner) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let token = match owner {
            SocketOwner::Client(index) => {
                keep_alive(stream, self.commands.hub.setup.config.output_timeout).map(|()| index)?
            }
            SocketOwner::Peer(port) => FIRST_PEER + port.to_bits() as usize,
        };
        self.poll.registry().register(stream, Token(token), Interest::READABLE | Interest::WRITABLE)
    }

    fn release(&mut self, mut stream: TcpStream) -> TcpStream {
        // A failure would leave only events for an owner that has gone, which do no harm.
        self.poll.registry().deregister(&mut stream).ok();
        // mio ties a stream to its first poll, so it is wrapped anew.
        TcpStream::from_std(stream.into())
    }

    fn end_output(stream: &mut TcpStream) {
        stream.shutdown(Shutdown::Write).ok();
    }

    #[inline]
    fn accept(&mut self, now: Time, is_running: bool) {
        if !is_running {
            self.listeners.clear();
        }
        for listener in self.listeners.iter_mut().filter(|l| l.due.is_some_and(|due| due <= now)) {
            listener.accept(now, &self.commands);
        }
    }

    fn run_handshake(&self, session: Key, step: HandshakeStep) -> bool {
        let hub = &self.commands.hub;
        // The rest is for the client's answer, and for an upgrade.
        let patience = hub.setup.config.handshake_timeout / 4 * 3;
        let too_late = step.is_first().then(|| after(self.now(), patience));
        let (shard, unfinished, job) =
            (self.shard, self.steps.clone(), hub.handshake_job(self.shard, session, step));
        let (for_refusal, for_time) = (hub.clone(), hub.clone());
        let job = Box::new(move |is_in_time| {
            match is_in_time {
                true => job(),
                false => {
                    for_refusal.run_on(shard, move |core| core.on_handshake_step(session, false))
                }
            }
            drop(unfinished);
        });
        hub.handshakes
            .get()
            .is_some_and(|queue| queue.submit(job, too_late, move || for_time.clock.now()))
    }

    #[inline]
    fn receive(&mut self, core: &mut Core) -> usize {
        self.links.receive(core, &self.commands.hub)
    }

    #[inline]
    fn flush(&mut self, core: &mut Core) {
        self.links.flush(core, &self.commands.hub);
    }

    #[inline]
    fn has_packets(&self, core: &mut Core) -> bool {
        self.links.has_input() || self.links.can_flush(core)
    }

    fn dial(&mut self, dial: Dial) {
        self.node.as_ref().expect("only a node dials").dial(dial);
    }

    fn ask_directory(&mut self, query: u64, request: Request) {
        let directory = &self.node.as_ref().expect("only a node asks").directory;
        directory.ask(Asker::Shard { shard: self.shard, query }, request);
    }

    fn yield_to_node(&mut self, core: &Core) {
        self.awaiting_since =
            core.awaits_directory().then(|| self.awaiting_since.unwrap_or(core.env.now));
        if self.awaiting_since.is_some_and(|since| core.env.now - since < MAX_YIELDING_NS) {
            std::thread::yield_now();
        }
    }

    fn offload(&mut self, job: Job) {
        let (hub, shard) = (self.commands.hub.clone(), self.shard);
        let run = move || {
            let packet = job();
            move || hub.run_on(shard, |core| core.on_job_ended(packet))
        };
        // Behind users' jobs, an actor would stay frozen for as long as they take.
        match &self.commands.hub.jobs {
            jobs if jobs.unfinished() >= self.commands.hub.setup.config.blocking_threads as u64 => {
                run()()
            }
            jobs => jobs.submit(run, true),
        }
    }

    fn on_bad_input(&mut self, port: Port, cause: &'static str) {
        tracing::warn!(?port, "closed a link's connection: {cause}");
    }
}
