//! The way between each node and the directory, and the membership thread that drives the node's agent.

use super::process::SimNode;
use super::{Network, Observation, Process, SimEvent, Site};
use crate::cluster::{Member, MemberEvent};
use crate::protocol::{
    Asker, DirectoryState, LeaseState, MemberId, Request, Resource, Response, Time, View, after,
};
use std::time::Duration;

#[derive(Clone)]
pub(super) enum Message {
    /// With no asker, nobody hears the answer.
    Request(Process, Site, Option<Asker>, Request),
    Answer(Process, Asker, Response),
    View(Process, View),
    /// With the last view.
    Goodbye(Process, View),
    /// The next host starts, and waits this long.
    Start(Duration),
}

impl From<Message> for SimEvent {
    fn from(message: Message) -> Self {
        Self::Directory(Box::new(message))
    }
}

/// What the network has seen of the directory.
#[derive(Default)]
pub(super) struct Registry {
    revision: u64,
    /// With their incarnations.
    members: Vec<(MemberId, u64, Process)>,
    /// It has stopped, and its port refuses.
    stopped: bool,
    paused_until: Time,
    /// The end of its last pause, or of the wait after its last start.
    pub away_until: Time,
}

impl Network {
    /// Ends the directory, and after `downtime` starts one with an empty table, which waits for `lease`.
    pub fn restart_directory(&mut self, goodbye: bool, downtime: Duration, lease: Duration) {
        self.stop_directory(goodbye);
        self.registry.away_until = after(self.now, downtime + lease);
        self.schedule(after(self.now, downtime), Message::Start(lease).into());
    }

    /// As when its host's process is stopped for a while.
    pub fn pause_directory(&mut self, length: Duration) {
        self.trace(format_args!("the directory pauses for {length:?}"));
        let until = after(self.now, length);
        (self.registry.paused_until, self.registry.away_until, self.expiry) =
            (until, until, self.expiry.max(until));
    }

    /// Whether every member has heard of its present run. One that has not, and has had an earlier run's
    /// goodbye, takes silence to mean that no directory has run since.
    pub fn directory_is_known(&self) -> bool {
        let is_behind = |node: &SimNode| {
            node.agent.lease_state().generation > 0
                && node.heard_base < self.directory_state.view().base
        };
        self.directory_is_up() && !self.nodes.iter().flatten().any(|node| is_behind(node))
    }

    fn directory_is_up(&self) -> bool {
        !self.registry.stopped && self.registry.paused_until <= self.now
    }

    /// Whether it runs, and has ended its wait.
    pub fn directory_is_open(&self) -> bool {
        self.directory_is_up() && self.directory_state.view().revision > 0
    }

    /// Ends the directory, as its host's shutdown does, or without `goodbye` its death.
    pub fn stop_directory(&mut self, goodbye: bool) {
        self.trace(format_args!("the directory stops; with a goodbye: {goodbye}"));
        (self.registry.stopped, self.expiry) = (true, Time::MAX);
        for process in (0..self.nodes.len()).map(Process).filter(|_| goodbye) {
            self.send(Message::Goodbye(process, self.directory_state.view().clone()).into());
        }
    }

    pub(super) fn ask(&mut self, process: Process, mut asker: Option<Asker>, request: Request) {
        // The back end gives up, and the request may yet be applied.
        if let Some(asker) = asker.take_if(|_| self.is_unlucky()) {
            self.send(Message::Answer(process, asker, Response::Unsure).into());
        }
        self.post(Message::Request(process, self.node(process).site, asker, request));
    }

    fn is_unlucky(&mut self) -> bool {
        self.chance.dice.one_in(self.chance.conditions.directory_odds)
    }

    fn post(&mut self, message: Message) {
        if self.is_unlucky() {
            let due = self.now + self.chance.long_delay();
            self.schedule(due, message.clone().into());
        }
        if !self.is_unlucky() {
            self.send(message.into());
        }
    }

