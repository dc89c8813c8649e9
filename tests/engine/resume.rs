//! Sessions that go on over a new connection.

use crate::support::*;
use waypost::GateLimit;
use waypost::gate::{Decode, Encode, Gate, Native, Resume, ResumeToken};
use waypost::simulation::{Connection, Simulation};

fn claim(token: &[u8], received: u64) -> Vec<u8> {
    request(RESUME, 1, &[token, &received.to_le_bytes()].concat())
}

fn resumed(received: u64) -> Frame {
    Frame::reply(RESUME, 1, &received.to_le_bytes())
}

fn refused() -> Frame {
    Frame::error(RESUME, 1, Status::ResumeFailed)
}

fn steps(range: std::ops::Range<u64>) -> Vec<u8> {
    range.flat_map(step).collect()
}

fn then_stepped(first: Frame, range: std::ops::Range<u64>) -> Vec<Frame> {
    [first].into_iter().chain(range.map(stepped)).collect()
}

fn token_of(sim: &mut Sim, client: Connection) -> Vec<u8> {
    sim.send(client, &request(RESUMABLE, 1, b""));
    sim.frames(client).remove(0).body.unwrap()
}

/// Actor 1, and its resumable session on shard 1.
fn resumable(sim: &mut Sim) -> (Addr<Probe>, Events, Connection, Vec<u8>) {
    let (actor, events) = sim.start(1, 0, Probe::default());
    let client = sim.login(1, 1);
    let token = token_of(sim, client);
    events.take();
    (actor, events, client, token)
}

fn resume(sim: &mut Sim, token: &[u8], received: u64) -> (Connection, Vec<Frame>) {
    let client = sim.open(0);
    sim.send(client, &claim(token, received));
    (client, sim.frames(client))
}

#[test]
fn a_real_client_misses_and_repeats_nothing_wherever_its_socket_lands() {
    let engine = engine(3);
    let (actor, gate) = (spawn(&engine, 1, 0), listen(&engine));
    let mut client = Client::login(gate, 1);
    let token = client.ask(RESUMABLE, 1, b"").body.unwrap();
    let mut left_open = Vec::new();
    for round in 0..12 {
        let (start, end) = (round * 200, round * 200 + 200);
        let bytes = steps(start..end);
        client.write(&bytes[..bytes.len() - 7 - 300 * round as usize]);
        (start..start + 10).for_each(|n| assert_eq!(client.read(), Some(stepped(n))));
        let old = std::mem::replace(&mut client, Client::connect(gate));
        left_open.extend((round % 2 == 0).then_some(old));

        client.write(&claim(&token, start + 10));
        let taken = u64::from_le_bytes(client.read().unwrap().body.unwrap().try_into().unwrap());
        client.write(&steps(taken..end));
        (start + 10..end).for_each(|n| assert_eq!(client.read(), Some(stepped(n))));
    }
    assert_eq!(actor.call(notes()).wait().unwrap(), upto(2400));
    assert_eq!((engine.stats().unwrap().counters.resumes, tables(&engine).sessions), (12, 1));
}

#[test]
fn frames_behind_a_resume_and_a_half_close_travel_with_the_socket() {
    let engine = engine(2);
    let (_, gate) = (spawn(&engine, 1, 0), listen(&engine));
    let mut old = Client::login(gate, 1);
    let token = old.ask(RESUMABLE, 1, b"").body.unwrap();
    let mut new = Client::connect(gate);
    new.write(&[claim(&token, 0), steps(0..100)].concat());
    new.socket().shutdown(std::net::Shutdown::Write).unwrap();
    assert!(std::iter::from_fn(|| new.read()).eq(then_stepped(resumed(0), 0..100)));
    assert_eq!([old.read(), old.read()], [Some(Frame::close(Status::Replaced)), None]);
    until(|| tables(&engine).detached_sessions == 1);
}

