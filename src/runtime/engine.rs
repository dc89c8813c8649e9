//! What the owner of an engine holds: it starts the threads, opens gates, and shuts down.

use super::Builder;
use super::handshakes::Handshakes;
use super::listener::Listener;
use super::monitor::Monitor;
use super::node::{MemberList, Node};
use super::stopper::Stopper;
use super::store_thread::StoreThread;
use super::system::{DriverCommand, DriverCommands};
use super::threads::{DeathHook, Threads};
use crate::api::control;
use crate::cluster::{Cluster, Member};
use crate::durable::Store;
use crate::gate::Gate;
use crate::hub::{ForeignRuntime, current, find};
use crate::protocol::{Awaits, Core, Setup, Value};
use crate::{Error, Handle, Pending, ShutdownError, StartError, Stats};
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

/// A running set of shards. It dereferences to its [`Handle`]. Dropping it shuts it down.
///
/// It needs no async runtime, and runs beside any.
#[derive(derive_more::Debug, derive_more::Deref)]
#[debug("Engine {{ shards: {} }}", self.shards())]
pub struct Engine {
    #[deref]
    handle: Handle,
    commands: DriverCommands,
    /// The first shard accepts for all.
    acceptor: mio::Registry,
    member_list: Option<MemberList>,
    handshakes: Handshakes,
    /// Until a shutdown takes it.
    stopper: Option<Stopper>,
}

impl Engine {
    /// Starts describing an engine, from the default [`Config`](crate::Config).
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(super) fn start(
        setup: Setup,
        cluster: Option<Cluster>,
        store: Option<Arc<dyn Store>>,
        on_death: Option<DeathHook>,
        runtime: ForeignRuntime,
    ) -> Result<Self, StartError> {
        let (handle, system) =
            (Handle::new(setup.engine), || StartError::system("start the engine"));
        let (mut threads, polls) = Threads::prepare(setup).map_err(system())?;
        threads.hub.runtime.get_or_init(|| runtime);
        let commands = threads.commands.clone();
        let acceptor = polls[0].registry().try_clone().map_err(system())?;
        let store = store.map(|store| StoreThread::start(&threads.hub, store));
        let (store, reserved) = store.transpose().map_err(system())?.unzip();
        threads.store = store;
        threads.node = cluster.map(|cluster| Node::start(cluster, &commands)).transpose()?;
        let member_list = threads.node.as_ref().map(|node| node.member_list.clone());
        if let Some(member_list) = &member_list {
            commands.hub.member_list.get_or_init(|| Box::new(member_list.clone()));
        }
        let monitor = Monitor::start(commands.clone(), member_list.clone());
        let (stopper, handover) = monitor.and_then(Stopper::start).map_err(system())?;

        let started = threads.start_shards(polls, &stopper.on_death(on_death)).map_err(system());
        let joined =
            started.and_then(|()| threads.node.as_ref().map_or(Ok(()), Node::wait_until_joined));
        handover.send(threads).expect("the stopper waits for them");
        // From here on, an error drops the engine, which stops whatever has started.
        let engine = Self {
            handle,
            commands,
            acceptor,
            member_list,
            handshakes: Handshakes::default(),
            stopper: Some(stopper),
        };
        joined?;
        if engine.member_list.is_some() {
            // A shard drops its sessions when it hears of the join, so none may come before that.
            engine.stats().ok();
            engine.check_store()?;
        }
        reserved.map_or(Ok(()), |reserved| reserved.wait(&engine.commands.hub))?;
        Ok(engine)
    }

    fn check_store(&self) -> Result<(), StartError> {
        let ask =
            |core: &mut Core, to| core.reply(to, Ok(Value::new(core.env.node_with_other_store())));
        let other = control::<Option<u32>>(&self.commands.hub, 0, Awaits::Control, ask).wait();
        other.ok().flatten().map_or(Ok(()), |node| {
            let reason =
                format!("node {node} of this cluster has another, so actors would come back empty");
            Err(StartError::Setting { key: "store", reason })
        })
    }

    /// A copy of the engine's handle, to keep or to pass on.
    pub fn handle(&self) -> Handle {
        self.handle
    }

