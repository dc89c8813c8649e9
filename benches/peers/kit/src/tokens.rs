//! The actor of every workload within one process, and the game of passing tokens.

use crate::{Reading, Trial};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

pub const TOKENS: u32 = 1000;
/// A token stays among the ids from one multiple of this.
pub const GROUP: u32 = 1 << 24;

static OVER: AtomicBool = AtomicBool::new(false);
static RETIRED: Mutex<Vec<(Token, Instant)>> = Mutex::new(Vec::new());
static RETIREMENT: Condvar = Condvar::new();

/// An actor's state: 8 bytes.
pub struct Station {
    pub id: u32,
    /// Tokens and steps so far.
    pub seen: u32,
}

impl Station {
    pub fn new(id: u32) -> Self {
        Self { id, seen: 0 }
    }

    /// Gives the token with its next target, unless the game is over.
    #[inline]
    pub fn pass(&mut self, token: Token) -> Option<Token> {
        assert!(token.to == self.id, "a token reached the wrong actor");
        self.seen = self.seen.wrapping_add(1);
        if OVER.load(Relaxed) {
            token.retire();
            return None;
        }
        Some(token.hop())
    }

    /// Takes the next number of a stream, and gives the count.
    #[inline]
    pub fn step(&mut self, number: u64) -> u32 {
        assert!(number as u32 == self.seen, "a message was lost, repeated or reordered");
        self.seen = self.seen.wrapping_add(1);
        self.seen
    }
}

pub struct Token {
    pub to: u32,
    among: u32,
    number: u32,
    hops: u32,
}

impl Token {
    /// For a library whose messages must be `Clone` and serialisable.
    #[inline]
    pub fn into_parts(self) -> [u32; 4] {
        [self.to, self.among, self.number, self.hops]
    }

    #[inline]
    pub fn from_parts([to, among, number, hops]: [u32; 4]) -> Self {
        Self { to, among, number, hops }
    }

    #[inline]
    fn hop(self) -> Self {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        let mixed = (u64::from(self.number) << 32 | u64::from(self.hops)).wrapping_mul(ODD);
        let random = (mixed ^ mixed >> 32).wrapping_mul(ODD) >> 32;
        let to = self.to / GROUP * GROUP + ((random * u64::from(self.among)) >> 32) as u32;
        Self { to, hops: self.hops + 1, ..self }
    }

    #[cold]
    fn retire(self) {
        RETIRED.lock().unwrap().push((self, Instant::now()));
        RETIREMENT.notify_one();
    }
}

/// A process has one game at a time.
pub struct Game {
    numbers: Vec<u32>,
    began: Instant,
}

impl Game {
    pub fn begin() -> Self {
        OVER.store(false, Relaxed);
        Self { numbers: Vec::new(), began: Instant::now() }
    }

    /// Tokens for the `among` actors from `group * GROUP` on.
    pub fn deal(&mut self, tokens: u32, group: u32, among: u32) -> Vec<Token> {
        // No token repeats the path of one from the warm-up, which the caches would remember.
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let first = NEXT.fetch_add(tokens, Relaxed);
        self.numbers.extend(first..first + tokens);
        let token = |number| Token { to: group * GROUP, among, number, hops: 0 }.hop();
        (first..first + tokens).map(token).collect()
    }

    /// Waits for each token to come back once. Gives their hops, and the time until the last.
    pub fn end(self) -> (u64, Duration) {
        OVER.store(true, Relaxed);
        let some_are_out = |retired: &mut Vec<_>| retired.len() < self.numbers.len();
        let (mut retired, _) = RETIREMENT
            .wait_timeout_while(RETIRED.lock().unwrap(), Duration::from_secs(10), some_are_out)
            .unwrap();
        let mut retired = std::mem::take(&mut *retired);
        let last = retired.last().map_or(self.began, |&(_, at)| at);
        retired.sort_by_key(|(token, _)| token.number);
        let numbers = retired.iter().map(|(token, _)| token.number);
        assert!(numbers.eq(self.numbers), "a token was lost or repeated");
        (retired.iter().map(|(token, _)| u64::from(token.hops)).sum(), last - self.began)
    }
}

/// Hops a second among [`Trial::size`] actors. `census` asks them all, and adds up what they saw.
pub fn measure(trial: &Trial, launch: impl Fn(Vec<Token>), census: impl Fn() -> u64) -> Reading {
    // This also leaves no actor that is yet to start, or to be looked up for the first time.
    assert_eq!(census(), 0);
    let [(warm_up, _), (hops, elapsed)] = [trial.warm_up(), trial.duration].map(|duration| {
        let mut game = Game::begin();
        launch(game.deal(TOKENS, 0, trial.size as u32));
        std::thread::sleep(duration);
        game.end()
    });
    assert_eq!(census(), warm_up + hops, "the actors' count is not the tokens'");
    let rate = hops as f64 / elapsed.as_secs_f64();
    Reading::new(rate).and("each_ns", 1e9 / rate)
}
