//! A sender without an address: it pauses, fences, looks up, and then replays or fails its queue.

mod renewal;

use super::Router;
use crate::protocol::data::{
    Activate, Address, FenceFor, Letter, Located, NOBODY, Port, Signal, after,
};
use crate::protocol::env::{Alarm, Env, Phase};
use crate::protocol::store::Key;
use crate::{ActorId, Error};
use std::collections::VecDeque;
use std::time::Duration;

/// How long a sender waits before it starts a lookup over.
const AGAIN: Duration = Duration::from_millis(1);

/// The end of a pause, for the shard to carry out.
pub enum Rerouted {
    /// Go on with [`Router::replay`].
    Found(Address),
    Failed(Vec<Letter>, Error),
}

#[derive(Default)]
pub(super) struct Pause {
    /// These were sent before all of `queued`.
    bounced: VecDeque<Letter>,
    queued: VecDeque<Letter>,
    /// More bounces may come until the fence is answered.
    fencing: bool,
    /// The answer to the last lookup, until it is acted on.
    located: Option<Located>,
    /// How much of `queued` is older than that lookup, and so may be failed by it.
    covered: usize,
    /// That lookup spoke for a letter that is not quiet.
    insistent: bool,
    misses: u32,
    /// This is the retry path, not just a cold cache.
    retried: bool,
    /// Some lookup has found no actor.
    missed: bool,
}

impl Pause {
    /// This shard refuses on the spot, so it has no bounce in flight.
    fn fence(&mut self, env: &mut Env, id: ActorId, written: Port) {
        self.fencing = written != env.port;
        if self.fencing {
            env.signal(written, Signal::Fence { asker: FenceFor::Sender(id) });
        }
    }
}

impl Letter {
    fn mark_retried(mut self, retried: bool) -> Self {
        if let Some(caller) = &mut self.envelope.caller {
            caller.retried = (retried || caller.retried.into()).into();
        }
        self
    }
}

impl Router {
    #[cold]
    pub fn hold(&mut self, env: &mut Env, id: ActorId, letter: Letter) {
        self.count_held(letter.source);
        let first = self.pauses.get(id.get()).is_none();
        self.pauses.get_or_default(id.get()).queued.push_back(letter);
        if first {
            self.look_up(env, id, None);
        }
    }

    #[cold]
    pub fn on_bounce(&mut self, env: &mut Env, id: ActorId, letter: Letter) {
        env.counters.bounces += 1;
        self.count_held(letter.source);
        if letter.envelope.caller.is_some_and(|caller| caller.retried.into()) {
            env.note("a replayed call bounced again");
        }
        let sender = self.table.get_mut(id.get());
        let refused = sender.expect("a sender outlives its letters").address.take();
        let pause = self.pauses.get_or_default(id.get());
        pause.note_bounce(env);
        pause.bounced.push_back(letter);
        pause.retried = true;
        if let Some(refused) = refused {
            pause.fence(env, id, refused.port);
            self.look_up(env, id, Some(refused));
        }
    }

    /// Asks the node that refused first, so that a move between its shards needs no directory.
    pub fn look_up(&mut self, env: &mut Env, id: ActorId, refused: Option<Address>) {
        let node = refused.map_or(env.port, |address| address.port).member();
        self.look_up_at(env, env.home_on(node, id), id, refused, false);
    }

    fn look_up_at(
        &mut self,
        env: &mut Env,
        home: Port,
        id: ActorId,
        refused: Option<Address>,
        is_chosen: bool,
    ) {
        let pause = self.pauses.get_mut(id.get()).expect("only a paused sender looks up");
        let parcels = || pause.bounced.iter().chain(&pause.queued).map(|it| &it.envelope.parcel);
        let is_named = ActorId::NAMED.contains(&id.get());
        let name = is_named.then(|| parcels().find_map(|it| it.target_name()).cloned()).flatten();
        pause.insistent = parcels().any(|parcel| !parcel.meta().quiet);
        pause.covered = pause.queued.len();
        let activate = match pause.insistent {
            true if is_chosen => Activate::Here(name),
            true => Activate::Anywhere(name),
            false => Activate::No,
        };
        env.signal(home, Signal::Lookup { id, refused, activate });
    }

    pub fn retry_lookup(&mut self, env: &mut Env, id: ActorId) {
        env.counters.retries += 1;
        self.look_up(env, id, None);
    }

    pub fn on_located(&mut self, env: &mut Env, id: ActorId, result: Located) -> Option<Rerouted> {
        let pause = self.pauses.get_mut(id.get()).expect("a pause outlives its lookup");
        pause.located = Some(result);
        if pause.fencing {
            env.note("an address found before the fence was answered");
            return None;
        }
        self.advance(env, id)
    }

