//! What a client may take of the gate, and what it is told at each limit.

use crate::support::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use waypost::gate::{Bytes, Codec, Decoded, Gate, Header, Login, Native, Outgoing};
use waypost::simulation::Connection;
use waypost::{Config, GateLimit};

fn sim(change: impl FnOnce(&mut Config)) -> Sim {
    Sim::of(settings(1, change))
}

fn ping(size: usize) -> Vec<u8> {
    request(PING, 1, &vec![0; size])
}

fn refusals(sim: &Sim) -> Vec<(GateLimit, u64)> {
    sim.counters().refusals.iter().filter(|&(_, count)| count > 0).collect()
}

/// The session's last frame names the setting, and nothing else has been counted.
#[track_caller]
fn assert_closed(sim: &mut Sim, client: Connection, status: Status, limit: GateLimit) {
    sim.settle();
    let mut bytes = Vec::new();
    assert!(!sim.read(client, usize::MAX, &mut bytes), "it is still open");
    let mut rest = &bytes[..];
    assert_eq!(std::iter::from_fn(|| Frame::read(&mut rest)).last(), Some(Frame::close(status)));
    assert!(bytes.ends_with(format!("(`{}`)", limit.setting()).as_bytes()));
    assert_eq!(refusals(sim), [(limit, 1)]);
    sim.disconnect(client);
}

#[track_caller]
fn assert_served(sim: &mut Sim, client: Connection) {
    sim.send(client, &ping(0));
    assert_eq!(sim.frames(client), [Frame::reply(PING, 1, b"")]);
}

/// A gate whose logins take `time`, and admit only id 1.
fn slow_login(sim: &mut Sim, time: Duration) -> Connection {
    let decide = move |Note(id), client: Login| async move {
        client.engine().sleep(time).await;
        if id == 1 { Ok((id.into(), ())) } else { Err(Refusal::new(Status::Denied, "no")) }
    };
    let gate = Gate::new(Native).answer(PING, |payload: Bytes| payload).login(LOGIN, decide);
    let entrance = waypost::simulation::VirtualGate::new(gate).unwrap();
    sim.connect(&entrance, 0)
}

#[test]
fn a_frame_may_be_as_large_as_the_limit_and_no_larger() {
    let mut sim = sim(|config| config.max_frame_bytes = 100);
    let client = sim.open(0);
    sim.send(client, &ping(88));
    assert_eq!(sim.frames(client), [Frame::reply(PING, 1, &[0; 88])]);
    sim.send(client, &ping(89)[..4]);
    assert_closed(&mut sim, client, Status::BadFrame, GateLimit::FrameBytes);
}

#[test]
fn a_session_past_the_limit_is_refused_until_another_leaves() {
    let mut sim = sim(|config| config.max_sessions = 2);
    let [leaver, _, refused] = [sim.login(1, 0), sim.login(2, 0), sim.open(0)];
    assert_closed(&mut sim, refused, Status::Overloaded, GateLimit::Sessions);
    sim.disconnect(leaver);
    sim.login(3, 0);
}

#[test]
fn only_sessions_without_a_login_count_as_anonymous() {
    let mut sim = sim(|config| config.max_anonymous_sessions = 2);
    (1..5).for_each(|id| _ = sim.login(id, 0));
    let [first, _, refused] = [(); 3].map(|()| sim.open(0));
    assert_closed(&mut sim, refused, Status::Overloaded, GateLimit::AnonymousSessions);
    sim.send(first, &request(LOGIN, 1, &[9; 8]));
    sim.settle();
    sim.login(5, 0);
}

#[test]
fn the_largest_anonymous_buffer_goes_first_and_no_logged_in_one() {
    let mut sim = sim(|config| config.max_anonymous_bytes = 100_000);
    let (member, large, small) = (sim.login(1, 0), sim.open(0), sim.open(0));
    let frame = ping(500_000);
    sim.send(member, &frame[..400_000]);
    sim.send(small, &frame[..1000]);
    while sim.write(large, &frame[..60_000]) > 0 && refusals(&sim).is_empty() {}
    assert_closed(&mut sim, large, Status::Overloaded, GateLimit::AnonymousBytes);
    assert!(sim.is_open(member) && sim.is_open(small));
}