#[test]
fn a_resume_and_the_frames_behind_it_may_be_split_anywhere() {
    for cut in 0..80 {
        let mut sim = Sim::new(2);
        let (_, _, _, token) = resumable(&mut sim);
        let (client, bytes) = (sim.open(0), [claim(&token, 0), steps(0..3)].concat());
        sim.send(client, &bytes[..cut]);
        sim.settle();
        sim.send(client, &bytes[cut..]);
        assert_eq!(sim.frames(client), then_stepped(resumed(0), 0..3), "cut at {cut}");
    }
}

#[test]
fn a_detached_session_holds_replies_and_pushes_and_the_actor_hears_nothing() {
    let mut sim = Sim::new(2);
    let (actor, events, client, token) = resumable(&mut sim);
    let held = hold(actor);
    sim.settle();
    sim.send(client, &request(ECHO, 7, b"slow"));
    sim.disconnect(client);
    drop(held);
    sim.pass(secs(29));
    sim.ok(actor.call(run(|_, ctx| ctx.session().unwrap().push(PUSH, "news"))));
    let missed = [resumed(1), Frame::reply(ECHO, 7, b"slow"), Frame::reply(PUSH, 0, b"news")];
    let (client, frames) = resume(&mut sim, &token, 0);
    sim.pass(secs(100));
    assert_eq!((frames, events.take(), sim.is_open(client)), (missed.to_vec(), vec![], true));
}

#[test]
fn frames_that_wait_for_a_window_run_once_across_a_resume() {
    let mut sim = Sim::of(settings(2, |config| config.window = 4));
    let (actor, _, client, token) = resumable(&mut sim);
    let held = hold(actor);
    sim.settle();
    sim.send(client, &steps(0..20));
    let (client, frames) = resume(&mut sim, &token, 0);
    let taken = u64::from_le_bytes(frames[0].body.clone().unwrap().try_into().unwrap());
    assert!(taken < 20 && !sim.is_reading(client));
    drop(held);
    sim.settle();
    sim.send(client, &steps(taken..20));
    assert_eq!(sim.frames(client), (0..20).map(stepped).collect::<Vec<_>>());
}

#[test]
fn the_actor_hears_of_the_close_when_the_token_expires() {
    let mut sim = Sim::new(2);
    let (_, events, client, token) = resumable(&mut sim);
    sim.disconnect(client);
    sim.pass(secs(30) - ms(1));
    assert_eq!((events.take(), sim.sizes().detached_sessions), (vec![], 1));
    sim.pass(ms(1));
    assert!(matches!(events.take()[..], [Event::Closed(_)]));
    let tables = sim.sizes();
    assert_eq!([tables.sessions, tables.detached_sessions, tables.buffer_bytes], [0; 3]);
    assert_eq!(sim.counters().refusals.get(GateLimit::ResumeTime), 1);
    assert_eq!(resume(&mut sim, &token, 0).1, [refused()]);
}

#[test]
fn a_wrong_or_stale_resume_leaves_the_live_session_alone() {
    let mut sim = Sim::new(2);
    let (_, _, client, token) = resumable(&mut sim);
    sim.send(client, &steps(0..3));
    sim.frames(client);
    let overtaken = sim.open(0);
    let (live, _) = resume(&mut sim, &token, 3);

    sim.send(overtaken, &[claim(&token, 3), step(3)].concat());
    assert_eq!(sim.frames(overtaken), [refused(), Frame::error(STEP, 4, Status::NotLoggedIn)]);
    for received in [2, 4, u64::MAX] {
        assert_eq!(resume(&mut sim, &token, received).1, [refused()]);
    }
    for (byte, flip) in (0..16).map(|byte| (byte, 1)).chain([(0, 0x80)]) {
        let mut wrong = token.clone();
        wrong[byte] ^= flip;
        assert_eq!(resume(&mut sim, &wrong, 3).1, [refused()]);
    }
    let other_gate = waypost::simulation::VirtualGate::new(gate().answer(99, |()| ())).unwrap();
    let stranger = sim.connect(&other_gate, 1);
    sim.send(stranger, &claim(&token, 3));
    assert_eq!(sim.frames(stranger), [refused()]);

    sim.send(live, &step(3));
    assert_eq!((sim.frames(live), sim.counters().failed_resumes), (vec![stepped(3)], 22));
}

