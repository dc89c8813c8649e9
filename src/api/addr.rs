//! The handle through which an actor is reached.

use super::request::{AnswerSlot, request};
use super::{Actor, Handle, Handles, Message, Pending};
use crate::hub::{Admitted, Command, Credit, Hub, current, find};
use crate::id::EngineId;
use crate::protocol::{
    Awaits, Caller, Core, DeadLetter, Durability, Envelope, Limit, Order, Output, Parcel, Sent,
    StopReason, WindowWaiter, is_holding, window_cost,
};
use crate::{ActorId, Error, Place, TrySendError};
use std::marker::PhantomData;

/// Reaches the actor with one id, wherever it is now. It holds only the id, so it never goes stale.
///
/// It works in a handler, on any executor and on a plain thread. What one actor sends to one target
/// is handled once and in order, whichever methods it uses. So is what outside threads send.
#[derive_where(Clone, Copy, PartialEq, Eq, Hash)]
#[derive(derive_more::Debug)]
#[debug("Addr<{}>({id})", std::any::type_name::<A>())]
pub struct Addr<A> {
    id: ActorId,
    engine: EngineId,
    actor: PhantomData<fn() -> A>,
}

impl<A: Actor> Addr<A> {
    #[inline]
    pub(super) fn new(engine: EngineId, id: ActorId) -> Self {
        Self { id, engine, actor: PhantomData }
    }

    /// The target's id.
    pub fn id(self) -> ActorId {
        self.id
    }

    /// The target's engine.
    pub fn engine(self) -> Handle {
        Handle::new(self.engine)
    }

    /// Sends a one-way message, or hands it back if the target is a
    /// [`window`](crate::Config::window) behind. Outside threads may get one more window ahead.
    ///
    /// `Ok` means sent. If the message cannot be delivered, it goes to the dead-letter hook.
    #[inline(always)]
    pub fn try_send<M: Message, Via>(self, message: M) -> Result<(), TrySendError<M>>
    where
        A: Handles<M, Via>,
    {
        let bytes = message.weight();
        self.send_directly(message, bytes).or_else(|it| self.try_send_slowly(it, bytes, A::pack))
    }

    #[inline(always)]
    fn send_directly<M: Message, Via>(self, message: M, bytes: usize) -> Result<(), M>
    where
        A: Handles<M, Via>,
    {
        current::with(
            self.engine,
            message,
            #[inline(always)]
            |core, message| core.send_one_way(self.id, bytes, message, A::pack),
        )
        .flatten()
    }

    #[inline(never)]
    pub(super) fn try_send_slowly<M>(
        self,
        message: M,
        bytes: usize,
        pack: impl Fn(M) -> Parcel,
    ) -> Result<(), TrySendError<M>> {
        let here = |core: &mut Core, message| {
            let room = match is_holding(core) {
                true => Durability(core).check_room(self.id).map(|()| None),
                false => core.reserve(self.id, bytes, Limit::Window).map(Some),
            };
            let envelope = |message| Envelope { parcel: pack(message), caller: None };
            match room {
                Ok(Some(room)) => core.dispatch(core.env.current, self.id, room, envelope(message)),
                Ok(None) => {
                    Durability(core).hold_own(Output::Send(self.id, bytes, envelope(message), None))
                }
                Err(cause) => return Err(TrySendError { message, cause }),
            }
            Ok(())
        };
        current::with(self.engine, message, here).unwrap_or_else(|message| {
            match find(self.engine).and_then(|hub| Ok((take_credit(&hub, self.id, bytes)?, hub))) {
                Ok((credit, hub)) => {
                    submit(&hub, self.id, pack(message), bytes, Admitted::Ahead(credit));
                    Ok(())
                }
                Err(cause) => Err(TrySendError { message, cause }),
            }
        })
    }

    /// Sends a one-way message now. The result is ready once the target is less than a
    /// [`window`](crate::Config::window) behind, so awaiting it gives backpressure.
    ///
    /// It need not be awaited. Past the [`backlog`](crate::Config::backlog) the message goes to the
    /// dead-letter hook, and the result is `Overloaded`. After `Timeout` it is still on its way.
    #[inline(always)]
    pub fn send<M: Message, Via>(self, message: M) -> Pending<()>
    where
        A: Handles<M, Via>,
    {
        let bytes = message.weight();
        match self.send_directly(message, bytes) {
            Ok(()) => Pending::ready(self.engine, Ok(())),
            Err(message) => send_slowly(self.engine, self.id, A::pack(message), bytes).unpacked(),
        }
    }

    /// Sends a message now, and gives its handler's reply. The call ends exactly once, at the latest
    /// by its deadline.
    #[must_use = "use `send` if the reply and any error do not matter"]
    #[inline(always)]
    pub fn call<M: Message, Via>(self, message: M) -> Pending<M::Reply>
    where
        A: Handles<M, Via>,
    {
        let (id, bytes) = (self.id, message.weight());
        request(
            self.engine,
            id.get(),
            Awaits::Actor(id),
            #[inline(always)]
            move |core, caller| {
                let wrap = |message| Envelope { parcel: A::pack(message), caller: Some(caller) };
                if let Err(message) = core.send_directly(id, bytes, message, wrap) {
                    core.send(id, bytes, Limit::Backlog, wrap(message)).ok();
                }
            },
        )
    }

