use super::*;

const OWNER: Owner = Owner { home: Port::of(7, 255), node: 2, attempt: u64::MAX };

fn info() -> NodeInfo {
    NodeInfo {
        node: 2,
        shards: 4,
        link: "127.0.0.1:7000".parse().unwrap(),
        ..crate::fixture::node_info()
    }
}

fn values<const N: usize>(stored: &[u8]) -> [&[u8]; N] {
    let lines = stored.trim_ascii_end().split(|&byte| byte == b'\n');
    lines.skip(1).step_by(2).collect::<Vec<_>>().try_into().unwrap()
}

#[test]
fn the_fixture_is_read_whole() {
    let (keys, granted) =
        (Keys::new("/game/"), Granted { member: 7, cluster: 8, base: 90, offset: 100 });
    let view = View { base: 90, newest: 91, members: [(7, info())].into(), ..View::default() };
    let pairs = [
        (keys.granted.clone(), encode(granted)),
        (keys.member(7), encode(MemberRecord::new(&info(), Stamp::Offset(100), b"secret", 9))),
        (
            keys.entry(Resource::Actor(42.into())),
            encode(OwnerRecord::new(OWNER, Stamp::Offset(100))),
        ),
        (keys.entry(Resource::Lock(42)), encode(OwnerRecord::new(OWNER, Stamp::Epoch(95)))),
        (format!("{}7", keys.views), encode(ViewRecord::from(&view))),
    ];
    // As `etcdctl get` prints them.
    let written = pairs.map(|(key, value)| [key.as_bytes(), b"\n", &value, b"\n"].concat());
    let stored = crate::fixture::check(&format!("etcd-{FORMAT}.txt"), &written.concat());

    let [counter, member, id, lock, seen] = values(&stored);
    assert_eq!(decode::<Granted>(counter).unwrap(), granted);
    let member = decode::<MemberRecord>(member).unwrap();
    assert!(member.is_sealed_with(b"secret", 9));
    assert_eq!(member.info(3), NodeInfo { incarnation: 103, ..info() });
    let entries = [id, lock].map(|value| decode::<OwnerRecord>(value).unwrap().entry(3));
    assert_eq!(entries, [103, 95].map(|epoch| Entry { owner: OWNER, epoch }));
    assert_eq!(decode::<ViewRecord>(seen).unwrap().view(&info()), view);
}

#[test]
fn the_fixture_of_format_1_is_read_whole() {
    let [counter, member, id] = values(include_bytes!("../../../../../tests/fixtures/etcd-1.txt"));
    assert_eq!(decode::<Granted>(counter).unwrap(), Granted { member: 7, ..Granted::default() });
    let member = decode::<MemberRecord>(member).unwrap();
    assert!(member.is_sealed_with(b"secret", 9) && member.stamp.is_none());
    let NodeInfo { node, link, shards, hosts_actors, .. } = member.info(3);
    assert_eq!((node, link, shards, hosts_actors), (2, info().link, 4, true));
    assert_eq!(
        decode::<OwnerRecord>(id).unwrap().entry(3),
        Entry { owner: Owner { node: 0, ..OWNER }, epoch: 3 }
    );
}

#[test]
fn an_added_field_is_skipped() {
    let record: Granted = decode(br#"{"format":1,"member":7,"zone":"west"}"#).unwrap();
    assert_eq!(record.member, 7);
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let refusal = decode::<Granted>(br#"{"format":3,"members":[7]}"#).unwrap_err();
    assert_eq!(refusal.to_string(), "has record format 3, and this build reads formats 1 to 2");
}

#[test]
fn what_is_no_record_is_refused() {
    for value in ["", "7", "\u{0}", r#"{"member":7}"#, r#"{"format":1,"member":-1}"#] {
        let refusal = decode::<Granted>(value.as_bytes());
        assert!(matches!(refusal, Err(BadRecord::Malformed(_))), "{value}");
    }
}
