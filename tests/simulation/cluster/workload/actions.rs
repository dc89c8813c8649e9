//! What an actor or an outside thread may do next.

use super::clients::PUSH;
use super::messages::{Echo, Later, Plain, Shout, Slow, Tick, Unportable};
use super::puppet::Puppet;
use crate::cluster::model::{self, Kind, LifeId, Request, Source, Stamp};
use crate::dice::{below, delay, one_in, pick};
use waypost::simulation::pending;
use waypost::{Context, Handle, Pending, Place};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Send,
    Call,
    /// The handler may call on, which makes chains and cycles.
    CallSlow,
    CallLater,
    SendUnportable,
    Move,
    Spawn,
    Stop,
    Broadcast,
    /// From outside, a client's step. In an actor, a push.
    Client,
    // The rest are for actors only.
    MoveSelf,
    Timer,
    Repeat,
    Watch,
    Join,
    /// In a slow handler.
    Lock,
}

impl Action {
    pub const WEIGHTS: &[(Self, usize)] = &[
        (Self::Send, 8),
        (Self::Call, 4),
        (Self::CallSlow, 3),
        (Self::CallLater, 2),
        (Self::Move, 5),
        (Self::Spawn, 2),
        (Self::Stop, 1),
        (Self::Broadcast, 2),
        (Self::Client, 6),
        (Self::MoveSelf, 3),
        (Self::Timer, 2),
        (Self::Repeat, 2),
        (Self::Watch, 3),
        (Self::Join, 3),
        (Self::Lock, 4),
    ];
}

#[derive(Clone, Copy)]
struct User {
    source: Source,
    engine: Handle,
}

impl User {
    fn request(self, target: u64, kind: Kind, portable: bool) -> Stamp {
        model::with(|model| {
            let origin = model.process_of(self.engine);
            model.request(Request { source: self.source, origin, target, kind, portable })
        })
    }

    fn call(self, target: u64, portable: bool, call: impl FnOnce(Stamp) -> Pending<Echo>) {
        let stamp = self.request(target, Kind::Call, portable);
        call(stamp).then(move |result| {
            model::with(|model| model.concluded(stamp, result.map(|echo| Some(echo.request))));
        });
    }

    fn order<T: Send + 'static>(self, target: u64, kind: Kind, order: impl FnOnce() -> Pending<T>) {
        let stamp = self.request(target, kind, true);
        order().then(move |result| model::with(|m| m.concluded(stamp, result.map(|_| None))));
    }

    fn act(self, action: Action, id: u64) {
        let (engine, to) = (self.engine, self.engine.addr::<Puppet>(id));
        match action {
            Action::Call => self.call(id, true, |stamp| to.call(Plain(stamp))),
            Action::CallSlow | Action::Lock => self.call(id, true, |stamp| to.call(Slow(stamp))),
            Action::CallLater => self.call(id, true, |stamp| to.call(Later(stamp))),
            Action::SendUnportable if one_in(2) => {
                self.call(id, false, |stamp| to.call(Unportable(stamp)))
            }
            Action::SendUnportable => {
                drop(to.send(Unportable(self.request(id, Kind::OneWay, false))))
            }
            Action::Move | Action::MoveSelf => self.order(id, Kind::Move, || to.migrate(place())),
            Action::Spawn if one_in(2) => {
                self.order(id, Kind::Spawn, || engine.spawn(id, Puppet::default))
            }
            Action::Spawn => {
                self.order(id, Kind::Spawn, || engine.spawn_at(id, node(), Puppet::default))
            }
            Action::Stop => self.order(id, Kind::Stop, || to.stop()),
            Action::Broadcast => {
                drop(engine.group(0).broadcast(Shout(model::with(|m| m.shout(self.source)))))
            }
            _ => {
                for _ in 0..pick(&[1, 1, 3]) {
                    drop(to.send(Plain(self.request(id, Kind::OneWay, true))));
                }
            }
        }
    }
}

fn node() -> Place {
    Place::node(1 + below(super::plan(|plan| plan.hosts.len())) as u32)
}

fn place() -> Place {
    let place = pick(&[node(), node(), node().with_shard(below(2)), Place::shard(below(3))]);
    trace!("the place is {place:?}");
    place
}

pub fn act_outside(engine: Handle, action: Action, id: u64) {
    let source = Source::Outside(model::with(|model| model.process_of(engine)));
    User { source, engine }.act(action, id);
}

pub fn act_inside(puppet: &mut Puppet, life: LifeId, ctx: &mut Context<Puppet>) {
    let user = User { source: Source::Actor(life), engine: ctx.engine() };
    while one_in(3)
        && let Some((action, id)) = super::draw()
    {
        match action {
            Action::MoveSelf => {
                user.order(ctx.id().get(), Kind::Move, || pending(ctx.migrate(place())))
            }
            Action::Timer => {
                let delay = delay();
                let stamp = model::with(|model| model.set_timer(life, delay));
                ctx.after(delay, Tick(stamp)).expect("no limit is near");
            }
            Action::Repeat => puppet.start_beating(life, ctx),
            Action::Watch => {
                model::with(|model| model.watches(life, id));
                ctx.watch(id).expect("no limit is near");
            }
            Action::Join => {
                let (group, joins) = (ctx.group::<Shout>(0), !one_in(4));
                model::with(|model| model.joins_group(life, joins));
                drop(if joins { ctx.join(group) } else { ctx.leave(group) });
            }
            Action::Client => {
                if let Some(session) = ctx.session() {
                    let stamp = model::with(|model| model.pushing(session));
                    session.push(PUSH, Echo { request: 0, life, stamp });
                }
            }
            _ => user.act(action, id),
        }
    }
}

/// The handler of a lost actor or lock is dropped where it waits.
struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

pub async fn hold_lock(engine: Handle, key: u64) {
    let Ok(guard) = engine.lock(key).await else { return };
    let stamp = model::with(|model| model.locked(key, engine, guard.epoch()));
    let _dropped = OnDrop(|| model::with(|model| model.unlocked(key, stamp)));
    engine.sleep(pick(&[delay(), delay(), super::plan(|plan| plan.lease) / 4])).await;
    model::with(|model| model.uses_lock(key, stamp));
}

pub async fn await_call(life: LifeId, engine: Handle, target: u64) {
    let stamp = User { source: Source::Actor(life), engine }.request(target, Kind::Awaited, true);
    let _dropped = OnDrop(|| model::with(|model| model.excuse(stamp)));
    let result = engine.addr::<Puppet>(target).call(Slow(stamp)).await;
    model::with(|model| model.concluded(stamp, result.map(|echo| Some(echo.request))));
}
