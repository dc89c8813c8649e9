//! Groups whose members are on several nodes.

use crate::support::*;
use waypost::cluster::Schema;

const ROOM: u64 = 5;

fn member(engine: &Engine, id: u64) -> Addr<Probe> {
    let actor = spawn(engine, id);
    request_inside(actor, |ctx| ctx.join(ctx.group::<Note>(ROOM)));
    actor
}

/// A client of `engine`'s gate whose session has joined, on behalf of an actor that has not.
fn listener(engine: &Engine, actor: Addr<Probe>) -> Client {
    let client = Client::login(listen(engine), actor.id().get());
    until(|| inside(actor, |_, ctx| ctx.session().is_some()));
    request_inside(actor, |ctx| ctx.session().unwrap().join(ctx.group::<Note>(ROOM), PUSH));
    client
}

fn broadcast(engine: &Engine, n: u64) -> usize {
    engine.group(ROOM).broadcast(Note(n)).wait().unwrap()
}

#[test]
fn actors_and_sessions_on_every_node_get_each_broadcast_in_order_while_members_move() {
    let [one, two, three] = nodes();
    let members = [member(&one, 1), member(&two, 2), member(&three, 3)];
    let mut clients = [listener(&one, spawn(&three, 4)), listener(&two, spawn(&two, 5))];
    for n in 0..60 {
        let moved = members[n as usize % 3].migrate(Place::node(1 + n as u32 / 2 % 3));
        assert_eq!(broadcast(&two, n), 5);
        moved.wait().unwrap();
    }
    for actor in members {
        until(|| notes(actor).len() >= 60);
        assert_eq!(notes(actor), upto(60));
    }
    for client in &mut clients {
        (0..60).for_each(|n| assert_eq!(client.read(), pushed(n)));
    }
}

#[test]
fn a_node_that_joins_later_reaches_the_earlier_members() {
    let [one, two] = nodes();
    let (actor, mut client) = (member(&two, 1), listener(&one, spawn(&two, 2)));
    let three = Node::new(3).join([&one, &two]);
    until(|| tables(&three).members == 2 * 3);
    assert_eq!(broadcast(&three, 0), 2);
    assert_eq!(client.read(), pushed(0));
    until(|| notes(actor) == [0]);
}

#[test]
fn leaving_stopping_and_hanging_up_end_a_membership_on_every_node() {
    let [one, two] = nodes();
    let (leaver, stopper) = (member(&two, 1), member(&two, 2));
    let client = listener(&two, spawn(&one, 3));
    assert_eq!(broadcast(&one, 0), 3);
    request_inside(leaver, |ctx| ctx.leave(ctx.group::<Note>(ROOM)));
    assert_eq!(broadcast(&one, 1), 2);
    stopper.migrate(Place::node(1)).wait().unwrap();
    stopper.stop().wait().unwrap();
    drop(client);
    until(|| tables(&one).members + tables(&two).members == 0);
    assert_eq!(broadcast(&one, 2), 0);
}

#[test]
fn a_member_that_was_drained_stays_a_member() {
    let [one, two] = nodes();
    member(&two, 1);
    two.shutdown().unwrap();
    until(|| one.members().len() == 1);
    assert_eq!(broadcast(&one, 0), 1);
    until(|| notes(probe(&one, 1)) == [0]);
}

#[test]
fn a_group_whose_type_is_not_in_the_schema_is_an_error() {
    let [one] = nodes_with(|node| {
        let schema = Schema::new().actor::<Probe>().message::<Probe, RunJob, _>();
        node.cluster.schema = schema.session_group::<Note>().gate("tests", &gate());
    });
    let (actor, _client) = (spawn(&one, 7), Client::login(listen(&one), 7));
    let missing = |name| Err(Error::NotPortable(name));
    assert_eq!(one.group(1).broadcast(5u64).wait().map(drop), missing("u64"));
    let joined = inside(actor, |_, ctx| ctx.session().unwrap().join(ctx.group::<u64>(1), PUSH));
    assert_eq!(joined.wait(), missing("u64"));
    // The type is there for sessions, and not for this actor.
    let joined = inside(actor, |_, ctx| ctx.join(ctx.group::<Note>(1)));
    assert_eq!(joined.wait(), missing(std::any::type_name::<Note>()));
}

#[test]
fn a_local_group_is_each_nodes_own_and_keeps_no_actor_from_being_drained() {
    let [one, two] = nodes_with(|node| {
        let schema = Schema::new().actor::<Probe>().message::<Probe, RunJob, _>();
        node.cluster.schema = schema.local_group::<Note>();
    });
    request_inside(spawn(&two, 7), |ctx| ctx.join(ctx.group::<Note>(1)));
    assert_eq!([&one, &two].map(|node| node.group(1).broadcast(Note(5)).wait()), [Ok(0), Ok(1)]);
    assert_eq!(two.shutdown(), Ok(()));
    assert_eq!((notes(probe(&one, 7)), tables(&one).members), (vec![5], 0));
}

#[test]
fn a_group_cannot_be_local_and_span_the_cluster() {
    let Node { config, mut cluster, builder } = Node::new(1);
    cluster.schema = schema().local_group::<Note>();
    let error = builder.config(config).cluster(cluster).start().unwrap_err().to_string();
    assert!(error.contains("`Note v1` are local and also span"), "{error}");
}
