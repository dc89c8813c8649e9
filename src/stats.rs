//! What an engine measures about itself.

use crate::ActorId;
use hdrhistogram::Histogram;

/// One number of a `T`, with its documentation.
#[cfg(feature = "prometheus")]
pub(crate) struct Figure<T> {
    pub name: &'static str,
    pub help: &'static str,
    pub get: fn(&T) -> u64,
}

/// Declares a struct that adds up field by field: `u64`s, and after a `;` one sum of another type.
macro_rules! sums {
    ($(#[$doc:meta])* $name:ident {
        $($(#[doc = $help:literal])+ $field:ident,)*
        $(; $(#[$part_doc:meta])* $part:ident: $type:ty,)?
    }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[doc = $help])+ pub $field: u64,)*
            $($(#[$part_doc])* pub $part: $type,)?
        }

        impl $name {
            #[cfg(feature = "prometheus")]
            pub(crate) const FIELDS: &[Figure<Self>] = &[$(Figure {
                name: stringify!($field),
                help: concat!($($help),+),
                get: |all| all.$field,
            }),*];

            pub(crate) fn add(&mut self, other: &Self) {
                $(self.$field += other.$field;)*
                $(self.$part.add(&other.$part);)?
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
        /// Moves that rebalancing has begun.
        rebalances,
        /// Actors restarted after a panic.
        restarts,
        /// Pushes for a session that had closed, or that its codec refused.
        dropped_pushes,
        /// Packets from other nodes with a type that this node lacks or could not decode.
        unreadable,
        /// Actors that were dropped without their `stopped` hooks, since another node has or may have their ids.
        /// A durable one counts only if a change or an output was still waiting for the store.
        lost_actors,
        /// Clients' one-way frames that were refused: an unknown opcode, no login, or a bad payload.
        bad_frames,
        /// Connections that ended with a bad PROXY header, a failure of TLS, a refused upgrade or a bad WebSocket frame.
        transport_errors,
        /// Clients' requests that crossed to another shard of this node, or whose replies did.
        crossings,
        /// Times that a session's socket moved to another shard, to follow its actor.
        session_moves,
        /// Durable actors that were loaded from the store.
        loads,
        /// Rows that durable actors have had committed.
        commits,
        /// Calls of the store that failed, and were repeated.
        store_errors,
        /// Outputs of durable actors that never left, since a change before them was not known to be committed.
        undone_outputs,
        /// Sessions opened.
        sessions,
        /// Sessions that went on over a new connection.
        resumes,
        /// Attempts to resume that were refused.
        failed_resumes,
        /// Times that a session's frames had to wait for `max_frames_per_second`.
        throttles,
        ;
        /// Sessions and connections that the gate ended at one of its limits.
        refusals: Refusals,
    }
}

/// Declares [`GateLimit`] from the settings that it stands for.
macro_rules! gate_limits {
    ($($variant:ident = $setting:ident,)*) => {
        /// A limit at which the gate ends a session or its connection.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum GateLimit {
            $(
                #[doc = concat!(
                    "[`", stringify!($setting), "`](crate::Config::", stringify!($setting), ")"
                )]
                $variant,
            )*
        }

        impl GateLimit {
            const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name of its field in [`Config`](crate::Config). The client's refusal has it too.
            pub fn setting(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($setting),)*
                }
            }
        }
    };
}

gate_limits! {
    Sessions = max_sessions,
    AnonymousSessions = max_anonymous_sessions,
    AnonymousBytes = max_anonymous_bytes,
    BufferBytes = max_buffer_bytes,
    FrameBytes = max_frame_bytes,
    FrameRate = max_frames_per_second,
    OutputBytes = max_output_bytes,
    ResumeBytes = max_resume_bytes,
    HandshakeTime = handshake_timeout,
    LoginTime = login_timeout,
    FrameTime = frame_timeout,
    OutputTime = output_timeout,
    IdleTime = session_idle_timeout,
    ResumeTime = resume_timeout,
}

