//! Players that step, and perhaps move, without pause. Each checks that it has one history.

use super::client::Reply;
use super::{Client, Node, Op, Status, wait_until};
use bytes::Buf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::Duration;

const PLAYERS: u64 = 6;
/// Leaves a small machine time for the nodes' leases.
const BREATH: Duration = Duration::from_millis(2);

/// What one player's client saw.
#[derive(Debug, Default)]
pub struct History {
    pub id: u64,
    /// The last tally that was answered.
    pub count: u64,
    digest: u64,
    /// Steps since then that may or may not have run.
    pub unsure: u64,
    pub failures: u64,
    pub moves: u64,
    /// Whether the id had no player at the last try.
    pub lost: bool,
}

impl History {
    fn record_step(&mut self, value: u64, mut reply: Reply) {
        if !reply.is(Status::Ok) {
            self.unsure += u64::from(reply.is(Status::OutcomeUnknown));
            return self.record_failure(&reply);
        }
        let (count, digest) = (reply.payload.get_u64_le(), reply.payload.get_u64_le());

        let possible = self.count + 1..=self.count + 1 + self.unsure;
        assert!(possible.contains(&count), "a step gave {count} after {self:?}");
        if count == self.count + 1 {
            assert_eq!(digest, self.digest.wrapping_mul(0x100_0000_01b3).wrapping_add(value));
        }
        (self.count, self.digest, self.unsure, self.lost) = (count, digest, 0, false);
    }

    fn record_move(&mut self, reply: &Reply) {
        if reply.is(Status::Ok) {
            self.moves += 1;
        } else if !reply.is(Status::MoveFailed) {
            self.record_failure(reply);
        }
    }

    fn record_failure(&mut self, reply: &Reply) {
        assert!(reply.is(Status::OutcomeUnknown) || reply.is(Status::NotFound), "{reply:?}");
        self.lost |= reply.is(Status::NotFound);
        self.failures += 1;
    }
}

struct Player {
    rounds: Arc<AtomicU64>,
    thread: JoinHandle<History>,
}

pub struct Load {
    players: Vec<Player>,
    stop: Arc<AtomicBool>,
}

impl Load {
    /// The players are spread over `nodes`, and stay unless a node moves them.
    pub fn staying(gate: &Node, nodes: &[u32]) -> Self {
        Self::start(gate, nodes, false)
    }

    /// Each player goes round `nodes`, with steps waiting in its mailbox.
    pub fn moving(gate: &Node, nodes: &[u32]) -> Self {
        Self::start(gate, nodes, true)
    }

    fn start(gate: &Node, nodes: &[u32], moving: bool) -> Self {
        let stop = Arc::<AtomicBool>::default();
        let start_player = |id| {
            let mut route = Vec::from(nodes).into_iter().cycle().skip(id as usize);
            let (mut client, rounds) = (gate.login(id), Arc::<AtomicU64>::default());
            client.move_to(route.next().unwrap());
            let (stop, done) = (stop.clone(), rounds.clone());
            let thread = std::thread::spawn(move || {
                let mut history = History { id, ..History::default() };
                while !stop.load(SeqCst) {
                    play_round(&mut client, &mut history, route.next().filter(|_| moving));
                    done.fetch_add(1, SeqCst);
                    std::thread::sleep(BREATH);
                }
                history
            });
            Player { rounds, thread }
        };
        let load = Self { players: (1..=PLAYERS).map(start_player).collect(), stop };
        load.wait_for_progress();
        load
    }

    /// Until every player has finished a round that began after this call.
    #[track_caller]
    pub fn wait_for_progress(&self) {
        let goals: Vec<_> = self.players.iter().map(|p| p.rounds.load(SeqCst) + 3).collect();
        for (player, goal) in self.players.iter().zip(goals) {
            wait_until("every player is answered", || {
                assert!(!player.thread.is_finished(), "a player has failed");
                player.rounds.load(SeqCst) >= goal
            });
        }
    }

    #[track_caller]
    pub fn finish(mut self) -> Vec<History> {
        self.wait_for_progress();
        self.stop.store(true, SeqCst);
        self.players.drain(..).map(|player| player.thread.join().unwrap()).collect()
    }

    #[track_caller]
    pub fn finish_without_failure(self) -> Vec<History> {
        let histories = self.finish();
        assert!(histories.iter().all(|history| history.failures == 0), "{histories:#?}");
        histories
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.stop.store(true, SeqCst);
    }
}

fn play_round(client: &mut Client, history: &mut History, move_to: Option<u32>) {
    let step = |value| Op::Step { value: history.count + value };
    let middle = move_to.map_or(step(0), |node| Op::Move { node });
    let ops = [step(1), step(2), middle, step(3), step(4), step(5)];
    for (op, rpc) in ops.into_iter().zip(client.send(ops)) {
        match op {
            Op::Step { value } => history.record_step(value, client.reply(rpc)),
            _ => history.record_move(&client.reply(rpc)),
        }
    }
}
