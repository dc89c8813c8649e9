//! Every limit and deadline of an engine.

use crate::StartError;
use serde::{Deserialize, Deserializer, Serialize};
use std::ops::RangeInclusive;
use std::time::Duration;

const MIB: usize = 1 << 20;

/// An engine's settings. Start from the default and change fields.
///
/// Past a limit, a request fails with [`Error::Overloaded`](crate::Error::Overloaded), which names
/// the field.
///
/// With serde, a missing key keeps its default and an unknown one is an error. A duration is text
/// such as `"500ms"` or `"1m 30s"`. A size is a number of bytes, or text such as `"4 MiB"`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// Threads that run actors and sessions, 1 to 256. Default: one for each core.
    pub shards: usize,
    /// Pins each shard to a core, if there is one shard for each core of the process's affinity mask
    /// and no CPU quota allows fewer. Default: true.
    pub pin: bool,
    /// With `pin`, also pins fewer shards than that. They take the mask's first cores, as those of any
    /// other process would. Default: false.
    pub force_pin: bool,
    /// How long an idle shard polls before it parks. Ignored while the process has more shards than cores.
    /// One that awaits a lone commit polls up to 20 times as long, if the last was that quick. Default: 50 µs.
    #[serde(with = "humantime_serde")]
    pub spin: Duration,
    /// How long a shard runs actors before it looks at its sockets again. Default: 500 µs.
    #[serde(with = "humantime_serde")]
    pub turn: Duration,
    /// How long a shard's loop may stand still before the watchdog reports it as blocked, at least
    /// 10 ms. Default: 1 s.
    #[serde(with = "humantime_serde")]
    pub blocked_after: Duration,
    /// Moves activated actors from this node's busy shards to its idle ones, and to nodes that have
    /// less. Default: true.
    pub rebalance: bool,

    /// Messages that one shard may have sent to one actor and not yet seen handled, 1 to 65,536.
    /// Past it `try_send` refuses, `send` waits and a gate stops reading. Default: 1,024.
    pub window: u32,
    /// The same window in bytes. A message larger than `window_bytes / window` counts as several.
    /// Default: 4 MiB.
    #[serde(deserialize_with = "size")]
    pub window_bytes: usize,
    /// The hard limit behind the window, for calls, broadcasts and sends that nobody awaits, in
    /// the same unit as `window`. Default: 65,536.
    pub backlog: u32,
    /// Packets waiting for a full link, past which the actors that feed it pause. Default: 4,096.
    pub link_backlog: usize,
    /// Requests from outside threads that wait for one shard. Default: 262,144.
    pub inbox: usize,

    /// The default deadline of a call, a lock or a blocking job. Default: 30 s.
    #[serde(with = "humantime_serde")]
    pub call_timeout: Duration,
    /// How long a handler waits for a call between searches for a cycle. Default: 100 ms.
    #[serde(with = "humantime_serde")]
    pub cycle_check: Duration,
    /// How long a move may wait for the actor's own messages to arrive, and how long its transfer to
    /// another node may make no progress. Default: 1 s.
    #[serde(with = "humantime_serde")]
    pub move_timeout: Duration,
    /// Further lookups of a missing id before `NotFound`, at most 30. Default: 5.
    pub retries: u32,
    /// The wait before the first of those lookups. Each later one doubles it. Default: 20 ms.
    #[serde(with = "humantime_serde")]
    pub retry_backoff: Duration,
    /// How long a shard remembers the address of an actor that it no longer writes to.
    /// Default: 60 s.
    #[serde(with = "humantime_serde")]
    pub sender_idle: Duration,
    /// A hard limit on a shutdown, apart from its drain. Default: none, which is [`Duration::MAX`].
    /// A shutdown then goes on while work completes, and gives up after 5 s without progress, or after
    /// `call_timeout` if a hook, a blocking job or a handler may yet end by itself.
    #[serde(with = "humantime_serde", skip_serializing_if = "is_unlimited")]
    pub shutdown_timeout: Duration,

    /// Actors whose ids have one shard as their home. Default: 16,777,216.
    pub max_actors: usize,
    /// Actors that one shard is writing to, of which those on the shard itself seldom count. Default: 33,554,432.
    pub max_senders: usize,
    /// Open calls on one shard. It never refuses those of a `stopped` hook. Default: 1,048,576.
    pub max_calls: usize,
    /// Timers, watches and groups of one actor, each; also groups of one session.
    /// Default: 1,048,576.
    pub max_per_actor: usize,
    /// Outputs of durable actors that wait for a commit on one shard. Past it, each that has any takes no
    /// message until its commit, as does one that has a `window` of its own. Default: 262,144.
    pub max_held_outputs: usize,
    /// Threads for blocking jobs. Default: 64.
    pub blocking_threads: usize,
    /// Blocking jobs that wait for a thread. It never refuses those of an actor that is stopping.
    /// Default: 65,536.
    pub blocking_queue: usize,

    /// Sessions on one shard, those that wait for a resume included. Default: 262,144.
    pub max_sessions: usize,
    /// Sessions on one shard that have not logged in yet. Default: 65,536.
    pub max_anonymous_sessions: usize,
    /// The buffers of those sessions together. Past it the largest are closed. Default: 64 MiB.
    #[serde(deserialize_with = "size")]
    pub max_anonymous_bytes: usize,
    /// The buffers of all sessions on one shard. Past it the largest are closed. Default: 512 MiB.
    #[serde(deserialize_with = "size")]
    pub max_buffer_bytes: usize,
    /// The size of a client's frame with its header. Default: 1 MiB + 12.
    #[serde(deserialize_with = "size")]
    pub max_frame_bytes: usize,
    /// Frames that one session may bring in before the others have their turn. Default: 16.
    pub frames_per_turn: u32,
    /// Frames that the gate takes from one session in a second. The rest wait, and a session that
    /// has too many for 10 seconds on end is closed. Default: no limit.
    pub max_frames_per_second: Option<u32>,
    /// Unsent output past which the gate stops reading a session. Default: 256 KiB.
    #[serde(deserialize_with = "size")]
    pub output_pause_bytes: usize,
    /// Unsent output past which the gate closes a session. Default: 32 MiB.
    #[serde(deserialize_with = "size")]
    pub max_output_bytes: usize,
    /// The latest output that a resumable session holds for sending again. Default: 4 MiB.
    #[serde(deserialize_with = "size")]
    pub max_resume_bytes: usize,
    /// How long a new connection has for its PROXY header, TLS handshake and WebSocket upgrade together.
    /// Default: 10 s.
    #[serde(with = "humantime_serde")]
    pub handshake_timeout: Duration,
    /// How long a WebSocket may be silent in one direction before the gate pings it, so that proxies
    /// keep the connection. Default: 20 s.
    #[serde(with = "humantime_serde")]
    pub ping_interval: Duration,
    /// How long a new session has to log in, at a gate that has a login. Default: 60 s.
    #[serde(with = "humantime_serde")]
    pub login_timeout: Duration,
    /// How long a client has to finish a frame that it has begun. Default: 60 s.
    #[serde(with = "humantime_serde")]
    pub frame_timeout: Duration,
    /// How long a client may take none of the output that waits for it. Default: 60 s.
    #[serde(with = "humantime_serde")]
    pub output_timeout: Duration,
    /// How long a session may pass no byte in either direction. Default: 2 h, since some clients
    /// never ping.
    #[serde(with = "humantime_serde")]
    pub session_idle_timeout: Duration,
    /// How long a resumable session waits for its client to return. Default: 30 s.
    #[serde(with = "humantime_serde")]
    pub resume_timeout: Duration,
    /// The least time that a closing session has to take its last frames. Much output gives it longer. Default: 500 ms.
    #[serde(with = "humantime_serde")]
    pub linger: Duration,

    /// In a cluster: how long after its last renewal a node counts as dead, 100 ms to 1 hour. Give
    /// every node the same. Default: 5 s.
    #[serde(with = "humantime_serde")]
    pub lease: Duration,
    /// In a cluster: a hard limit on moving the actors away at a shutdown. Default: none, which is
    /// [`Duration::MAX`]. A drain then goes on while actors leave, and gives up after 30 s without
    /// progress.
    #[serde(with = "humantime_serde", skip_serializing_if = "is_unlimited")]
    pub drain_timeout: Duration,
    /// In a cluster: the largest encoded message, or moved actor with its mailbox. Give every node
    /// the same. Default: 64 MiB.
    #[serde(deserialize_with = "size")]
    pub max_transfer_bytes: usize,
}

