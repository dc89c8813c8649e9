//! Between an actor's image and its row.

use super::Contents;
use crate::id::EngineId;
use crate::protocol::{ActorName, DurableKind, Image, Setup, StoredType, guarded};
use crate::{ActorId, Error};
use std::sync::Arc;

/// Of a state and its timers together.
pub const MAX_ROW_BYTES: usize = 64 << 20;
/// The first byte of a row's timers.
const TIMERS_FORMAT: u8 = 1;
/// The same for a named actor, whose name comes before them.
const NAMED_FORMAT: u8 = 2;

fn text(error: Error) -> Arc<str> {
    if let Error::Encoding(cause) = error { cause } else { error.to_string().into() }
}

pub fn encode(kind: &DurableKind, image: &Image) -> Result<Option<Contents>, Arc<str>> {
    let Image { name, state, timers } = image;
    let wake_at = timers.first().map(|(key, _)| key.due);
    if state.is_none() && wake_at.is_none() {
        return Ok(None);
    }
    let state = state.as_ref().map_or(Ok(Vec::new()), kind.encode).map_err(text)?;
    let timers = match (name, wake_at) {
        (Some(name), _) => postcard::to_extend(&(name, timers), vec![NAMED_FORMAT]),
        (None, Some(_)) => postcard::to_extend(timers, vec![TIMERS_FORMAT]),
        (None, None) => Ok(Vec::new()),
    };
    let timers = timers.expect("they are plain data");
    if state.len() + timers.len() > MAX_ROW_BYTES {
        return Err(format!("{} with its timers is larger than 64 MiB", kind.state).into());
    }
    let StoredType { name, version } = kind.state.clone();
    Ok(Some(Contents { kind: name, version, state, timers, wake_at }))
}

/// The type of a named actor is in its row, since its id does not tell.
pub fn read(setup: &Setup, id: ActorId, contents: &Contents) -> Result<Image, Arc<str>> {
    let name = contents.timers.strip_prefix(&[NAMED_FORMAT]);
    let name: Option<ActorName> = name.and_then(|bytes| postcard::from_bytes(bytes).ok());
    let kind = setup.durable_kind(id, name.as_ref());
    let kind = kind.ok_or("its row is of a type that is not durable on this node")?;
    guarded(|| decode(kind, contents, setup.engine))?
}

/// Fails unless this build reads all of it, so that no later write drops a part.
pub fn decode(
    kind: &DurableKind,
    contents: &Contents,
    engine: EngineId,
) -> Result<Image, Arc<str>> {
    let stored = StoredType { name: contents.kind.clone(), version: contents.version };
    let Some((_, read)) = kind.state_readers.iter().find(|reader| reader.0 == stored) else {
        let advice = match stored.name == kind.state.name {
            true if stored.version > kind.state.version => "a newer build has written it",
            true => "convert it with `DurableType::state_from`",
            false => "its id belongs to another type",
        };
        return Err(format!("its row holds {stored}, and not {}; {advice}", kind.state).into());
    };
    let unreadable = |error| format!("its row of {stored} cannot be read: {}", text(error));
    let state = (!contents.state.is_empty()).then(|| read(&contents.state, engine));
    let read = match &contents.timers[..] {
        [] => Ok((None, Vec::new())),
        [TIMERS_FORMAT, list @ ..] => postcard::from_bytes(list).map(|timers| (None, timers)),
        [NAMED_FORMAT, both @ ..] => postcard::from_bytes(both).map(|(name, it)| (Some(name), it)),
        [format, ..] => return Err(format!("its row has timers of format {format}").into()),
    };
    let (name, timers): (_, Vec<(_, Arc<_>)>) =
        read.map_err(|error| unreadable(Error::Encoding(format!("its timers: {error}").into())))?;
    for (_, timer) in &timers {
        kind.read_timer(timer, engine).map_err(unreadable)?;
    }
    Ok(Image { name, state: state.transpose().map_err(unreadable)?, timers })
}
