//! What this process has used.

use rustix::time::{ClockId, clock_gettime};
use std::time::Duration;

/// The CPU time of all threads but this one, in user space and in the kernel.
pub fn cpu_of_other_threads() -> Duration {
    let read = |clock| Duration::try_from(clock_gettime(clock)).expect("it is not negative");
    let own = read(ClockId::ThreadCPUTime);
    read(ClockId::ProcessCPUTime).saturating_sub(own)
}

pub fn resident_bytes() -> f64 {
    let statm = std::fs::read_to_string("/proc/self/statm").expect("this is Linux");
    let pages = statm.split(' ').nth(1).and_then(|pages| pages.parse::<f64>().ok());
    pages.expect("its second field counts resident pages") * rustix::param::page_size() as f64
}
