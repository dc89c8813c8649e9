//! Handles that cross inside messages, replies and states still work where they arrive.

use crate::support::*;

/// Uses each handle that the actor keeps, except for the timer.
fn use_kit(actor: Addr<Probe>, n: u64) {
    inside(actor, move |probe, ctx| {
        let Kit { friend, session, group, .. } = probe.kit.unwrap();
        assert_eq!((friend.engine(), session.engine()), (ctx.engine(), ctx.engine()));
        friend.send(Note(2 * n));
        group.broadcast(Note(2 * n + 1));
        session.push(PUSH, Note(n));
    });
}

#[test]
fn an_addr_a_session_a_group_and_a_timer_cross_in_a_message_and_then_in_a_state() {
    let [one, two, _three] = nodes();
    let (friend, holder) = (spawn(&one, 1), spawn(&two, 2));
    let mut client = Client::login(listen(&one), 1);
    request_inside(friend, |ctx| ctx.join(ctx.group::<Note>(5)));
    until(|| inside(friend, |_, ctx| ctx.session().is_some()));
    let kit = inside(friend, |_, ctx| Kit {
        friend: ctx.me(),
        session: ctx.session().unwrap(),
        group: ctx.group(5),
        timer: ctx.after(10 * PATIENCE, Note(99)).unwrap(),
    });

    assert_eq!(probe(&one, 2).call(Keep(kit)).wait(), Ok(probe(&one, 2)));
    use_kit(holder, 0);
    holder.migrate(Place::node(3)).wait().unwrap();
    use_kit(holder, 1);
    assert_eq!([client.read(), client.read()], [pushed(0), pushed(1)]);
    until(|| notes(friend).len() == 4);
    assert_eq!(notes(friend), upto(4));

    let timer = inside(holder, |probe, _| probe.kit.unwrap().timer);
    assert!(!inside(holder, move |_, ctx| ctx.cancel(timer)));
    friend.migrate(Place::node(2)).wait().unwrap();
    assert!(inside(friend, move |_, ctx| ctx.cancel(timer)));
}

#[test]
fn a_timer_from_one_node_names_none_that_is_set_on_another() {
    let [one, _two] = nodes_with(|node| node.config.shards = 1);
    let actor = spawn(&one, 7);
    let set_many =
        || inside(actor, |_, ctx| [(); 50].map(|()| ctx.after(10 * PATIENCE, Note(0)).unwrap()));
    let earlier = set_many();
    actor.migrate(Place::node(2)).wait().unwrap();
    assert!(set_many().iter().all(|timer| !earlier.contains(timer)));
}