    /// Accepts clients at `address`, and returns the address that was bound. Port 0 picks a free one.
    /// Of a name's addresses, it takes the first that can be bound. An engine may have several gates.
    ///
    /// A node of a cluster refuses a gate that forwards an opcode which is not in its
    /// [`Schema::gate`](crate::cluster::Schema::gate).
    pub fn listen(
        &self,
        address: impl ToSocketAddrs,
        gate: Gate,
    ) -> Result<SocketAddr, StartError> {
        if let Some(node) = &self.commands.hub.setup.node {
            gate.check_crossings(&node.schema)?;
        }
        let table = gate.into_table()?;
        if table.layers.tls.is_some() {
            self.handshakes
                .start(&self.commands.hub)
                .map_err(StartError::system("start a thread"))?;
        }
        let addresses =
            address.to_socket_addrs().map_err(StartError::system("resolve the gate's address"))?;
        let open = |address| {
            if let Some(shard) = self.commands.hub.dead_shard() {
                return Err(io::Error::other(ShutdownError::ShardDied(shard)));
            }
            let listener = Listener::bind(address, table.clone(), &self.acceptor)?;
            let bound = listener.socket.local_addr()?;
            self.commands.send(0, DriverCommand::Io(Box::new(|io| io.listeners.push(listener))));
            Ok(bound)
        };
        let mut failure =
            StartError::system("resolve the gate's address")(io::ErrorKind::NotFound.into());
        for address in addresses {
            match open(address) {
                Ok(bound) => return Ok(bound),
                Err(error) => failure = StartError::system(format!("listen on {address}"))(error),
            }
        }
        Err(failure)
    }

    /// The address at which other nodes reach this one, if it is part of a cluster.
    pub fn link(&self) -> Option<SocketAddr> {
        self.member_list.as_ref().map(|member_list| member_list.link)
    }

    /// The address that the link port is bound to. It differs from [`link`](Self::link) only under
    /// [`advertise`](Cluster::advertise).
    pub fn bound_link(&self) -> Option<SocketAddr> {
        self.member_list.as_ref().map(|member_list| member_list.bound)
    }

    /// Blocks until `node` is among the [`members`](Handle::members). From then on, an actor of this
    /// node can be moved there.
    ///
    /// Fails with [`Error::Timeout`], or outside a cluster with [`Error::Unavailable`].
    pub fn wait_for_member(&self, node: u32, timeout: Duration) -> Result<Member, Error> {
        match &self.member_list {
            _ if current::any().is_some() => Err(Error::BlockingOnShard),
            Some(own) => own.wait_for_member(node, timeout).ok_or(Error::Timeout),
            None => Err(Error::Unavailable("this engine is not part of a cluster")),
        }
    }

    /// The exact sum of all shards' figures, for tests and benchmarks. It queues behind the requests
    /// made before it, and waits for a blocked shard. To monitor, use [`snapshot`](Handle::snapshot).
    pub fn stats(&self) -> Result<Stats, Error> {
        let hub = &self.commands.hub;
        let ask = |shard| -> Pending<Stats> {
            control(hub, shard, Awaits::Control, |core, caller| {
                let mut stats = core.stats();
                // Not this call itself.
                stats.tables.calls -= 1;
                core.reply(caller, Ok(Value::new(stats)));
            })
        };
        let others: Vec<_> = (1..hub.shards.len()).map(ask).collect();
        let mut sum = ask(0).wait()?;
        for stats in others {
            sum.add(&stats.wait()?);
        }
        sum.counters.add(&hub.counters());
        sum.queues.inbox = hub.shards.iter().map(|handle| handle.inbox.len() as u64).sum();
        Ok(sum)
    }

    /// Stops the engine, and says what it left undone. That is also logged.
    ///
    /// The gates answer what they have read and close their sessions. A node of a cluster moves its
    /// actors to other nodes. Then each actor that is left handles what
    /// is in its mailbox and runs its `stopped` hook, and the blocking jobs finish. The actors all stop
    /// at once, so a hook cannot count on another actor.
    ///
    /// It takes as long as work goes on completing, unless
    /// [`shutdown_timeout`](crate::Config::shutdown_timeout) or
    /// [`drain_timeout`](crate::Config::drain_timeout) is set. See also [`Handle::hurry_shutdown`].
    pub fn shutdown(mut self) -> Result<(), ShutdownError> {
        self.stop()
    }

    /// Like [`shutdown`](Self::shutdown), without blocking the caller's thread. The shutdown begins
    /// now, and goes on whether or not the result is awaited.
    pub fn shutdown_async(mut self) -> impl Future<Output = Result<(), ShutdownError>> + Send {
        self.stopper.take().expect("only a shutdown takes it").stop().result()
    }

    fn stop(&mut self) -> Result<(), ShutdownError> {
        match self.stopper.take().map(Stopper::stop) {
            None => Ok(()),
            Some(_) if current::any().is_some() => Err(ShutdownError::BlockingOnShard),
            Some(stopping) => stopping.join(),
        }
    }
}

impl Handle {
    /// The members of the cluster, this node included, as it last heard. Empty outside a cluster,
    /// and while this node has no lease. It does not wait, so a handler may call it.
    pub fn members(&self) -> Vec<Member> {
        let Ok(hub) = find(self.engine) else { return Vec::new() };
        let member_list = hub.member_list.get().and_then(|list| list.downcast_ref());
        member_list.map_or_else(Vec::new, MemberList::members)
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // The shutdown has logged its result.
        self.stop().ok();
    }
}