#[test]
fn frames_behind_many_slow_logins_cost_only_their_own_size() {
    let mut sim = sim(|config| config.max_anonymous_bytes = 100_000);
    for _ in 0..100 {
        let client = slow_login(&mut sim, secs(1));
        sim.send(client, &[request(LOGIN, 1, &[0; 8]), ping(100)].concat());
    }
    assert_eq!((refusals(&sim), sim.sizes().buffer_bytes), (vec![], 100 * (8 + 112)));
}

#[test]
fn full_buffers_close_the_largest_session_even_between_two_writes() {
    let mut sim = sim(|config| config.max_buffer_bytes = 1 << 20);
    let (actor, deaf, other) = (sim.spawn(1, 0), sim.login(1, 0), sim.login(2, 0));
    sim.send(other, &ping(5000)[..4000]);
    let push =
        run(|_, ctx| (0..100).for_each(|_| ctx.session().unwrap().push(PUSH, vec![0; 50_000])));
    sim.ok(actor.call(push));
    assert!(sim.sizes().buffer_bytes < 10_000);
    assert_closed(&mut sim, deaf, Status::Overloaded, GateLimit::BufferBytes);
    sim.send(other, &ping(5000)[4000..]);
    assert_eq!((sim.frames(other).len(), sim.sizes().buffer_bytes), (1, 0));
}

#[test]
fn buffers_may_reach_their_limit_and_past_it_an_eighth_is_freed() {
    for limit in [GateLimit::AnonymousBytes, GateLimit::BufferBytes] {
        let mut sim = sim(|config| match limit {
            GateLimit::AnonymousBytes => config.max_anonymous_bytes = 80_000,
            _ => config.max_buffer_bytes = 80_000,
        });
        // The second round finds all the room that the first has given back.
        for round in 1..=2 {
            let clients = [(); 81].map(|()| sim.open(0));
            clients[1..].iter().for_each(|&client| sim.send(client, &ping(2000)[..1000]));
            assert_eq!(sim.sizes().buffer_bytes, 80_000);
            sim.send(clients[0], &ping(2000)[..1000]);
            // Eleven would do, but for their last frames.
            assert_eq!(refusals(&sim), [(limit, 12 * round)]);
            assert!((69_000..=70_000).contains(&sim.sizes().buffer_bytes), "{:?}", sim.sizes());
            clients.into_iter().for_each(|client| sim.disconnect(client));
            assert_eq!(sim.sizes().buffer_bytes, 0);
        }
    }
}

#[test]
fn a_session_closed_for_its_input_still_gets_its_replies() {
    let mut sim = sim(|config| config.max_buffer_bytes = 20_000);
    let client = sim.login(1, 0);
    sim.send(client, &[&ping(0)[..], &ping(50_000)[..30_000]].concat());
    let expected = [Frame::reply(PING, 1, b""), Frame::close(Status::Overloaded)];
    assert_eq!(sim.frames(client), expected);
}

#[test]
fn waiting_input_counts_as_its_whole_read_buffer_and_a_close_frees_it() {
    let mut sim = sim(|_| ());
    let client = sim.login(1, 0);
    // More frames than one turn takes, and then a bad length.
    sim.send(client, &[request(PING, 0, b"").repeat(20), vec![0; 100]].concat());
    assert_eq!(sim.sizes().buffer_bytes, 64 << 10);
    assert_eq!(sim.frames(client), [Frame::close(Status::BadFrame)]);
    assert_eq!(sim.sizes().buffer_bytes, 0);
}

