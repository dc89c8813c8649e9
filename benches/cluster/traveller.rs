//! The actor that is moved.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use waypost::cluster::{Portable, Schema};
use waypost::{Actor, Context, Handler, Message};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Traveller {
    pub mark: u64,
    /// Crosses with one copy.
    pub blob: Bytes,
    /// Crosses number by number, as most states do.
    pub numbers: Vec<u64>,
}

impl Traveller {
    pub fn checksum(&self) -> u64 {
        let values = self.blob.iter().map(|&byte| byte.into()).chain(self.numbers.iter().copied());
        values.fold(self.mark, |sum, value| sum.wrapping_mul(31).wrapping_add(value))
    }
}

impl Actor for Traveller {}

impl Portable for Traveller {
    const NAME: &'static str = "traveller";
}

/// Asks for the node and the checksum.
#[derive(Serialize, Deserialize)]
pub struct Report;

impl Message for Report {
    type Reply = (u32, u64);
}

impl Portable for Report {
    const NAME: &'static str = "report";
}

impl Handler<Report> for Traveller {
    fn handle(&mut self, _: Report, ctx: &mut Context<Self>) -> (u32, u64) {
        (ctx.node(), self.checksum())
    }
}

pub fn schema() -> Schema {
    Schema::new().actor::<Traveller>().message::<Traveller, Report, _>()
}
