//! A session whose bytes pass through a [`Transport`]. Plain TCP never comes here.

use super::Sessions;
use super::deadlines::Due;
use super::relay::{self, Relay};
use super::session::{Attachment, Blocked, SessionStage, SessionState};
use crate::protocol::data::{Time, after};
use crate::protocol::env::{Env, Incident};
use crate::protocol::store::Key;
use crate::protocol::transport::{HandshakeStep, InputEnd, Layers, ReadContext, Source, Transport};
use crate::wire::{Refusal, Status};
use crate::{Config, GateLimit};
use std::io::{self, Write};
use std::mem::take;

/// It belongs with the socket, and goes wherever that goes.
pub(super) struct Layered {
    pub transport: Transport,
    pub relay: Option<Box<Relay>>,
    /// When its handshakes began, or its claim to another node.
    pub opened_at: Time,
    /// When the socket last gave any byte.
    heard_at: Time,
    pinged_at: Time,
}

impl Layered {
    pub fn new(layers: &Layers, now: Time) -> Box<Self> {
        let transport = Transport::new(layers);
        Box::new(Self { transport, relay: None, opened_at: now, heard_at: now, pinged_at: now })
    }

    #[inline(never)]
    pub fn buffer_bytes(&self) -> usize {
        self.transport.buffer_bytes() + self.relay.as_ref().map_or(0, |relay| relay.buffer_bytes())
    }
}

impl SessionState {
    #[inline]
    pub fn transport(&self) -> Option<&Transport> {
        self.layered.as_ref().map(|layered| &layered.transport)
    }

    #[inline]
    pub fn transport_mut(&mut self) -> Option<&mut Transport> {
        self.layered.as_mut().map(|layered| &mut layered.transport)
    }

    #[inline]
    pub fn relay(&self) -> Option<&Relay> {
        self.layered.as_ref()?.relay.as_deref()
    }

    /// Whether the socket has taken all the output.
    #[inline]
    pub fn is_flushed(&self) -> bool {
        self.unsent() == 0 && self.transport().is_none_or(|transport| transport.unsent() == 0)
    }

    /// Whether a frame has begun to arrive.
    #[inline]
    pub fn is_within_frame(&self) -> bool {
        !self.partial.is_empty() || self.transport().is_some_and(Transport::is_within_message)
    }

    pub fn layers_deadline(&self, config: &Config) -> Option<(Time, Due)> {
        let layered = self.layered.as_ref()?;
        if layered.transport.is_opening() || self.relay().is_some_and(Relay::is_claiming) {
            let at = after(layered.opened_at, config.handshake_timeout);
            return Some((at, Due::Limit(GateLimit::HandshakeTime)));
        }
        // Some proxies count the silence of either direction.
        let silent_from = layered.heard_at.min(self.clocks.read_by).max(layered.pinged_at);
        layered.transport.has_pings().then(|| (after(silent_from, config.ping_interval), Due::Ping))
    }
}

/// A session that has layers.
pub struct LayeredSession<'a> {
    pub(super) sessions: &'a mut Sessions,
    pub(super) key: Key,
}