#[test]
fn output_that_never_runs_dry_does_not_keep_what_has_been_sent() {
    let mut sim = sim(|_| ());
    let (client, mut echoed) = (sim.login(1, 0), Vec::new());
    sim.send(client, &ping(89));
    for _ in 0..200 {
        sim.send(client, &ping(988));
        sim.read(client, 1000, &mut echoed);
        assert_eq!(sim.unsent(client), 101);
        assert!(sim.sizes().buffer_bytes < 5000, "{:?}", sim.sizes());
    }
    sim.read(client, usize::MAX, &mut echoed);
    assert!(echoed == [ping(89), ping(988).repeat(200)].concat());
}

#[test]
fn the_window_counts_each_read_buffer_that_waiting_payloads_keep_alive_once() {
    const READ_BUFFER: usize = 64 << 10;
    for (padding, expected) in [(0, 100), (READ_BUFFER, 4)] {
        let mut sim = sim(|config| config.window_bytes = 7 * READ_BUFFER / 2);
        let (_held, client) = (hold(sim.spawn(1, 0)), sim.login(1, 0));
        let other = sim.login(2, 0);
        let accepted = (0..100).take_while(|&n| {
            // Another client's traffic moves the reads on to a new buffer.
            sim.send(other, &request(PING, 0, &vec![0; padding / 16]).repeat(16));
            sim.send(client, &request(ECHO, n + 1, b"pins its buffer"));
            sim.settle();
            sim.is_reading(client)
        });
        assert_eq!(accepted.count(), expected, "{padding} bytes between two requests");
    }
}

#[test]
fn output_past_the_limit_closes_the_session() {
    let mut sim = sim(|config| (config.output_pause_bytes, config.max_output_bytes) = (10, 1000));
    let (actor, client) = (sim.spawn(1, 0), sim.login(1, 0));
    actor.send(run(|_, ctx| (0..100).for_each(|_| ctx.session().unwrap().push(PUSH, "news"))));
    assert_closed(&mut sim, client, Status::Overloaded, GateLimit::OutputBytes);
}

#[test]
fn a_client_that_reads_slowly_stays_and_one_that_stops_is_closed() {
    let mut sim = sim(|_| ());
    let client = sim.login(1, 0);
    sim.send(client, &[ping(0).repeat(10), ping(300_000)].concat());
    for _ in 0..10 {
        assert!(sim.read(client, 12, &mut Vec::new()));
        sim.pass(secs(59));
    }
    sim.pass(secs(1));
    assert_closed(&mut sim, client, Status::Overloaded, GateLimit::OutputTime);
}

#[test]
fn the_time_to_take_output_starts_with_the_first_offer_and_not_with_each() {
    let mut sim = sim(|_| ());
    let client = sim.login(1, 0);
    sim.pass(secs(100));
    for _ in 0..4 {
        sim.send(client, &ping(0));
        // This offers the output to a socket that takes none of it.
        assert!(sim.is_open(client) && refusals(&sim).is_empty());
        sim.pass(secs(15));
    }
    assert_closed(&mut sim, client, Status::Overloaded, GateLimit::OutputTime);
}

#[test]
fn talking_does_not_put_off_the_time_to_log_in() {
    let mut sim = sim(|_| ());
    let (client, member) = (sim.open(0), sim.login(1, 0));
    for _ in 0..6 {
        assert_served(&mut sim, client);
        sim.pass(secs(10));
    }
    assert_closed(&mut sim, client, Status::Timeout, GateLimit::LoginTime);
    assert_served(&mut sim, member);
}

#[test]
fn a_login_under_way_at_the_deadline_is_the_last_but_may_succeed() {
    let mut sim = sim(|config| config.login_timeout = secs(1));
    let [good, bad] = [1u64, 2].map(|id| {
        let client = slow_login(&mut sim, secs(5));
        sim.send(client, &request(LOGIN, 1, &id.to_le_bytes()).repeat(3 - 2 * (id as usize % 2)));
        client
    });
    sim.pass(secs(5));
    assert_closed(&mut sim, bad, Status::Timeout, GateLimit::LoginTime);
    assert_eq!(sim.frames(good), [Frame::reply(LOGIN, 1, b"")]);
    assert_served(&mut sim, good);
}

