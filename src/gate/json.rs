//! Payloads in JSON.

use super::{Bytes, Decode, Encode, Refusal};
use crate::protocol::incidents::shorten;
use crate::throttle::Throttle;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::any::type_name;
use std::time::{Duration, Instant};

/// Any serde value as a payload in JSON. For a type of your own, the [derive](macro@super::Json) of the
/// same name spares the wrapper.
///
/// An empty payload is read as `null`. One that does not fit `T`, or nests more than 127 lists and objects,
/// is refused with `BadPayload` and the cause.
///
/// If a value cannot be written, such as a map whose keys are tuples, the cause is logged and nothing of
/// it is sent. A reply becomes `HandlerFailed`, and a push is dropped and counted.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, derive_more::Deref,
)]
#[serde(transparent)]
pub struct Json<T>(pub T);

impl<T: DeserializeOwned> Decode for Json<T> {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        let text: &[u8] = if payload.is_empty() { b"null" } else { &payload };
        // The error may quote the payload.
        let refuse = |error: serde_json::Error| Refusal::bad_payload(shorten(&error.to_string()));
        serde_json::from_slice(text).map(Self).map_err(refuse)
    }
}

impl<T: Serialize> Encode for Json<T> {
    fn encode(&self, out: &mut Vec<u8>) {
        if let Err(error) = serde_json::to_writer(out, &self.0) {
            abandon_frame(type_name::<T>().trim_start_matches('&'), &error);
        }
    }
}

/// Whatever the codec, the gate takes back a frame whose encoding unwinds. No panic hook runs.
#[cold]
fn abandon_frame(of: &'static str, error: &serde_json::Error) -> ! {
    static LOGGED: Mutex<Throttle<&str>> =
        Mutex::new(Throttle::new(Duration::from_secs(60), usize::MAX));
    let cause = shorten(&error.to_string());
    // No shard waits for another to log.
    if LOGGED.try_lock().is_some_and(|mut seen| seen.admit(of, Instant::now())) {
        tracing::warn!(of, ?cause, "a reply or a push cannot be written as JSON");
    }
    std::panic::resume_unwind(Box::new(format!("`{of}` cannot be written as JSON: {cause}")))
}