impl LayeredSession<'_> {
    fn state(&mut self) -> &mut SessionState {
        &mut self.sessions.table[self.key.index]
    }

    fn layered(&mut self) -> &mut Layered {
        self.state().layered.as_mut().expect("it was found with them")
    }

    pub fn is_encrypted(&mut self) -> bool {
        self.layered().transport.is_encrypted()
    }

    /// Takes the place of [`Sessions::input_buffers`] and [`Sessions::on_input`]. Give a step that it
    /// returns to another thread, and then call [`Self::on_handshake_step`].
    pub fn read(
        &mut self,
        env: &mut Env,
        socket: &mut Source<'_>,
    ) -> io::Result<Option<HandshakeStep>> {
        let was_opening = self.layered().transport.is_opening();
        let mut answers = Vec::new();
        let (len, has_more) = self.fill(env, socket, &mut answers)?;
        if self.state().relay().is_some_and(Relay::is_entry) {
            let (key, frames) = (self.key, self.sessions.reads.chunks.take(len));
            relay::entry::forward(env, key, self.state(), &frames, &take(&mut answers));
        } else if len > 0 {
            let was_dense = self.state().dense;
            self.sessions.on_input(env, self.key, len);
            self.state().dense = was_dense && has_more;
        }
        let step = self.layered().transport.take_step();
        if step.is_some() {
            self.state().blocked = Some(Box::new(Blocked::Handshake));
        }
        if !answers.is_empty() {
            self.write(env, |_, out| out.append(&mut answers));
        }
        self.review(env, was_opening);
        Ok(step)
    }

    /// Fills the session's next input buffer. Says how far, and whether more may wait.
    fn fill(
        &mut self,
        env: &Env,
        socket: &mut Source<'_>,
        answers: &mut Vec<u8>,
    ) -> io::Result<(usize, bool)> {
        let Sessions { table, reads, .. } = self.sessions;
        let session = &mut table[self.key.index];
        // Taken out, since the buffer may be the session's own.
        let mut layered = session.layered.take().expect("it was found with them");
        let (gate, mut peer, mut scratch) =
            (session.gate.clone(), session.peer, take(&mut reads.scratch));
        let Layered { transport, heard_at, .. } = &mut *layered;
        let (was_within, mut was_full) = (transport.is_within_message(), false);
        let context = ReadContext {
            layers: &gate.layers,
            max_frame_bytes: env.config().max_frame_bytes,
            scratch: &mut scratch,
            answers,
            peer: &mut peer,
        };
        let mut source = |into: &mut [u8]| {
            let read = socket(into)?;
            (*heard_at, was_full) = (read.map_or(*heard_at, |_| env.now), read == Some(into.len()));
            Ok(read)
        };
        let read = transport.read(context, &mut source, reads.one_buffer(env, session));
        if transport.is_within_message() && (!was_within || matches!(read, Ok(1..))) {
            session.clocks.frame_at = env.now;
        }
        let has_more = was_full || transport.has_backlog();
        (session.layered, session.peer, reads.scratch) = (Some(layered), peer, scratch);
        Ok((read?, has_more))
    }

    /// Acts on the end of a handshake, or of the input.
    fn review(&mut self, env: &mut Env, was_opening: bool) {
        let (key, session) = (self.key, self.state());
        if session.transport().is_some_and(|transport| transport.input_end().is_some()) {
            relay::entry::end_input(env, key, session);
        }
        let Some(Layered { transport, .. }) = session.layered.as_deref_mut() else { return };
        if let Some(end) = transport.input_end() {
            session.input_ended = true;
            if let InputEnd::Broken(cause) = end {
                env.counters.transport_errors += 1;
                let cause = format_args!("{}: {}", session.peer, cause.reason());
                env.setup.incidents.record(env.now, Incident::BrokenTransport, None, cause);
            }
        }
        if was_opening && !transport.is_opening() {
            if session.anonymous.is_none() {
                transport.forget_upgrade();
            }
            self.sessions.reset_session_alarm(env, self.key);
        }
    }

    /// `has_run` is false if no thread had room or time for the step.
    pub fn on_handshake_step(&mut self, env: &mut Env, has_run: bool) {
        if self.state().stage != SessionStage::Open {
            return;
        } else if !has_run {
            let cause = Refusal::new(Status::Overloaded, "too many handshakes wait");
            return self.sessions.close_session(env, self.key, Some(cause));
        }
        self.state().blocked = None;
        self.layered().transport.end_step();
        self.review(env, true);
        self.sessions.resume_input(env, self.key);
    }

    /// Appends what is no frame, and so is not held for a resume.
    fn write(&mut self, env: &mut Env, put: impl FnOnce(&mut Transport, &mut Vec<u8>)) {
        let key = self.key;
        self.sessions.write_own(env, key, |sessions, _| {
            let SessionState { layered, output, .. } = &mut sessions.table[key.index];
            put(&mut layered.as_mut().expect("it was found with them").transport, output);
            sessions.mark_dirty(key);
        });
    }

    pub(super) fn ping(&mut self, env: &mut Env) {
        self.layered().pinged_at = env.now;
        if self.state().is_flushed() && !self.state().relay().is_some_and(Relay::is_within_frame) {
            self.write(env, Transport::put_ping);
            self.state().ping_bytes = self.state().unsent() as u8;
        }
    }

    /// See [`Sessions::end_output`].
    pub(super) fn end_output(&mut self, env: &mut Env, cause: Option<Refusal>) {
        let (key, Layered { transport, relay, .. }) = (self.key, self.layered());
        if relay.as_ref().is_some_and(|relay| relay.is_within_frame()) {
            transport.tear();
        }
        let has_told = relay.as_ref().is_some_and(|relay| relay.has_ended());
        let (end, carries_frames) =
            (transport.input_end().cloned(), transport.carries_frames() && !has_told);
        match relay {
            Some(relay) if relay.is_session() => relay.note_cause(cause.as_ref()),
            _ => relay::end(env, key, self.state()),
        }
        // Closing a socket with unread input would reset it, so it is read on to its own end.
        if self.state().attachment == Attachment::Up {
            self.state().input_ended &= matches!(end, None | Some(InputEnd::Stream));
        }
        let cause =
            cause.or(if let Some(InputEnd::Broken(fault)) = end { Some(fault) } else { None });
        if let Some(cause) = cause.as_ref().filter(|_| carries_frames) {
            self.sessions.write_cause(env, self.key, cause);
        }
        self.write(env, |transport, out| transport.put_close(cause.as_ref(), out));
    }

    /// Takes the place of a write of [`Sessions::output`]. Go on with [`Sessions::on_output`].
    pub fn write_encrypted(
        &mut self,
        env: &Env,
        share: usize,
        socket: &mut dyn Write,
    ) -> io::Result<usize> {
        let session = self.state();
        let mut layered = session.layered.take().expect("it was found with them");
        let mut pieces = session.offer(env).slices(share);
        let is_all = pieces.iter().map(|piece| piece.len()).sum::<usize>() == session.unsent();
        let written = layered.transport.write_encrypted(&mut pieces, is_all, socket);
        drop(pieces);
        session.layered = Some(layered);
        written
    }
}
