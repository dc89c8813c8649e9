//! The suite's way into etcd, and the cases that only etcd has.

use super::client::{Client, LONG_LEASE, PATIENCE, actor, info, join, owner, swap};
use super::etcd_server::EtcdServer;
use super::loopback::free_address;
use super::{Pair, SECRET};
use crate::cluster::EtcdOptions;
use crate::protocol::{Entry, Request, Response, Ticket, View};
use crate::runtime::node::backend::Report;
use crate::runtime::node::etcd::{Etcd, EtcdSettings};
use std::net::TcpListener;

use std::time::Duration;

fn settings(server: &EtcdServer, prefix: &str) -> EtcdSettings {
    EtcdSettings::new(&[server.url()], prefix, SECRET, &EtcdOptions::default(), PATIENCE).unwrap()
}

fn start(settings: EtcdSettings) -> Client {
    Client::new(|reporter| Etcd::start(settings, reporter).unwrap())
}

fn connect(server: &EtcdServer, prefix: &str) -> Client {
    start(settings(server, prefix))
}

pub fn pair() -> Pair {
    let server = EtcdServer::start();
    let (first, second) = (connect(&server, "/test/"), connect(&server, "/test/"));
    Pair { first, second, _server: Box::new(server) }
}

fn trouble(client: &Client) -> String {
    client.wait_for(|report| match report {
        Report::Trouble(cause) => Some(cause),
        _ => None,
    })
}

fn put(server: &EtcdServer, key: &str, value: &str) {
    put_often(server, key, value, 1);
}

fn put_often(server: &EtcdServer, key: &str, value: &str, times: usize) {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let mut client = etcd_client::Client::connect([server.url()], None).await.unwrap();
        for _ in 0..times {
            client.put(key, value, None).await.unwrap();
        }
    });
}

fn has_key(server: &EtcdServer, key: &str) -> bool {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let mut client = etcd_client::Client::connect([server.url()], None).await.unwrap();
        client.get(key, None).await.unwrap().count() > 0
    })
}

#[test]
fn prefixes_keep_clusters_apart() {
    let server = EtcdServer::start();
    let (red, blue) = (connect(&server, "/red/"), connect(&server, "/blue/"));
    red.take(red.join(1, 1), 7, 0);
    assert_eq!((blue.join(1, 2).member, blue.read(7)), (1, None));
}

#[test]
fn the_period_is_what_etcd_granted() {
    let server = EtcdServer::start();
    let response = connect(&server, "/").ask(join(1, 1, Duration::from_millis(100)));
    let Response::Joined { period, .. } = response else { panic!("{response:?}") };
    assert_eq!(period, Duration::from_secs(2), "etcd's minimum");
}