#[test]
fn a_connection_has_one_try_and_may_then_log_in() {
    let mut sim = Sim::new(2);
    let (_, _, _, token) = resumable(&mut sim);
    let (client, _) = resume(&mut sim, &[0; 16], 0);
    sim.send(client, &[claim(&token, 0), request(LOGIN, 1, &[2; 8]), claim(&token, 0)].concat());
    assert_eq!(sim.frames(client), [refused(), Frame::reply(LOGIN, 1, b""), refused()]);
}

#[test]
fn malformed_and_early_requests_get_their_status() {
    let mut sim = Sim::new(1);
    let client = sim.open(0);
    sim.send(client, &[request(RESUME, 1, &[0; 23]), request(RESUMABLE, 1, b"")].concat());
    let errors = [(RESUME, Status::BadPayload), (RESUMABLE, Status::NotLoggedIn)];
    assert_eq!(sim.frames(client), errors.map(|(opcode, status)| Frame::error(opcode, 1, status)));
}

#[test]
fn a_second_token_revokes_the_first_and_starts_the_counts_again() {
    let mut sim = Sim::new(2);
    let (_, _, client, first) = resumable(&mut sim);
    sim.send(client, &step(0));
    sim.frames(client);
    let second = token_of(&mut sim, client);
    sim.send(client, &step(1));
    assert_eq!(resume(&mut sim, &first, 0).1, [refused()]);
    assert_eq!(resume(&mut sim, &second, 0).1, [resumed(1), stepped(1)]);
}

#[test]
fn a_new_login_or_a_close_ends_a_detached_session() {
    for by_login in [true, false] {
        let mut sim = Sim::new(2);
        let (actor, events, client, token) = resumable(&mut sim);
        sim.disconnect(client);
        match by_login {
            true => drop(sim.login(1, 0)),
            false => sim.ok(actor.call(run(|_, ctx| {
                ctx.session().unwrap().close(Refusal::new(Status::Denied, "banned"))
            }))),
        }
        sim.settle();
        assert!(matches!(events.take()[..], [Event::Closed(_), ..]));
        assert_eq!(sim.sizes().sessions, u64::from(by_login));
        assert_eq!(resume(&mut sim, &token, 0).1, [refused()]);
    }
}

#[test]
fn a_shutdown_does_not_wait_for_a_detached_session() {
    let mut sim = Sim::new(2);
    let (_, _, client, _) = resumable(&mut sim);
    sim.disconnect(client);
    for phase in 0..Simulation::SHUTDOWN_PHASES {
        sim.begin_shutdown_phase(phase).into_iter().for_each(|shard| sim.ok(shard));
    }
    assert_eq!((sim.sizes().sessions, sim.finish()), (0, Ok(())));
}

#[test]
fn only_the_latest_frames_are_held() {
    // A step's reply takes 20 bytes, and 4 for its length.
    let mut sim = Sim::of(settings(2, |config| config.max_resume_bytes = 240));
    let (_, _, client, token) = resumable(&mut sim);
    sim.send(client, &steps(0..50));
    assert_eq!(sim.frames(client).len(), 50);
    assert_eq!(resume(&mut sim, &token, 39).1, [refused()]);
    assert_eq!(resume(&mut sim, &token, 40).1, then_stepped(resumed(50), 40..50));
}

#[test]
fn the_newest_frame_needs_room_for_its_length_too() {
    let mut sim = Sim::of(settings(2, |config| config.max_resume_bytes = 239));
    let (_, _, client, token) = resumable(&mut sim);
    sim.send(client, &steps(0..10));
    assert_eq!(sim.frames(client).len(), 10);
    assert_eq!(resume(&mut sim, &token, 0).1, [refused()]);
    assert_eq!(resume(&mut sim, &token, 1).1, then_stepped(resumed(10), 1..10));
}

