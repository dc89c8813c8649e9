//! One broadcast to members on two shards, timed until the last member has handled it.

use crate::driver::Rig;
use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput};
use waypost::{
    Actor, Broadcast, Context, DeferredHandler, Handler, HookResult, Message, Responder,
};

const GROUP: u64 = 1;

pub fn broadcast(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("broadcast");
    group.sampling_mode(SamplingMode::Flat);
    for size in [100, 1_000, 10_000] {
        let rig = Rig::new(2);
        let announcer = rig.spawn(size + 1, 0, Announcer);
        let members: Vec<_> =
            (1..=size).map(|id| rig.spawn(id, id as usize % 2, Member { heard: 0 })).collect();
        let mut announced = 0;
        group.throughput(Throughput::Elements(size));
        group.bench_function(BenchmarkId::from_parameter(size), |b| {
            b.iter_custom(|count| {
                announced += count;
                rig.time(async move {
                    for _ in 0..count {
                        announcer.call(Announce).await.unwrap();
                    }
                })
            });
        });
        let heard: Vec<_> = members.iter().map(|member| member.call(Heard)).collect();
        heard.into_iter().for_each(|heard| assert_eq!(heard.wait(), Ok(announced)));
    }
}

/// All members share it, so it is dropped when the last of them is done.
struct News(Option<Responder<()>>);

impl Drop for News {
    fn drop(&mut self) {
        if let Some(done) = self.0.take() {
            done.send(());
        }
    }
}

struct Announcer;
struct Announce;

impl Actor for Announcer {}

impl Message for Announce {
    type Reply = ();
}

impl DeferredHandler<Announce> for Announcer {
    fn handle(&mut self, _: Announce, done: Responder<()>, ctx: &mut Context<Self>) {
        ctx.group(GROUP).broadcast(News(Some(done)));
    }
}

struct Member {
    heard: u64,
}

struct Heard;

impl Message for Heard {
    type Reply = u64;
}

impl Actor for Member {
    async fn started(&mut self, ctx: &mut Context<Self>) -> HookResult {
        Ok(ctx.join(ctx.group::<News>(GROUP)).await?)
    }
}

impl Handler<Broadcast<News>> for Member {
    fn handle(&mut self, _: Broadcast<News>, _: &mut Context<Self>) {
        self.heard += 1;
    }
}

impl Handler<Heard> for Member {
    fn handle(&mut self, _: Heard, _: &mut Context<Self>) -> u64 {
        self.heard
    }
}
