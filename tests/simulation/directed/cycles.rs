//! A cycle of waiting handlers loses exactly one call, and a long wait loses none.

use super::stage::*;
use waypost::{Context, DeferredHandler, Message, Pending, Responder};

fn call_next<const RING: u64>(ctx: &mut Context<Extra>) -> Pending<()> {
    ctx.addr::<Extra>((ctx.id().get() + 1) % RING).call(Nap(std::time::Duration::ZERO))
}

#[test]
fn only_the_youngest_call_of_a_cycle_fails() {
    let mut sim = simulate(|config| (config.shards, config.cycle_check) = (3, 10 * MS));
    for id in 0..3 {
        let actor = spawn(&mut sim, id, id as usize, Extra::default());
        // Each is busy before its neighbour calls it.
        actor.send(Nap([3, 4, 2][id as usize] * MS));
        actor.send(Await(call_next::<3>));
    }
    sim.pass(13 * MS);
    assert_eq!(logged(), [""; 0]);
    sim.pass(MS);
    assert_eq!(
        logged(),
        ["Err(CallCycle([ActorId(1), ActorId(2), ActorId(0)]))", "Ok(())", "Ok(())"]
    );
}

/// Its reply is left to a sleep that belongs to no actor.
struct Delegate;

impl Message for Delegate {
    type Reply = ();
}

impl DeferredHandler<Delegate> for Extra {
    fn handle(&mut self, _: Delegate, reply: Responder<()>, ctx: &mut Context<Self>) {
        ctx.addr::<Extra>(2).call(Nap(500 * MS)).then(|result| reply.forward(result));
    }
}

#[test]
fn a_reply_that_was_handed_on_is_no_part_of_a_cycle() {
    for pause in [0, 1] {
        let mut sim = simulate(|_| ());
        let [first, second, _] = [0, 1, 2].map(|id| spawn(&mut sim, id, 0, Extra::default()));
        first.send(Await(|ctx| ctx.addr::<Extra>(1).call(Delegate)));
        sim.pass(pause * MS);
        second.send(Await(call_next::<2>));
        sim.pass(500 * MS);
        assert_eq!(logged(), ["Ok(())", "Ok(())"]);
    }
}

#[test]
fn a_wait_for_ones_own_window_ends_without_an_error() {
    let mut sim = simulate(|config| config.window = 1);
    spawn(&mut sim, 1, 0, Extra::default()).send(Await(|ctx| ctx.me().send(Say(7))));
    sim.pass(100 * MS);
    assert_eq!(logged(), ["Ok(())", "7"]);
}
