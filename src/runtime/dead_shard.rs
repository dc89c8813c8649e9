//! A shard's thread after its own code has panicked. Its state can no longer be trusted, so it only
//! turns away what the other shards send, until the engine has stopped.

use super::driver_commands::{DriverCommand, DriverCommands};
use super::links::Links;
use crate::hub::{Command, End, Shard};
use crate::protocol::{Core, guarded, run};
use mio::{Events, Poll};

/// Makes the death known. Calls on the other shards end, since any may have been waiting for this.
pub fn announce(shard: &Shard, cause: &str) {
    let Shard { hub, index, .. } = shard;
    hub.shard_handles[*index].end.get_or_init(|| End::Died);
    hub.close(*index);
    for other in (0..hub.shard_handles.len()).filter(|other| other != index) {
        hub.submit(other, Command::Run(Box::new(Core::on_neighbour_died)));
    }
    // The panic may have come from the user's subscriber.
    guarded(|| tracing::error!(shard = index, cause, "a shard has died; the engine stops")).ok();
}

pub fn serve(shard: &Shard, links: &mut Links, poll: &mut Poll, driver_commands: &DriverCommands) {
    let Shard { hub, index, core, .. } = shard;
    let (parker, mut events) = (&hub.shard_handles[*index].parker, Events::with_capacity(16));
    links.flush(&mut core.borrow_mut(), hub);
    shard.abandon();
    shard.leave_figures();
    while !driver_commands
        .take(*index)
        .any(|driver_command| matches!(driver_command, DriverCommand::Exit))
    {
        links.turn_away(&mut core.borrow_mut(), hub);
        run(core, usize::MAX);
        links.flush(&mut core.borrow_mut(), hub);
        let has_input = || {
            links.has_input()
                || driver_commands.wait_for(*index)
                || links.can_flush(&mut core.borrow_mut())
        };
        if parker.prepare_to_sleep(has_input) {
            poll.poll(&mut events, None).ok();
        }
        parker.woken();
    }
}
