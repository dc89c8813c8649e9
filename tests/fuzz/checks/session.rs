//! A whole session fed arbitrary bytes. However they are cut, and wherever the connection
//! is lost and resumed, it must answer as the model does.

use super::client::Client;
use super::frame::{self, Frame, Tail};
use super::model::{Answers, Model};
use super::server::{self, LOGIN, RESUMABLE, RESUME};
use std::time::Duration;
use waypost::gate::Status;
use waypost::simulation::Simulation;
use waypost::{Config, Tables};

/// Room for the text of any error.
const MAX_ERROR_FRAME: usize = 80;

/// Every value is valid, as long as there is one habit.
pub struct Case<'a> {
    /// Chooses the limits, the shards, and how the client leaves.
    pub settings: u8,
    /// How the client cuts the stream and reads the answers.
    pub habits: &'a [u8],
    pub stream: &'a [u8],
}

impl Case<'_> {
    fn config(&self) -> Config {
        let bit = |index: u8| usize::from(self.settings >> index & 1);
        let mut config = Config::default();
        config.shards = [1, 3][bit(0)];
        config.window = [1, 2, 3, 8][bit(1) + 2 * bit(2)];
        config.window_bytes = [1 << 20, 256][bit(3)];
        config.output_pause_bytes = [1, 300][bit(4)];
        // The larger one admits frames that are too big to be joined in a shared chunk.
        config.max_frame_bytes = [12_000, 64][bit(5)];
        config.frames_per_turn = [64, 1][bit(7)];
        config
    }

    fn waits_before_leaving(&self) -> bool {
        self.settings >> 6 & 1 == 1
    }
}

pub fn check(case: &Case) {
    check_cuts(case);
    check_resumes(case);
}

fn check_cuts(case: &Case) {
    const ALL_AT_ONCE: &[u8] = &[u8::MAX];
    let config = case.config();
    let (requests, tail) = frame::split(case.stream, config.max_frame_bytes);
    let mut model = Model::default();
    requests.iter().for_each(|request| model.request(request));
    if tail == Tail::BadLength {
        let status = Status::BadFrame as u16;
        model.answers.add(Frame { opcode: 0, status, rpc: 0, payload: Vec::new() });
    }
    // Once reading pauses, what is left to answer is a window, a waiting frame and the close.
    let largest = requests.iter().map(|frame| frame.size() + 4).fold(MAX_ERROR_FRAME, usize::max);
    let max_unsent = config.output_pause_bytes + (config.window as usize + 3) * largest;

    for habits in [ALL_AT_ONCE, case.habits] {
        let mut engine = Simulation::new(server::engine(config.clone()), 0).expect("valid limits");
        let entrance = waypost::simulation::VirtualGate::new(server::gate()).expect("valid routes");
        let connection = engine.connect(&entrance, 0);
        let mut client = Client::new(&mut engine, connection, max_unsent);
        client.write(case.stream, habits);
        if case.waits_before_leaving() {
            client.catch_up();
        }
        let (frames, rest) = frame::split(&client.finish(), usize::MAX);
        assert_eq!(rest, Tail::Empty, "the output ends inside a frame");
        assert!(tail != Tail::BadLength || frames.last().is_some_and(|last| last.opcode == 0));

        let mut answers = Answers::default();
        frames.into_iter().for_each(|frame| answers.add(frame));
        assert_eq!(answers.from_gate, model.answers.from_gate);
        let (due, missing) = (model.answers.from_actor)
            .split_at_checked(answers.from_actor.len())
            .expect("no more answers than requests");
        assert_eq!(answers.from_actor, due);
        // A bad frame ends the session at once. The end of input waits for replies, not for pushes.
        let excused = |frame: &Frame| {
            tail == Tail::BadLength || (frame.rpc == 0 && !case.waits_before_leaving())
        };
        assert!(missing.iter().all(excused), "never sent: {missing:?}");

        check_end(engine, &config, &model);
    }
}

/// The connection is lost after each quarter of the stream's whole frames.
fn check_resumes(case: &Case) {
    let config = case.config();
    let (mut requests, _) = frame::split(case.stream, config.max_frame_bytes);
    requests.retain(|request| ![RESUMABLE, RESUME].contains(&request.opcode));
    let login = Frame { opcode: LOGIN, status: 0, rpc: 1, payload: vec![1] };
    let mut model = Model::default();
    [&login].into_iter().chain(&requests).for_each(|request| model.request(request));

    let mut engine = Simulation::new(server::engine(config.clone()), 0).expect("valid limits");
    let entrance =
        waypost::simulation::VirtualGate::new(server::resuming_gate()).expect("valid routes");
    let connection = engine.connect(&entrance, 0);
    let mut client = Client::new(&mut engine, connection, usize::MAX);
    client.write(&login.to_bytes(), case.habits);
    let token = client.ask_for_token();
    let stream: Vec<_> = requests.iter().flat_map(Frame::to_bytes).collect();
    let mut start = 0;
    for quarter in 1..=4 {
        client.write(&stream[start..stream.len() * quarter / 4], case.habits);
        let taken = client.resume((&entrance, quarter % config.shards), &token);
        start = requests[..taken].iter().map(Frame::size).sum();
    }
    client.write(&stream[start..], case.habits);
    client.catch_up();

    let mut answers = Answers::default();
    frame::split(&client.finish(), usize::MAX).0.into_iter().for_each(|frame| answers.add(frame));
    assert_eq!(answers.from_gate, model.answers.from_gate);
    assert_eq!(answers.from_actor, model.answers.from_actor);
    check_end(engine, &config, &model);
}

fn check_end(mut engine: Simulation, config: &Config, model: &Model) {
    engine.pass(3 * config.sender_idle + config.resume_timeout + Duration::from_secs(10));
    let counters = engine.counters();
    assert_eq!((counters.handled, counters.dead_letters), (model.handled.into(), 0));
    (0..config.shards).for_each(|shard| assert_eq!(engine.tables(shard), Tables::default()));
}