#[test]
fn a_frame_too_large_to_hold_still_counts() {
    let mut sim = Sim::of(settings(2, |config| config.max_resume_bytes = 240));
    let (_, _, client, token) = resumable(&mut sim);
    for frame in [step(0), request(PING, 1, &[0; 240]), step(1)] {
        sim.send(client, &frame);
        assert_eq!(sim.frames(client).len(), 1);
    }
    assert_eq!(resume(&mut sim, &token, 1).1, [refused()]);
    assert_eq!(resume(&mut sim, &token, 2).1, [resumed(3), stepped(1)]);
}

#[test]
fn held_frames_and_their_lengths_count_as_buffers() {
    let mut sim = Sim::new(2);
    let (_, _, client, _) = resumable(&mut sim);
    sim.send(client, &request(PING, 1, b"").repeat(128));
    assert_eq!(sim.frames(client).len(), 128);
    let held = 128 * (12 + 4);
    assert!((held..2 * held).contains(&sim.sizes().buffer_bytes), "{:?}", sim.sizes());
}

#[test]
fn a_detached_session_keeps_no_buffer_but_its_held_frames() {
    let mut sim = Sim::new(2);
    let (actor, _, client, _) = resumable(&mut sim);
    sim.disconnect(client);
    sim.ok(actor.call(run(|_, ctx| ctx.session().unwrap().push(PUSH, vec![0; 10_000]))));
    assert!((10_016..11_000).contains(&sim.sizes().buffer_bytes), "{:?}", sim.sizes());
}

#[test]
fn a_detached_session_that_misses_more_than_is_held_closes() {
    let mut sim = Sim::of(settings(2, |config| config.max_resume_bytes = 240));
    let (actor, events, client, token) = resumable(&mut sim);
    sim.disconnect(client);
    let push = || actor.call(run(|_, ctx| ctx.session().unwrap().push(PUSH, vec![0; 104])));
    (0..2).for_each(|_| sim.ok(push()));
    assert_eq!(events.take(), []);
    sim.ok(push());
    assert!(matches!(events.take()[..], [Event::Closed(_)]));
    assert_eq!(sim.counters().refusals.get(GateLimit::ResumeBytes), 1);
    assert_eq!(resume(&mut sim, &token, 0).1, [refused()]);
}

#[test]
fn a_client_that_keeps_talking_is_held_only_its_recent_output() {
    let mut sim = Sim::new(2);
    let (_, _, client, token) = resumable(&mut sim);
    for _ in 0..1000 {
        sim.send(client, &request(PING, 1, &[0; 988]));
        sim.frames(client);
        sim.pass(secs(1));
    }
    assert!(sim.sizes().buffer_bytes < 150_000, "{:?}", sim.sizes());
    assert_eq!(resume(&mut sim, &token, 970).1.len(), 31);
}

#[test]
fn full_buffers_cost_a_connected_client_its_held_frames_and_not_its_session() {
    let mut sim = Sim::of(settings(2, |config| config.max_buffer_bytes = 100_000));
    let (_, _, client, _) = resumable(&mut sim);
    for _ in 0..500 {
        sim.send(client, &request(PING, 1, &[0; 988]));
        assert_eq!(sim.frames(client), [Frame::reply(PING, 1, &[0; 988])]);
        assert!(sim.sizes().buffer_bytes <= 100_000);
    }
}

#[test]
fn full_buffers_spare_a_session_if_held_frames_are_half_of_its_share() {
    let mut sim = Sim::of(settings(2, |config| config.max_buffer_bytes = 50_000));
    let (_, _, client, token) = resumable(&mut sim);
    for _ in 0..32 {
        sim.send(client, &request(PING, 1, &[0; 988]));
        sim.frames(client);
    }
    let one_way = request(PING, 0, &[0; 30_000]);
    sim.send(client, &one_way[..20_000]);
    assert_eq!((sim.sizes().buffer_bytes, sim.is_open(client)), (20_000, true));
    assert_eq!(resume(&mut sim, &token, 31).1, [refused()]);
    assert_eq!(resume(&mut sim, &token, 32).1, [resumed(32)]);
}

