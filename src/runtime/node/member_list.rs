//! What a node last heard of its cluster, for any thread to read.

use crate::cluster::Member;
use crate::protocol::Time;
use parking_lot::{Condvar, Mutex};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone)]
pub struct MemberList {
    /// The address that other nodes dial.
    pub link: SocketAddr,
    pub bound: SocketAddr,
    heard: Arc<Mutex<Heard>>,
    changed: Arc<Condvar>,
}

#[derive(Default)]
struct Heard {
    members: Vec<Member>,
    lease_ends: Time,
}

impl MemberList {
    pub fn new(link: SocketAddr, bound: SocketAddr) -> Self {
        Self { link, bound, heard: Arc::default(), changed: Arc::default() }
    }

    /// Returns the earlier members.
    pub fn replace(&self, members: Vec<Member>, lease_ends: Time) -> Vec<Member> {
        let earlier = std::mem::replace(&mut *self.heard.lock(), Heard { members, lease_ends });
        self.changed.notify_all();
        earlier.members
    }

    pub fn members(&self) -> Vec<Member> {
        self.heard.lock().members.clone()
    }

    pub fn wait_for_member(&self, node: u32, timeout: Duration) -> Option<Member> {
        let find = |heard: &Heard| heard.members.iter().find(|member| member.node == node).cloned();
        let mut heard = self.heard.lock();
        self.changed.wait_while_for(&mut heard, |heard| find(heard).is_none(), timeout);
        find(&heard)
    }

    pub fn has_lease(&self, now: Time) -> bool {
        now < self.heard.lock().lease_ends
    }
}
