//! Bad input at the link port and at the start. Each is refused with its cause.

use crate::support::{Fleet, Node, PATIENCE, free_address};
use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};

with_each_directory! {
    a_node_with_another_secret_does_not_start,
}

fn a_node_with_another_secret_does_not_start(fleet: &Fleet) {
    let [first] = fleet.nodes();
    fleet.write_secret("another secret, which is long enough");
    let refusal = fleet.refusal(2);
    assert!(refusal.ends_with("has another secret"), "{refusal}");
    assert!(!first.log().contains("node: 2"));
    assert_eq!(first.login(7).step(), 1);
}

#[test]
fn strangers_on_the_link_port_are_refused_with_a_logged_cause() {
    let fleet = Fleet::embedded();
    let [host] = fleet.nodes();
    let hello = |version: u16| [&b"waypost\0"[..], &version.to_le_bytes(), &[0; 74]].concat();
    for (bytes, cause) in [
        (hello(2), "the peer has another secret"),
        (hello(1), "the peer speaks link protocol version 1,"),
        (hello(999), "the peer speaks link protocol version 999"),
        (b"GET / HTTP/1.1\r\n\r\n".into(), "the peer does not speak Waypost's link protocol"),
        (Vec::new(), "it did not finish the handshake in time"),
    ] {
        let mut stream = TcpStream::connect(host.link).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(&bytes).unwrap();
        let end = stream.read_to_end(&mut Vec::new()).map_err(|error| error.kind());
        assert!(matches!(end, Ok(_) | Err(ErrorKind::ConnectionReset)), "{cause}: {end:?}");
        host.wait_for_log(&format!("refused a connection to the link port: {cause}"));
    }
    let peer = fleet.start(2, &[]);
    Node::introduce(&[&host, &peer]);
    peer.login(7).move_to(1);
}

/// How a node fails with each of these flags. They run together, since each waits for seconds.
fn refusals<const N: usize>(directories: [String; N]) -> [String; N] {
    let fleet = Fleet::embedded();
    let threads = directories.map(|directory| {
        let mut command = fleet.command_without_directory(2, free_address());
        std::thread::spawn(move || Node::refusal(command.arg(directory)))
    });
    threads.map(|thread| thread.join().unwrap())
}

#[test]
fn an_unreachable_host_is_a_clear_error() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (dead, silent) = (free_address(), listener.local_addr().unwrap());
    let [refused, unanswered] = refusals([dead, silent].map(|host| format!("--join={host}")));
    let start = "loadgen: cannot join the cluster: the directory's host at";
    assert!(refused.starts_with(&format!("{start} {dead}: Connection refused")), "{refused}");
    assert_eq!(unanswered, format!("{start} {silent}: no node answers on that port"));
}

#[cfg(feature = "etcd")]
#[test]
fn an_unreachable_etcd_is_a_clear_error() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (dead, silent) = (free_address(), listener.local_addr().unwrap());
    let urls = [format!("http://{dead}"), format!("http://{silent}"), "not a url".into()];
    let lines = refusals(urls.each_ref().map(|url| format!("--etcd={url}")));
    let causes = ["Connection refused", "no answer within", "invalid uri"];
    for ((line, url), cause) in lines.iter().zip(urls).zip(causes) {
        let start = format!("loadgen: cannot join the cluster: etcd at {url}: {cause}");
        assert!(line.starts_with(&start), "{line}");
    }
}

#[cfg(not(feature = "etcd"))]
#[test]
fn etcd_needs_its_feature() {
    let [refusal] = refusals([format!("--etcd=http://{}", free_address())]);
    assert!(refusal.contains("this build lacks the cargo feature `etcd`"), "{refusal}");
}
