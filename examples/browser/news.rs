//! All that is pushed to a page.

use crate::goods::Goods;
use crate::trade::Trade;
use crate::zone::{Changes, Host};
use serde::{Deserialize, Serialize};
use waypost::cluster::Portable;
use waypost::gate::Json;
use waypost::{ActorId, Group, Handle};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Json, Portable)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum News {
    Me { bag: Goods, trade: Option<Trade>, guild: Option<String> },
    Zone { zone: String, host: Host, whole: bool, avatars: Changes },
    Guild { members: Vec<String> },
    Room { code: String, members: Vec<String> },
    Said { place: Place, name: String, text: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Place {
    Zone,
    Guild,
    Room,
}

/// The sessions that hear a zone or a guild. They stay in it when that actor moves or dies.
pub fn audience(engine: &Handle, of: ActorId) -> Group<News> {
    engine.group(of.get())
}
