//! The peers whose actors and addresses cannot leave their thread.

mod stakker;
mod tokio_local;

use kit::tokens::Token;
use kit::{Entry, Pace, Reading, Trial, cores};
use std::sync::mpsc;

/// Each method runs the actors until it has its result.
trait System: 'static {
    const NAME: &str;

    fn start(actors: u32) -> Self;
    /// Until all have retired.
    fn pass(&mut self, tokens: Vec<Token>);
    fn census(&mut self) -> u64;
    /// Sends each batch to the first actor, and gives its count.
    fn stream(&mut self, pace: &mut Pace) -> u32;
    /// Calls the first actor with each number, and gives its count.
    fn call(&mut self, pace: &mut Pace) -> u32;
}

pub fn entries() -> Vec<Entry> {
    let tree = Entry::new("tree", "stakker", "pinned", |trial| {
        cores::pin(0);
        kit::tree::measure(trial, stakker::tree)
    });
    let systems = [of::<stakker::Posts>(), of::<tokio_local::Posts>()];
    systems.into_iter().flatten().chain([tree]).collect()
}

fn of<S: System>() -> Vec<Entry> {
    let receiver = || {
        cores::pin(0);
        S::start(1)
    };
    let mut entries = vec![
        Entry::new("tokens", S::NAME, "pinned", tokens::<S>),
        Entry::new("actors", S::NAME, "pinned", tokens::<S>).up_to(1_000_000),
        Entry::new("call", S::NAME, "pinned", move |trial| {
            let (mut system, mut pace) = (receiver(), Pace::new(*trial, Pace::CALLS));
            let seen = system.call(&mut pace);
            pace.nanos_each(seen)
        }),
    ];
    entries.extend(crate::BURSTS_ON_ONE_THREAD.map(|burst| {
        Entry::new("send", S::NAME, format!("pinned, bursts of {burst}"), move |trial| {
            let (mut system, mut pace) = (receiver(), Pace::new(*trial, burst));
            let seen = system.stream(&mut pace);
            pace.per_second(seen)
        })
    }));
    entries
}

fn tokens<S: System>(trial: &Trial) -> Reading {
    // Without tokens, a job is a census.
    let ((jobs, inbox), (counts, counted)) = (mpsc::channel(), mpsc::channel());
    let actors = trial.size as u32;
    std::thread::spawn(move || {
        cores::pin(0);
        let mut system = S::start(actors);
        for job in inbox {
            match job {
                Some(tokens) => system.pass(tokens),
                None => counts.send(system.census()).unwrap(),
            }
        }
        // Stopping its actors would only cost time.
        std::mem::forget(system);
    });
    let census = || jobs.send(None).map(|()| counted.recv().unwrap()).unwrap();
    kit::tokens::measure(trial, |tokens| jobs.send(Some(tokens)).unwrap(), census)
}