#[test]
fn a_replaced_connection_gets_no_last_frame_in_the_middle_of_another() {
    let mut sim = Sim::new(2);
    let (_, _, old, token) = resumable(&mut sim);
    let mut received = Vec::new();
    sim.send(old, &step(0));
    sim.settle();
    sim.read(old, 5, &mut received);
    assert_eq!(resume(&mut sim, &token, 0).1, [resumed(1), stepped(0)]);
    assert!(!sim.read(old, usize::MAX, &mut received));
    assert_eq!(received.len(), 5);
}

#[test]
fn a_token_for_a_shard_that_does_not_exist_is_refused() {
    let mut sim = Sim::new(2);
    let (_, _, _, mut token) = resumable(&mut sim);
    for shard in [2, 3, 255] {
        token[0] = shard;
        assert_eq!(resume(&mut sim, &token, 0).1, [refused()]);
    }
}

#[test]
fn the_figures_follow_a_session_through_a_resume() {
    let mut sim = Sim::new(2);
    let (_, _, client, token) = resumable(&mut sim);
    let figures = |sim: &Sim| {
        (sim.counters().sessions, sim.sizes().detached_sessions, sim.counters().resumes)
    };
    assert_eq!(figures(&sim), (1, 0, 0));
    sim.disconnect(client);
    assert_eq!(figures(&sim), (1, 1, 0));
    assert_eq!(resume(&mut sim, &token, 0).1, [resumed(0)]);
    assert_eq!(figures(&sim), (2, 0, 1));
}

#[test]
fn a_timeout_ends_only_the_connection_of_a_resumable_session() {
    let mut sim = Sim::new(2);
    let (_, events, client, token) = resumable(&mut sim);
    sim.send(client, &steps(0..2)[..30]);
    sim.pass(secs(60));
    assert_eq!(sim.frames(client), [stepped(0), Frame::close(Status::Timeout)]);
    assert!(!sim.is_open(client));
    sim.disconnect(client);
    let (client, frames) = resume(&mut sim, &token, 1);
    sim.send(client, &step(1));
    assert_eq!([frames, sim.frames(client)].concat(), [resumed(1), stepped(1)]);
    assert_eq!(events.take(), [Event::Noted(0), Event::Noted(1)]);
}

/// The three messages as another wire might have them: as text.
struct Text(String);

impl From<ResumeToken> for Text {
    fn from(ResumeToken(token): ResumeToken) -> Self {
        Self(u128::from_be_bytes(token).to_string())
    }
}

impl From<u64> for Text {
    fn from(received: u64) -> Self {
        Self(format!("had {received}"))
    }
}

impl From<Text> for Resume {
    fn from(Text(text): Text) -> Self {
        Self::new(ResumeToken(text.parse::<u128>().unwrap().to_be_bytes()), 0)
    }
}

impl Decode for Text {
    fn decode(payload: waypost::gate::Bytes) -> Result<Self, Refusal> {
        String::decode(payload).map(Self)
    }
}

impl Encode for Text {
    fn encode(&self, out: &mut Vec<u8>) {
        self.0.encode(out);
    }
}

#[test]
fn a_gate_may_word_the_exchange_its_own_way_and_its_clones_share_its_tokens() {
    let engine = engine(2);
    let gate = Gate::new(Native)
        .login(LOGIN, |Note(id), _| async move { Ok((ActorId::new(id), ())) })
        .resumable::<Text, Text>(RESUMABLE)
        .resume::<Text, Text>(RESUME);
    let [first, second] = [gate.clone(), gate].map(|g| engine.listen("127.0.0.1:0", g).unwrap());
    let token = Client::login(first, 1).ask(RESUMABLE, 1, b"please").body.unwrap();
    assert_eq!(Client::connect(second).ask(RESUME, 1, &token), Frame::reply(RESUME, 1, b"had 0"));
}
