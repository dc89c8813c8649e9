//! Starts a node, and drives its agent on a thread that no handler can hold up.

use super::acceptor::Acceptor;
use super::backend::{Asker, Backend, Report, Reporter};
use super::dial::dial;
use super::embedded::{Guest, Host};
use super::{MemberList, random};
use crate::StartError;
use crate::cluster::{Cluster, Directory, Member, MemberEvent};
use crate::hub::{Command, Hub};
use crate::protocol::link::handshake::Purpose;
use crate::protocol::{Agent, DirectoryState, LeaseState, NodeInfo, Request, Response};
use crate::protocol::{Port, after, guarded};
use crate::runtime::listener::bind;
use crate::runtime::system::{DriverCommand, DriverCommands};
use crossbeam::channel::{Receiver, Sender, bounded, unbounded};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

/// How long a start waits for the directory's first answer, at each of its addresses.
const REACH_TIMEOUT: Duration = Duration::from_secs(3);
const LEAVE_TIMEOUT: Duration = Duration::from_secs(1);
const LOG_INTERVAL: Duration = Duration::from_secs(10);

enum NodeEvent {
    Report(Report),
    Dial { from: Port, to: Port, address: SocketAddr },
    BeginShutdown,
    Leave,
}

/// What a shard needs of its node.
#[derive(Clone)]
pub struct NodeHandle {
    pub directory: Arc<dyn Backend>,
    events: Sender<NodeEvent>,
}

impl NodeHandle {
    /// The result comes back as a driver command.
    pub fn dial(&self, from: Port, to: Port, address: SocketAddr) {
        self.events.send(NodeEvent::Dial { from, to, address }).ok();
    }
}

fn link(peer: Port, own: Port, stream: Option<std::net::TcpStream>) -> DriverCommand {
    let stream = stream.filter(|stream| stream.set_nonblocking(true).is_ok());
    DriverCommand::Link { peer, own, stream: stream.map(mio::net::TcpStream::from_std) }
}

/// Dropping it gives up the lease, and ends the threads.
pub struct Node {
    pub node: NodeHandle,
    pub member_list: MemberList,
    joined: Receiver<Result<(), String>>,
    thread: Option<JoinHandle<()>>,
    _acceptor: Acceptor,
}

impl Node {
    pub fn start(
        cluster: Cluster,
        hub: &Arc<Hub>,
        commands: &DriverCommands,
    ) -> Result<Self, StartError> {
        let listen =
            || bind(cluster.link).and_then(|listener| Ok((listener.local_addr()?, listener)));
        let (link, listener) =
            listen().map_err(StartError::system(format!("listen on {}", cluster.link)))?;
        Self::start_threads(cluster, link, listener, hub, commands)
            .map_err(StartError::system("start the node"))
    }

    fn start_threads(
        cluster: Cluster,
        bound: SocketAddr,
        listener: mio::net::TcpListener,
        hub: &Arc<Hub>,
        commands: &DriverCommands,
    ) -> io::Result<Self> {
        let ((events, incoming), lease) = (unbounded(), hub.setup.config.lease);
        let (directory, admit) =
            open_directory(&cluster, lease, reporter(hub.clone(), events.clone()))?;
        let (shards, to_shards) = (hub.clone(), commands.clone());
        let _acceptor = Acceptor::start(
            listener,
            cluster.secret.clone(),
            move |purpose, stream| match purpose {
                Purpose::Link { from, to } if to.shard() < shards.shards.len() => {
                    to_shards.send(&shards, to.shard(), link(from, to, Some(stream)));
                }
                Purpose::Link { .. } => {}
                Purpose::Directory => admit(stream),
            },
        )?;

        let link = cluster.advertise.unwrap_or(bound);
        let info = NodeInfo {
            node: cluster.node,
            link,
            shards: hub.shards.len(),
            hosts_actors: cluster.hosts_actors,
        };
        let ((outcome, joined), member_list) = (bounded(1), MemberList::new(link, bound));
        let durable = matches!(cluster.directory, Directory::Etcd { .. });
        let thread = MembershipThread {
            agent: Agent::new(info, lease, durable, u64::from_le_bytes(random()?)),
            watcher: cluster.on_member.clone().map(watch_members).transpose()?,
            cluster,
            hub: hub.clone(),
            commands: commands.clone(),
            directory: directory.clone(),
            member_list: member_list.clone(),
            outcome: Some(outcome),
            started: Instant::now(),
            only_slow: false,
            trouble: None,
            logged: (false, false),
        };
        let thread = Some(
            std::thread::Builder::new()
                .name("waypost-node".into())
                .spawn(move || thread.run(&incoming))?,
        );
        Ok(Self { node: NodeHandle { directory, events }, member_list, joined, thread, _acceptor })
    }

    pub fn begin_shutdown(&self) {
        self.node.events.send(NodeEvent::BeginShutdown).ok();
    }

