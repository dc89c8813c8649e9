//! The timed part of a run: the pace of requests and mishaps, progress and memory.

use std::io;
use std::time::{Duration, SystemTime};

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};

use super::client::Client;
use super::crowd::{Crowd, TICK};
use super::findings::Findings;
use super::flags::RunFlags;
use super::memory::{self, Resident};
use super::scenario::Mishap;
use super::schedule::Schedule;

const PROGRESS_INTERVAL_NS: u64 = 100_000_000;
/// About how late a sleeping thread wakes.
const WAKE_MARGIN_NS: u64 = 200_000;

pub struct Outcome {
    pub found: Findings,
    pub started: SystemTime,
    /// How long the load lasted: less than asked for only if every connection broke.
    pub seconds: f64,
    pub resident: Option<Resident>,
}

pub fn apply(mut crowd: Crowd<impl Client>, flags: &RunFlags) -> io::Result<Outcome> {
    let length_ns = (flags.seconds() * 1e9).round() as u64;
    let bar = progress_bar(length_ns);
    let (started, start_ns) = (SystemTime::now(), crowd.now_ns());
    let mut schedule = flags.rate.map(|rate| Schedule::new(rate, start_ns, length_ns));
    let mut mishaps =
        flags.scenario.mishaps().map(|(gap, kinds)| Mishaps::new(gap, kinds, length_ns));
    if schedule.is_none() {
        crowd.start_closed_loop();
    }

    let (mut elapsed_ns, mut next_progress_ns, mut early_bytes) = (0, 0, None);
    let mut timeout = Duration::ZERO;
    while elapsed_ns < length_ns && !crowd.is_done() {
        crowd.turn(timeout)?;
        let now_ns = crowd.now_ns();
        elapsed_ns = now_ns - start_ns;
        timeout = match &mut schedule {
            Some(schedule) => keep_schedule(&mut crowd, schedule, now_ns),
            None => TICK,
        };
        if let Some(mishaps) = &mut mishaps {
            mishaps.start_due(&mut crowd, elapsed_ns);
        }
        // By then the buffers have reached their working size.
        if elapsed_ns >= length_ns / 5 {
            early_bytes.get_or_insert_with(memory::resident_bytes);
        }
        if elapsed_ns >= next_progress_ns {
            next_progress_ns = elapsed_ns + PROGRESS_INTERVAL_NS;
            show_progress(&bar, elapsed_ns, crowd.found());
        }
    }

    let resident = early_bytes.flatten().zip(memory::resident_bytes());
    bar.set_message("checking the tallies");
    let mut found = crowd.disperse()?;
    found.counts.unsent = schedule.map_or(0, |schedule| schedule.unsent());
    Ok(Outcome {
        found,
        started,
        seconds: elapsed_ns.min(length_ns) as f64 / 1e9,
        resident: resident.map(|(early_bytes, end_bytes)| Resident { early_bytes, end_bytes }),
    })
}

/// Sends what is due, and returns how long the next turn may wait.
fn keep_schedule(crowd: &mut Crowd<impl Client>, schedule: &mut Schedule, now_ns: u64) -> Duration {
    let caught_up = crowd.send_due(schedule, now_ns);
    // With a backlog, only an event can make room.
    let Some(due_ns) = schedule.next_due_ns().filter(|_| caught_up) else { return TICK };
    // epoll sleeps in whole milliseconds, and sending late would be charged to the server. So the
    // last stretch is polled, giving way to any shard on the same core.
    let millis = (due_ns - now_ns).saturating_sub(WAKE_MARGIN_NS) / 1_000_000;
    if millis == 0 && !crowd.has_work() {
        std::thread::yield_now();
    }
    Duration::from_millis(millis).min(TICK)
}

/// Causes mishaps at a steady pace, each kind in turn.
struct Mishaps {
    gap_ns: u64,
    next_ns: u64,
    kinds: &'static [Mishap],
    started: usize,
}

impl Mishaps {
    fn new(gap: Duration, kinds: &'static [Mishap], length_ns: u64) -> Self {
        let gap_ns = gap.as_nanos() as u64;
        Self { gap_ns, next_ns: gap_ns.min(length_ns / 2), kinds, started: 0 }
    }

    fn start_due(&mut self, crowd: &mut Crowd<impl Client>, elapsed_ns: u64) {
        while self.next_ns <= elapsed_ns {
            self.next_ns += self.gap_ns;
            let next = self.kinds[self.started % self.kinds.len()];
            self.started += usize::from(crowd.start_mishap(next));
        }
    }
}

pub fn progress_bar(length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{elapsed_precise} [{bar:24}] {wide_msg}")
        .expect("the template is constant")
        .progress_chars("=> ");
    ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear)
}

fn show_progress(bar: &ProgressBar, elapsed_ns: u64, found: &Findings) {
    bar.set_position(elapsed_ns);
    bar.set_message(format!(
        "{} messages, {} moves, {} faults",
        HumanCount(found.counts.messages()),
        HumanCount(found.counts.moves),
        HumanCount(found.faults.total()),
    ));
}
