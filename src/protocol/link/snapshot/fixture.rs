//! A moved actor that carries one of everything.

use super::*;
use crate::cluster::{Cluster, Portable};
use crate::protocol::{Port, SessionRef};
use crate::{Actor, Context, Engine, Handler, Handles, Message};
use std::any::{Any, TypeId};

const ID: ActorId = ActorId::new(300);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Account(String, u64);

impl Actor for Account {}

impl Portable for Account {
    const NAME: &'static str = "account";
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Deposit(u64);

impl Message for Deposit {
    type Reply = ();
}

impl Portable for Deposit {
    const NAME: &'static str = "deposit";
}

impl<M: Message<Reply = ()>> Handler<M> for Account {
    fn handle(&mut self, _: M, _: &mut Context<Self>) {}
}

fn schema() -> std::sync::Arc<TypeTable> {
    let mut cluster = Cluster::new(1, ([127, 0, 0, 1], 0).into(), [0; 16]);
    cluster.schema = crate::cluster::Schema::new()
        .actor::<Account>()
        .message::<Account, Deposit, _>()
        .group::<Account, Deposit, _>()
        .watcher::<Account, _>();
    Engine::builder().shards(1).cluster(cluster).into_setup(0).unwrap().node.unwrap().schema
}

fn read(bytes: Vec<u8>, now: Time) -> Result<MovingActor, Error> {
    schema().read_actor(ID, bytes.into(), crate::hub::next_engine_id(), now)
}

fn token(serial: u64) -> Token {
    Token { serial, port: Port::of(2, 1) }
}

fn binding() -> Box<Binding> {
    Box::new(Binding { session: session(), serial: 17, peer: ([192, 0, 2, 7], 5000).into() })
}

fn session() -> SessionRef {
    SessionRef {
        port: Port::of(2, 1),
        key: crate::fixture::key(),
        identity: crate::protocol::Identity::from_bits(19),
    }
}

fn write(schema: &TypeTable) -> Vec<u8> {
    let secs = Duration::from_secs;
    let caller = Caller {
        port: Port::of(2, 1),
        call: crate::fixture::key(),
        retried: true.into(),
        client: false.into(),
        hops: 1,
    };
    let deposit = |sum, caller| schema.pack(&Account::pack(Deposit(sum)), caller).unwrap();
    let codec = schema.actors.of_type(TypeId::of::<Account>(), || "").unwrap();
    let wrap = *schema.member_actors.values().next().unwrap();
    let group = crate::protocol::GroupKey { number: 6, message: wrap.message };
    let (period, message) = (9_000.try_into().ok(), deposit(30, None));
    let snapshot = ActorSnapshot {
        actor: codec.wire,
        mailbox_closed: true,
        orders: vec![schema.pack(&Order::Moved.envelope(None).parcel, None).unwrap()],
        mailbox: vec![deposit(10, Some(caller)), deposit(20, None)],
        timers: vec![PackedTimer { token: token(1), left: -500, period, queued: true, message }],
        idle: Some((secs(60), secs(4))),
        restarts: Some((secs(7), 2, secs(1))),
        watchers: [(token(2), ID)].into(),
        watching: vec![(ID, token(3))],
        session: Some(binding()),
        logins: vec![(2, 17)],
        groups: vec![(schema.wire_group(group).unwrap(), schema.wire_wrap(wrap).unwrap())],
        name: ActorName::new(24, "Ada").ok(),
        ties: Some(Ties::Leads([ID].into()).into()),
        is_movable: true,
        view_revision: 18,
        newest_incarnation: 7,
    };
    let mut bytes = snapshot.encode().unwrap();
    codec.write(&Account("Ada".into(), 1815), &mut bytes).unwrap();
    bytes
}

#[test]
fn a_moved_actor_is_read_whole() {
    const SECOND: u64 = 1_000_000_000;

    let stored = crate::fixture::check(&format!("actor-{FORMAT}.bin"), &write(&schema()));
    let MovingActor {
        state,
        mailbox,
        mailbox_closed,
        extras,
        is_movable,
        view_revision,
        newest_incarnation,
        ..
    } = read(stored, 10 * SECOND).unwrap();

    assert_eq!((&*state as &dyn Any).downcast_ref(), Some(&Account("Ada".into(), 1815)));
    let letters = mailbox.iter().map(|letter| (letter.parcel.get(), letter.caller.map(|c| c.hops)));
    assert!(letters.eq([(Some(&Deposit(10)), Some(2)), (Some(&Deposit(20)), None)]));
    assert!(mailbox_closed && matches!(extras.orders[0].parcel.get(), Some(Order::Moved)));
    let timer = &extras.timers[&token(1)];
    assert_eq!((timer.due, timer.repeat.unwrap().period), (10 * SECOND - 500, 9_000));
    assert_eq!((timer.message.get(), timer.queued), (Some(&Deposit(30)), true));
    let (idle, restarts) = (extras.idle.as_ref().unwrap(), extras.restarts.as_ref().unwrap());
    assert_eq!((idle.timeout.as_secs(), idle.since), (60, 6 * SECOND));
    assert_eq!((restarts.period_ends, restarts.count), (17 * SECOND, 2));
    assert_eq!(restarts.backoff.as_secs(), 1);
    assert_eq!((extras.watchers[&token(2)], extras.watching[&ID].token), (ID, token(3)));
    assert_eq!((extras.session, &extras.logins[..]), (Some(binding()), &[(2, 17)][..]));
    assert!(extras.groups.keys().map(|group| group.number).eq([6]));
    assert_eq!((extras.name, is_movable), (ActorName::new(24, "Ada").ok(), true));
    assert_eq!(extras.ties, Some(Ties::Leads([ID].into()).into()));
    assert_eq!((view_revision, newest_incarnation), (18, 7));
}

#[test]
fn a_newer_moved_actor_is_refused_by_name() {
    let mut newer = write(&schema());
    newer[0] += 1;
    let refusal = read(newer, 0).err();
    assert_eq!(refusal, Some(Error::Encoding("a moved actor has format 3, not 2".into())));
}
