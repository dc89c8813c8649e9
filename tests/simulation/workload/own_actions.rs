//! What only an actor can do, through its context.

use super::actions::{Action, Agent, any_id, any_shard};
use super::follow::Wait;
use super::messages::Tick;
use super::puppet::Puppet;
use super::stage;
use crate::checks::{self, Member, Request};
use crate::dice::{below, delay, one_in};
use waypost::simulation::pending;
use waypost::{Context, Place};

impl Agent {
    pub(super) fn act_on_self(self, action: Action, ctx: &mut Context<Puppet>) -> Option<Wait> {
        let id = ctx.id().get();
        // To await its own move or stop is a cycle, which is worth making only now and then.
        let hasty = Self { can_await: self.can_await && one_in(6), ..self };
        match action {
            Action::MoveSelf => {
                let shard = any_shard();
                let request =
                    Request { place: Some(shard), ..self.request((action, shard), Some(id)) };
                return hasty.follow(
                    request,
                    pending(ctx.migrate(Place::shard(shard))),
                    move |result| {
                        if result.is_ok() {
                            checks::with(|ledger| ledger.move_granted(request, id, shard));
                        }
                    },
                );
            }
            // The ledger must know at once whether the order was taken.
            Action::StopSelf if !checks::with(|ledger| ledger.is_tight("max_calls")) => {
                let (request, stopped) = (self.request(action, Some(id)), pending(ctx.stop()));
                checks::with(|ledger| ledger.stops_itself(id));
                return hasty.follow(request, stopped, move |result| {
                    if result.is_ok() {
                        checks::with(|ledger| ledger.stop_granted(request, id));
                    }
                });
            }
            Action::Join => {
                return self.change_membership(Member::Actor(id), |group, joins| match joins {
                    true => ctx.join(group),
                    false => ctx.leave(group),
                });
            }
            Action::SetTimer => set_timer(ctx),
            Action::CancelTimer => {
                let back = below(3);
                let (timer, name) = stage(|stage| stage.timers.iter().rev().nth(back).copied())?;
                let found = ctx.cancel(timer);
                checks::with(|ledger| ledger.timer_cancelled(id, name, found));
            }
            Action::Watch => self.watch(ctx),
            _ => {}
        }
        None
    }

    fn watch(self, ctx: &mut Context<Puppet>) {
        let (id, target, watches) = (ctx.id().get(), any_id(), !one_in(4));
        let request = self.request((Action::Watch, watches), Some(target));
        if watches {
            let result = ctx.watch(target);
            checks::with(|ledger| match result {
                Ok(()) => ledger.watching(id, target),
                Err(error) => ledger.answered(request, Some(&error)),
            });
        } else {
            ctx.unwatch(target);
            checks::with(|ledger| ledger.unwatched(id, target));
        }
    }
}

fn set_timer(ctx: &mut Context<Puppet>) {
    let (name, delay, repeats) = (checks::with(|ledger| ledger.name_timer()), delay(), one_in(3));
    let timer = if repeats { ctx.every(delay, Tick(name)) } else { ctx.after(delay, Tick(name)) };
    checks::with(|ledger| ledger.timer_set(ctx.id().get(), name, delay, repeats, timer.is_ok()));
    stage(|stage| stage.timers.extend(timer.map(|timer| (timer, name))));
}