    pub fn on_sender_fenced(&mut self, env: &mut Env, id: ActorId) -> Option<Rerouted> {
        self.pauses.get_mut(id.get()).expect("a pause outlives its fence").fencing = false;
        self.advance(env, id)
    }

    fn advance(&mut self, env: &mut Env, id: ActorId) -> Option<Rerouted> {
        let config = &env.setup.config;
        let pause = self.pauses.get_mut(id.get()).expect("the sender is paused");
        pause.missed |= matches!(pause.located, Some(Located::Failed(Error::NotFound(_))));
        match pause.located.take() {
            None => {}
            Some(Located::At(address)) => return Some(Rerouted::Found(address)),
            Some(Located::Ask(home)) => self.look_up_at(env, home, id, None, false),
            Some(Located::StartAt(home)) => self.look_up_at(env, home, id, None, true),
            Some(Located::Again) => {
                pause.retried = true;
                env.alarms.set(after(env.now, AGAIN), Alarm::RetryLookup(id));
            }
            Some(Located::Failed(Error::NotFound(_)))
                if pause.insistent
                    && pause.misses < config.retries
                    && env.shutdown.stage.phase < Phase::StopActors =>
            {
                let wait = config.retry_backoff.saturating_mul(1 << pause.misses);
                (pause.misses, pause.retried) = (pause.misses + 1, true);
                env.alarms.set(after(env.now, wait), Alarm::RetryLookup(id));
            }
            Some(Located::Failed(error)) => {
                return Some(Rerouted::Failed(self.take_covered(env, id), error));
            }
        }
        None
    }

    /// The clients' calls that have waited for the id while no actor had it.
    pub fn missed_calls(&self, id: ActorId) -> impl Iterator<Item = Key> {
        let pause = self.pauses.get(id.get()).filter(|pause| pause.missed);
        let letters = pause.into_iter().flat_map(|pause| pause.bounced.iter().chain(&pause.queued));
        letters
            .filter_map(|letter| Some(letter.envelope.caller.filter(|to| to.client.into())?.call))
    }

    /// Ends the pause. Send all its letters in one step, so that nothing new can come between.
    pub fn replay(&mut self, id: ActorId, to: Address) -> impl Iterator<Item = Letter> + use<> {
        let Pause { bounced, queued, retried, .. } =
            self.pauses.remove(id.get()).expect("the sender is paused");
        self.table.get_mut(id.get()).expect("a pause has a sender").address = Some(to);
        bounced.into_iter().chain(queued).map(move |letter| letter.mark_retried(retried))
    }

    /// Takes what the last lookup spoke for, and looks again for the rest.
    fn take_covered(&mut self, env: &mut Env, id: ActorId) -> Vec<Letter> {
        let pause = self.pauses.get_mut(id.get()).expect("the sender is paused");
        let covered = pause.bounced.len() + pause.covered;
        let mut rest = std::mem::take(&mut pause.bounced);
        rest.append(&mut pause.queued);
        let doomed = |letter: &&Letter| pause.insistent || letter.envelope.parcel.meta().quiet;
        let count = rest.iter().take(covered).take_while(doomed).count();
        let failed = rest.drain(..count).map(|letter| letter.mark_retried(pause.retried)).collect();
        if rest.is_empty() {
            self.pauses.remove(id.get());
            self.table.remove(id.get());
            self.release_waiters(env, id);
        } else {
            (pause.queued, pause.misses) = (rest, 0);
            env.note("a letter queued behind a failing lookup");
            self.look_up(env, id, None);
        }
        failed
    }

    /// Takes the messages that actors have left in paused senders.
    pub fn take_actors_messages(&mut self) -> Vec<(ActorId, Letter)> {
        let is_taken = |letter: &Letter| letter.source != NOBODY && !letter.envelope.is_order();
        let mut taken = Vec::new();
        for id in self.pauses.ids() {
            let pause = self.pauses.get_mut(id).expect("listed above");
            pause.covered -=
                pause.queued.iter().take(pause.covered).filter(|l| is_taken(l)).count();
            for queue in [&mut pause.bounced, &mut pause.queued] {
                let (letters, rest): (VecDeque<_>, _) = queue.drain(..).partition(is_taken);
                *queue = rest;
                taken.extend(letters.into_iter().map(|letter| (ActorId::new(id), letter)));
            }
        }
        taken
    }

    /// Forgets every sender and returns their letters, when the shard ends.
    pub fn take_held(&mut self, env: &mut Env) -> Vec<(ActorId, Letter)> {
        let mut held = Vec::new();
        for id in self.pauses.ids() {
            let pause = self.pauses.remove(id).expect("listed above");
            let letters = pause.bounced.into_iter().chain(pause.queued);
            held.extend(letters.map(|letter| (ActorId::new(id), letter)));
        }
        self.return_credits(env);
        *self = Self::new(&env.setup);
        held
    }
}
