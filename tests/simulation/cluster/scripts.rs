//! Scripted faults, for bugs that need several things to go wrong in one order.

use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::time::Duration;
use waypost::cluster::{Cluster, Portable, Schema};
use waypost::simulation::{Network, News, Process, Site, Weather};
use waypost::{
    Actor, Addr, Broadcast, Config, Context, Engine, Error, Handler, HookResult, Message, Pending,
    Place, StopReason,
};

/// They decide only the latencies.
const SEEDS: u64 = 8;
const LEASE: Duration = ms(100);
const DIARY: u64 = 7;

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

thread_local! {
    static EVENTS: RefCell<Vec<&'static str>> = const { RefCell::new(Vec::new()) };
}

fn note(event: &'static str) {
    EVENTS.with_borrow_mut(|events| events.push(event));
}

#[derive(Default, Serialize, Deserialize)]
struct Diary(Vec<u32>);

impl Actor for Diary {
    async fn stopped(&mut self, _: StopReason, ctx: &mut Context<Self>) -> HookResult {
        ctx.sleep(LEASE).await;
        note("saved");
        Ok(())
    }
}

impl Portable for Diary {
    const NAME: &'static str = "diary";
}

#[derive(Serialize, Deserialize)]
struct Write(u32);

impl Message for Write {
    type Reply = Vec<u32>;
}

impl Portable for Write {
    const NAME: &'static str = "write";
}

impl Handler<Write> for Diary {
    fn handle(&mut self, Write(entry): Write, _: &mut Context<Self>) -> Vec<u32> {
        self.0.push(entry);
        self.0.clone()
    }
}

impl Handler<Broadcast<Write>> for Diary {
    fn handle(&mut self, entry: Broadcast<Write>, _: &mut Context<Self>) {
        self.0.push(entry.0);
    }
}

/// Joins the group, or leaves it. It never crosses.
struct Subscribe(bool);

impl Message for Subscribe {
    type Reply = ();
}

impl Handler<Subscribe> for Diary {
    fn handle(&mut self, Subscribe(joins): Subscribe, ctx: &mut Context<Self>) {
        let group = ctx.group::<Write>(0);
        drop(if joins { ctx.join(group) } else { ctx.leave(group) });
    }
}

type Settings = fn(&mut Config);

const USUAL: Settings = |_| ();
/// A marker follows each message.
const NARROW_WINDOW: Settings = |config| config.window = 1;

struct Stage(Network);

/// Plays on nodes 1 to `N`, which have joined in that order. The last has the diary, and the first
/// has written 0 in it.
fn play<const N: usize>(settings: Settings, script: impl Fn(&mut Stage, [Process; N])) {
    let observe = |_, news: News| match news {
        News::Exited(..) => note("exited"),
        News::ShutdownOverdue(_) => note("overdue"),
        _ => {}
    };
    for seed in 0..SEEDS {
        EVENTS.take();
        let mut stage = Stage(Network::new(seed, Weather::FAIR, observe, false));
        let nodes = std::array::from_fn(|index| stage.start(index as u32 + 1, settings));
        let spawned = stage.0.outside(nodes[N - 1], |engine| engine.spawn(DIARY, Diary::default));
        stage.wait(spawned).unwrap();
        assert_eq!(stage.write(nodes[0], 0), Ok(vec![0]));
        stage.pass(ms(20));
        script(&mut stage, nodes);
    }
}

impl Stage {
    fn start(&mut self, node: u32, settings: Settings) -> Process {
        let mut cluster = Cluster::new(node, ([127, 0, 0, 1], node as u16).into(), [0; 16]);
        cluster.schema =
            Schema::new().actor::<Diary>().message::<Diary, Write, _>().group::<Diary, Write, _>();
        let mut config = Config::default();
        (config.shards, config.lease, config.move_timeout) = (1, LEASE, LEASE / 2);
        settings(&mut config);
        let builder = Engine::builder().config(config).on_dead_letter(|_| note("dead letter"));
        let process = self.0.start(builder, cluster, 1000).unwrap();
        self.pass(ms(2));
        process
    }

    fn pass(&mut self, time: Duration) {
        let end = self.0.now() + time;
        while self.0.step(end) {}
    }

    #[track_caller]
    fn wait<T: Send + 'static>(&mut self, mut pending: Pending<T>) -> Result<T, Error> {
        let mut looks = (0..2000).filter_map(|_| {
            self.pass(ms(1));
            (&mut pending).now_or_never()
        });
        looks.next().expect("the request never ended")
    }

    fn with_diary<T>(&mut self, from: Process, act: impl FnOnce(Addr<Diary>) -> T) -> T {
        self.0.outside(from, |engine| act(engine.addr(DIARY)))
    }

    #[track_caller]
    fn write(&mut self, from: Process, entry: u32) -> Result<Vec<u32>, Error> {
        let call = self.with_diary(from, |diary| diary.call(Write(entry)));
        self.wait(call)
    }
}