    /// Moves the actor, with its state, mailbox and timers, after the messages sent before this.
    /// The result is ready once it can run again. A move to where it is succeeds.
    ///
    /// From then on it is not rebalanced, and [follows](crate::Context::follow) nobody.
    pub fn migrate(self, to: Place) -> Pending<()> {
        self.order(Order::Move(to))
    }

    /// Stops the actor after the messages sent before this. The result is ready once its id is free,
    /// and is `HandlerFailed` if its `stopped` hook failed.
    ///
    /// It starts no actor. With none, the result is `NotFound`, or `Ok` for an id that is
    /// [activated](crate::Builder::activate) on demand.
    pub fn stop(self) -> Pending<()> {
        self.order(Order::Stop(StopReason::Requested))
    }

    /// Makes all later messages fail with [`Error::NoMailbox`]. The actor's timers and watches go
    /// on, and it can still be moved and stopped.
    pub fn close_mailbox(self) -> Pending<()> {
        self.order(Order::CloseMailbox)
    }

    fn order(self, order: Order) -> Pending<()> {
        let id = self.id;
        request(self.engine, id.get(), Awaits::Actor(id), move |core, caller| {
            core.send(id, 0, Limit::Backlog, order.envelope(Some(caller))).ok();
        })
    }
}

#[inline(never)]
pub(super) fn send_slowly(
    engine: EngineId,
    id: ActorId,
    parcel: Parcel,
    bytes: usize,
) -> Pending<()> {
    let here = |core: &mut Core, parcel| {
        if is_holding(core) {
            return Durability(core).hold_send(id, bytes, parcel);
        }
        let sent = core.send(id, bytes, Limit::Backlog, Envelope { parcel, caller: None });
        wait_for_window(core, id, sent)
    };
    match current::with(engine, parcel, here) {
        Ok(Ok(Some(caller))) => Pending::on_call(engine, caller),
        Ok(result) => Pending::of_dead_letter(engine, result.map(drop)),
        Err(parcel) => send_from_outside(engine, id, parcel, bytes),
    }
}

/// Opens a call that ends when the window covers the message, unless it does already.
fn wait_for_window(core: &mut Core, id: ActorId, sent: Sent) -> Result<Option<Caller>, Error> {
    let Some(position) = sent? else { return Ok(None) };
    let caller = core.open_call(Awaits::Window(id))?;
    core.router.wait_for_window(&mut core.env, id, position, WindowWaiter::Call(caller));
    Ok(Some(caller))
}

/// Leaves half of the inbox to those who wait their turn.
fn take_credit(hub: &Hub, id: ActorId, bytes: usize) -> Result<Option<Credit>, Error> {
    let config = &hub.setup.config;
    hub.admit(hub.home(id.get()), config.inbox / 2)?;
    let cost = window_cost(bytes, config.window_unit(), config.backlog);
    hub.credits.take(id.get(), cost, config.window).map_err(|_| Error::Overloaded("window"))
}

fn submit(hub: &Hub, id: ActorId, parcel: Parcel, bytes: usize, admitted: Admitted) {
    let from_hook = DeadLetter::is_in_hook();
    hub.submit(hub.home(id.get()), Command::Send { id, parcel, bytes, admitted, from_hook });
}

fn send_from_outside(engine: EngineId, id: ActorId, parcel: Parcel, bytes: usize) -> Pending<()> {
    let Ok(hub) = find(engine) else { return Pending::ready(engine, Err(Error::ShuttingDown)) };
    if let Ok(credit) = take_credit(&hub, id, bytes) {
        submit(&hub, id, parcel, bytes, Admitted::Ahead(credit));
        return Pending::ready(engine, Ok(()));
    }
    let shard = hub.home(id.get());
    if let Err(error) = hub.admit(shard, hub.setup.config.inbox) {
        hub.dead_letter(DeadLetter::new(id, error.clone(), parcel));
        return Pending::of_dead_letter(engine, Err(error));
    }
    let (slot, sender) = AnswerSlot::new(None);
    let report = move |core: &mut Core, sent| match wait_for_window(core, id, sent) {
        Ok(Some(caller)) => sender.follow(core, caller.call),
        result => core.env.defer(|| sender.fill(result.map(|_| crate::protocol::Value::new(())))),
    };
    submit(&hub, id, parcel, bytes, Admitted::Waiting(Box::new(report)));
    Pending::on_slot(engine, shard, slot)
}

impl<A> From<Addr<A>> for ActorId {
    fn from(addr: Addr<A>) -> Self {
        addr.id
    }
}
