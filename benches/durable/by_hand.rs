//! An actor that saves in each handler through `blocking`, and answers after that.

use crate::bare::{Saved, Table, Verb};
use crate::counter::{Increment, Tally};
use crossbeam::channel::{Sender, bounded, unbounded};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use waypost::{Actor, AsyncHandler, Config, Context, Engine};

pub struct Pool {
    tables: Vec<Mutex<Box<dyn Table>>>,
    /// Leads to a thread that commits all the saves that have gathered.
    writer: Option<Sender<(Saved, Sender<()>)>>,
    /// So that nobody waits for the requests that a trial leaves behind.
    is_over: AtomicBool,
}

impl Pool {
    pub fn new(tables: Vec<Box<dyn Table>>, groups_commits: bool) -> Arc<Self> {
        let (writer, saves) = unbounded::<(Saved, Sender<()>)>();
        let tables = tables.into_iter().map(Mutex::new).collect();
        let writer = groups_commits.then_some(writer);
        let pool = Arc::new(Self { tables, writer, is_over: false.into() });
        let weak = Arc::downgrade(&pool);
        std::thread::spawn(move || {
            while let (Ok(first), Some(pool)) = (saves.recv(), weak.upgrade()) {
                let (rows, waiting): (Vec<_>, Vec<_>) =
                    [first].into_iter().chain(saves.try_iter()).unzip();
                pool.tables[0].lock().save(Verb::Update, &rows);
                waiting.iter().for_each(|done| done.send(()).unwrap());
            }
        });
        pool
    }

    fn save(&self, row: Saved) {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static THREAD: usize = THREADS.fetch_add(1, Relaxed));
        if let Some(writer) = &self.writer {
            let (done, committed) = bounded(1);
            writer.send((row, done)).unwrap();
            return committed.recv().unwrap();
        }
        self.tables[THREAD.with(|it| it % self.tables.len())].lock().save(Verb::Update, &[row]);
    }

    pub fn end(&self) {
        self.is_over.store(true, Relaxed);
    }

    pub fn counts(&self) -> Vec<u64> {
        self.tables[0].lock().counts()
    }
}

pub struct Saver {
    pool: Arc<Pool>,
    id: i64,
    tally: Tally,
}

impl Actor for Saver {}

impl AsyncHandler<Increment> for Saver {
    async fn handle(&mut self, _: Increment, ctx: &mut Context<Self>) -> u64 {
        if !self.pool.is_over.load(Relaxed) {
            self.tally.count += 1;
            let (pool, row) = (self.pool.clone(), (self.id, self.tally.encode()));
            ctx.blocking(move || pool.save(row)).await.unwrap();
        }
        self.tally.count
    }
}

pub fn start(pool: &Arc<Pool>, threads: usize) -> Engine {
    let (mut config, pool) = (Config::default(), pool.clone());
    config.blocking_threads = threads;
    let saver = move |id: waypost::ActorId| Saver {
        pool: pool.clone(),
        id: id.get() as i64,
        tally: Tally::default(),
    };
    Engine::builder().config(config).shards(1).activate(.., saver).start().unwrap()
}
