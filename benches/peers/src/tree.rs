//! Actors that start and stop.

use crate::rig::Rig;
use kit::Entry;
use kit::tree::{Leaves, Total};
use std::sync::mpsc::{Sender, channel};
use waypost::{Actor, Addr, Context, Handle, Handler, Message};

pub fn entry() -> Entry {
    Entry::new("tree", "waypost", "defaults", |trial| {
        let (rig, (root, sum)) = (Rig::new(1), channel());
        kit::tree::measure(trial, |leaves| {
            start(rig.engine.handle(), leaves, Parent::Root(root));
            sum.recv().unwrap()
        })
    })
}

struct Branch {
    total: Total,
    parent: Parent,
}

enum Parent {
    Branch(Addr<Branch>),
    Root(Sender<u64>),
}

struct Begin(Leaves);
struct Sum(u64);

impl Message for Begin {
    type Reply = ();
}

impl Message for Sum {
    type Reply = ();
}

fn start(engine: Handle, leaves: Leaves, parent: Parent) {
    let id = u64::from(leaves.count) << 40 | u64::from(leaves.first);
    engine.spawn(id, || Branch { total: Total::default(), parent });
    engine.addr::<Branch>(id).send(Begin(leaves));
}

impl Actor for Branch {}

impl Branch {
    fn finish(&self, sum: u64, ctx: &mut Context<Self>) {
        match &self.parent {
            Parent::Branch(parent) => drop(parent.send(Sum(sum))),
            Parent::Root(root) => root.send(sum).unwrap(),
        }
        ctx.stop();
    }
}

impl Handler<Begin> for Branch {
    fn handle(&mut self, Begin(leaves): Begin, ctx: &mut Context<Self>) {
        match leaves.number() {
            Some(number) => self.finish(number, ctx),
            None => leaves
                .children()
                .for_each(|child| start(ctx.engine(), child, Parent::Branch(ctx.me()))),
        }
    }
}

impl Handler<Sum> for Branch {
    fn handle(&mut self, Sum(part): Sum, ctx: &mut Context<Self>) {
        if let Some(sum) = self.total.add(part) {
            self.finish(sum, ctx);
        }
    }
}