impl Default for Config {
    fn default() -> Self {
        // Reads the cgroup's files, so once is enough.
        static CORES: std::sync::LazyLock<usize> = std::sync::LazyLock::new(|| {
            std::thread::available_parallelism().map_or(1, usize::from)
        });
        Self {
            shards: (*CORES).min(Self::MAX_SHARDS),
            pin: true,
            force_pin: false,
            spin: Duration::from_micros(50),
            turn: Duration::from_micros(500),
            blocked_after: Duration::from_secs(1),
            rebalance: true,
            window: 1024,
            window_bytes: 4 * MIB,
            backlog: 1 << 16,
            link_backlog: 4096,
            inbox: 1 << 18,
            call_timeout: Duration::from_secs(30),
            cycle_check: Duration::from_millis(100),
            move_timeout: Duration::from_secs(1),
            retries: 5,
            retry_backoff: Duration::from_millis(20),
            sender_idle: Duration::from_secs(60),
            shutdown_timeout: Duration::MAX,
            max_actors: 1 << 24,
            max_senders: 1 << 25,
            max_calls: 1 << 20,
            max_per_actor: 1 << 20,
            max_held_outputs: 1 << 18,
            blocking_threads: 64,
            blocking_queue: 1 << 16,
            max_sessions: 1 << 18,
            max_anonymous_sessions: 1 << 16,
            max_anonymous_bytes: 64 * MIB,
            max_buffer_bytes: 512 * MIB,
            max_frame_bytes: MIB + 12,
            frames_per_turn: 16,
            max_frames_per_second: None,
            output_pause_bytes: 256 << 10,
            max_output_bytes: 32 * MIB,
            max_resume_bytes: 4 * MIB,
            handshake_timeout: Duration::from_secs(10),
            ping_interval: Duration::from_secs(20),
            login_timeout: Duration::from_secs(60),
            frame_timeout: Duration::from_secs(60),
            output_timeout: Duration::from_secs(60),
            session_idle_timeout: Duration::from_secs(2 * 3600),
            resume_timeout: Duration::from_secs(30),
            linger: Duration::from_millis(500),
            lease: Duration::from_secs(5),
            drain_timeout: Duration::MAX,
            max_transfer_bytes: 64 * MIB,
        }
    }
}

