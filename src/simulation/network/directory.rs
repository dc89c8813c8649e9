//! The way between each node and the directory, and the membership thread that drives the node's agent.

use super::{Network, Observation, Process, SimEvent, Site};
use crate::protocol::{Asker, MemberId, Request, Response, Time, View};

#[derive(Clone)]
pub(super) enum Message {
    /// With no asker, nobody hears the answer.
    Request(Process, Site, Option<Asker>, Request),
    Answer(Process, Asker, Response),
    View(Process, View),
    /// With the last view.
    Goodbye(Process, View),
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
    members: Vec<(MemberId, Process)>,
    /// It has stopped for good, and its port refuses.
    stopped: bool,
}

impl Network {
    /// Ends the directory for good, as its host's shutdown does, or without `goodbye` its death.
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
            Message::Request(_, site, ..) => (self.partitioned_until(site, Site::Directory), 0),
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
            Message::Request(..) if self.registry.stopped => {}
            Message::Goodbye(process, view) => {
                let now = self.node(process).local_time(self.now);
                let agent = &mut self.node_mut(process).agent;
                agent.on_view(now, view);
                agent.on_goodbye(now);
                self.run_membership_thread(process);
            }
            Message::Request(process, _, asker, request) => self.serve(process, asker, request),
            Message::Answer(process, asker, response) => self.answer(process, asker, response),
            Message::View(process, view) => {
                let (now, node) = (self.now, self.node_mut(process));
                if view.revision >= node.heard_revision {
                    node.heard_revision = view.revision;
                    node.agent.on_view(node.local_time(now), view);
                    self.run_membership_thread(process);
                }
            }
        }
    }

    fn serve(&mut self, process: Process, asker: Option<Asker>, request: Request) {
        let traced =
            (self.tracing && !matches!(request, Request::Renew(_))).then(|| request.clone());
        let granted = self.directory_state.view().granted;
        let response = self.directory_state.handle(self.now, request);
        match (&response, traced) {
            (Response::Joined { member, .. }, _) if *member > granted => {
                self.trace(format_args!("the directory makes {process:?} member {member}"));
                self.registry.members.push((*member, process));
            }
            (Response::Entry(entry), Some(request)) => self
                .trace(format_args!("the directory answers {process:?}: {request:?}: {entry:?}")),
            _ => {}
        }
        self.publish_view();
        asker.into_iter().for_each(|to| self.post(Message::Answer(process, to, response.clone())));
    }

    fn answer(&mut self, process: Process, asker: Asker, response: Response) {
        match asker {
            Asker::Farewell => {}
            Asker::Agent { sent } => {
                let (now, node) = (self.now, self.node_mut(process));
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
        self.expiry = self.directory_state.next_expiry().unwrap_or(Time::MAX);
        let revision = self.directory_state.view().revision;
        if std::mem::replace(&mut self.registry.revision, revision) == revision {
            return;
        }
        let view = self.directory_state.view().clone();
        let ended: Vec<_> = self.registry.members.extract_if(.., |m| view.has_ended(m.0)).collect();
        for (member, process) in ended {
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
        if let Some(request) = self.node_mut(process).agent.poll(now) {
            self.ask(process, Some(Asker::Agent { sent: now }), request);
        }
        if let Some(lease) = self.node_mut(process).agent.take_change() {
            if lease.ticket.is_none() {
                self.tell(Observation::LeaseLost(process));
            } else if lease.cut_off {
                self.tell(Observation::CutOff(process));
            }
            let members = lease.view.members.keys();
            let until = self.node(process).true_time(lease.valid_until) / 1_000_000;
            self.trace(format_args!("{process:?} knows {members:?}, and may act until {until} ms"));
            self.node(process).sim.hub.publish_lease(&lease);
            (0..self.node(process).threads.len()).for_each(|shard| self.wake(process, shard));
        }
        let node = self.node(process);
        self.wake_by(process, None, node.true_time(node.agent.next_due()));
    }
}
