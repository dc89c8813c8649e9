//! Lets any thread that wakes take the core from this one.
//!
//! Linux lets a running thread finish its time slice, however low its priority, unless the one that wakes
//! has a shorter slice. `storm` in the benchmarks shows the gain. `SCHED_IDLE` would do as much, but a
//! busy host would starve the thread, perhaps within a push to a shard's inbox.

use std::io;

/// Gives the calling thread a slice just above the usual one, and keeps its own wakes from preempting
/// others. Kernels before 6.12 do only the latter.
pub fn lengthen() -> io::Result<()> {
    let mut own = attributes()?;
    if own.sched_policy != libc::SCHED_OTHER as u32 {
        return Ok(());
    }
    own.sched_policy = libc::SCHED_BATCH as u32;
    own.sched_runtime += own.sched_runtime / 16;
    // SAFETY: the kernel reads `own.size` bytes, which it has set to at most the size of `own`.
    checked(unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const own, 0) })
}

fn attributes() -> io::Result<libc::sched_attr> {
    // SAFETY: all its fields are integers.
    let mut own: libc::sched_attr = unsafe { std::mem::zeroed() };
    let size = size_of_val(&own) as libc::c_uint;
    // SAFETY: the kernel writes at most `size` bytes.
    checked(unsafe { libc::syscall(libc::SYS_sched_getattr, 0, &raw mut own, size, 0) })?;
    Ok(own)
}

fn checked(result: libc::c_long) -> io::Result<()> {
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_calling_thread_changes_and_it_keeps_its_priority() {
        let usual = attributes().unwrap();
        let changed = std::thread::spawn(|| lengthen().and_then(|()| attributes()));
        let changed = changed.join().unwrap().unwrap();
        assert_eq!(
            (changed.sched_policy, changed.sched_nice),
            (libc::SCHED_BATCH as u32, usual.sched_nice)
        );
        assert!(changed.sched_runtime > usual.sched_runtime || usual.sched_runtime == 0);
        assert_eq!(attributes().unwrap().sched_policy, usual.sched_policy);
    }
}
