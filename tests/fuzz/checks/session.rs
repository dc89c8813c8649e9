//! A whole session fed arbitrary bytes. However they are cut, it must answer as the model does.

use super::client::Client;
use super::frame::{self, Frame, Tail};
use super::model::{Answers, Model};
use super::server;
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
        config
    }

    fn waits_before_leaving(&self) -> bool {
        self.settings >> 6 & 1 == 1
    }
}

pub fn check(case: &Case) {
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
        let entrance = engine.listen(server::gate()).expect("valid routes");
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

        engine.pass(3 * config.sender_idle + Duration::from_secs(10));
        let counters = engine.counters();
        assert_eq!((counters.handled, counters.dead_letters), (model.handled.into(), 0));
        (0..config.shards).for_each(|shard| assert_eq!(engine.tables(shard), Tables::default()));
    }
}
