//! Starts a node, and drives its agent on a thread that no handler can hold up.

use super::acceptor::Acceptor;
use super::backend::{Backend, Report, Reporter};
use super::dial::dial;
use super::embedded::{Guest, Host};
use super::probe::{PATIENCE, answer_probe, wait_until_known};
use super::{MemberList, random, wall_clock};
use crate::StartError;
use crate::cluster::{Cluster, Directory, Member, MemberEvent, MemberHook};
use crate::hub::Hub;
use crate::protocol::link::Cipher;
use crate::protocol::link::handshake::{Agreement, Credentials, Purpose};
use crate::protocol::{
    Agent, Asker, Dial, DirectoryState, DirectoryStatus, LeaseState, LinkEnd, NodeInfo, Request,
    Response, guarded,
};
use crate::runtime::listener::bind;
use crate::runtime::owned_thread::{OwnedThread, spawn};
use crate::runtime::system::{DriverCommand, DriverCommands};
use crate::throttle::Throttle;
use crossbeam::channel::{Receiver, Sender, bounded, unbounded};
use mio::net::TcpListener;
use std::io;
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long a start waits for the directory's first answer, at each of its addresses.
const REACH_TIMEOUT: Duration = Duration::from_secs(3);
const LEAVE_TIMEOUT: Duration = Duration::from_secs(1);
const LOG_INTERVAL: Duration = Duration::from_secs(10);

enum NodeEvent {
    Report(Report),
    Dial(Dial),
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
    pub fn dial(&self, dial: Dial) {
        self.events.send(NodeEvent::Dial(dial)).ok();
    }
}

fn link(peer: LinkEnd, own: LinkEnd, connection: Option<(TcpStream, Agreement)>) -> DriverCommand {
    let connection = connection.filter(|(stream, _)| stream.set_nonblocking(true).is_ok());
    let connection =
        connection.map(|(stream, agreed)| (mio::net::TcpStream::from_std(stream), agreed.cipher));
    DriverCommand::Link { peer, own, connection }
}

/// Dropping it gives up the lease, and ends the threads.
pub struct Node {
    /// First, since it leaves through the directory.
    _thread: OwnedThread,
    pub node: NodeHandle,
    pub member_list: MemberList,
    own: Credentials,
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
        let own = cluster.credentials(u32::from_le_bytes(random()?));
        let (directory, admit) =
            open_directory(&cluster, &own, lease, reporter(hub.clone(), events.clone()))?;
        let info = cluster.node_info(&hub.setup, bound);
        let ((outcome, joined), member_list) = (bounded(1), MemberList::new(info.link, bound));
        let (shards, to_shards, members) =
            (hub.shards.len(), commands.clone(), member_list.clone());
        let on_connection = move |agreement: Agreement, stream| match agreement.purpose {
            Purpose::Link { from, to } if to.port.shard() < shards => {
                to_shards.send(to.port.shard(), link(from, to, Some((stream, agreement))))
            }
            Purpose::Link { .. } => {}
            Purpose::Probe => answer_probe(&members, agreement.node, stream),
            Purpose::Directory => admit(stream, agreement.cipher),
        };
        let _acceptor = Acceptor::start(port, own.clone(), on_connection)?;

