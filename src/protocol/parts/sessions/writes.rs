//! What a write to a session's socket is offered, and what is kept of it afterwards.

use super::buffers::Spares;
use super::session::{Path, Sample, SessionState};
use crate::protocol::env::Env;
use crate::wire::Outgoing;
use bytes::Bytes;
use smallvec::SmallVec;
use std::io::IoSlice;

/// Below this, a copy costs less than one more piece of a write.
const MIN_SHARED_BYTES: usize = 8 << 10;
const MAX_SHARED: usize = 16;
/// The most pieces that one session's output has.
const MAX_PIECES: usize = 2 * MAX_SHARED + 1;

impl SessionState {
    /// Appends only the frame's head, if its payload is large and can be written from where it is.
    #[inline(always)]
    pub fn share<'a>(&mut self, env: &Env, frame: impl Fn() -> Outgoing<'a>) -> bool {
        let (Outgoing::Reply(_, body) | Outgoing::Push(_, body)) = frame() else { return false };
        let payload = body.shared().filter(|payload| payload.len() >= MIN_SHARED_BYTES);
        payload.is_some_and(|payload| self.share_payload(env, frame(), payload))
    }

    #[inline(never)]
    fn share_payload(&mut self, env: &Env, frame: Outgoing<'_>, payload: &Bytes) -> bool {
        // In the other cases it would be copied anyway.
        let is_written_soon = !self.stuck && self.resume.is_none() && env.may_act();
        let shares = is_written_soon
            && self.shared.len() < MAX_SHARED
            && self.gate.codec.encode_head(frame, payload.len(), &mut self.output);
        if shares {
            self.shared.push((self.output.len(), payload.clone()));
            self.shared_bytes += payload.len();
        }
        shares
    }

    fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        let places = || self.shared.iter().map(|(at, _)| *at);
        let ranges =
            [self.sent].into_iter().chain(places()).zip(places().chain([self.output.len()]));
        let payloads = self.shared.iter().map(|(_, payload)| &payload[..]).chain([&[][..]]);
        ranges.zip(payloads).flat_map(|((from, to), payload)| [&self.output[from..to], payload])
    }

    /// Makes one piece of the output, without its first `written` bytes.
    #[inline(never)]
    pub fn unshare(&mut self, mut written: usize) {
        if written == self.unsent() {
            self.output.clear();
        } else {
            let mut rest = Vec::with_capacity(self.unsent() - written);
            for piece in self.pieces() {
                rest.extend_from_slice(&piece[written.min(piece.len())..]);
                written = written.saturating_sub(piece.len());
            }
            self.output = rest;
        }
        self.shared.clear();
        (self.sent, self.shared_bytes) = (0, 0);
    }
}

/// The bytes that wait for a socket.
pub enum Unsent<'a, I> {
    Whole(&'a [u8]),
    Pieces(I),
}

impl<'a, I: Iterator<Item = &'a [u8]>> Unsent<'a, I> {
    /// The first `most` of them.
    pub fn slices(self, most: usize) -> SmallVec<[IoSlice<'a>; MAX_PIECES]> {
        let (whole, pieces) = match self {
            Self::Whole(bytes) => (Some(bytes), None),
            Self::Pieces(pieces) => (None, Some(pieces)),
        };
        let within =
            whole.into_iter().chain(pieces.into_iter().flatten()).scan(most, |left, piece| {
                let len = piece.len().min(*left);
                *left -= len;
                (len > 0).then(|| IoSlice::new(&piece[..len]))
            });
        within.collect()
    }
}

impl SessionState {
    #[inline]
    pub fn offer(&self, env: &Env) -> Unsent<'_, impl Iterator<Item = &[u8]> + use<'_>> {
        let unsent = &self.output[self.sent..];
        match self.shared_bytes {
            _ if self.holds_output() => Unsent::Whole(&[]),
            // No shared payload is among those.
            _ if !env.may_act() => Unsent::Whole(&unsent[..self.cleared.min(unsent.len())]),
            0 => Unsent::Whole(unsent),
            _ => Unsent::Pieces(self.pieces().filter(|piece| !piece.is_empty())),
        }
    }

    #[inline]
    pub fn on_written(&mut self, env: &mut Env, spares: &mut Spares, len: usize) {
        for Sample { read_at, path, count } in self.samples.drain(..) {
            let path = match path {
                Path::Forward => &mut env.latencies.forward,
                Path::Retry => &mut env.latencies.retry,
                Path::Missing => &mut env.latencies.missing,
            };
            path.record(env.now.saturating_sub(read_at), count.into());
        }
        if self.unsent() >= env.setup.config.output_pause_bytes {
            self.clocks.frame_at = env.now;
        }
        if len > std::mem::take(&mut self.ping_bytes).into() {
            self.clocks.on_written(env.now, len, env.config());
        }
        if len > 0 || !self.stuck {
            self.clocks.wrote_at = env.now;
        }
        if self.shared_bytes > 0 {
            self.unshare(len);
        } else {
            self.sent += len;
        }
        self.cleared = self.cleared.saturating_sub(len);
        self.stuck = !self.is_flushed();
        if self.unsent() == 0 {
            spares.take_from(&mut self.output);
            self.sent = 0;
        } else if self.sent > self.unsent() {
            self.output.drain(..std::mem::take(&mut self.sent));
        }
    }
}
