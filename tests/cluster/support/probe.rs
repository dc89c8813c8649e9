//! An actor that records what reaches it, and can cross between nodes.

use super::{Hold, RunJob, gate};
use serde::{Deserialize, Deserializer, Serialize};
use waypost::cluster::{Portable, Schema};
use waypost::gate::{Bytes, Encode, Session};
use waypost::{
    Actor, ActorId, Addr, AsyncHandler, Broadcast, Context, Error, Group, Handler, Message,
    StopReason, Stopped, Timer,
};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Probe {
    pub notes: Vec<u64>,
    pub stops: Vec<(ActorId, StopReason)>,
    pub sessions_closed: u32,
    pub kit: Option<Kit>,
    pub ballast: Bytes,
    pub brittle: Brittle,
    /// Each with the number of notes at that time.
    pub failed_moves: Vec<(Error, usize)>,
}

impl Portable for Probe {
    const NAME: &'static str = "probe";
}

impl Actor for Probe {
    fn move_failed(&mut self, error: Error, _: &mut Context<Self>) {
        self.failed_moves.push((error, self.notes.len()));
    }

    fn session_closed(&mut self, _: Session, _: &mut Context<Self>) {
        self.sessions_closed += 1;
    }
}

/// Declares messages that can cross between nodes.
macro_rules! portable {
    ($($(#[$doc:meta])* $name:ident($($field:ty),*) -> $reply:ty;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, serde::Serialize, serde::Deserialize)]
        pub struct $name($(pub $field),*);

        impl waypost::Message for $name {
            type Reply = $reply;
        }

        impl waypost::cluster::Portable for $name {
            const NAME: &'static str = stringify!($name);
        }
    )*};
}
pub(crate) use portable;

portable! {
    /// Answers with the number of notes so far.
    Note(u64) -> u64;
    /// Notes the length.
    Bulk(Bytes) -> ();
    /// Calls the first id with the rest, and counts the hops.
    Ask(Vec<u64>) -> Result<u32, Error>;
    /// Keeps the kit, and answers with its own address.
    Keep(Kit) -> Addr<Probe>;
    /// Answers with the whole state.
    Snapshot() -> Probe;
    /// Encodes, but if it is true does not decode.
    #[derive(Default)]
    Brittle(Fuse) -> ();
}

/// One handle of each kind.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Kit {
    pub friend: Addr<Probe>,
    pub session: Session,
    pub group: Group<Note>,
    pub timer: Timer,
}

#[derive(Clone, Default, Serialize)]
pub struct Fuse(pub bool);

impl<'de> Deserialize<'de> for Fuse {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match bool::deserialize(input)? {
            true => Err(serde::de::Error::custom("the fuse has blown")),
            false => Ok(Self(false)),
        }
    }
}

/// In no schema.
pub struct Local;

impl Message for Local {
    type Reply = ();
}

pub fn schema() -> Schema {
    Schema::new()
        .actor::<Probe>()
        .message::<Probe, Note, _>()
        .message::<Probe, Bulk, _>()
        .message::<Probe, Ask, _>()
        .message::<Probe, Keep, _>()
        .message::<Probe, Brittle, _>()
        .message::<Probe, Snapshot, _>()
        .message::<Probe, RunJob, _>()
        .message::<Probe, Hold, _>()
        .group::<Probe, Note, _>()
        .session_group::<Note>()
        .watcher::<Probe, _>()
        .gate("tests", &gate())
}

impl Encode for Note {
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend(self.0.to_le_bytes());
    }
}

impl Handler<Note> for Probe {
    fn handle(&mut self, Note(n): Note, _: &mut Context<Self>) -> u64 {
        self.notes.push(n);
        self.notes.len() as u64
    }
}

impl Handler<Broadcast<Note>> for Probe {
    fn handle(&mut self, note: Broadcast<Note>, _: &mut Context<Self>) {
        let Note(n) = *note;
        self.notes.push(n);
    }
}

impl Handler<Bulk> for Probe {
    fn handle(&mut self, Bulk(bytes): Bulk, _: &mut Context<Self>) {
        self.notes.push(bytes.len() as u64);
    }
}

impl AsyncHandler<Ask> for Probe {
    async fn handle(&mut self, Ask(ids): Ask, ctx: &mut Context<Self>) -> Result<u32, Error> {
        let Some((&next, rest)) = ids.split_first() else { return Ok(0) };
        Ok(ctx.addr::<Self>(next).call(Ask(rest.to_vec())).await?? + 1)
    }
}

impl Handler<Keep> for Probe {
    fn handle(&mut self, Keep(kit): Keep, ctx: &mut Context<Self>) -> Addr<Self> {
        self.kit = Some(kit);
        ctx.me()
    }
}

impl Handler<Brittle> for Probe {
    fn handle(&mut self, brittle: Brittle, _: &mut Context<Self>) {
        self.brittle = brittle;
    }
}

impl Handler<Snapshot> for Probe {
    fn handle(&mut self, _: Snapshot, _: &mut Context<Self>) -> Self {
        self.clone()
    }
}

impl Handler<Local> for Probe {
    fn handle(&mut self, _: Local, _: &mut Context<Self>) {}
}

impl Handler<Stopped> for Probe {
    fn handle(&mut self, stopped: Stopped, _: &mut Context<Self>) {
        self.stops.push((stopped.id, stopped.reason));
    }
}
