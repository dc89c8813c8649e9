//! A sender without an address: it pauses, fences, looks up, and then replays or fails its queue.

use super::Letter;
use crate::protocol::alarms::Alarm;
use crate::protocol::core::NOBODY;
use crate::protocol::packet::{Address, FenceFor};
use crate::protocol::{Core, Packet, Phase, Port, after};
use crate::{ActorId, Error};
use std::collections::VecDeque;
use std::time::Duration;

/// How long a sender waits before it starts a lookup over.
const AGAIN: Duration = Duration::from_millis(1);

/// The answer to a lookup.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub enum Located {
    At(Address),
    /// Not on this node: ask that home shard.
    Ask(Port),
    /// The node that was asked has gone or is going.
    Again,
    Failed(Error),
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
}

impl Core {
    #[cold]
    pub(super) fn hold(&mut self, id: ActorId, letter: Letter) {
        self.count_held(letter.source);
        let first = self.senders.pauses.get(id.get()).is_none();
        self.senders.pauses.get_or_default(id.get()).queued.push_back(letter);
        if first {
            self.look_up(id, None);
        }
    }

    #[cold]
    pub(in crate::protocol) fn on_bounce(&mut self, id: ActorId, letter: Letter) {
        self.counters.bounces += 1;
        self.count_held(letter.source);
        if letter.envelope.caller.is_some_and(|caller| caller.retried.into()) {
            self.note("a replayed call bounced again");
        }
        let sender = self.senders.table.get_mut(id.get());
        let refused = sender.expect("a sender outlives its letters").address.take();
        let pause = self.senders.pauses.get_or_default(id.get());
        pause.bounced.push_back(letter);
        if let Some(refused) = refused {
            pause.retried = true;
            // This shard refuses on the spot, so it has no bounce in flight.
            pause.fencing = refused.port != self.port;
            if pause.fencing {
                self.post(refused.port, Packet::Fence(FenceFor::Sender(id)));
            }
            self.look_up(id, Some(refused));
        }
    }

    /// Asks the node that refused first, so that a move between its shards needs no directory.
    fn look_up(&mut self, id: ActorId, refused: Option<Address>) {
        let node = refused.map_or(self.port, |address| address.port).member();
        self.look_up_at(self.home_on(node, id), id, refused);
    }

    fn look_up_at(&mut self, home: Port, id: ActorId, refused: Option<Address>) {
        let pause = self.senders.pauses.get_mut(id.get()).expect("only a paused sender looks up");
        let mut letters = pause.bounced.iter().chain(&pause.queued);
        pause.insistent = letters.any(|letter| !letter.envelope.parcel.meta().quiet);
        pause.covered = pause.queued.len();
        let lookup = Packet::Lookup { id, refused, activate: pause.insistent };
        self.post(home, lookup);
    }

    pub(in crate::protocol) fn retry_lookup(&mut self, id: ActorId) {
        self.counters.retries += 1;
        self.look_up(id, None);
    }

    pub(in crate::protocol) fn on_located(&mut self, id: ActorId, result: Located) {
        let pause = self.senders.pauses.get_mut(id.get()).expect("a pause outlives its lookup");
        pause.located = Some(result);
        if pause.fencing {
            return self.note("an address found before the fence was answered");
        }
        self.advance(id);
    }

    pub(in crate::protocol) fn on_sender_fenced(&mut self, id: ActorId) {
        self.senders.pauses.get_mut(id.get()).expect("a pause outlives its fence").fencing = false;
        self.advance(id);
    }

    fn advance(&mut self, id: ActorId) {
        let config = &self.setup.config;
        let pause = self.senders.pauses.get_mut(id.get()).expect("the sender is paused");
        match pause.located.take() {
            None => {}
            Some(Located::At(address)) => self.replay(id, address),
            Some(Located::Ask(home)) => self.look_up_at(home, id, None),
            Some(Located::Again) => {
                pause.retried = true;
                self.alarms.set(after(self.now, AGAIN), Alarm::RetryLookup(id));
            }
            Some(Located::Failed(Error::NotFound(_)))
                if pause.insistent
                    && pause.misses < config.retries
                    && self.shutdown.stage.phase < Phase::StopActors =>
            {
                let wait = config.retry_backoff.saturating_mul(1 << pause.misses);
                (pause.misses, pause.retried) = (pause.misses + 1, true);
                self.alarms.set(after(self.now, wait), Alarm::RetryLookup(id));
            }
            Some(Located::Failed(error)) => self.fail_covered(id, error),
        }
    }

    /// Sends all that was held in one step, so that nothing new can come between.
    fn replay(&mut self, id: ActorId, address: Address) {
        if address.port == self.port && self.actors.get(address.key).is_none() {
            self.note("an address that was stale when found");
            return self.look_up(id, Some(address));
        }
        let pause = self.senders.pauses.remove(id.get()).expect("the sender is paused");
        self.senders.table.get_mut(id.get()).expect("a pause has a sender").address = Some(address);
        // It needs no place in the window: the sender outlives the letters behind it.
        if let Some(order) = self.session_reminder(id) {
            let letter = Letter { envelope: order.envelope(None), source: NOBODY };
            self.transmit(id, Some(address), letter);
        }
        let mut sources = Vec::new();
        for mut letter in pause.bounced.into_iter().chain(pause.queued) {
            if let Some(caller) = &mut letter.envelope.caller {
                caller.retried = (pause.retried || caller.retried.into()).into();
            }
            sources.extend((letter.source != NOBODY).then_some(letter.source));
            self.transmit(id, Some(address), letter);
        }
        // Only now, since a source with nothing left to wait for may move away, even the target.
        for source in sources {
            self.count_released(source, Some(address.port));
        }
    }

    /// Fails what the last lookup spoke for, and looks again for the rest.
    fn fail_covered(&mut self, id: ActorId, error: Error) {
        let pause = self.senders.pauses.get_mut(id.get()).expect("the sender is paused");
        let covered = pause.bounced.len() + pause.covered;
        let mut rest = std::mem::take(&mut pause.bounced);
        rest.append(&mut pause.queued);
        let doomed = |letter: &&Letter| pause.insistent || letter.envelope.parcel.meta().quiet;
        let count = rest.iter().take(covered).take_while(doomed).count();
        let failed: Vec<_> = rest.drain(..count).collect();
        let retried = pause.retried;
        if rest.is_empty() {
            self.senders.pauses.remove(id.get());
            self.senders.table.remove(id.get());
            self.release_waiters(id);
        } else {
            (pause.queued, pause.misses) = (rest, 0);
            self.note("a letter queued behind a failing lookup");
            self.look_up(id, None);
        }
        for mut letter in failed {
            if let Some(caller) = &mut letter.envelope.caller {
                caller.retried = (retried || caller.retried.into()).into();
            }
            self.fail(id, letter.envelope, error.clone());
            self.count_released(letter.source, None);
        }
    }

    /// Forgets every sender and returns their letters, when the shard ends.
    pub(in crate::protocol) fn take_held(&mut self) -> Vec<(ActorId, Letter)> {
        let mut held = Vec::new();
        for id in self.senders.pauses.ids() {
            let pause = self.senders.pauses.remove(id).expect("listed above");
            let letters = pause.bounced.into_iter().chain(pause.queued);
            held.extend(letters.map(|letter| (ActorId::new(id), letter)));
        }
        self.return_credits();
        self.senders = super::Senders::new(&self.setup);
        held
    }
}
