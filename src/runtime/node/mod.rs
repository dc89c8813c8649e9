//! The threads of a cluster's node beside its shards: one keeps the membership, one answers the link
//! port, and the directory's back end has its own.

mod acceptor;
mod backend;
#[cfg(all(test, not(waypost_loom)))]
mod contract;
mod dial;
mod embedded;
#[cfg(feature = "etcd")]
mod etcd;
mod member_list;
mod membership_thread;
mod probe;

pub use member_list::MemberList;
pub use membership_thread::{Node, NodeHandle};

/// The start of a directory's epochs. None grants one every nanosecond, so they stay below any later one's.
fn wall_clock() -> u64 {
    crate::protocol::after(0, std::time::UNIX_EPOCH.elapsed().unwrap_or_default())
}

/// Bytes from the system's random source.
fn random<const N: usize>() -> std::io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)?;
    Ok(bytes)
}