        let durable = matches!(cluster.directory, Directory::Etcd { .. });
        let thread = MembershipThread {
            agent: Agent::new(info, lease, durable, u64::from_le_bytes(random()?)),
            watcher: cluster.on_member.clone().map(watch_members).transpose()?,
            cluster,
            own: own.clone(),
            commands: commands.clone(),
            directory: directory.clone(),
            member_list: member_list.clone(),
            outcome: Some(outcome),
            started: Instant::now(),
            only_slow: false,
            trouble: None,
            trouble_log: Throttle::new(LOG_INTERVAL, 1),
            logged: Default::default(),
            probed: None,
        };
        let (thread, stop) = (spawn("node", move || thread.run(&incoming))?, events.clone());
        let _thread = OwnedThread::new(thread, move || drop(stop.send(NodeEvent::Leave)));
        Ok(Self {
            node: NodeHandle { directory, events },
            member_list,
            own,
            joined,
            _thread,
            _acceptor,
        })
    }

    pub fn begin_shutdown(&self) {
        self.node.events.send(NodeEvent::BeginShutdown).ok();
    }

    pub fn wait_until_joined(&self) -> Result<(), StartError> {
        let joined = self.joined.recv().unwrap_or_else(|_| Err("the node's thread ended".into()));
        joined
            .map(|()| wait_until_known(&self.member_list, &self.own, PATIENCE))
            .map_err(StartError::Join)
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
type Opened = (Arc<dyn Backend>, Box<dyn Fn(TcpStream, Option<Cipher>) + Send>);

fn open_directory(
    cluster: &Cluster,
    own: &Credentials,
    lease: Duration,
    reporter: Reporter,
) -> io::Result<Opened> {
    let closed = Box::new(|_, _| {
        tracing::warn!("a node asked for the directory, which this node does not host")
    });
    let join = |host, reporter| Guest::start(host, own.clone(), lease / 2, reporter);
    match &cluster.directory {
        Directory::Host => {
            // No earlier host can have had an address that the system has just chosen.
            let is_new = cluster.advertise.unwrap_or(cluster.link).port() == 0
                && cluster.advertise_name.is_none();
            let wait = if is_new { Duration::ZERO } else { lease };
            let state = DirectoryState::new(0, wait, wall_clock(), u64::from_le_bytes(random()?));
            let host = Host::start(state, lease, reporter)?;
            let admit = Box::new(host.admit());
            Ok((Arc::new(host), admit))
        }
        Directory::Join(host) => Ok((Arc::new(join(host.to_string(), reporter)?), closed)),
        Directory::JoinName(host) => Ok((Arc::new(join(host.clone(), reporter)?), closed)),
        #[cfg(feature = "etcd")]
        Directory::Etcd { endpoints, prefix } => {
            // Short enough to renew at the next endpoint before the lease runs out.
            let patience = (lease / 3).clamp(Duration::from_secs(1), REACH_TIMEOUT);
            let settings = super::etcd::EtcdSettings::new(
                endpoints,
                prefix,
                &cluster.secret,
                &cluster.etcd,
                patience,
            )?;
            Ok((Arc::new(super::etcd::Etcd::start(settings, reporter)?), closed))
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
    own: Credentials,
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
    /// Of the last lease state: whether it was cut off, whether it had no ticket, and its directory.
    logged: (bool, bool, DirectoryStatus),
    /// The member with this node's number, and whether it answered a dial.
    probed: Option<(u64, bool)>,
}

impl MembershipThread {
    fn run(mut self, events: &Receiver<NodeEvent>) {
        loop {
            let now = self.commands.hub.clock.now();
            // Before the poll too, so that the shards miss no state.
            self.publish();
            if let Some(request) = self.agent.poll(now) {
                self.directory.ask(Asker::Agent { sent: now }, request);
            }
            self.publish();
            if let Some(outcome) = self.outcome.is_some().then(|| self.first_join()).flatten() {
                self.outcome.take().map(|waiter| waiter.send(outcome));
            }
            let due = Duration::from_nanos(self.agent.next_due().saturating_sub(now));
            // A long lease must not put off the news that the start has failed.
            let wait = if self.outcome.is_some() { due.min(REACH_TIMEOUT / 16) } else { due };
            match events.recv_timeout(wait) {
                Ok(NodeEvent::Report(report)) => self.on_report(report),
                Ok(NodeEvent::BeginShutdown) => self.agent.begin_shutdown(),
                Ok(NodeEvent::Dial(dial)) => self.dial(dial),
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
    fn first_join(&mut self) -> Option<Result<(), String>> {
        let (waited, node) = (self.started.elapsed(), self.cluster.node);
        let reach = match &self.cluster.directory {
            Directory::Etcd { endpoints, .. } => REACH_TIMEOUT * endpoints.len() as u32,
            _ => REACH_TIMEOUT,
        };
        // This node's own earlier incarnation, or a new host's wait, ends within a lease.
        let patient = waited < reach + 2 * self.commands.hub.setup.config.lease;
        match self.agent.refusal.clone() {
            _ if self.agent.lease_state().ticket.is_some() => Some(Ok(())),
            Some(Response::Taken(rival)) if patient && !self.is_running(&rival) => None,
            Some(Response::Taken(rival)) => Some(Err(format!(
                "node number {node} is in use by the node at {}",
                rival.address()
            ))),
            Some(_) => (!patient).then(|| Err("the directory grants no lease".into())),
            None if waited < reach => None,
            // The back end's own timeout runs out about now, and it knows the cause.
            None if self.trouble.is_none() && waited < reach + REACH_TIMEOUT => None,
            None if self.only_slow && patient => None,
            None if let Some(cause) = &self.trouble => Some(Err(cause.clone())),
            None => Some(Err("the directory does not answer".into())),
        }
    }

    /// A node that has crashed is a member until its lease ends, at whatever address it returns.
    fn is_running(&mut self, rival: &NodeInfo) -> bool {
        if self.probed.is_none_or(|(incarnation, _)| incarnation != rival.incarnation) {
            let answer = dial(&rival.address(), &self.own, Purpose::Probe);
            // Its address may lead to this process now, or to another node.
            let answers = answer.is_ok_and(|(_, Agreement { node, process, .. })| {
                node == rival.node && process != self.own.process
            });
            self.probed = Some((rival.incarnation, answers));
        }
        self.probed.is_some_and(|(_, answers)| answers)
    }

    fn on_trouble(&mut self, cause: String) {
        self.only_slow = false;
        if self.trouble_log.admit((), Instant::now()) && self.outcome.is_none() {
            tracing::warn!("cannot use the cluster's directory: {cause}");
        }
        self.trouble = Some(cause);
    }

    fn log_change(&mut self, state: &LeaseState) {
        let now = (state.cut_off, state.ticket.is_none(), state.directory);
        let (cut_off, ended, directory) = std::mem::replace(&mut self.logged, now);
        let news = match state.directory {
            _ if state.ticket.is_none() && !ended => {
                "this node has lost its lease; it joins again, and reclaims its actors"
            }
            DirectoryStatus::Gone if directory != state.directory => {
                "the directory is gone; this node's shutdown still saves its actors"
            }
            DirectoryStatus::SaidGoodbye if directory != state.directory => {
                "the directory's host has stopped; this node waits for it"
            }
            DirectoryStatus::Rebuilding if directory != state.directory => {
                "the directory has restarted; this node presents its ids"
            }
            _ if state.cut_off && !cut_off => {
                "this node has no lease; it holds its actors, and refuses requests"
            }
            _ => return,
        };
        tracing::warn!("{news}");
    }

    fn publish(&mut self) {
        let Some(state) = self.agent.take_change() else { return };
        self.commands.hub.publish_lease(&state);
        self.log_change(&state);
        let now: Vec<_> = state
            .view
            .members
            .values()
            .filter(|_| state.ticket.is_some())
            .map(Member::new)
            .collect();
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
    fn dial(&self, Dial { from, to, address }: Dial) {
        let (commands, own, shard) = (self.commands.clone(), self.own.clone(), from.port.shard());
        let connect = move || {
            let connection = dial(&address, &own, Purpose::Link { from, to });
            let log = |error: &_| tracing::debug!(?address, %error, "cannot dial a node");
            commands.send(shard, link(to, from, connection.inspect_err(log).ok()));
        };
        if spawn("dial", connect).is_err() {
            self.commands.send(shard, link(to, from, None));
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
