//! Starts a node, and drives its agent on a thread that no handler can hold up.

use super::acceptor::Acceptor;
use super::backend::{Backend, Report, Reporter};
use super::dial::dial;
use super::embedded::{Guest, Host};
use super::{MemberList, random};
use crate::StartError;
use crate::cluster::{Cluster, Directory, Member, MemberEvent, MemberHook};
use crate::hub::Hub;
use crate::protocol::link::handshake::Purpose;
use crate::protocol::{Agent, Asker, DirectoryState, LeaseState, NodeInfo, Request, Response};
use crate::protocol::{Port, after, guarded};
use crate::runtime::listener::bind;
use crate::runtime::owned_thread::{OwnedThread, spawn};
use crate::runtime::system::{DriverCommand, DriverCommands};
use crate::throttle::Throttle;
use crossbeam::channel::{Receiver, Sender, bounded, unbounded};
use mio::net::TcpListener;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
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
    /// First, since it leaves through the directory.
    _thread: OwnedThread,
    pub node: NodeHandle,
    pub member_list: MemberList,
    joined: Receiver<Result<(), String>>,
    _acceptor: OwnedThread,
}

impl Node {
    pub fn start(cluster: Cluster, commands: &DriverCommands) -> Result<Self, StartError> {
        let listener = bind(cluster.link)
            .map_err(StartError::system(format!("listen on {}", cluster.link)))?;
        Self::run_on(listener, cluster, commands).map_err(StartError::system("start the node"))
    }

    fn run_on(port: TcpListener, cluster: Cluster, commands: &DriverCommands) -> io::Result<Self> {
        let (hub, bound) = (&commands.hub, port.local_addr()?);
        let ((events, incoming), lease) = (unbounded(), hub.setup.config.lease);
        let (directory, admit) =
            open_directory(&cluster, lease, reporter(hub.clone(), events.clone()))?;
        let (shards, to_shards) = (hub.shards.len(), commands.clone());
        let on_connection = move |purpose, stream| match purpose {
            Purpose::Link { from, to } if to.shard() < shards => {
                to_shards.send(to.shard(), link(from, to, Some(stream)));
            }
            Purpose::Link { .. } => {}
            Purpose::Directory => admit(stream),
        };
        let _acceptor = Acceptor::start(port, cluster.secret.clone(), on_connection)?;

        let (link, Cluster { node, hosts_actors, .. }) =
            (cluster.advertise.unwrap_or(bound), &cluster);
        let info = NodeInfo { node: *node, link, shards, hosts_actors: *hosts_actors };
        let ((outcome, joined), member_list) = (bounded(1), MemberList::new(link, bound));
        let durable = matches!(cluster.directory, Directory::Etcd { .. });
        let thread = MembershipThread {
            agent: Agent::new(info, lease, durable, u64::from_le_bytes(random()?)),
            watcher: cluster.on_member.clone().map(watch_members).transpose()?,
            cluster,
            commands: commands.clone(),
            directory: directory.clone(),
            member_list: member_list.clone(),
            outcome: Some(outcome),
            started: Instant::now(),
            only_slow: false,
            trouble: None,
            trouble_log: Throttle::new(LOG_INTERVAL, 1),
            logged: (false, false),
        };
        let (thread, stop) = (spawn("node", move || thread.run(&incoming))?, events.clone());
        let _thread = OwnedThread::new(thread, move || drop(stop.send(NodeEvent::Leave)));
        Ok(Self { node: NodeHandle { directory, events }, member_list, joined, _thread, _acceptor })
    }

    pub fn begin_shutdown(&self) {
        self.node.events.send(NodeEvent::BeginShutdown).ok();
    }

    pub fn wait_until_joined(&self) -> Result<(), StartError> {
        let joined = self.joined.recv().unwrap_or_else(|_| Err("the node's thread ended".into()));
        joined.map_err(StartError::Join)
    }
}

/// Answers for a shard go straight to it.
fn reporter(hub: Arc<Hub>, events: Sender<NodeEvent>) -> Reporter {
    Arc::new(move |report| match report {
        Report::Answer(Asker::Shard { shard, query }, response) if shard < hub.shards.len() => {
            hub.answer_query(shard, query, response);
        }
        report => drop(events.send(NodeEvent::Report(report))),
    })
}

/// The back end, and what takes other nodes' connections to it.
type Opened = (Arc<dyn Backend>, Box<dyn Fn(std::net::TcpStream) + Send>);

