//! Orders of events that matter to a relay.

use super::walker::Walker;
use super::world::World;
use crate::{dice, journal};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;
use waypost::simulation::Site;

fn play(script: impl Fn(&mut World, &mut Walker)) {
    for seed in 0..8 {
        journal::open(false);
        dice::seed(seed);
        let mut world = World::new(seed, |_| ());
        let mut walker = Walker::log_in(&mut world, 0, seed % 2 == 0);
        // The journal records any panic.
        catch_unwind(AssertUnwindSafe(|| script(&mut world, &mut walker))).ok();
        assert_eq!(journal::close().violation, None, "seed {seed}");
    }
}

fn talk(world: &mut World, walker: &mut Walker, millis: u64) {
    for _ in 0..millis {
        walker.exchange(world, true);
        world.pass(Duration::from_millis(1));
    }
}

fn sessions(world: &World, node: usize) -> u64 {
    world.network.tables(world.nodes[node].0).map(|tables| tables.sessions).sum()
}

#[test]
fn a_claim_that_waited_for_its_link_replaces_no_later_connection() {
    for later_node in [0, 2] {
        play(|world, walker| {
            world.network.partition(Site::Node(2), Site::Node(1), Duration::from_millis(300));
            walker.roam(world, 1, true);
            talk(world, walker, 100);
            walker.roam(world, later_node, false);
            talk(world, walker, 3000);
            walker.step(0);
            talk(world, walker, 50);
            assert_eq!((walker.is_done(), &walker.causes[..]), (true, &[][..]));
        });
    }
}

#[test]
fn a_gate_that_drains_lets_its_relayed_clients_go_on_elsewhere() {
    play(|world, walker| {
        walker.roam(world, 2, true);
        talk(world, walker, 50);
        (0..100).for_each(|_| walker.step(1000));
        talk(world, walker, 1);
        world.network.shut_down(world.nodes.remove(2).0);
        talk(world, walker, 200);
        assert_eq!((walker.is_done(), &walker.causes[..]), (true, &[][..]));
    });
}

#[test]
fn a_relay_ends_with_either_node() {
    for (dead, survivor) in [(0, 2), (2, 0)] {
        play(|world, walker| {
            walker.roam(world, 2, true);
            talk(world, walker, 50);
            assert_eq!(sessions(world, survivor), 1);
            world.network.kill(world.nodes[dead].0);
            world.pass(Duration::from_secs(40));
            assert_eq!(sessions(world, survivor), 0);
            assert!(dead == 2 || walker.was_closed_with(world, 1011));
        });
    }
}

#[test]
fn a_relayed_client_that_does_not_read_costs_its_entry_only_a_window() {
    play(|world, walker| {
        walker.roam(world, 2, true);
        talk(world, walker, 50);
        (0..40).for_each(|_| walker.step(50_000));
        walker.exchange(world, true);
        walker.limit_reads(world, 0);
        world.pass(Duration::from_millis(200));
        let held = world.network.tables(world.nodes[2].0).map(|it| it.buffer_bytes).sum::<u64>();
        assert!((200_000..700_000).contains(&held), "{held}");
        talk(world, walker, 200);
        assert!(walker.is_done());
    });
}