/// A count for each [`GateLimit`].
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Refusals([u64; GateLimit::ALL.len()]);

impl std::fmt::Debug for Refusals {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let reached = self.iter().filter(|&(_, count)| count > 0);
        f.debug_map().entries(reached.map(|(limit, count)| (limit.setting(), count))).finish()
    }
}

impl Refusals {
    /// The count for one limit.
    pub fn get(&self, limit: GateLimit) -> u64 {
        self.0[limit as usize]
    }

    /// Every limit with its count, zeros included.
    pub fn iter(&self) -> impl Iterator<Item = (GateLimit, u64)> {
        GateLimit::ALL.iter().copied().zip(self.0)
    }

    pub(crate) fn count(&mut self, limit: GateLimit) {
        self.0[limit as usize] += 1;
    }

    fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, part)| *sum += part);
    }
}

sums! {
    /// How many entries the engine's tables hold now.
    Tables {
        /// Actors.
        actors,
        /// Outputs of durable actors that wait for a commit.
        held_outputs,
        /// Loads and writes that wait for the store.
        store_requests,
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
        /// Sessions that have not logged in yet.
        anonymous_sessions,
        /// Sessions that wait for their client to resume.
        detached_sessions,
        /// Bytes in the buffers of sessions.
        buffer_bytes,
        /// Ids bound to a session.
        bindings,
    }
}

sums! {
    /// What waits on the way to a mailbox. For the mailboxes themselves, see [`Tables::queued`].
    Queues {
        /// Requests from outside threads that the shard has not taken yet.
        inbox,
        /// Packets that wait for room on a link to another shard.
        links,
        /// Packets that wait to be written to another node.
        node_links,
        /// Bytes that another node has not acknowledged yet.
        node_link_bytes,
    }
}

/// An actor with messages waiting. See [`Handle::deepest_mailboxes`](crate::Handle::deepest_mailboxes).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mailbox {
    /// The actor.
    pub id: ActorId,
    /// Where it was found.
    pub shard: usize,
    /// Its messages, counted up to 65,536.
    pub depth: usize,
}

/// The figures of one shard, or the sum of several. Histograms hold nanoseconds, to 1%, since the
/// engine started.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stats {
    /// Requests that reached their actor at the first address, from the gate's read to the write
    /// of the reply.
    pub forward: Histogram<u64>,
    /// The same for requests that bounced, or waited behind a bounce.
    pub retry: Histogram<u64>,
    /// The same for requests that waited for an id which no actor had.
    pub missing: Histogram<u64>,
    /// Moves, from the freeze until the actor can run again.
    pub migration: Histogram<u64>,
    /// Durable actors' commits, from the first change in one until the store's answer.
    pub commit: Histogram<u64>,
    /// Turns of a shard's loop. Its `max()` is the longest turn.
    pub turn: Histogram<u64>,
    /// Events so far.
    pub counters: Counters,
    /// Sizes now.
    pub tables: Tables,
    /// Depths now.
    pub queues: Queues,
}

impl Stats {
    pub(crate) fn empty() -> Self {
        let [forward, retry, missing, migration, commit, turn] =
            std::array::from_fn(|_| Latency::empty());
        let (counters, tables, queues) = Default::default();
        Self { forward, retry, missing, migration, commit, turn, counters, tables, queues }
    }

    pub(crate) fn add(&mut self, other: &Self) {
        for (sum, part) in [
            (&mut self.forward, &other.forward),
            (&mut self.retry, &other.retry),
            (&mut self.missing, &other.missing),
            (&mut self.migration, &other.migration),
            (&mut self.commit, &other.commit),
            (&mut self.turn, &other.turn),
        ] {
            sum.add(part).expect("all histograms have the same bounds");
        }
        self.counters.add(&other.counters);
        self.tables.add(&other.tables);
        self.queues.add(&other.queues);
    }
}

/// One path's histogram on one shard. It takes no memory until the path is first taken.
#[derive(Default)]
pub struct Latency(Option<Histogram<u64>>);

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