fn open_directory(cluster: &Cluster, lease: Duration, reporter: Reporter) -> io::Result<Opened> {
    let closed = Box::new(|_| {
        tracing::warn!("a node asked for the directory, which this node does not host")
    });
    match &cluster.directory {
        Directory::Host => {
            let port = cluster.advertise.unwrap_or(cluster.link).port();
            let opens = if port == 0 { 0 } else { after(0, lease) };
            // No host grants an epoch every nanosecond, so these are above an earlier host's.
            let first_epoch = after(0, SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
            let state = DirectoryState::new(opens, first_epoch, u64::from_le_bytes(random()?));
            let host = Host::start(state, lease, reporter)?;
            let admit = Box::new(host.admit());
            Ok((Arc::new(host), admit))
        }
        Directory::Join(host) => {
            let guest = Guest::start(*host, cluster.secret.clone(), lease / 2, reporter)?;
            Ok((Arc::new(guest), closed))
        }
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
fn watch_members(hook: MemberHook) -> io::Result<Sender<MemberEvent>> {
    let (watcher, events) = unbounded();
    let tell = move || events.into_iter().for_each(|event| drop(guarded(|| hook(event))));
    spawn("members", tell).map(|_| watcher)
}

struct MembershipThread {
    agent: Agent,
    cluster: Cluster,
    commands: DriverCommands,
    directory: Arc<dyn Backend>,
    member_list: MemberList,
    watcher: Option<Sender<MemberEvent>>,
    /// Until the first join has succeeded or been given up.
    outcome: Option<Sender<Result<(), String>>>,
    started: Instant,
    /// Whether the directory has shown its members since its last trouble.
    only_slow: bool,
    trouble: Option<String>,
    trouble_log: Throttle<()>,
    /// Whether the last lease state was cut off, and whether its directory was gone.
    logged: (bool, bool),
}

impl MembershipThread {
    fn run(mut self, events: &Receiver<NodeEvent>) {
        loop {
            let now = self.commands.hub.clock.now();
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
            match events.recv_timeout(wait) {
                Ok(NodeEvent::Report(report)) => self.on_report(report),
                Ok(NodeEvent::BeginShutdown) => self.agent.begin_shutdown(),
                Ok(NodeEvent::Dial { from, to, address }) => self.dial(from, to, address),
                Ok(NodeEvent::Leave) => return self.leave(events),
                Err(_) => {}
            }
        }
    }

    fn on_report(&mut self, report: Report) {
        let (now, agent) = (self.commands.hub.clock.now(), &mut self.agent);
        match report {
            Report::Answer(Asker::Agent { sent }, answer) => agent.on_response(now, sent, answer),
            Report::Answer(..) => {}
            Report::View(view) => {
                self.only_slow = true;
                agent.on_connected();
                agent.on_view(now, view);
            }
            Report::Trouble(cause) => self.on_trouble(cause),
            Report::Unreachable { refused } => agent.on_unreachable(now, refused),
            Report::Goodbye => agent.on_goodbye(now),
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
        let patient = waited < reach + 2 * self.commands.hub.setup.config.lease;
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
            None if let Some(cause) = &self.trouble => Some(Err(cause.clone())),
            None => Some(Err("the directory does not answer".into())),
        }
    }

    fn on_trouble(&mut self, cause: String) {
        self.only_slow = false;
        if self.trouble_log.admit((), Instant::now()) && self.outcome.is_none() {
            tracing::warn!("cannot use the cluster's directory: {cause}");
        }
        self.trouble = Some(cause);
    }

    fn publish(&mut self, state: &LeaseState) {
        self.commands.hub.publish_lease(state);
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
        let (commands, secret) = (self.commands.clone(), self.cluster.secret.clone());
        let connect = move || {
            let stream = dial(address, &secret, Purpose::Link { from: own, to: peer });
            let log = |error: &_| tracing::debug!(%address, %error, "cannot dial a node");
            commands.send(own.shard(), link(peer, own, stream.inspect_err(log).ok()));
        };
        if spawn("dial", connect).is_err() {
            self.commands.send(own.shard(), link(peer, own, None));
        }
    }

    /// Frees the node's number at once. If this fails, the lease does it later.
    fn leave(&self, events: &Receiver<NodeEvent>) {
        use Report::{Answer, Goodbye, Trouble};
        self.member_list.replace(Vec::new(), 0);
        let Some(ticket) = self.agent.lease_state().ticket else { return };
        self.directory.ask(Asker::Farewell, Request::Leave(ticket));
        let deadline = Instant::now() + LEAVE_TIMEOUT;
        while let Ok(event) = events.recv_deadline(deadline) {
            if let NodeEvent::Report(Answer(Asker::Farewell, _) | Trouble(_) | Goodbye) = event {
                return;
            }
        }
    }
}
