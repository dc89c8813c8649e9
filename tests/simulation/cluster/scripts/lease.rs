//! A node whose lease is in doubt holds its actors, keeps its deadlines, and saves only if it may.

use super::stage::*;
use crate::workload::{take_frame, write_frame};
use waypost::gate::Status;
use waypost::{ShutdownError, UndoneKind};

fn cut_off_from_the_directory(stage: &mut Stage, node: u32) {
    stage.0.partition(Site::Directory, Site::Node(node), 1000 * LEASE);
    stage.pass(LEASE);
}

#[test]
fn a_deadline_passes_on_time_while_the_lease_is_in_doubt() {
    play(USUAL, |stage, [node]| {
        cut_off_from_the_directory(stage, 1);
        let (began, call) =
            (stage.0.now(), stage.with_diary(node, |d| d.call(Write(1)).timeout(ms(10))));
        assert_eq!(stage.wait(call), Err(Error::Timeout));
        assert!(stage.0.now() < began + ms(12));
    });
}

#[test]
fn a_clients_deadline_fires_while_the_lease_is_in_doubt() {
    play(
        |config| config.call_timeout = ms(20),
        |stage, [node]| {
            let client =
                stage.0.connect(node, 0, waypost::simulation::VirtualGate::new(gate()).unwrap());
            let ask = |stage: &mut Stage, opcode| {
                let mut bytes = Vec::new();
                write_frame(&mut bytes, opcode, 1, &[]);
                stage.0.client_write(client, &std::mem::take(&mut bytes));
                stage.pass(ms(25));
                stage.0.client_read(client, &mut bytes);
                take_frame(&mut bytes).map(|frame| frame.status)
            };
            assert_eq!([ask(stage, 1), ask(stage, 2)], [Some(0); 2]);
            cut_off_from_the_directory(stage, 1);
            assert_eq!(ask(stage, 2), Some(Status::Timeout as u16));
        },
    );
}

#[test]
fn a_node_that_hears_nothing_for_long_refuses_requests_and_then_goes_on_with_its_actors() {
    play(USUAL, |stage, [node]| {
        // Its renewals still arrive, so the lease lives.
        stage.0.partition(Site::Directory, Site::Node(1), 10 * LEASE);
        stage.pass(4 * LEASE);
        assert_eq!(stage.write(node, 1), Err(Error::Unavailable("this node has no lease")));
        stage.pass(7 * LEASE);
        assert_eq!(stage.write(node, 2), Ok(vec![0, 2]));
    });
}

#[test]
fn a_shutdown_long_after_the_directory_has_gone_handles_the_mailbox_and_saves() {
    for goodbye in [true, false] {
        play(USUAL, |stage, [_, node]| {
            stage.0.stop_directory(goodbye);
            stage.pass(100 * LEASE);
            stage.with_diary(node, |diary| diary.send(Write(1)));
            let began = stage.0.now();
            stage.0.shut_down(node);
            assert_eq!((stage.exit(|_| ()), EVENTS.take()), (Ok(()), vec!["saved", "exited"]));
            assert!(stage.0.now() < began + 2 * LEASE, "it waited for its paused peer");
        });
    }
}

#[test]
fn a_shutdown_that_cannot_know_who_owns_its_ids_saves_nothing_and_says_so() {
    play_once(USUAL, |stage, [node]| {
        cut_off_from_the_directory(stage, 1);
        stage.0.shut_down(node);
        let Err(ShutdownError::Incomplete(all)) = stage.exit(|_| ()) else { panic!("no error") };
        assert_eq!((all[0].kind, &all[0].ids[..]), (UndoneKind::NotStopped, &[DIARY.into()][..]));
        assert!(all[0].cause.contains("no lease") && !EVENTS.take().contains(&"saved"));
    });
}
