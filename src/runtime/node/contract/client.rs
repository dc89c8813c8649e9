//! Uses a back end as a node does: it repeats each request until it is answered.

use crate::ActorId;
use crate::protocol::Port;
use crate::protocol::{Asker, Entry, NodeInfo, Owner, Request, Resource, Response, Ticket, View};
use crate::runtime::node::backend::{Backend, Report, Reporter};
use crossbeam::channel::{Receiver, unbounded};
use parking_lot::Mutex;
use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);
/// Outlasts any test.
pub const LONG_LEASE: Duration = Duration::from_secs(600);
const REPEAT: Duration = Duration::from_millis(500);

pub struct Client {
    backend: Box<dyn Backend>,
    pub answers: Receiver<(Asker, Response)>,
    /// Views and troubles.
    news: Receiver<Report>,
    /// While it is locked, the back end's thread stops at its next report.
    pub hold: Arc<Mutex<()>>,
    asked: Cell<u64>,
    /// Its last, for reads.
    pub ticket: Cell<Ticket>,
}

impl Client {
    pub fn new<B: Backend + 'static>(start: impl FnOnce(Reporter) -> B) -> Self {
        let ((answer, answers), (tell, news)) = (unbounded(), unbounded());
        let hold = Arc::new(Mutex::new(()));
        let held = hold.clone();
        let backend = Box::new(start(Arc::new(move |report| {
            drop(held.lock());
            match report {
                Report::Answer(asker, response) => drop(answer.send((asker, response))),
                report => drop(tell.send(report)),
            }
        })));
        Self { backend, answers, news, hold, asked: Cell::new(0), ticket: Cell::default() }
    }

    /// Sends the request without waiting.
    pub fn send(&self, request: &Request) -> Asker {
        let number = self.asked.replace(self.asked.get() + 1);
        let asker = match request {
            Request::Read(..) | Request::Swap { .. } | Request::Present { .. } => {
                Asker::Shard { shard: 0, query: number }
            }
            _ => Asker::Agent { sent: number },
        };
        self.backend.ask(asker, request.clone());
        asker
    }

    /// The answers to requests that are all in flight together.
    pub fn ask_all(&self, requests: &[Request]) -> Vec<Response> {
        let askers: Vec<_> = requests.iter().map(|request| self.send(request)).collect();
        let (mut responses, began) = (vec![Response::Unsure; requests.len()], Instant::now());
        while responses.contains(&Response::Unsure) {
            assert!(began.elapsed() < PATIENCE, "no answer; last heard {:?}", self.last_news());
            let heard = self.answers.recv_timeout(REPEAT).ok();
            for (index, response) in responses.iter_mut().enumerate() {
                match &heard {
                    _ if *response != Response::Unsure => {}
                    Some((asker, answer)) if *asker == askers[index] => *response = answer.clone(),
                    Some(_) => {}
                    None => self.backend.ask(askers[index], requests[index].clone()),
                }
            }
        }
        responses
    }

    pub fn ask(&self, request: Request) -> Response {
        self.ask_all(&[request]).remove(0)
    }

    #[track_caller]
    pub fn join(&self, node: u32, lease: u64) -> Ticket {
        match self.ask(join(node, lease, LONG_LEASE)) {
            Response::Joined { member, view, .. } => {
                self.ticket.set(Ticket::new(member, lease, &view));
                self.ticket.get()
            }
            other => panic!("node {node} did not join: {other:?}"),
        }
    }

    #[track_caller]
    pub fn read(&self, id: u64) -> Option<Entry> {
        entry(self.ask(Request::Read(self.ticket.get(), actor(id))))
    }

    /// Makes the id the ticket's, or fails the test.
    #[track_caller]
    pub fn take(&self, ticket: Ticket, id: u64, expect: u64) -> Entry {
        let taken = entry(self.ask(swap(ticket, id, expect, Some(expect)))).unwrap();
        assert_eq!(taken.owner, owner(ticket, expect));
        taken
    }

    pub fn wait_for_view(&self, wanted: impl Fn(&View) -> bool) -> View {
        self.wait_for(|report| match report {
            Report::View(view) if wanted(&view) => Some(view),
            _ => None,
        })
    }

    pub fn wait_for<T>(&self, pick: impl Fn(Report) -> Option<T>) -> T {
        let deadline = Instant::now() + PATIENCE;
        let mut reports = std::iter::from_fn(|| self.news.recv_deadline(deadline).ok());
        reports.find_map(pick).expect("the awaited report did not come")
    }

    fn last_news(&self) -> Option<Report> {
        self.news.try_iter().last()
    }
}

/// Nothing dials its link.
pub fn info(node: u32) -> NodeInfo {
    NodeInfo { node, shards: 2, ..crate::fixture::node_info() }
}

pub fn actor(id: u64) -> Resource {
    Resource::Actor(ActorId::new(id))
}

pub fn join(node: u32, lease: u64, period: Duration) -> Request {
    Request::Join { info: info(node), lease, period, earlier: None }
}

pub fn owner(ticket: Ticket, attempt: u64) -> Owner {
    Owner { home: Port::of(ticket.member, 1), node: 1, attempt }
}

/// With no attempt, a release.
pub fn swap(ticket: Ticket, id: u64, expect: u64, attempt: Option<u64>) -> Request {
    let owner = attempt.map(|attempt| owner(ticket, attempt));
    Request::Swap { ticket, resource: actor(id), expect, owner }
}

#[track_caller]
pub fn entry(response: Response) -> Option<Entry> {
    match response {
        Response::Entry(entry) => entry,
        other => panic!("not an entry: {other:?}"),
    }
}