#[test]
fn a_node_that_joins_again_does_not_overtake_its_own_earlier_messages() {
    play(USUAL, |stage, [sender, host]| {
        stage.0.stall_connections(sender, 3 * LEASE);
        stage.0.delay_views(host, 4 * LEASE);
        stage.with_diary(sender, |diary| diary.send(Write(1)));
        stage.pass(ms(1));
        stage.0.pause(sender, None, LEASE * 3 / 2);
        stage.pass(2 * LEASE);
        assert_eq!(stage.write(sender, 2), Ok(vec![0, 1, 2]));
    });
}

#[test]
fn a_window_opens_again_when_its_marker_has_died_with_a_node() {
    play(NARROW_WINDOW, |stage, [sender, host]| {
        stage.0.pause(host, None, 100 * LEASE);
        let [_, beyond_window] = [1, 2].map(|n| stage.with_diary(sender, |d| d.send(Write(n))));
        let began = stage.0.now();
        assert_eq!(stage.wait(beyond_window), Ok(()));
        assert!(stage.0.now() > began + LEASE / 2, "it waited for the lease to end");
    });
}

#[test]
fn two_members_that_end_in_one_view_leave_no_sender_paused() {
    play(NARROW_WINDOW, |stage, [sender, other, host]| {
        // Asked for elsewhere, so that the sender keeps the old address.
        let moved = stage.with_diary(host, |diary| diary.migrate(Place::node(1)));
        stage.wait(moved).unwrap();
        stage.0.delay_views(sender, 2 * LEASE);
        stage.0.kill(other);
        stage.0.pause(host, None, 100 * LEASE);
        assert_eq!(stage.write(sender, 1), Err(Error::OutcomeUnknown));
        stage.pass(LEASE);
        assert_eq!(stage.write(sender, 2), Ok(vec![0, 2]));
    });
}

#[test]
fn a_shutdown_stops_an_actor_that_comes_back_from_a_failed_move() {
    play(
        |config| config.drain_timeout = Duration::ZERO,
        |stage, [_, host]| {
            // Its flush must have nothing to fence, or it would never be sealed.
            let fresh = stage.0.outside(host, |engine| engine.spawn(DIARY + 1, Diary::default));
            let fresh = stage.wait(fresh).unwrap();
            let stopped = stage.with_diary(host, |diary| diary.stop());
            stage.wait(stopped).unwrap();
            EVENTS.take();

            stage.0.partition(Site::Node(2), Site::Node(1), LEASE * 3 / 5);
            stage.0.outside(host, |_| fresh.migrate(Place::node(1)));
            stage.pass(ms(1));
            stage.0.shut_down(host);
            stage.pass(10 * LEASE);
            let events = EVENTS.take();
            assert!(events.ends_with(&["saved", "exited"]), "{events:?}");
        },
    );
}

#[test]
fn two_nodes_that_leave_together_part_from_each_other() {
    play(USUAL, |stage, [first, second]| {
        let stopped = stage.with_diary(second, |diary| diary.stop());
        stage.wait(stopped).unwrap();
        [first, second].into_iter().for_each(|node| stage.0.shut_down(node));
        stage.pass(LEASE);
        assert_eq!(EVENTS.take(), ["saved", "exited", "exited"]);
    });
}

#[test]
fn an_actor_leaves_its_group_also_for_a_member_that_its_new_node_has_yet_to_hear_of() {
    play(USUAL, |stage, [behind, host]| {
        stage.0.delay_views(behind, LEASE / 4);
        let newcomer = stage.start(3, USUAL);
        stage.with_diary(host, |diary| diary.send(Subscribe(true)));
        let moved = stage.with_diary(host, |diary| diary.migrate(Place::node(1)));
        stage.wait(moved).unwrap();
        stage.write(behind, 1).unwrap();
        let left = stage.with_diary(behind, |diary| diary.call(Subscribe(false)));
        stage.wait(left).unwrap();
        stage.pass(LEASE);
        stage.0.outside(newcomer, |engine| engine.group(0).broadcast(Write(9)));
        stage.pass(LEASE);
        assert_eq!(stage.write(newcomer, 2), Ok(vec![0, 1, 2]));
    });
}

#[test]
fn two_nodes_that_leave_together_lose_no_bounce() {
    play(USUAL, |stage, [sender, stays, host]| {
        let moved = stage.with_diary(host, |diary| diary.migrate(Place::node(2)));
        stage.wait(moved).unwrap();
        stage.0.set_weather(Weather { socket_bytes: 30, ..Weather::FAIR });
        // Each says goodbye before it hears the other's, and the bounces come behind that.
        stage.0.partition(Site::Node(3), Site::Node(1), ms(20));
        stage.0.shut_down(host);
        stage.pass(ms(5));
        stage.with_diary(sender, |diary| (1..=20).for_each(|n| drop(diary.send(Write(n)))));
        stage.0.shut_down(sender);
        stage.pass(10 * LEASE);
        let written = stage.write(stays, 21).unwrap().len() - 2;
        let refused = EVENTS.take().into_iter().filter(|&event| event == "dead letter").count();
        assert_eq!(written + refused, 20);
    });
}
