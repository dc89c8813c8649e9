//! A client hears each actor in order and misses nothing, and only a later login replaces it.

use super::{LifeId, Model, Source, Stamp};
use std::collections::BTreeMap;
use waypost::gate::Session;

pub(super) struct Client {
    id: u64,
    connected: Stamp,
    session: Option<Session>,
    logged_in: bool,
    /// When it was first seen with its login answered and its session open.
    established: Option<Stamp>,
    closed: bool,
    /// The last reply or push from each actor.
    latest: BTreeMap<LifeId, Stamp>,
    owed_pushes: Vec<Stamp>,
}

impl Model {
    pub fn connected(&mut self, id: u64) {
        let (connected, (session, logged_in, established, closed, latest, owed_pushes)) =
            (self.stamp(), Default::default());
        self.clients.push(Client {
            id,
            connected,
            session,
            logged_in,
            established,
            closed,
            latest,
            owed_pushes,
        });
    }

    pub fn admitted(&mut self, client: usize, session: Session) {
        self.clients[client].session = Some(session);
    }

    /// A session that closes lets the answer go, wherever the login has got to.
    pub fn logged_in(&mut self, client: usize, open: bool) {
        let stamp = self.stamp();
        let client = &mut self.clients[client];
        (client.logged_in, client.established) = (true, open.then_some(stamp));
    }

    pub fn replaced(&mut self, index: usize) {
        let client = &self.clients[index];
        let may_be_later = |(other, rival): (usize, &Client)| {
            let earlier = rival.established.is_some_and(|stamp| stamp < client.connected);
            other != index && rival.id == client.id && !earlier
        };
        let justified = self.clients.iter().enumerate().any(may_be_later);
        ensure!(justified, "client {index} was replaced by an earlier login");
    }

    pub fn disconnected(&mut self, client: usize) {
        trace!("client {client} is disconnected");
        self.clients[client].closed = true;
        self.excuse_calls(|request| request.source == Source::Client(client));
    }

    /// Places a reply among its actor's pushes.
    pub fn replying(&mut self) -> Stamp {
        self.stamp()
    }

    pub fn pushing(&mut self, session: Session) -> Stamp {
        let stamp = self.stamp();
        trace!("#{stamp} is a push");
        self.busy = Some(self.process_of(session.engine()));
        // The handle of a session differs from node to node, but not its place.
        let place = |session| postcard::to_stdvec(&session).expect("a session can cross");
        let client = self.clients.iter_mut().find(|c| c.session.map(place) == Some(place(session)));
        client.expect("every session has a client").owed_pushes.push(stamp);
        stamp
    }

    pub fn received(&mut self, client: usize, life: LifeId, stamp: Stamp) {
        let Client { latest, owed_pushes, .. } = &mut self.clients[client];
        let earlier = latest.insert(life, stamp).unwrap_or(0);
        ensure!(earlier < stamp, "client {client} got #{stamp} after #{earlier}");
        owed_pushes.retain(|&owed| owed != stamp);
    }

    pub(super) fn check_sessions(&self) {
        let open = || self.clients.iter().enumerate().filter(|(_, client)| !client.closed);
        for (index, client) in open() {
            ensure!(client.logged_in, "the login of client {index} was never answered");
            let missed = &client.owed_pushes;
            let may_miss = self.has_deaths || self.lives.iter().any(|life| life.has_vanished);
            ensure!(may_miss || missed.is_empty(), "client {index} missed {missed:?}");
            // Between nodes it is the actor that replaces a session, so it must have seen both.
            let saw_both = self.surely_lived_since(client.id, client.connected) && !self.bereaved;
            let rival = open().find(|&(other, rival)| other > index && rival.id == client.id);
            ensure!(!saw_both || rival.is_none(), "client {index} was never replaced");
        }
    }
}