#[test]
fn a_gate_without_a_login_asks_for_none() {
    let mut sim = sim(|config| config.max_anonymous_sessions = 1);
    let entrance = waypost::simulation::VirtualGate::new(
        Gate::new(Native).answer(PING, |payload: Bytes| payload),
    )
    .unwrap();
    let clients = [(); 2].map(|()| sim.connect(&entrance, 0));
    sim.pass(secs(600));
    clients.into_iter().for_each(|client| assert_served(&mut sim, client));
}

#[test]
fn a_trickle_does_not_put_off_the_time_to_finish_a_frame() {
    let mut sim = sim(|_| ());
    let client = sim.login(1, 0);
    // No read ends between two frames, yet each frame is on time.
    let stream = ping(0).repeat(5);
    sim.send(client, &stream[..6]);
    for piece in stream[6..54].chunks(12) {
        sim.pass(secs(59));
        sim.send(client, piece);
        assert_eq!(sim.frames(client), [Frame::reply(PING, 1, b"")]);
    }
    for byte in 54..58 {
        sim.send(client, &stream[byte..=byte]);
        sim.pass(secs(15));
    }
    assert_closed(&mut sim, client, Status::Timeout, GateLimit::FrameTime);
}

#[test]
fn pushes_do_not_put_off_the_time_to_finish_a_frame() {
    let mut sim = sim(|_| ());
    let (actor, client) = (sim.spawn(1, 0), sim.login(1, 0));
    sim.send(client, &ping(0)[..5]);
    for _ in 0..4 {
        actor.send(run(|_, ctx| ctx.session().unwrap().push(PUSH, "news")));
        assert_eq!(sim.frames(client), [Frame::reply(PUSH, 0, b"news")]);
        sim.pass(secs(15));
    }
    assert_closed(&mut sim, client, Status::Timeout, GateLimit::FrameTime);
}

#[test]
fn a_session_is_idle_only_if_no_byte_passes_either_way() {
    let mut sim = sim(|_| ());
    let (actor, client, almost) = (sim.spawn(1, 0), sim.login(1, 0), secs(2 * 3600 - 1));
    sim.pass(almost);
    sim.send(client, &request(TELL, 0, &[0; 8]));
    sim.pass(almost);
    actor.send(run(|_, ctx| ctx.session().unwrap().push(PUSH, "news")));
    assert_eq!(sim.frames(client), [Frame::reply(PUSH, 0, b"news")]);
    sim.pass(almost);
    assert!(sim.is_open(client));
    sim.pass(secs(1));
    assert_closed(&mut sim, client, Status::Timeout, GateLimit::IdleTime);
}

#[test]
fn no_time_runs_against_a_client_that_waits_for_its_actor() {
    for (window, requests) in [(2, 10), (1024, 1)] {
        let mut sim = sim(|config| {
            (config.frame_timeout, config.session_idle_timeout) = (secs(1), secs(1));
            config.window = window;
        });
        let (held, client) = (hold(sim.spawn(1, 0)), sim.login(1, 0));
        let bytes: Vec<_> = (0..requests).flat_map(step).chain(ping(0)).collect();
        let cut = bytes.len() - if requests > 1 { 5 } else { 12 };
        sim.send(client, &bytes[..cut]);
        sim.pass(ms(20_900));
        drop(held);
        assert_eq!(sim.frames(client).len() as u64, requests);
        sim.pass(ms(900));
        sim.send(client, &bytes[cut..]);
        assert_eq!(
            (sim.frames(client), refusals(&sim)),
            (vec![Frame::reply(PING, 1, b"")], vec![])
        );
    }
}

#[test]
fn the_time_for_a_frame_stands_still_while_output_stops_the_reading() {
    let mut sim = sim(|config| config.frame_timeout = secs(1));
    let (actor, client) = (sim.spawn(1, 0), sim.login(1, 0));
    sim.send(client, &ping(0)[..5]);
    actor.send(run(|_, ctx| ctx.session().unwrap().push(PUSH, vec![0; 1 << 20])));
    sim.pass(ms(20_900));
    assert_eq!(sim.frames(client).len(), 1);
    sim.pass(ms(900));
    sim.send(client, &ping(0)[5..]);
    assert_eq!(sim.frames(client), [Frame::reply(PING, 1, b"")]);
}

