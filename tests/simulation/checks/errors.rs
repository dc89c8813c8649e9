//! Every request ends, and every error has a cause.
//!
//! Without the second rule an engine could keep its promises by failing everything.

use super::{Ledger, Source, Stamp};
use crate::journal::now;
use crate::plan::PATIENCE;
use std::time::Duration;
use waypost::{ActorId, Config, Error};

#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub stamp: Stamp,
    pub source: Source,
    pub target: Option<u64>,
    /// The shard that a move or a spawn names.
    pub place: Option<usize>,
    pub made: Duration,
    /// In place of the default.
    pub timeout: Option<Duration>,
}

/// A handler or hook that awaits a request to an actor.
pub struct Wait {
    request: Request,
    ended: Stamp,
}

impl Ledger {
    pub fn request(&mut self, source: Source, target: Option<u64>) -> Request {
        Request { stamp: self.stamp(), source, target, place: None, made: now(), timeout: None }
    }

    pub fn expect_answer(&mut self, request: Request, awaited: bool) {
        self.open_requests.insert(request.stamp);
        self.waits.extend(awaited.then_some(Wait { request, ended: Stamp::MAX }));
    }

    pub fn answered(&mut self, request: Request, error: Option<&Error>) {
        trace!("#{} ends: {error:?}", request.stamp);
        if let Some(error) = error {
            self.check_cause(request, error);
        }
        self.open_requests.remove(&request.stamp);
        let ended = self.stamp();
        if let Some(wait) = self.waits.iter_mut().rfind(|w| w.request.stamp == request.stamp) {
            wait.ended = ended;
        }
    }

    /// A shutdown that reaches its deadline drops the handlers that still wait.
    pub(super) fn check_requests(&self) {
        let awaited = |stamp: Stamp| self.waits.iter().any(|wait| wait.request.stamp == stamp);
        for &stamp in &self.open_requests {
            ensure!(self.shutting_down && awaited(stamp), "#{stamp} never ended");
        }
    }

    pub(super) fn check_cause(&self, request: Request, error: &Error) {
        let absent = || request.target.is_some_and(|id| !self.present_since(id, request.stamp));
        let waited = now() - request.made;
        let has_cause = match error {
            Error::NotFound(id) => Some(id.get()) == request.target && absent(),
            Error::StartFailed(_) => {
                request.target.is_some_and(|id| self.role(id).failed_to_start) && absent()
            }
            Error::NoMailbox(id) => self.role(id.get()).told_to_close,
            Error::Overloaded("max_actors") => self.is_tight("max_actors") && absent(),
            Error::Overloaded(limit) => self.is_tight(limit),
            Error::Timeout => {
                let timeout = request.timeout.unwrap_or(PATIENCE).min(self.config.call_timeout);
                (timeout..PATIENCE).contains(&waited)
            }
            Error::MoveFailed("there is no such shard") | Error::NoSuchShard(_) => {
                request.place.is_some_and(|shard| shard >= self.config.shards)
            }
            Error::MoveFailed(_) => (self.config.move_timeout..PATIENCE).contains(&waited),
            Error::CallCycle(actors) => self.was_cycle(request, actors),
            Error::ShuttingDown | Error::OutcomeUnknown => self.shutting_down,
            // The request's own check judges these.
            Error::HandlerFailed(_)
            | Error::WrongType { .. }
            | Error::AlreadyExists(_)
            | Error::SessionClosed => true,
            _ => false,
        };
        ensure!(has_cause, "{request:?} failed with no cause: {error:?}");
    }

    /// Whether the limit is low enough for a run to reach it.
    pub fn is_tight(&self, limit: &str) -> bool {
        let value = |config: &Config| match limit {
            "backlog" => config.backlog as usize,
            "inbox" => config.inbox,
            "max_actors" => config.max_actors,
            "max_senders" => config.max_senders,
            "max_calls" => config.max_calls,
            "max_per_actor" => config.max_per_actor,
            "blocking_queue" => config.blocking_queue,
            _ => 0,
        };
        limit == "window" || value(&self.config) < value(&Config::default())
    }

    fn was_cycle(&self, request: Request, actors: &[ActorId]) -> bool {
        let waited = |(waiter, target): (&ActorId, &ActorId)| {
            self.waits.iter().any(|wait| {
                wait.request.source == Source::Actor(waiter.get())
                    && wait.request.target == Some(target.get())
                    && wait.ended > request.stamp
            })
        };
        actors.iter().any(|id| request.source == Source::Actor(id.get()))
            && actors.iter().zip(actors.iter().cycle().skip(1)).all(waited)
    }
}
