//! An actor that records what happens to it, and runs whatever closure it is sent.

use super::Journal;
use std::pin::Pin;
use std::time::Duration;
use tokio::sync::oneshot;
use waypost::gate::Session;
use waypost::{
    Actor, Addr, AsyncHandler, Broadcast, Context, DeferredHandler, Handler, HookResult, Message,
    OnPanic, Responder, StopReason, Stopped,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Started,
    Moved(usize),
    Stopped(StopReason),
    Noted(u64),
    Heard(u64, StopReason),
    Opened(Session),
    Closed(Session),
}

pub type Events = Journal<Event>;

#[derive(Default)]
pub struct Probe {
    pub notes: Vec<u64>,
    pub events: Events,
    pub promises: Vec<Responder<u64>>,
    pub policy: Option<fn() -> OnPanic<Probe>>,
    pub idle: Option<Duration>,
    /// The hooks wait for these.
    pub loading: Option<oneshot::Receiver<()>>,
    pub saving: Option<oneshot::Receiver<()>>,
    pub fails_to_load: bool,
    pub failing_saves: u32,
    pub failed_moves: Vec<waypost::Error>,
}

impl Probe {
    pub fn writing(events: &Events) -> Self {
        Self { events: events.clone(), ..Self::default() }
    }

    fn note(&mut self, value: u64) -> u64 {
        self.notes.push(value);
        self.events.push(Event::Noted(value));
        self.notes.len() as u64
    }
}

impl waypost::cluster::Named for Probe {
    const NAME: &'static str = "probe";
}

impl Actor for Probe {
    async fn started(&mut self, _: &mut Context<Self>) -> HookResult {
        if let Some(loading) = self.loading.take() {
            loading.await.ok();
        }
        self.events.push(Event::Started);
        if self.fails_to_load { Err("cannot load".into()) } else { Ok(()) }
    }

    fn moved(&mut self, ctx: &mut Context<Self>) {
        self.events.push(Event::Moved(ctx.shard()));
    }

    fn move_failed(&mut self, error: waypost::Error, _: &mut Context<Self>) {
        self.failed_moves.push(error);
    }

    async fn stopped(&mut self, reason: StopReason, _: &mut Context<Self>) -> HookResult {
        if let Some(saving) = self.saving.take() {
            saving.await.ok();
        }
        if self.failing_saves > 0 {
            self.failing_saves -= 1;
            return Err("cannot save".into());
        }
        self.events.push(Event::Stopped(reason));
        Ok(())
    }

    fn session_opened(&mut self, session: Session, _: &mut Context<Self>) {
        self.events.push(Event::Opened(session));
    }

    fn session_closed(&mut self, session: Session, _: &mut Context<Self>) {
        self.events.push(Event::Closed(session));
    }

    fn on_panic(&self) -> OnPanic<Self> {
        self.policy.map_or(OnPanic::Resume, |policy| policy())
    }

    fn idle_timeout(&self) -> Option<Duration> {
        self.idle
    }
}

/// Appends to the notes, and gives their number.
#[derive(Clone, Copy)]
pub struct Note(pub u64);

impl Message for Note {
    type Reply = u64;
}

impl Handler<Note> for Probe {
    fn handle(&mut self, Note(value): Note, _: &mut Context<Self>) -> u64 {
        self.note(value)
    }
}

impl Handler<Broadcast<u64>> for Probe {
    fn handle(&mut self, value: Broadcast<u64>, _: &mut Context<Self>) {
        self.note(*value);
    }
}

impl Handler<Stopped> for Probe {
    fn handle(&mut self, stopped: Stopped, _: &mut Context<Self>) {
        self.events.push(Event::Heard(stopped.id.get(), stopped.reason));
    }
}

/// Leaves its responder in `promises`.
pub struct Promise;

impl Message for Promise {
    type Reply = u64;
}

impl DeferredHandler<Promise> for Probe {
    fn handle(&mut self, _: Promise, reply: Responder<u64>, _: &mut Context<Self>) {
        self.promises.push(reply);
    }
}

type Code<R> = dyn FnOnce(&mut Probe, &mut Context<Probe>) -> R + Send;

pub struct Run<R>(Box<Code<R>>);

/// Runs `code` as a plain handler.
pub fn run<R>(code: impl FnOnce(&mut Probe, &mut Context<Probe>) -> R + Send + 'static) -> Run<R> {
    Run(Box::new(code))
}

impl<R: Send + 'static> Message for Run<R> {
    type Reply = R;
}

impl<R: Send + 'static> Handler<Run<R>> for Probe {
    fn handle(&mut self, Run(code): Run<R>, ctx: &mut Context<Self>) -> R {
        code(self, ctx)
    }
}

type Running<'a, R> = Pin<Box<dyn Future<Output = R> + 'a>>;
type AsyncCode<R> =
    dyn for<'a> FnOnce(&'a mut Probe, &'a mut Context<Probe>) -> Running<'a, R> + Send;

pub struct Task<R>(Box<AsyncCode<R>>);

/// Runs `code` as an async handler.
pub fn task<R: 'static>(
    code: impl AsyncFnOnce(&mut Probe, &mut Context<Probe>) -> R + Send + 'static,
) -> Task<R> {
    Task(Box::new(|probe, ctx| Box::pin(code(probe, ctx))))
}

impl<R: Send + 'static> Message for Task<R> {
    type Reply = R;
}

impl<R: Send + 'static> AsyncHandler<Task<R>> for Probe {
    async fn handle(&mut self, Task(code): Task<R>, ctx: &mut Context<Self>) -> R {
        code(self, ctx).await
    }
}

pub fn notes() -> Run<Vec<u64>> {
    run(|probe, _| probe.notes.clone())
}

pub fn shard() -> Run<usize> {
    run(|_, ctx| ctx.shard())
}

pub fn boom() -> Run<()> {
    run(|_, _| panic!("boom"))
}

/// Suspends the actor, after what was sent to it before, until the result is dropped.
#[must_use]
pub fn hold(actor: Addr<Probe>) -> oneshot::Sender<()> {
    let (release, released) = oneshot::channel();
    actor.send(task(async |_, _| released.await.unwrap_or(())));
    release
}
