//! What an engine measures about itself.

use hdrhistogram::Histogram;

/// Declares a struct of `u64`s that add up field by field.
macro_rules! sums {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$field_doc])* pub $field: u64,)*
        }

        impl $name {
            pub(crate) fn add(&mut self, other: &Self) {
                $(self.$field += other.$field;)*
            }
        }
    };
}

sums! {
    /// Events since the engine started.
    Counters {
        /// Messages given to a handler.
        handled,
        /// Handlers and hooks that panicked.
        panics,
        /// One-way messages that could not be delivered.
        dead_letters,
        /// Messages that came back from an address that had been retired.
        bounces,
        /// Lookups repeated because the id was missing.
        retries,
        /// Moves that committed.
        moves,
        /// Moves that reached their deadline.
        failed_moves,
        /// Actors restarted after a panic.
        restarts,
        /// Pushes for a session that had closed, or that its codec refused.
        dropped_pushes,
        /// Packets from other nodes with a type that this node lacks or could not decode.
        unreadable,
        /// Sessions opened.
        sessions,
    }
}

sums! {
    /// How many entries the engine's tables hold now.
    Tables {
        /// Actors.
        actors,
        /// Ids in the directory.
        directory,
        /// Cached addresses, one for each shard and target.
        senders,
        /// Senders that wait for a lookup, lookups that wait for a move, and waits for a window
        /// or a fence.
        waits,
        /// Messages in mailboxes.
        queued,
        /// Open calls.
        calls,
        /// Suspended handlers, hooks and logins.
        tasks,
        /// Pending timers and deadlines.
        timers,
        /// Watches, counted at both ends.
        watches,
        /// Group memberships, counted on every shard.
        members,
        /// Locks held.
        locks,
        /// Open sessions.
        sessions,
        /// Ids bound to a session.
        bindings,
    }
}

/// Latencies in nanoseconds, to 1%, with counters and table sizes. Summed over the shards.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stats {
    /// Requests that reached their actor at the first address, from the gate's read to the write
    /// of the reply.
    pub forward: Histogram<u64>,
    /// The same for requests that bounced, or waited behind a bounce or for a missing id.
    pub retry: Histogram<u64>,
    /// Moves, from the freeze until the actor can run again.
    pub migration: Histogram<u64>,
    /// Events so far.
    pub counters: Counters,
    /// Sizes now.
    pub tables: Tables,
}

impl Stats {
    pub(crate) fn add(&mut self, other: &Self) {
        for (sum, part) in [
            (&mut self.forward, &other.forward),
            (&mut self.retry, &other.retry),
            (&mut self.migration, &other.migration),
        ] {
            sum.add(part).expect("all histograms have the same bounds");
        }
        self.counters.add(&other.counters);
        self.tables.add(&other.tables);
    }
}

/// One path's histogram on one shard. It takes no memory until the path is first taken.
#[derive(Default)]
pub(crate) struct Latency(Option<Histogram<u64>>);

impl Latency {
    /// Longer than any deadline that `Config` allows, so that nothing is clamped.
    const MAX_NS: u64 = 1 << 55;

    fn empty() -> Histogram<u64> {
        Histogram::new_with_bounds(1, Self::MAX_NS, 2).expect("the bounds are valid")
    }

    #[inline]
    pub fn record(&mut self, nanos: u64, count: u64) {
        self.0.get_or_insert_with(Self::empty).saturating_record_n(nanos, count);
    }

    pub fn snapshot(&self) -> Histogram<u64> {
        self.0.clone().unwrap_or_else(Self::empty)
    }
}
