//! A trade between two players, which no crash leaves half done.
//!
//! No transaction spans two actors, so one commit of the seller's decides it:
//!
//! | step     | seller                 | buyer                                           |
//! |----------|------------------------|-------------------------------------------------|
//! | `Offer`  | `Offered`              | `Invited`                                       |
//! | `Accept` |                        | `Paying`: puts the price aside                  |
//! | `Swap`   | `Sold`: does its half  | `Paid`: takes the wares, or else the price back |
//! | `Close`  | forgets the deal       | forgets the deal                                |
//!
//! The buyer repeats the last two from a durable timer until they are answered.

use crate::gate::denied;
use crate::goods::Goods;
use crate::player::{Player, RETRY};
use crate::text::Name;
use serde::{Deserialize, Serialize};
use std::time::Duration;
use waypost::cluster::Portable;
use waypost::gate::{Json, Refusal};
use waypost::{AsyncHandler, Context, Error, Handler, Message};

/// One player's side of a deal. A player has one at a time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trade {
    /// A fresh id, so a late message never fits a later deal. As text, for JavaScript.
    pub id: String,
    pub stage: Stage,
    partner: String,
    wares: Goods,
    price: Goods,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Offered,
    Invited,
    Paying,
    Sold,
    Paid,
}

impl Player {
    fn trade_at(&self, stages: &[Stage]) -> Option<Trade> {
        self.saved.trade.clone().filter(|trade| stages.contains(&trade.stage))
    }

    async fn settle(&mut self, ctx: &mut Context<Self>) -> Result<(), Error> {
        if let Some(trade) = self.trade_at(&[Stage::Paying]) {
            let is_sold = ctx.named::<Player>(&trade.partner)?.call(Swap(trade.id.clone())).await?;
            self.change(ctx, |saved| {
                saved.bag.add(if is_sold { &trade.wares } else { &trade.price });
                saved.trade = is_sold.then_some(Trade { stage: Stage::Paid, ..trade });
            });
        }
        if let Some(trade) = self.trade_at(&[Stage::Paid]) {
            ctx.named::<Player>(&trade.partner)?.call(Close(trade.id)).await?;
            self.change(ctx, |saved| saved.trade = None);
        }
        Ok(())
    }
}

#[derive(Deserialize, Json, Message)]
#[message(reply = Result<(), Refusal>)]
pub struct Offer {
    to: Name,
    wares: Goods,
    price: Goods,
}

impl AsyncHandler<Offer> for Player {
    async fn handle(&mut self, offer: Offer, ctx: &mut Context<Self>) -> Result<(), Refusal> {
        let Offer { to, wares, price } = offer;
        if self.saved.trade.is_some() {
            return Err(denied("you are in a trade already"));
        } else if *to == self.name {
            return Err(denied("you cannot trade with yourself"));
        }
        self.saved.bag.without(&wares).ok_or(denied("you do not have that much"))?;
        let id = ctx.fresh_id()?.get().to_string();
        let mine = Trade { id, stage: Stage::Offered, partner: to.to_string(), wares, price };
        let theirs = Trade { stage: Stage::Invited, partner: self.name.clone(), ..mine.clone() };
        // An invitation that outlives a failure here is harmless: its `Swap` will be refused.
        if !ctx.named::<Player>(&to)?.call(Invite(theirs)).await? {
            return Err(denied("they are away, or in a trade"));
        }
        self.change(ctx, |saved| saved.trade = Some(mine));
        Ok(())
    }
}

#[derive(Serialize, Deserialize, Message, Portable)]
#[message(reply = bool)]
pub struct Invite(Trade);

impl Handler<Invite> for Player {
    fn handle(&mut self, Invite(trade): Invite, ctx: &mut Context<Self>) -> bool {
        let is_free = ctx.session().is_some() && self.saved.trade.is_none();
        if is_free {
            self.change(ctx, |saved| saved.trade = Some(trade));
        }
        is_free
    }
}

/// It names the deal, so that nobody can slip in other terms just before the click.
#[derive(Deserialize, Json, Message)]
#[message(reply = Result<(), Refusal>)]
pub struct Accept(String);

impl Handler<Accept> for Player {
    fn handle(&mut self, Accept(id): Accept, ctx: &mut Context<Self>) -> Result<(), Refusal> {
        let trade = self.trade_at(&[Stage::Invited]).filter(|trade| trade.id == id);
        let trade = trade.ok_or(denied("you have no such offer"))?;
        let rest = self.saved.bag.without(&trade.price);
        let rest = rest.ok_or(denied("you do not have that much"))?;
        ctx.durable_after(Duration::ZERO, Settle)?;
        self.change(ctx, |saved| {
            saved.bag = rest;
            saved.trade = Some(Trade { stage: Stage::Paying, ..trade });
        });
        Ok(())
    }
}

/// Withdraws an offer, or declines one.
#[derive(Deserialize, Json, Message)]
#[message(reply = Result<(), Refusal>)]
pub struct Cancel;

impl Handler<Cancel> for Player {
    fn handle(&mut self, _: Cancel, ctx: &mut Context<Self>) -> Result<(), Refusal> {
        let trade = self.trade_at(&[Stage::Offered, Stage::Invited]);
        let trade = trade.ok_or(denied("there is no open offer"))?;
        // If this is lost, the partner is left with an offer that they can cancel too.
        ctx.named::<Player>(&trade.partner)?.send(Close(trade.id));
        self.change(ctx, |saved| saved.trade = None);
        Ok(())
    }
}

#[derive(Serialize, Deserialize, Message, Portable)]
pub struct Settle;

impl AsyncHandler<Settle> for Player {
    async fn handle(&mut self, _: Settle, ctx: &mut Context<Self>) {
        // Set before the first await, or a crash could leave no timer to finish the trade.
        let retry = ctx.durable_after(RETRY, Settle).expect("the builder names this timer");
        if self.settle(ctx).await.is_ok() {
            ctx.cancel_durable(retry);
        }
    }
}

/// The reply says whether the seller has done its half. It is the same however often it is asked.
#[derive(Serialize, Deserialize, Message, Portable)]
#[message(reply = bool)]
pub struct Swap(String);

impl Handler<Swap> for Player {
    fn handle(&mut self, Swap(id): Swap, ctx: &mut Context<Self>) -> bool {
        if let Some(trade) = self.trade_at(&[Stage::Offered]).filter(|trade| trade.id == id) {
            self.change(ctx, |saved| match saved.bag.without(&trade.wares) {
                Some(rest) => {
                    saved.bag = rest;
                    saved.bag.add(&trade.price);
                    saved.trade = Some(Trade { stage: Stage::Sold, ..trade });
                }
                None => saved.trade = None,
            });
        }
        self.trade_at(&[Stage::Sold]).is_some_and(|trade| trade.id == id)
    }
}

/// The partner is done with this deal. A buyer who has accepted goes on all the same.
#[derive(Serialize, Deserialize, Message, Portable)]
pub struct Close(String);

impl Handler<Close> for Player {
    fn handle(&mut self, Close(id): Close, ctx: &mut Context<Self>) {
        let trade = self.trade_at(&[Stage::Offered, Stage::Invited, Stage::Sold]);
        if trade.is_some_and(|trade| trade.id == id) {
            self.change(ctx, |saved| saved.trade = None);
        }
    }
}