#[test]
fn silent_sessions_wake_the_shard_only_when_they_are_idle() {
    let mut sim = sim(|_| ());
    (0..10_000).for_each(|id| _ = (sim.spawn(id, 0), sim.login(id, 0)));
    // By then the senders are forgotten.
    sim.pass(secs(200));
    assert_eq!((sim.next_alarm(0), sim.sizes().buffer_bytes), (Some(secs(2 * 3600)), 0));
}

#[test]
fn a_burst_past_the_rate_waits_and_a_lasting_flood_is_closed() {
    // A share this large reads each burst in one piece.
    let mut sim =
        sim(|config| (config.max_frames_per_second, config.frames_per_turn) = (Some(100), 64));
    let client = sim.open(0);
    for _ in 0..3 {
        sim.send(client, &ping(0).repeat(950));
        for expected in [100; 9].into_iter().chain([50]) {
            assert_eq!(sim.frames(client).len(), expected);
            assert_eq!(sim.is_reading(client), expected == 50);
            sim.pass(secs(1));
        }
    }
    assert_eq!(sim.counters().throttles, 27);
    sim.send(client, &ping(0).repeat(1200));
    sim.pass(secs(10));
    assert_closed(&mut sim, client, Status::Overloaded, GateLimit::FrameRate);
}

#[test]
fn a_burst_may_wait_for_ten_whole_seconds() {
    let mut sim = sim(|config| config.max_frames_per_second = Some(2));
    let client = sim.login(1, 0);
    sim.pass(secs(1));
    sim.send(client, &ping(0).repeat(22));
    sim.pass(secs(10));
    assert_eq!(sim.frames(client), vec![Frame::reply(PING, 1, b""); 22]);
    assert_eq!((sim.counters().throttles, refusals(&sim)), (10, vec![]));
}

#[test]
fn frames_that_come_in_pieces_count_against_the_rate() {
    let mut sim = sim(|config| config.max_frames_per_second = Some(2));
    let client = sim.open(0);
    ping(0).repeat(3).chunks(6).take(4).for_each(|half| sim.send(client, half));
    sim.send(client, &ping(0));
    assert_eq!(sim.frames(client).len(), 2);
    sim.pass(secs(1));
    assert_eq!(sim.frames(client).len(), 1);
}

#[test]
fn no_time_runs_against_a_client_while_the_rate_stops_the_reading() {
    let mut sim = sim(|config| {
        (config.max_frames_per_second, config.frame_timeout) = (Some(1), ms(300));
        config.session_idle_timeout = ms(300);
    });
    let client = sim.open(0);
    sim.send(client, &ping(0).repeat(2));
    sim.pass(secs(1));
    assert_eq!(sim.frames(client), vec![Frame::reply(PING, 1, b""); 2]);
}

#[test]
fn a_flood_brings_in_one_share_a_turn_and_its_neighbour_goes_next() {
    let mut sim = sim(|_| ());
    let (flooder, neighbour) = (sim.open(0), sim.open(0));
    let flood = ping(0).repeat(1 << 16);
    let first_read = sim.write(flooder, &flood);
    assert_eq!((sim.unsent(flooder), sim.is_reading(flooder)), (16 * 12, false));
    sim.send(neighbour, &ping(0));
    sim.run(0, 1000);
    assert_eq!((sim.unsent(flooder), sim.unsent(neighbour)), (32 * 12, 12));
    assert_eq!(sim.frames(flooder).len(), first_read / 12);
    assert_eq!(sim.write(flooder, &flood[first_read..]), 4 << 10);
}