    pub(super) fn carry(&mut self, message: Box<Message>) {
        let (partition, pause) = match *message {
            Message::Start(lease) => {
                self.trace(format_args!("the directory starts anew"));
                self.directory_state =
                    DirectoryState::new(self.now, lease, self.now, self.chance.dice.any());
                self.registry.stopped = false;
                return self.publish_view();
            }
            Message::Request(_, site, ..) => {
                (self.partitioned_until(site, Site::Directory), self.registry.paused_until)
            }
            Message::Answer(process, ..)
            | Message::View(process, _)
            | Message::Goodbye(process, _) => {
                let Some(node) = self.running(process) else { return };
                let lag = if matches!(*message, Message::View(..)) { node.views_from } else { 0 };
                let pause = node.membership_thread.paused_until.max(lag);
                (self.partitioned_until(Site::Directory, node.site), pause)
            }
        };
        // A back end always catches up with the members, whatever else it has lost.
        if partition.is_some()
            && !matches!(*message, Message::View(..))
            && self.chance.dice.one_in(2)
        {
            return;
        } else if let Some(until) = partition.or((pause > self.now).then_some(pause)) {
            let due = until + self.chance.latency();
            self.schedule(due, SimEvent::Directory(message));
            return;
        }
        match *message {
            Message::Start(_) => unreachable!("matched above"),
            Message::Request(..) if self.registry.stopped => {}
            Message::Goodbye(process, view) => {
                let now = self.node(process).local_time(self.now);
                let node = self.node_mut(process);
                // On a real connection, nothing from the next host overtakes it.
                if node.heard_base <= view.base {
                    node.agent.on_view(now, view);
                    self.publish_lease(process);
                    self.node_mut(process).agent.on_goodbye(now);
                }
                self.run_membership_thread(process);
            }
            Message::Request(process, _, asker, request) => self.serve(process, asker, request),
            Message::Answer(process, asker, response) => self.answer(process, asker, response),
            Message::View(process, view) => {
                let (now, node) = (self.now, self.node_mut(process));
                if view.base >= node.heard_base
                    && view.revision.max(view.base) >= node.heard_revision
                {
                    (node.heard_base, node.heard_revision) =
                        (view.base, view.revision.max(view.base));
                    node.agent.on_view(node.local_time(now), view);
                    self.run_membership_thread(process);
                }
            }
        }
    }

    fn serve(&mut self, process: Process, asker: Option<Asker>, request: Request) {
        let traced =
            (self.tracing && !matches!(request, Request::Renew(_))).then(|| request.clone());
        let taken = self.replaced_owner(&request);
        let newest = self.directory_state.view().newest;
        let response = self.directory_state.handle(self.now, request);
        if let (Some((id, owner)), Response::Entry(Some(entry))) = (taken, &response)
            && entry.owner.home.member() != owner
        {
            self.tell(Observation::IdTaken(id));
        }
        match (&response, traced) {
            (Response::Joined { member, view, .. }, _)
                if let Some(incarnation) =
                    view.incarnation(*member).filter(|&new| new > newest) =>
            {
                self.trace(format_args!("the directory makes {process:?} member {member}"));
                self.registry.members.push((*member, incarnation, process));
            }
            (Response::Entry(entry), Some(request)) => self
                .trace(format_args!("the directory answers {process:?}: {request:?}: {entry:?}")),
            _ => {}
        }
        self.publish_view();
        asker.into_iter().for_each(|to| self.post(Message::Answer(process, to, response.clone())));
    }

    /// The id and its member, if the request may replace a vacant entry.
    fn replaced_owner(&mut self, request: &Request) -> Option<(crate::ActorId, MemberId)> {
        let &Request::Swap { ticket, resource: resource @ Resource::Actor(id), .. } = request
        else {
            return None;
        };
        let Response::Entry(entry) =
            self.directory_state.handle(self.now, Request::Read(ticket, resource))
        else {
            return None;
        };
        let member = entry?.owner.home.member();
        let (view, epoch) = (self.directory_state.view(), entry?.epoch);
        view.incarnation(member)
            .is_none_or(|incarnation| incarnation > epoch)
            .then_some((id, member))
    }

