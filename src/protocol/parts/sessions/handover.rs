//! What goes with a socket to another shard: a claim to resume, or a session that follows its actor.

use super::deadlines::Clocks;
use super::layered::Layered;
use super::limits::{Peer, Rate};
use super::partial::Partial;
use super::resume::{Claim, Resumable};
use super::session::{Attachment, Sample, SessionState};
use crate::ActorId;
use crate::protocol::data::{SessionRef, Time};
use crate::protocol::store::Key;
use smallvec::SmallVec;
use std::mem::take;
use std::net::SocketAddr;

pub struct Handover {
    pub shard: usize,
    pub(super) contents: HandedOver,
}

pub(super) enum HandedOver {
    /// With what was read behind it.
    Claim(Box<Claim>, NewConnection, Vec<u8>),
    Session(Box<MovingSession>),
}

/// A socket's own state, before it has a session for good.
pub(super) struct NewConnection {
    pub peer: Peer,
    pub layered: Option<Box<Layered>>,
    /// What its layers have answered, and it has not taken.
    pub output: Vec<u8>,
}

pub(super) struct MovingSession {
    pub anchor: SessionRef,
    pub id: ActorId,
    /// In a cluster, that of its login.
    pub serial: Option<u64>,
    pub actor: Option<Key>,
    pub peer: SocketAddr,
    pub traffic: Traffic,
}

/// All of a quiet session that belongs with its socket.
pub(super) struct Traffic {
    layered: Option<Box<Layered>>,
    clocks: Clocks,
    resume: Option<Box<Resumable>>,
    rate: Option<Box<Rate>>,
    frames: u64,
    /// With how much of it the codec has seen, and asks for.
    partial: (Partial, usize, usize),
    /// With how much of it is sent, and may be without a lease.
    output: (Vec<u8>, usize, usize),
    samples: SmallVec<[Sample; 2]>,
}

impl Traffic {
    pub fn take(session: &mut SessionState, now: Time) -> Self {
        if session.shared_bytes > 0 {
            session.unshare(0);
        }
        (session.blocked, session.stuck, session.actor) = (None, false, None);
        Self {
            layered: session.layered.take(),
            clocks: std::mem::replace(&mut session.clocks, Clocks::new(now)),
            resume: session.resume.take(),
            rate: session.rate.take(),
            frames: session.frames,
            partial: (take(&mut session.partial), session.scanned, session.need),
            output: (
                take(&mut session.output),
                take(&mut session.sent),
                take(&mut session.cleared),
            ),
            samples: take(&mut session.samples),
        }
    }

    pub fn give_to(self, session: &mut SessionState, now: Time) {
        (session.attachment, session.clocks, session.samples) =
            (Attachment::Up, self.clocks, self.samples);
        (session.resume, session.rate, session.frames) = (self.resume, self.rate, self.frames);
        (session.partial, session.scanned, session.need) = self.partial;
        (session.output, session.sent, session.cleared) = self.output;
        session.layered = self.layered;
        session.clocks.excuse(now);
    }
}
