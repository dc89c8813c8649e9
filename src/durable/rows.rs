//! Between an actor's image and its row.

use super::Contents;
use crate::Error;
use crate::id::EngineId;
use crate::protocol::{DurableKind, Image, StoredType};
use std::sync::Arc;

/// Of a state and its timers together.
pub const MAX_ROW_BYTES: usize = 64 << 20;
/// The first byte of a row's timers.
const TIMERS_FORMAT: u8 = 1;

fn text(error: Error) -> Arc<str> {
    if let Error::Encoding(cause) = error { cause } else { error.to_string().into() }
}

pub fn encode(kind: &DurableKind, image: &Image) -> Result<Option<Contents>, Arc<str>> {
    let Image { state, timers } = image;
    let wake_at = timers.first().map(|(key, _)| key.due);
    if state.is_none() && wake_at.is_none() {
        return Ok(None);
    }
    let state = state.as_ref().map_or(Ok(Vec::new()), kind.encode).map_err(text)?;
    let timers = match wake_at {
        Some(_) => postcard::to_extend(timers, vec![TIMERS_FORMAT]).expect("they are plain data"),
        None => Vec::new(),
    };
    if state.len() + timers.len() > MAX_ROW_BYTES {
        return Err(format!("{} with its timers is larger than 64 MiB", kind.state).into());
    }
    let StoredType { name, version } = kind.state.clone();
    Ok(Some(Contents { kind: name, version, state, timers, wake_at }))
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
    let timers: Vec<(_, Arc<_>)> = match &contents.timers[..] {
        [] => Vec::new(),
        [TIMERS_FORMAT, list @ ..] => postcard::from_bytes(list)
            .map_err(|error| unreadable(Error::Encoding(format!("its timers: {error}").into())))?,
        [format, ..] => return Err(format!("its row has timers of format {format}").into()),
    };
    for (_, timer) in &timers {
        kind.read_timer(timer, engine).map_err(unreadable)?;
    }
    Ok(Image { state: state.transpose().map_err(unreadable)?, timers })
}