#[test]
fn closes_from_outside_stop_piling_up_at_a_full_inbox() {
    let mut sim = sim(|config| config.inbox = 4);
    let (actor, client) = (sim.spawn(1, 0), sim.login(1, 0));
    let session = sim.ok(actor.call(run(|_, ctx| ctx.session().unwrap())));
    (0..4).for_each(|_| session.push(PUSH, ""));
    (0..100).for_each(|_| session.close(Refusal::new(Status::Denied, "bye")));
    assert_eq!(sim.take_commands(0, 1000), 5);
    assert_eq!(sim.frames(client)[4..], [Frame::close(Status::Denied)]);
}

/// Lines, each answered with itself. Counts the calls of `decode`.
struct Lines(Arc<AtomicUsize>);

impl Codec for Lines {
    fn decode(&self, input: &[u8], scanned: usize) -> Result<Decoded, Refusal> {
        self.0.fetch_add(1, Relaxed);
        Ok(match (scanned..input.len()).find(|&at| input[at] == b'\n') {
            Some(at) => Decoded::frame(Header::unnumbered(0), 0..at + 1, at + 1),
            None => Decoded::incomplete(input.len() + 1),
        })
    }

    fn encode(&self, frame: Outgoing<'_>, out: &mut Vec<u8>) -> Result<(), Refusal> {
        if let Outgoing::Reply(_, line) = frame {
            line.encode(out);
        }
        Ok(())
    }
}

#[test]
fn a_split_line_is_decoded_a_few_times_and_not_once_for_each_byte() {
    let (mut sim, calls) = (sim(|_| ()), Arc::new(AtomicUsize::new(0)));
    let gate = Gate::new(Lines(calls.clone())).answer(0, |line: Bytes| line);
    let entrance = waypost::simulation::VirtualGate::new(gate).unwrap();
    let client = sim.connect(&entrance, 0);
    let text = [0, 70, 20_000, 1, 5000, 63].map(|len| "x".repeat(len) + "\n").concat();
    for cut in [1, 2, 72, 73, 9000, 20_074, text.len() - 1] {
        let mut echoed = Vec::new();
        calls.store(0, Relaxed);
        sim.send(client, &text.as_bytes()[..cut]);
        sim.send(client, &text.as_bytes()[cut..]);
        sim.read(client, usize::MAX, &mut echoed);
        assert!(echoed == text.as_bytes() && calls.load(Relaxed) < 30, "{cut}: {calls:?} calls");
    }
}

#[test]
fn a_login_sees_its_clients_address_over_ipv4_and_ipv6() {
    let engine = engine(1);
    let gate = Gate::new(Native)
        .login(LOGIN, |Note(id), client| async move { Ok((id.into(), client.peer().to_string())) });
    for loopback in ["127.0.0.1:0", "[::1]:0"] {
        let mut client = Client::connect(engine.listen(loopback, gate.clone()).unwrap());
        let own = client.socket().local_addr().unwrap().to_string();
        assert_eq!(client.ask(LOGIN, 1, &[0; 8]), Frame::reply(LOGIN, 1, own.as_bytes()));
    }
}

#[test]
fn connections_spread_evenly_over_the_shards() {
    let engine = engine(3);
    let decide =
        |Note(id), client: Login| async move { Ok((id.into(), client.session().shard() as u8)) };
    let gate = engine.listen("127.0.0.1:0", Gate::new(Native).login(LOGIN, decide)).unwrap();
    let mut counts = [0; 3];
    for _ in 0..30 {
        counts[usize::from(Client::connect(gate).ask(LOGIN, 1, &[0; 8]).body.unwrap()[0])] += 1;
    }
    assert_eq!(counts, [10; 3]);
}

#[test]
fn a_real_silent_client_is_told_why_and_loses_its_socket() {
    let change = |config: &mut Config| (config.login_timeout, config.linger) = (ms(20), PATIENCE);
    let engine = patient(1, change).start().unwrap();
    let mut client = Client::connect(listen(&engine));
    assert_eq!([client.read(), client.read()], [Some(Frame::close(Status::Timeout)), None]);
    drop(client);
    until(|| tables(&engine).sessions == 0);
}