#[test]
fn a_newer_record_is_refused_by_name() {
    let server = EtcdServer::start();
    let client = connect(&server, "/");
    let ticket = client.join(1, 1);
    let refusal = |key| {
        let cause = "has record format 3, and this build reads formats 1 to 2";
        format!("etcd at {}: the key {key} {cause}", server.url())
    };
    let assert_unsure = |request| {
        let asker = client.send(&request);
        let mut answers = std::iter::from_fn(|| client.answers.recv_timeout(PATIENCE).ok());
        assert_eq!(answers.find(|answer| answer.0 == asker), Some((asker, Response::Unsure)));
    };
    put(&server, "/ids/7", r#"{"format":3}"#);
    assert_unsure(Request::Read(ticket, actor(7)));
    assert_eq!(trouble(&client), refusal("/ids/7"));
    assert_eq!(client.ask(Request::Renew(ticket)), Response::Renewed);
    put(&server, "/roll/granted", r#"{"format":3}"#);
    assert_eq!(trouble(&client), refusal("/roll/granted"));
    assert_unsure(join(2, 2, LONG_LEASE));
}

#[test]
fn a_restart_loses_nothing_and_changes_in_a_compacted_gap_are_seen() {
    let mut server = EtcdServer::start();
    let (watcher, other) = (connect(&server, "/"), connect(&server, "/"));
    let (stays, leaves) = (watcher.join(1, 1), other.join(2, 2));
    let kept = watcher.take(stays, 7, 0);
    watcher.wait_for_view(|view| view.members.len() == 2);

    // Held as it reports the outage, the watcher cannot reconnect before the history is gone.
    let hold = watcher.hold.lock();
    server.restart();
    other.ask(Request::Leave(leaves));
    let joins = other.join(3, 3);
    server.compact();
    drop(hold);

    let view = watcher.wait_for_view(|view| view.has_ended(leaves.member));
    assert!(view.members.keys().eq([&stays.member, &joins.member]));
    assert_eq!(watcher.ask(Request::Renew(stays)), Response::Renewed);
    assert_eq!(watcher.read(7), Some(kept));
    other.ask(Request::Leave(joins));
    watcher.wait_for_view(|view| view.has_ended(joins.member));
}

#[test]
fn a_watch_that_etcd_cancels_for_falling_behind_a_compaction_is_opened_again() {
    let server = EtcdServer::start();
    let (watcher, other) = (connect(&server, "/"), connect(&server, "/"));
    let (stays, leaves) = (watcher.join(1, 1), other.join(2, 2));
    watcher.wait_for_view(|view| view.members.len() == 2);
    drop(other);

    // More than the stream's window and etcd's queue of 128 hold, while the watcher reads nothing.
    let hold = watcher.hold.lock();
    put_often(&server, "/roll/filler", &"x".repeat(64 << 10), 256);
    put(&server, "/roll/filler", "");
    connect(&server, "/").ask(Request::Leave(leaves));
    server.compact();
    drop(hold);

    let cause = trouble(&watcher);
    assert!(cause.ends_with("the members ended: it fell behind a compaction"), "{cause}");
    watcher.wait_for_view(|view| view.has_ended(leaves.member));
    assert_eq!(watcher.ask(Request::Renew(stays)), Response::Renewed);
    let joins = connect(&server, "/").join(3, 3);
    watcher.wait_for_view(|view| view.members.contains_key(&joins.member));
}

#[test]
fn dead_and_silent_endpoints_are_named_and_passed_over() {
    let (server, silent) = (EtcdServer::start(), TcpListener::bind("127.0.0.1:0").unwrap());
    let [dead, silent] =
        [free_address(), silent.local_addr().unwrap()].map(|a| format!("http://{a}"));
    let (endpoints, patience) =
        ([dead.clone(), silent.clone(), server.url()], Duration::from_secs(2));
    let client = start(
        EtcdSettings::new(&endpoints, "/", SECRET, &EtcdOptions::default(), patience).unwrap(),
    );
    let refused = trouble(&client);
    assert!(refused.starts_with(&format!("etcd at {dead}: Connection refused")), "{refused}");
    assert_eq!(trouble(&client), format!("etcd at {silent}: no answer within 2.0s"));
    assert_eq!(client.join(1, 1).member, 1);
}

#[test]
fn no_endpoint_is_an_error() {
    let refusal =
        EtcdSettings::new(&[], "/", SECRET, &EtcdOptions::default(), PATIENCE).err().unwrap();
    assert_eq!(refusal.to_string(), "the list of etcd endpoints is empty");
}

#[test]
fn a_prefix_of_the_released_format_opens_once_its_nodes_have_stopped() {
    let server = EtcdServer::start();
    put(&server, "/roll/granted", r#"{"format":1,"member":41}"#);
    let client = connect(&server, "/");
    let ticket = client.join(1, 1);
    assert_eq!(ticket.member, 42);
    assert!(client.take(ticket, 7, 0).epoch > 1 << 60, "above any revision");
}

/// Asks to return until the answer is final, and presents the entry meanwhile.
fn come_back(client: &Client, old: Ticket, view: &View, entry: Entry) -> Response {
    let Response::Restarted(base) = client.ask(Request::Renew(old)) else {
        panic!("the restore went unnoticed")
    };
    let ticket = Ticket { base, ..old };
    let back = Request::Return { ticket, period: LONG_LEASE, view: view.clone() };
    assert_eq!(client.ask(back.clone()), Response::Later);
    for shard in 0..info(1).shards {
        assert_eq!(
            client.ask(Request::Present {
                ticket,
                shard,
                entries: vec![(actor(7), entry)],
                last: true
            }),
            Response::Renewed
        );
    }
    client.ticket.set(ticket);
    until(|| Some(client.ask(back.clone())).filter(|answer| *answer != Response::Later))
}

fn until<T>(look: impl Fn() -> Option<T>) -> T {
    let mut looks = (0..PATIENCE.as_millis() / 20).filter_map(|_| {
        look().or_else(|| {
            std::thread::sleep(Duration::from_millis(20));
            None
        })
    });
    looks.next().expect("it never came about")
}

#[test]
fn a_member_rebuilds_an_etcd_that_was_wiped_or_restored_and_epochs_go_on_rising() {
    for is_wiped in [true, false] {
        let mut server = EtcdServer::start();
        let client = connect(&server, "/");
        let Response::Joined { member, view, .. } = client.ask(join(1, 1, Duration::from_secs(5)))
        else {
            panic!("refused")
        };
        let ticket = Ticket::new(member, 1, &view);
        let released = client.take(ticket, 8, 0);
        let copy = (!is_wiped).then(|| server.copy_data());
        client.ask(swap(ticket, 8, released.epoch, None));
        let entry = client.take(ticket, 7, 0);
        server.restore(copy);

        let Response::Joined { view: new, .. } = come_back(&client, ticket, &view, entry) else {
            panic!("refused")
        };
        assert_eq!((new.cluster, new.members), (view.cluster, view.members));
        assert_eq!((client.read(7), client.read(8)), (Some(entry), None));
        assert!(client.take(client.ticket.get(), 9, 0).epoch > entry.epoch);
    }
}

#[test]
fn nobody_goes_on_after_a_restore_while_a_refused_member_counts_on_its_ids() {
    const PERIOD: Duration = Duration::from_secs(5);
    let mut server = EtcdServer::start();
    let [stale, fresh] = [(); 2].map(|()| connect(&server, "/"));
    let enter = |client: &Client, node: u32| match client.ask(join(node, node.into(), PERIOD)) {
        Response::Joined { member, view, .. } => (Ticket::new(member, node.into(), &view), view),
        refusal => panic!("{refusal:?}"),
    };
    let (stale_ticket, stale_view) = enter(&stale, 1);
    stale.ask(Request::Leave(stale_ticket));
    let (fresh_ticket, fresh_view) = enter(&fresh, 2);
    server.restore(None);

    let Response::Restarted(base) = fresh.ask(Request::Renew(fresh_ticket)) else {
        panic!("the restore went unnoticed")
    };
    let present = |client: &Client, old: Ticket, view: View| {
        let ticket = Ticket { base, ..old };
        let back = Request::Return { ticket, period: LONG_LEASE, view };
        assert_eq!(client.ask(back.clone()), Response::Later);
        for shard in 0..info(1).shards {
            client.ask(Request::Present { ticket, shard, entries: Vec::new(), last: true });
        }
        (ticket, back)
    };
    let (stale_ticket, stale_back) = present(&stale, stale_ticket, stale_view);
    let (_, fresh_back) = present(&fresh, fresh_ticket, fresh_view);
    until(|| (!has_key(&server, "/roll/rebuild/wait")).then_some(()));

    // Also once it has been refused, since it may not have heard that.
    for _ in 0..2 {
        assert_eq!(fresh.ask(fresh_back.clone()), Response::Later);
        assert_eq!(fresh.ask(join(3, 3, PERIOD)), Response::Later);
        assert_eq!(stale.ask(stale_back.clone()), Response::Ended);
    }
    stale.ask(Request::Leave(stale_ticket));
    let Response::Joined { view, .. } = fresh.ask(fresh_back) else { panic!("refused") };
    assert!(view.members.keys().eq([&fresh_ticket.member]));
}

#[test]
fn history_is_compacted_and_only_long_vacant_entries_are_swept() {
    let server = EtcdServer::start();
    let mut quick = settings(&server, "/");
    quick.tick = Duration::from_millis(1);
    let (janitor, other) = (start(quick), connect(&server, "/"));
    let (stays, leaves) = (janitor.join(1, 1), other.join(2, 2));
    let kept = janitor.take(stays, 7, 0);
    other.ask_all(&Vec::from_iter((100..400).map(|id| swap(leaves, id, 0, Some(1)))));
    assert_eq!(janitor.read(399).map(|entry| entry.owner), Some(owner(leaves, 1)));
    other.ask(Request::Leave(leaves));
    until(|| [100, 399].iter().all(|&id| janitor.read(id).is_none()).then_some(()));
    assert_eq!(janitor.read(7), Some(kept));
    until(|| server.has_compacted().then_some(()));
}

#[test]
fn renewals_share_one_stream() {
    let server = EtcdServer::start();
    let client = connect(&server, "/");
    let ticket = client.join(1, 1);
    (0..20).for_each(|_| assert_eq!(client.ask(Request::Renew(ticket)), Response::Renewed));
    assert!(server.metrics().contains(r#"grpc_server_started_total{grpc_method="LeaseKeepAlive",grpc_service="etcdserverpb.Lease",grpc_type="bidi_stream"} 1
"#));
}

#[test]
fn a_password_is_used_and_never_shown() {
    let server = EtcdServer::start();
    server.require_password("root", "opensesame");
    let connect = |password: &str| {
        let options =
            EtcdOptions { user: Some(("root".into(), password.into())), ..EtcdOptions::default() };
        assert!(!format!("{options:?}").contains("sesame"));
        start(EtcdSettings::new(&[server.url()], "/", SECRET, &options, PATIENCE).unwrap())
    };
    let cause = trouble(&connect("closesesame"));
    assert!(cause.contains("authentication failed") && !cause.contains("sesame"), "{cause}");
    let client = connect("opensesame");
    client.take(client.join(1, 1), 7, 0);
    let in_url = EtcdSettings::new(
        &["http://root:sesame@localhost".into()],
        "/",
        SECRET,
        &EtcdOptions::default(),
        PATIENCE,
    );
    assert!(!in_url.err().unwrap().to_string().contains("sesame"));
}

#[test]
fn tls_checks_both_ends() {
    let (server, folder) = EtcdServer::start_with_tls();
    let connect = |options: &EtcdOptions| {
        start(EtcdSettings::new(&[server.tls_url()], "/", SECRET, options, PATIENCE).unwrap())
    };
    let (certificate, key) = (folder.join("certificate.pem"), folder.join("key.pem"));
    let mut options =
        EtcdOptions { certificate_files: Some((certificate, key)), ..EtcdOptions::default() };
    assert!(trouble(&connect(&options)).contains("UnknownIssuer"));
    options.ca_file = Some(folder.join("ca.pem"));
    assert_eq!(connect(&options).join(1, 1).member, 1);
    options.certificate_files = None;
    assert!(trouble(&connect(&options)).starts_with("etcd at https://"));

    options.ca_file = Some(folder.join("key.pem"));
    let refused = EtcdSettings::new(&[server.tls_url()], "/", SECRET, &options, PATIENCE);
    assert!(refused.err().unwrap().to_string().ends_with("key.pem: it holds no certificate"));
}