    fn answer(&mut self, process: Process, asker: Asker, response: Response) {
        match asker {
            Asker::Farewell => {}
            Asker::Agent { sent } => {
                let (now, node) = (self.now, self.node_mut(process));
                if let Response::Restarted(base)
                | Response::Joined { view: View { base, .. }, .. } = response
                {
                    node.heard_base = node.heard_base.max(base);
                    node.agent.on_connected();
                }
                node.agent.on_response(node.local_time(now), sent, response);
                self.run_membership_thread(process);
            }
            Asker::Shard { shard, query } => {
                self.trace(format_args!("{process:?}.{shard} hears for {query}: {response:?}"));
                self.node(process).sim.hub.answer_query(shard, query, response);
                self.wake(process, shard);
            }
        }
    }

    pub(super) fn publish_view(&mut self) {
        self.expiry = self.directory_state.next_expiry();
        let revision = self.directory_state.view().revision;
        if std::mem::replace(&mut self.registry.revision, revision) == revision {
            return;
        }
        let view = self.directory_state.view().clone();
        let ended: Vec<_> =
            self.registry.members.extract_if(.., |m| view.has_ended_as(m.0, m.1)).collect();
        for (member, _, process) in ended {
            self.trace(format_args!("the directory ends member {member}, of {process:?}"));
            if self.running(process).is_some() {
                self.tell(Observation::LeaseLost(process));
            }
        }
        for process in (0..self.nodes.len()).map(Process) {
            if self.running(process).is_some() {
                self.send(Message::View(process, view.clone()).into());
            }
        }
    }

    pub(super) fn wake_membership_thread(&mut self, process: Process) {
        let Some(node) = &mut self.nodes[process.0] else { return };
        node.membership_thread.next = None;
        match node.membership_thread.paused_until > self.now {
            true => self.wake_by(process, None, self.now),
            false => self.run_membership_thread(process),
        }
    }

    /// One round of the runtime's membership thread.
    pub(super) fn run_membership_thread(&mut self, process: Process) {
        let now = self.node(process).local_time(self.now);
        if self.registry.stopped {
            let refused =
                self.partitioned_until(self.node(process).site, Site::Directory).is_none();
            self.node_mut(process).agent.on_unreachable(now, refused);
        }
        self.publish_lease(process);
        if let Some(request) = self.node_mut(process).agent.poll(now) {
            self.ask(process, Some(Asker::Agent { sent: now }), request);
        }
        self.publish_lease(process);
        let node = self.node(process);
        self.wake_by(process, None, node.true_time(node.agent.next_due()));
    }

    fn publish_lease(&mut self, process: Process) {
        if let Some(lease) = self.node_mut(process).agent.take_change() {
            if lease.ticket.is_none() {
                self.tell(Observation::LeaseLost(process));
            } else if lease.cut_off {
                self.tell(Observation::CutOff(process));
            }
            let members = lease.view.members.keys();
            let until = self.node(process).true_time(lease.valid_until) / 1_000_000;
            self.trace(format_args!(
                "{process:?} knows {members:?}, and may act until {until} ms; {:?}",
                lease.directory
            ));
            self.node(process).sim.hub.publish_lease(&lease);
            self.publish_members(process, &lease);
            (0..self.node(process).threads.len()).for_each(|shard| self.wake(process, shard));
        }
    }

    /// For `Handle::members` and the `on_member` hook.
    fn publish_members(&mut self, process: Process, lease: &LeaseState) {
        let members = lease.view.members.values().filter(|_| lease.ticket.is_some());
        let (node, now) = (self.node(process), members.map(Member::new).collect::<Vec<_>>());
        let before = node.member_list.replace(now.clone(), lease.valid_until);
        let Some(hook) = node.on_member.clone() else { return };
        let left = before.iter().filter(|it| !now.contains(it)).cloned().map(MemberEvent::Left);
        let joined = now.iter().filter(|it| !before.contains(it)).cloned().map(MemberEvent::Joined);
        for event in left.chain(joined) {
            let hook = hook.clone();
            self.chores.push_back(Box::new(move || hook(event)));
        }
    }
}
