//! What a client gets from a node whose lease is in doubt, whose cluster grows, or which shuts down.

use super::stage::*;
use crate::workload::{take_frame, write_frame};
use std::sync::mpsc;
use waypost::gate::{Encode, Login, Session, Status};
use waypost::simulation::{Client, VirtualGate};

/// A second login route, which hands its session to the script.
const LOGIN: u16 = 8;
const NAP: u16 = 3;
pub const PUSH: u16 = 9;
pub const CLOSE: (u16, u16) = (0, Status::Overloaded as u16);

pub fn log_in(stage: &mut Stage, node: Process) -> (Client, Session) {
    let (report, sessions) = mpsc::channel();
    let gate = gate().login(LOGIN, move |(), login: Login| {
        report.send(login.session()).unwrap();
        async { Ok((DIARY.into(), ())) }
    });
    let (client, mut bytes) = (stage.0.connect(node, 0, VirtualGate::new(gate).unwrap()), vec![]);
    write_frame(&mut bytes, LOGIN, 1, &[]);
    stage.0.client_write(client, &bytes);
    stage.pass(ms(25));
    assert_eq!(receive(stage, client), (vec![(LOGIN, 0)], true));
    (client, sessions.try_recv().unwrap())
}

/// The opcode and status of each new frame, and whether more may follow.
pub fn receive(stage: &mut Stage, client: Client) -> (Vec<(u16, u16)>, bool) {
    let mut bytes = Vec::new();
    let open = stage.0.client_read(client, &mut bytes);
    let frames = std::iter::from_fn(|| take_frame(&mut bytes));
    (frames.map(|frame| (frame.opcode, frame.status)).collect(), open)
}

/// The node's renewals still arrive, so its lease lives. Returns once the node is in doubt.
fn lose_the_directorys_answers(stage: &mut Stage, length: Duration) {
    stage.0.partition(Site::Directory, Site::Node(1), length);
    stage.pass(LEASE);
}

#[test]
fn a_push_waits_while_the_lease_is_in_doubt_and_leaves_when_it_proves_alive() {
    play(USUAL, |stage, [node]| {
        let (client, session) = log_in(stage, node);
        lose_the_directorys_answers(stage, 3 * LEASE / 2);
        stage.0.outside(node, |_| session.push(PUSH, ()));
        stage.pass(LEASE / 4);
        assert_eq!(receive(stage, client), (vec![], true));
        stage.pass(LEASE);
        assert_eq!(receive(stage, client), (vec![(PUSH, 0)], true));
    });
}

#[test]
fn a_long_doubt_drops_waiting_output_and_no_last_frame_follows_the_gap() {
    for pushes in [false, true] {
        play(USUAL, |stage, [node]| {
            let (client, session) = log_in(stage, node);
            lose_the_directorys_answers(stage, 10 * LEASE);
            if pushes {
                stage.0.outside(node, |_| session.push(PUSH, ()));
            }
            stage.pass(3 * LEASE);
            let frames = if pushes { vec![] } else { vec![CLOSE] };
            assert_eq!(receive(stage, client), (frames, false));
            assert_eq!(stage.0.tables(node).map(|tables| tables.sessions).sum::<u64>(), 0);
        });
    }
}

#[test]
fn the_gates_own_answer_takes_no_waiting_push_out_with_it() {
    play(USUAL, |stage, [node]| {
        let (client, session) = log_in(stage, node);
        lose_the_directorys_answers(stage, 2 * LEASE);
        let mut unknown = Vec::new();
        write_frame(&mut unknown, 99, 1, &[]);
        let refused = (99, Status::UnknownOpcode as u16);
        for expected in [vec![refused], vec![]] {
            stage.0.client_write(client, &unknown);
            stage.pass(LEASE / 5);
            stage.0.outside(node, |_| session.push(PUSH, ()));
            stage.pass(LEASE / 5);
            assert_eq!(receive(stage, client), (expected, true));
        }
        stage.pass(2 * LEASE);
        assert_eq!(receive(stage, client), (vec![(PUSH, 0), refused, (PUSH, 0)], true));
    });
}

#[test]
fn no_session_outlives_its_nodes_lease() {
    play(USUAL, |stage, [node]| {
        let (client, _) = log_in(stage, node);
        stage.0.pause(node, None, 2 * LEASE);
        stage.pass(4 * LEASE);
        assert_eq!(receive(stage, client), (vec![CLOSE], false));
        let left = stage.0.tables(node).map(|tables| tables.sessions + tables.bindings);
        assert_eq!(left.sum::<u64>(), 0);
    });
}

#[test]
fn output_from_a_lease_that_has_ended_does_not_leave_under_the_next() {
    play(USUAL, |stage, [node]| {
        let (client, session) = log_in(stage, node);
        stage.0.partition(Site::Node(1), Site::Directory, 3 * LEASE / 2);
        lose_the_directorys_answers(stage, 3 * LEASE / 2);
        stage.0.outside(node, |_| session.push(PUSH, ()));
        stage.pass(3 * LEASE);
        assert_eq!(receive(stage, client), (vec![], false));
    });
}

impl Encode for Write {
    fn encode(&self, out: &mut Vec<u8>) {
        self.0.encode(out);
    }
}

#[test]
fn a_broadcast_from_a_node_that_came_later_reaches_a_session() {
    play(USUAL, |stage, [node]| {
        let (client, session) = log_in(stage, node);
        let joined = stage.0.outside(node, |engine| session.join(engine.group::<Write>(0), PUSH));
        stage.wait(joined).unwrap();
        let newcomer = stage.start(2, USUAL);
        stage.pass(LEASE);
        let sent = stage.0.outside(newcomer, |engine| engine.group(0).broadcast(Write(1)));
        assert_eq!(stage.wait(sent), Ok(1));
        stage.pass(ms(20));
        assert_eq!(receive(stage, client), (vec![(PUSH, 0)], true));
    });
}

#[test]
fn a_shutdown_waits_for_a_session_as_long_as_its_answers_keep_coming() {
    play_once(DEFAULTS, |stage, [node]| {
        let ((client, _), mut naps) = (log_in(stage, node), Vec::new());
        (1..=10).for_each(|rpc| write_frame(&mut naps, NAP, rpc, &[]));
        stage.0.client_write(client, &naps);
        stage.pass(ms(25));
        stage.0.shut_down(node);
        assert_eq!(stage.exit(|_| ()), Ok(()));
        let frames = [vec![(NAP, 0); 10], vec![(0, Status::ShuttingDown as u16)]].concat();
        assert_eq!(receive(stage, client), (frames, false));
    });
}
