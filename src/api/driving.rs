//! Lets a wait for a simulated engine run that engine, since no other thread does.

use crate::hub::{Clock, current, find};
use crate::id::EngineId;
use std::cell::RefCell;
use std::pin::{Pin, pin};
use std::rc::{Rc, Weak};
use std::task::Waker;

/// Runs simulated engines. An error says why it has given up.
pub trait Drive {
    fn runs(&self, engine: EngineId) -> bool;

    /// Takes steps until `future` has ended.
    fn finish(&self, future: Pin<&mut dyn Future<Output = ()>>) -> Result<(), String>;

    /// Hears that some executor has polled a result, and takes a step unless it was ready.
    fn on_poll(&self, was_ready: bool, waker: &Waker);
}

thread_local! {
    static DRIVERS: RefCell<Vec<Weak<dyn Drive>>> = const { RefCell::new(Vec::new()) };
}

/// It serves this thread for as long as it lives.
pub fn register(driver: Weak<dyn Drive>) {
    DRIVERS.with_borrow_mut(|drivers| {
        drivers.retain(|driver| driver.strong_count() > 0);
        drivers.push(driver);
    });
}

pub fn driver_of(engine: EngineId) -> Option<Rc<dyn Drive>> {
    let search = |drivers: &RefCell<Vec<Weak<dyn Drive>>>| {
        drivers.borrow().iter().filter_map(Weak::upgrade).find(|driver| driver.runs(engine))
    };
    current::any().is_none().then(|| DRIVERS.try_with(search).ok()?)?
}

pub fn is_simulated(engine: EngineId) -> bool {
    find(engine).is_ok_and(|hub| matches!(hub.clock, Clock::Virtual { .. }))
}

#[track_caller]
pub fn block_on<T>(driver: &dyn Drive, future: impl Future<Output = T>) -> T {
    let mut output = None;
    if let Err(cause) = driver.finish(pin!(async { output = Some(future.await) })) {
        panic!("{cause}");
    }
    output.expect("the future has ended")
}