    pub fn wait_until_joined(&self) -> Result<(), StartError> {
        self.joined
            .recv()
            .unwrap_or_else(|_| Err("the node's thread ended".into()))
            .map_err(StartError::Join)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.node.events.send(NodeEvent::Leave).ok();
        self.thread.take().map(JoinHandle::join);
    }
}

/// Answers for a shard go straight to it.
fn reporter(hub: Arc<Hub>, events: Sender<NodeEvent>) -> Reporter {
    Arc::new(move |report| match report {
        Report::Answer(Asker::Shard { shard, query }, response) if shard < hub.shards.len() => {
            hub.submit(
                shard,
                Command::Run(Box::new(move |core| {
                    core.home.on_directory_answer(&mut core.env, query, response)
                })),
            );
        }
        report => drop(events.send(NodeEvent::Report(report))),
    })
}

type Admit = Box<dyn Fn(std::net::TcpStream) + Send>;

fn open_directory(
    cluster: &Cluster,
    lease: Duration,
    reporter: Reporter,
) -> io::Result<(Arc<dyn Backend>, Admit)> {
    let closed = Box::new(|_| {
        tracing::warn!("a node asked for the directory, which this node does not host")
    });
    match &cluster.directory {
        Directory::Host => {
            let opens = if cluster.advertise.unwrap_or(cluster.link).port() == 0 {
                0
            } else {
                after(0, lease)
            };
            // No host grants an epoch every nanosecond, so these are above an earlier host's.
            let first_epoch = after(0, SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
            let state = DirectoryState::new(opens, first_epoch, u64::from_le_bytes(random()?));
            let host = Host::start(state, lease, reporter)?;
            let admit = Box::new(host.admit());
            Ok((Arc::new(host), admit))
        }
        Directory::Join(host) => Ok((
            Arc::new(Guest::start(*host, cluster.secret.clone(), lease / 2, reporter)?),
            closed,
        )),
        #[cfg(feature = "etcd")]
        Directory::Etcd { endpoints, prefix } => {
            // Short enough to renew at the next endpoint before the lease runs out.
            let patience = (lease / 3).clamp(Duration::from_secs(1), REACH_TIMEOUT);
            let etcd =
                super::etcd::Etcd::start(endpoints, prefix, &cluster.secret, patience, reporter);
            Ok((Arc::new(etcd?), closed))
        }
        #[cfg(not(feature = "etcd"))]
        Directory::Etcd { .. } => {
            Err(io::Error::other("this build lacks the cargo feature `etcd`"))
        }
    }
}

/// The user's hook has a thread of its own, so that it cannot cost the node its lease.
fn watch_members(hook: Arc<dyn Fn(MemberEvent) + Send + Sync>) -> io::Result<Sender<MemberEvent>> {
    let (watcher, events) = unbounded();
    let tell = move || events.into_iter().for_each(|event| drop(guarded(|| hook(event))));
    std::thread::Builder::new().name("waypost-members".into()).spawn(tell).map(|_| watcher)
}

struct MembershipThread {
    agent: Agent,
    cluster: Cluster,
    hub: Arc<Hub>,
    commands: DriverCommands,
    directory: Arc<dyn Backend>,
    member_list: MemberList,
    watcher: Option<Sender<MemberEvent>>,
    /// Until the first join has succeeded or been given up.
    outcome: Option<Sender<Result<(), String>>>,
    started: Instant,
    /// Whether the directory has shown its members since its last trouble.
    only_slow: bool,
    /// The last trouble, and when trouble was last logged.
    trouble: Option<(String, Instant)>,
    /// Whether the last lease state was cut off, and whether its directory was gone.
    logged: (bool, bool),
}

impl MembershipThread {
    fn run(mut self, events: &Receiver<NodeEvent>) {
        loop {
            let now = self.hub.clock.now();
            if let Some(request) = self.agent.poll(now) {
                self.directory.ask(Asker::Agent { sent: now }, request);
            }
            if let Some(state) = self.agent.take_change() {
                self.publish(&state);
            }
            if let Some(outcome) = self.outcome.as_ref().and_then(|_| self.first_join()) {
                self.outcome.take().map(|waiter| waiter.send(outcome));
            }
            let due = Duration::from_nanos(self.agent.next_due().saturating_sub(now));
            // A long lease must not put off the news that the start has failed.
            let wait = if self.outcome.is_some() { due.min(REACH_TIMEOUT / 16) } else { due };
            let event = events.recv_timeout(wait);
            let now = self.hub.clock.now();
            match event {
                Ok(NodeEvent::Report(Report::Answer(Asker::Agent { sent }, response))) => {
                    self.agent.on_response(now, sent, response)
                }
                Ok(NodeEvent::Report(Report::View(view))) => {
                    self.only_slow = true;
                    self.agent.on_connected();
                    self.agent.on_view(now, view);
                }
                Ok(NodeEvent::Report(Report::Trouble(cause))) => self.on_trouble(cause),
                Ok(NodeEvent::Report(Report::Unreachable { refused })) => {
                    self.agent.on_unreachable(now, refused)
                }
                Ok(NodeEvent::Report(Report::Goodbye)) => self.agent.on_goodbye(now),
                Ok(NodeEvent::BeginShutdown) => self.agent.begin_shutdown(),
                Ok(NodeEvent::Dial { from, to, address }) => self.dial(from, to, address),
                Ok(NodeEvent::Leave) => return self.leave(events),
                Ok(NodeEvent::Report(Report::Answer(..))) | Err(_) => {}
            }
        }
    }

    /// How the start ends, once that is known.
    fn first_join(&self) -> Option<Result<(), String>> {
        let (waited, node) = (self.started.elapsed(), self.cluster.node);
        let reach = match &self.cluster.directory {
            Directory::Etcd { endpoints, .. } => REACH_TIMEOUT * endpoints.len() as u32,
            Directory::Host | Directory::Join(_) => REACH_TIMEOUT,
        };
        // This node's own earlier incarnation, or a new host's wait, ends within a lease.
        let patient = waited < reach + 2 * self.hub.setup.config.lease;
        match &self.agent.refusal {
            _ if self.agent.lease_state().ticket.is_some() => Some(Ok(())),
            Some(Response::Taken(rival)) if rival.link == self.member_list.link && patient => None,
            Some(Response::Taken(rival)) => {
                Some(Err(format!("node number {node} is in use by the node at {}", rival.link)))
            }
            Some(_) => (!patient).then(|| Err("the directory grants no lease".into())),
            None if waited < reach => None,
            // The back end's own timeout runs out about now, and it knows the cause.
            None if self.trouble.is_none() && waited < reach + REACH_TIMEOUT => None,
            None if self.only_slow && patient => None,
            None => Some(Err(self
                .trouble
                .as_ref()
                .map_or("the directory does not answer".into(), |t| t.0.clone()))),
        }
    }

    fn on_trouble(&mut self, cause: String) {
        self.only_slow = false;
        let mut logged =
            self.trouble.take().map(|(_, at)| at).filter(|at| at.elapsed() < LOG_INTERVAL);
        if logged.is_none() && self.outcome.is_none() {
            tracing::warn!("cannot use the cluster's directory: {cause}");
        }
        self.trouble = Some((cause, *logged.get_or_insert_with(Instant::now)));
    }

    fn publish(&mut self, state: &LeaseState) {
        for shard in 0..self.hub.shards.len() {
            let state = state.clone();
            self.hub.submit(shard, Command::Run(Box::new(|core| core.on_lease_state(state))));
        }
        if state.ticket.is_none() {
            tracing::warn!("this node has lost its lease; it drops its actors and joins again");
        }
        let (cut_off, directory_gone) =
            std::mem::replace(&mut self.logged, (state.cut_off, state.directory_gone));
        if state.directory_gone && !directory_gone {
            tracing::warn!("the directory is gone; a shutdown of this node still saves its actors");
        } else if state.cut_off && !cut_off {
            tracing::warn!("this node has no lease; it holds its actors, and refuses requests");
        }
        let now: Vec<_> =
            state.view.members.iter().map(|(&member, info)| Member::new(member, info)).collect();
        let before = self.member_list.replace(now.clone(), state.valid_until);
        let left =
            before.iter().filter(|member| !now.contains(member)).cloned().map(MemberEvent::Left);
        let joined =
            now.iter().filter(|member| !before.contains(member)).cloned().map(MemberEvent::Joined);
        for event in left.chain(joined) {
            tracing::info!(?event, "the cluster has changed");
            self.watcher.as_ref().map(|watcher| watcher.send(event));
        }
    }

    /// On a thread of its own, so that a dead peer delays no other. It is started from here, since
    /// a shard's would inherit its pinning.
    fn dial(&self, own: Port, peer: Port, address: SocketAddr) {
        let (hub, commands, secret) =
            (self.hub.clone(), self.commands.clone(), self.cluster.secret.clone());
        let connect = move || {
            let stream = dial(address, &secret, Purpose::Link { from: own, to: peer });
            let stream = stream
                .inspect_err(|error| tracing::debug!(%address, %error, "cannot dial a node"))
                .ok();
            commands.send(&hub, own.shard(), link(peer, own, stream));
        };
        if std::thread::Builder::new().name("waypost-dial".into()).spawn(connect).is_err() {
            self.commands.send(&self.hub, own.shard(), link(peer, own, None));
        }
    }

    /// Frees the node's number at once. If this fails, the lease does it later.
    fn leave(&self, events: &Receiver<NodeEvent>) {
        self.member_list.replace(Vec::new(), 0);
        let Some(ticket) = self.agent.lease_state().ticket else { return };
        self.directory.ask(Asker::Farewell, Request::Leave(ticket));
        let deadline = Instant::now() + LEAVE_TIMEOUT;
        let mut heard = std::iter::from_fn(|| events.recv_deadline(deadline).ok());
        heard.find(|event| {
            matches!(
                event,
                NodeEvent::Report(
                    Report::Answer(Asker::Farewell, _) | Report::Trouble(_) | Report::Goodbye
                )
            )
        });
    }
}