impl Config {
    const MAX_SHARDS: usize = 256;

    /// Names the first setting that is impossible. Starting an engine checks this too.
    pub fn validate(&self) -> Result<(), StartError> {
        const HUGE: usize = 1 << 30;
        const HOUR: Duration = Duration::from_secs(3600);
        const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
        let positive = || Duration::from_micros(1)..=YEAR;
        within("shards", self.shards, 1..=Self::MAX_SHARDS)?;
        within("spin", self.spin, Duration::ZERO..=YEAR)?;
        within("turn", self.turn, positive())?;
        within("blocked_after", self.blocked_after, Duration::from_millis(10)..=YEAR)?;
        within("window", self.window, 1..=1 << 16)?;
        within("window_bytes", self.window_bytes, self.window as usize..=HUGE)?;
        within("backlog", self.backlog, self.window..=1 << 28)?;
        within("link_backlog", self.link_backlog, 1..=HUGE)?;
        within("inbox", self.inbox, 2..=HUGE)?;
        within("call_timeout", self.call_timeout, positive())?;
        within("cycle_check", self.cycle_check, positive())?;
        within("move_timeout", self.move_timeout, positive())?;
        within("retries", self.retries, 0..=30)?;
        within("retry_backoff", self.retry_backoff, positive())?;
        within("sender_idle", self.sender_idle, positive())?;
        within("shutdown_timeout", limit(self.shutdown_timeout).unwrap_or(YEAR), positive())?;
        within("max_actors", self.max_actors, 1..=HUGE)?;
        within("max_senders", self.max_senders, 1..=HUGE)?;
        within("max_calls", self.max_calls, 1..=HUGE)?;
        within("max_per_actor", self.max_per_actor, 1..=HUGE)?;
        within("max_held_outputs", self.max_held_outputs, 1..=HUGE)?;
        within("blocking_threads", self.blocking_threads, 1..=4096)?;
        within("blocking_queue", self.blocking_queue, 1..=HUGE)?;
        within("max_sessions", self.max_sessions, 1..=HUGE)?;
        within("max_anonymous_sessions", self.max_anonymous_sessions, 1..=HUGE)?;
        within("max_anonymous_bytes", self.max_anonymous_bytes, 1..=usize::MAX)?;
        within("max_buffer_bytes", self.max_buffer_bytes, 1..=usize::MAX)?;
        within("max_frame_bytes", self.max_frame_bytes, 1..=HUGE)?;
        within("frames_per_turn", self.frames_per_turn, 1..=u32::MAX)?;
        within("max_frames_per_second", self.max_frames_per_second.unwrap_or(1), 1..=u32::MAX)?;
        within("max_output_bytes", self.max_output_bytes, 1..=HUGE)?;
        within("output_pause_bytes", self.output_pause_bytes, 1..=self.max_output_bytes)?;
        within("max_resume_bytes", self.max_resume_bytes, 1..=HUGE)?;
        within("handshake_timeout", self.handshake_timeout, positive())?;
        within("ping_interval", self.ping_interval, Duration::from_millis(1)..=YEAR)?;
        within("login_timeout", self.login_timeout, positive())?;
        within("frame_timeout", self.frame_timeout, positive())?;
        within("output_timeout", self.output_timeout, positive())?;
        within("session_idle_timeout", self.session_idle_timeout, positive())?;
        within("resume_timeout", self.resume_timeout, positive())?;
        within("linger", self.linger, positive())?;
        within("lease", self.lease, Duration::from_millis(100)..=HOUR)?;
        let drain_timeout = limit(self.drain_timeout).unwrap_or_default();
        within("drain_timeout", drain_timeout, Duration::ZERO..=24 * HOUR)?;
        within("max_transfer_bytes", self.max_transfer_bytes, 128 << 10..=HUGE)
    }

    /// The bytes that count as one message of a window.
    pub(crate) fn window_unit(&self) -> usize {
        self.window_bytes / self.window as usize
    }
}

fn is_unlimited(timeout: &Duration) -> bool {
    *timeout == Duration::MAX
}

/// The timeout, if the user has set one.
pub(crate) fn limit(timeout: Duration) -> Option<Duration> {
    (!is_unlimited(&timeout)).then_some(timeout)
}

fn size<'de, D: Deserializer<'de>>(input: D) -> Result<usize, D::Error> {
    bytesize::ByteSize::deserialize(input)?.as_u64().try_into().map_err(serde::de::Error::custom)
}

pub(crate) fn within<T: PartialOrd + std::fmt::Debug>(
    key: &'static str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<(), StartError> {
    if range.contains(&value) {
        return Ok(());
    }
    let reason = format!("{value:?} is not between {:?} and {:?}", range.start(), range.end());
    Err(StartError::Setting { key, reason })
}
