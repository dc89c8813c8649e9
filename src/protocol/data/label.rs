//! What a message may carry beside itself: its target's name, and the client that it is from.

use super::{Kind, Parcel, SessionRef};
use crate::protocol::store::Describe;
use crate::{ActorId, Error, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::sync::Arc;

const MAX_NAME_BYTES: usize = 1024;

/// Why a durable actor could not start from the id of a name alone.
pub const NAMELESS: &str = "no actor is stored under this id; reach it by its name";

impl Error {
    /// Whether a start that failed so may succeed for a message that brings the name.
    pub(crate) fn asks_for_name(&self) -> bool {
        matches!(self, Self::StartFailed(cause) if **cause == *NAMELESS)
    }
}

/// A name, with the kind of its actor. It is one word, so that a lookup has room for it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ActorName(Arc<(u64, Box<str>)>);

impl ActorName {
    pub fn new(kind: u64, text: &str) -> Result<Self> {
        match text.len() {
            1..=MAX_NAME_BYTES => Ok(Self(Arc::new((kind, text.into())))),
            len => Err(Error::BadName(len)),
        }
    }

    pub fn kind(&self) -> u64 {
        self.0.0
    }

    pub fn text(&self) -> &str {
        &self.0.1
    }

    /// Stores hold these ids, so this must never change. An id does not prove its name: the actor
    /// compares that with the name on each message.
    pub fn id(&self) -> ActorId {
        let digest = Sha256::new_with_prefix(self.kind().to_le_bytes()).chain_update(self.text());
        let hash = u64::from_le_bytes(*digest.finalize().first_chunk().expect("it has 32 bytes"));
        ActorId::new(ActorId::NAMED.start + hash % (ActorId::NAMED.end - ActorId::NAMED.start))
    }
}

/// A client, and the id that it is logged in under.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Principal {
    pub id: ActorId,
    pub session: SessionRef,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Label {
    pub name: Option<ActorName>,
    pub client: Option<Principal>,
}

/// A message inside a parcel of the engine's own, so that no other message pays for labels.
pub struct Labelled(pub Label, pub Parcel);

impl Describe<Kind> for Labelled {
    const META: &'static Kind = &Kind::internal::<Self>(|| "a labelled message", false);
}

impl Label {
    pub fn on(self, parcel: Parcel) -> Parcel {
        Parcel::described::<_, Labelled>(Labelled(self, parcel))
    }
}

impl Parcel {
    pub fn for_name(self, name: Option<ActorName>) -> Self {
        if name.is_some() { Label { name, client: None }.on(self) } else { self }
    }

    pub fn target_name(&self) -> Option<&ActorName> {
        self.get::<Labelled>()?.0.name.as_ref()
    }

    pub fn contents(&self) -> &Self {
        self.get::<Labelled>().map_or(self, |labelled| &labelled.1)
    }

    pub fn into_contents(self) -> Self {
        self.take::<Labelled>().map_or_else(|parcel| parcel, |labelled| labelled.1)
    }
}
