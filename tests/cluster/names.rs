//! Named actors across nodes.

use crate::support::*;

fn with_names(node: &mut Node) {
    let probe = |name: &str| Probe { notes: vec![name.len() as u64], ..Probe::default() };
    node.builder = Engine::builder().activate_named(probe);
}

#[test]
fn three_nodes_that_race_for_a_name_reach_one_actor_which_keeps_it_through_moves() {
    let [one, two, three] = nodes_with(with_names);
    for name in ["Рыцари 骑士", "a\0b", " ", &"n".repeat(1024)] {
        let guilds = [&one, &two, &three].map(|engine| engine.named::<Probe>(name).unwrap());
        let mut counts = guilds.each_ref().map(|it| it.call(Note(0))).map(|it| it.wait().unwrap());
        counts.sort();
        assert_eq!(counts, [2, 3, 4]);
        let plain = guilds[0].start().wait().unwrap();
        for node in 1..=3 {
            plain.migrate(Place::node(node));
            guilds[0].send(Note(node.into()));
        }
        let notes = guilds[0].call(Snapshot()).wait().unwrap().notes;
        assert_eq!(notes, [name.len() as u64, 0, 0, 0, 1, 2, 3]);
    }
}

#[test]
fn a_message_that_cannot_cross_says_so_through_a_name_too() {
    let [one, _two] = nodes_with(with_names);
    let guild = one.named::<Probe>("Knights").unwrap();
    guild.start().wait().unwrap().migrate(Place::node(2)).wait().unwrap();
    let answer = guild.call(Local).wait();
    assert!(
        matches!(answer, Err(Error::NotPortable(name)) if name.ends_with("Local")),
        "{answer:?}"
    );
    assert_eq!(guild.call(Note(0)).wait(), Ok(2));
}
