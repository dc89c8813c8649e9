use super::{bounded, hub};
use crate::hub::Shard;
use crate::protocol::{Core, run};
use crate::sync::AtomicBool;
use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

/// The second wake may find the first still queued, and then it sends nothing of its own.
#[test]
fn a_poll_follows_each_wake_and_sees_what_came_before_it() {
    bounded(3, || {
        let (hub, [bed]) = hub();
        let (shard, done) = (Shard::new(hub.clone(), 0), Rc::new(Cell::new(false)));
        let (ready, finish) = (Arc::new(AtomicBool::new(false)), done.clone());
        let mut for_thread = Some(ready.clone());
        let task = std::future::poll_fn(move |cx| {
            if let Some(ready) = for_thread.take() {
                let waker = cx.waker().clone();
                loom::thread::spawn(move || {
                    waker.wake_by_ref();
                    ready.store(true, Relaxed);
                    waker.wake();
                });
            }
            finish.set(ready.load(Relaxed));
            if finish.get() { Poll::Ready(()) } else { Poll::Pending }
        });
        {
            let Core { env, tasks, .. } = &mut *shard.core.borrow_mut();
            tasks.spawn(env, Box::pin(task));
        }
        // Loom's threads share this one's thread-locals, so the shard is never made current.
        while !done.get() {
            if shard.take_commands(1) + run(&shard.core, 8) == 0 {
                bed.park(&hub.shards[0].parker, || shard.has_commands());
            }
        }
    });
}
