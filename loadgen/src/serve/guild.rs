//! An actor that clients reach by its name, and not through their players.

use super::messages::Tally;
use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};
use waypost::cluster::Portable;
use waypost::gate::{Decode, Refusal};
use waypost::{Actor, Context, Handler, Message};

#[derive(Default, Serialize, Deserialize)]
pub struct Guild(Tally);

impl Actor for Guild {}

impl Portable for Guild {
    const NAME: &'static str = "guild";
}

pub struct Contribute {
    value: u64,
    pub guild: String,
}

impl Message for Contribute {
    type Reply = Tally;
}

impl Decode for Contribute {
    fn decode(mut payload: Bytes) -> Result<Self, Refusal> {
        let value = payload.try_get_u64_le().ok().filter(|_| (1..=255).contains(&payload.len()));
        let both = value.zip(str::from_utf8(&payload).ok());
        let bad = || Refusal::bad_payload("Guild takes a u64 and 1 to 255 bytes of UTF-8");
        both.map(|(value, name)| Self { value, guild: name.into() }).ok_or_else(bad)
    }
}

impl Handler<Contribute> for Guild {
    fn handle(&mut self, request: Contribute, _: &mut Context<Self>) -> Tally {
        self.0.fold(request.value);
        self.0
    }
}
