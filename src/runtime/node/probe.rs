//! A new node waits until the other members have heard of it, so that they can use it as soon as its
//! start has returned. The directory's news reaches each of them in its own time.

use super::MemberList;
use super::dial::dial;
use crate::cluster::Member;
use crate::driver::HANDSHAKE_TIMEOUT;
use crate::protocol::link::handshake::{Credentials, Purpose};
use crate::runtime::owned_thread::spawn;
use crossbeam::channel::bounded;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

/// A member that is paused or out of reach holds up a start for no longer.
pub const PATIENCE: Duration = Duration::from_millis(500);
const RETRY: Duration = Duration::from_millis(2);

/// Tells `node` which incarnation of it is known here, or 0.
pub fn answer_probe(members: &MemberList, node: u32, mut stream: TcpStream) {
    let known = members.members().into_iter().find(|member| member.node == node);
    stream.write_all(&known.map_or(0, |member| member.incarnation).to_le_bytes()).ok();
}

pub fn wait_until_known(members: &MemberList, own: &Credentials, patience: Duration) {
    let (this, others): (Vec<_>, Vec<_>) =
        members.members().into_iter().partition(|member| member.node == own.node);
    let Some(&Member { incarnation, .. }) = this.first() else { return };
    let (deadline, (running, ended)) = (Instant::now() + patience, bounded::<()>(0));
    for member in others {
        let (own, running) = (own.clone(), running.clone());
        let address = member.name.unwrap_or_else(|| member.link.to_string());
        let wait = move || {
            let _running = running;
            while Instant::now() < deadline
                && probe(&address, &own).is_ok_and(|known| known < incarnation)
            {
                std::thread::sleep(RETRY);
            }
        };
        spawn("probe", wait).ok();
    }
    drop(running);
    ended.recv_deadline(deadline).ok();
}

fn probe(address: &str, own: &Credentials) -> io::Result<u64> {
    let (mut stream, mut known) = (dial(address, own, Purpose::Probe)?.0, [0; 8]);
    stream.set_read_timeout(Some(HANDSHAKE_TIMEOUT))?;
    stream.read_exact(&mut known).map(|()| u64::from_le_bytes(known))
}

#[cfg(all(test, not(waypost_loom)))]
mod tests {
    use super::*;
    use crate::runtime::node::acceptor::Acceptor;

    #[test]
    fn a_start_waits_until_a_member_knows_its_incarnation_and_not_for_one_that_is_gone() {
        let bind = || mio::net::TcpListener::bind(([127, 0, 0, 1], 0).into()).unwrap();
        let (port, closed) = (bind(), bind().local_addr().unwrap());
        let link = port.local_addr().unwrap();
        let member = |node, incarnation, link| Member {
            node,
            incarnation,
            link,
            name: None,
            shards: 1,
            hosts_actors: true,
        };
        let credentials = |node| Credentials::new(b"secret", (node, node), true);
        let [own, theirs] = [(); 2].map(|()| MemberList::new(link, link));
        own.replace(vec![member(1, 1, link), member(2, 2, closed), member(3, 3, closed)], 0);

        // It hears of the node's earlier incarnations first.
        let (mut heard, seen) = (0, theirs.clone());
        let answer = move |_, stream| {
            heard += 1;
            theirs.replace(vec![member(3, heard, closed)], 0);
            answer_probe(&theirs, 3, stream);
        };
        let _acceptor = Acceptor::start(port, credentials(1), answer).unwrap();
        wait_until_known(&own, &credentials(3), Duration::from_secs(600));
        assert_eq!(seen.members()[0].incarnation, 3);
    }
}
