//! A first actor: it is called by its id, and keeps its state and its order through a move.
//!
//! `cargo run --example first_actor`

use waypost::{Actor, Context, Engine, Handler, Message, Place};

#[derive(Default)]
struct Account {
    balance: u64,
}

impl Actor for Account {
    fn moved(&mut self, ctx: &mut Context<Self>) {
        println!("account {} is now on shard {}, with {}", ctx.id(), ctx.shard(), self.balance);
    }
}

struct Deposit(u64);

impl Message for Deposit {
    type Reply = u64;
}

impl Handler<Deposit> for Account {
    fn handle(&mut self, Deposit(sum): Deposit, _: &mut Context<Self>) -> u64 {
        self.balance += sum;
        self.balance
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let engine = Engine::builder().shards(2).start()?;
    let account = engine.spawn_at(7, Place::shard(0), Account::default).wait()?;

    // Each request is under way once it is made, so these three keep their order.
    account.send(Deposit(10));
    let moved = account.migrate(Place::shard(1));
    let balance = account.call(Deposit(5));

    // In async code, write `.await` for `.wait()`.
    moved.wait()?;
    assert_eq!(balance.wait()?, 15);
    println!("the balance is 15");
    Ok(engine.shutdown()?)
}
