//! A session that outlives its connections.
//!
//! A new connection starts as a session of its own. If its first frame is a claim, the driver
//! carries its socket to the shard that the token names, on to the session's anchor, and on to its
//! visitor. There it takes the old one's place. A claim to another node's session begins a relay.

use super::handover::NewConnection;
use super::held::Held;
use super::input::OWN_BUFFER;
use super::routes::{GateRequest, GateTable};
use super::session::{Attachment, SessionStage, SessionState};
use super::{Sessions, relay};
use crate::GateLimit;
use crate::protocol::data::{
    Address, Checked, FindPayload, Packet, Port, RemoteClaim, SessionRef, Time, TokenDigest, Value,
    WireId, after, attempt,
};
use crate::protocol::env::{Env, Phase};
use crate::protocol::store::Key;
use crate::protocol::transport::Transport;
use crate::wire::{Header, Outgoing, Refusal, Status};
use bytes::Bytes;
use sha2::{Digest, Sha256};
use std::io::IoSlice;
use std::rc::Rc;

pub(super) const UNKNOWN_TOKEN: &str = "the token is unknown, or has expired";

/// The first four bytes are the port that made it, and the rest is secret.
pub type ResumeToken = [u8; 16];

/// Checks the request, and gives a token for this port with the reply that carries it.
pub type MakeToken = fn(Bytes, Port) -> Result<(ResumeToken, Value), Refusal>;

#[derive(Clone, Copy)]
pub struct ResumeRoute {
    /// Gives the token, and the number of frames that the client has received.
    pub read: fn(Bytes) -> Result<(ResumeToken, u64), Refusal>,
    /// Takes the number of frames that the gate has received.
    pub reply: fn(u64) -> Value,
    pub view: FindPayload,
}

pub(super) struct ResumeRequest {
    pub route: ResumeRoute,
    pub header: Header,
    pub received: u64,
}

pub(super) struct Claim {
    request: ResumeRequest,
    digest: TokenDigest,
    pub next_shard: usize,
    /// The session's anchor and its visitor, once the claim has learnt of them.
    anchor: Option<Address>,
    visitor: Option<Address>,
}

/// What a shard knows of a claim's session.
#[derive(Clone, Copy)]
enum Found {
    Here(Key),
    At(usize),
    /// Between two shards. This is its anchor.
    Moving(Key),
}

#[derive(Default)]
pub(super) struct Resumable {
    pub digest: TokenDigest,
    /// The shard that made the token.
    issuer: usize,
    /// The session's count of frames when the two sides began to count.
    uncounted: u64,
    held: Held,
    /// The end of `held` when the transport was lost. The client cannot have any later frame.
    offered: u64,
    /// An end of `held`, and a time by which all before it had been written.
    written: (u64, Time),
    /// The order of the last connection to resume, and when it did.
    pub connection: u64,
    pub attached_at: Time,
    /// Another node's claim, while the old connection is being closed for it.
    pub waiting: Option<Box<(SessionRef, RemoteClaim)>>,
}

impl Resumable {
    pub fn refuse_waiting(&mut self, env: &mut Env) {
        if let Some(waiting) = self.waiting.take() {
            relay::relayed::refuse(
                env,
                waiting.0,
                failed("the session has ended, or has another connection"),
            );
        }
    }
}

impl SessionState {
    #[inline]
    pub fn held_bytes(&self) -> usize {
        self.resume.as_ref().map_or(0, |resume| resume.held.capacity())
    }

    pub fn forget_held(&mut self) {
        self.resume.iter_mut().for_each(|resume| resume.held.forget_before(u64::MAX));
    }
}

pub(super) fn failed(reason: &'static str) -> Refusal {
    Refusal::new(Status::ResumeFailed, reason)
}

impl Sessions {
    /// A second request starts the counts again, under a new token.
    pub(super) fn make_resumable(
        &mut self,
        env: &mut Env,
        request: GateRequest,
        route: (MakeToken, FindPayload),
    ) -> Checked {
        let (GateRequest { key, header, payload }, (make, view)) = (request, route);
        if self.table[key.index].bound.is_none() {
            return Err(Refusal::new(Status::NotLoggedIn, "log in first"));
        } else if header.rpc.is_none() {
            return Ok(());
        }
        let (token, reply) = attempt(|| make(payload, env.port))?;
        self.write(env, key, Outgoing::Reply(header, view(&reply).map_err(Refusal::clone)?))?;
        self.revoke_token(env, key);
        let Some(session) = self.open(key) else { return Ok(()) };
        if session.shared_bytes > 0 {
            session.unshare(0);
        }
        let digest = TokenDigest(Sha256::digest(token).into());
        let (uncounted, written) = (session.frames, (0, env.now));
        let (issuer, SessionRef { port, key, .. }) = (env.port.shard(), session.address(env, key));
        let resume = Resumable { digest, issuer, uncounted, written, ..Resumable::default() };
        session.resume = Some(Box::new(resume));
        self.tokens.insert(digest, Address { port, key });
        Ok(())
    }

    pub(super) fn revoke_token(&mut self, env: &mut Env, key: Key) {
        let Some(mut resume) = self.table[key.index].resume.take() else { return };
        resume.refuse_waiting(env);
        if resume.issuer == env.port.shard() {
            self.forget_token(&resume.digest);
        } else {
            env.post(env.local(resume.issuer), Packet::RevokeToken(resume.digest.into()));
        }
    }

    pub fn forget_token(&mut self, digest: &TokenDigest) {
        self.tokens.remove(digest);
    }

    /// Keeps a copy of the frame that begins at `start` in the output.
    pub(super) fn hold_frame(&mut self, env: &mut Env, key: Key, start: usize) {
        let session = &mut self.table[key.index];
        let Some(resume) = session.resume.as_mut().filter(|_| session.output.len() > start) else {
            return;
        };
        resume.held.push(&session.output[start..], env.setup.config.max_resume_bytes);
        if session.attachment == Attachment::Up {
            return;
        }
        session.output.truncate(start);
        if session.attachment == Attachment::Down {
            self.spares.take_from(&mut session.output);
            session.samples.clear();
        }
        if resume.held.first() > resume.offered {
            self.close_at(env, key, GateLimit::ResumeBytes);
        }
    }

    /// Clients acknowledge nothing, but one that is heard from long after a write has had it.
    pub(super) fn forget_delivered(&mut self, env: &Env, key: Key) {
        let session = &mut self.table[key.index];
        if let Some(resume) = session.resume.as_mut().filter(|_| session.output.is_empty())
            && env.now >= after(resume.written.1, env.setup.config.resume_timeout)
        {
            resume.held.forget_before(resume.written.0);
            resume.written = (resume.held.end(), env.now);
        }
    }

    /// Has the driver close the connection of a resumable session, which waits for another.
    pub(super) fn cut_connection(&mut self, env: &mut Env, key: Key, cause: Option<Refusal>) {
        let Some(session) = self.open(key).filter(|s| s.attachment == Attachment::Up) else {
            return;
        };

        // The frames that wait here were not counted, so the client sends them again.
        session.discard_input();
        let resume =
            session.resume.as_mut().expect("only a resumable session loses its connection");
        (session.attachment, session.input_ended, resume.offered) =
            (Attachment::Cut, true, resume.held.end());
        session.clocks.ends_at = after(env.now, env.setup.config.resume_timeout);
        self.detached += 1;
        self.cancel_move(env, key);
        self.end_output(env, key, cause);
        self.mark_dirty(key);
        self.reset_session_alarm(env, key);
    }

    pub(super) fn begin_resume(
        &mut self,
        env: &mut Env,
        request: GateRequest,
        route: ResumeRoute,
    ) -> Checked {
        let GateRequest { key, header, payload } = request;
        let (token, received) = attempt(|| (route.read)(payload))?;
        let session = &mut self.table[key.index];
        let issuer = Port::from_bits(u32::from_le_bytes([token[0], token[1], token[2], token[3]]));
        let (is_here, digest) =
            (issuer.member() == env.port.member(), TokenDigest(Sha256::digest(token).into()));
        let node = env.view().members.get(&issuer.member());
        let shards = if is_here { env.config().shards } else { node.map_or(0, |it| it.shards) };
        let refusal = match (&mut session.anonymous, header.rpc.filter(|_| session.frames == 1)) {
            (None, _) | (_, None) => failed("a resume must be the first frame of its connection"),
            _ if issuer.shard() >= shards => failed(UNKNOWN_TOKEN),
            (Some(anonymous), _) if is_here => {
                let request = ResumeRequest { route, header, received };
                let (next_shard, anchor, visitor) = (issuer.shard(), None, None);
                let claim = Claim { request, digest, next_shard, anchor, visitor };
                (anonymous.claim, session.stage) = (Some(Box::new(claim)), SessionStage::Leaving);
                self.leaving.push(key);
                return Ok(());
            }
            (_, Some(rpc)) => {
                let (wire, opcode, peer) = (session.gate.wire, header.opcode, session.peer);
                let claim = RemoteClaim {
                    digest,
                    wire,
                    opcode,
                    rpc,
                    received,
                    peer,
                    age: 0,
                    asked_at: None,
                };
                relay::entry::claim(self, env, key, issuer, claim);
                return Ok(());
            }
        };
        env.counters.failed_resumes += 1;
        Err(refusal)
    }

    /// Gives the session that the socket claims, or else a new one. See [`Sessions::take_over`].
    pub(super) fn resume_session(
        &mut self,
        env: &mut Env,
        gate: Rc<GateTable>,
        mut claim: Box<Claim>,
        connection: NewConnection,
        pipelined: Vec<u8>,
    ) -> (Key, Vec<u8>) {
        let found = self.find_claimed(env, &mut claim).ok_or(failed(UNKNOWN_TOKEN));
        let checked = found.and_then(|found| match found {
            Found::Here(key) => self
                .check_claim(env, key, gate.wire, claim.request.received, connection.peer.order)
                .map(|()| found),
            found => Ok(found),
        });
        let (key, farewell) = match checked {
            Ok(Found::Here(key)) => {
                (key, self.attach_connection(env, key, &claim.request, connection))
            }
            Ok(found) => {
                let key = self.insert_session(env, gate, connection);
                self.pass_claim_on(env, key, claim, pipelined, found);
                return (key, Vec::new());
            }
            Err(refusal) => {
                env.note("a resume refused");
                env.counters.failed_resumes += 1;
                let key = self.insert_session(env, gate, connection);
                self.table[key.index].frames = 1;
                self.write_answer(env, key, claim.request.header, Err(&refusal));
                (key, Vec::new())
            }
        };
        if let Some(session) = self.open(key) {
            (session.unread, session.chunk, session.read_at) =
                (pipelined.into(), OWN_BUFFER, env.now);
            self.yield_input(key);
        }
        (key, farewell)
    }

    fn find_claimed(&self, env: &Env, claim: &mut Claim) -> Option<Found> {
        let digest = claim.digest;
        let anchor = *claim.anchor.insert(claim.anchor.or(self.tokens.get(&digest).copied())?);
        let at = claim.visitor.filter(|_| anchor.port != env.port).unwrap_or(anchor);
        let session = self.table.get(at.key).filter(|_| at.port == env.port);
        if session.and_then(|session| session.resume.as_ref()).is_some_and(|it| it.digest == digest)
        {
            return Some(Found::Here(at.key));
        } else if anchor.port != env.port {
            // After a new generation of the node, no shard has that port.
            return (anchor.port.member() == env.port.member())
                .then_some(Found::At(anchor.port.shard()));
        }
        let Some(SessionRef { port, key, .. }) = session?.away.as_ref()?.visitor else {
            return Some(Found::Moving(anchor.key));
        };
        // If it has been there already, the visitor has closed or has another token.
        let visitor = Some(Address { port, key });
        (std::mem::replace(&mut claim.visitor, visitor) != visitor)
            .then_some(Found::At(port.shard()))
    }

    fn pass_claim_on(
        &mut self,
        env: &mut Env,
        key: Key,
        mut claim: Box<Claim>,
        pipelined: Vec<u8>,
        found: Found,
    ) {
        env.note("a resume passed on to another shard");
        let Some(session) = self.open(key) else { return };
        claim.next_shard = if let Found::At(shard) = found { shard } else { env.port.shard() };
        // A gate without a login has made no token.
        let Some(anonymous) = &mut session.anonymous else {
            return self.close_session(env, key, Some(failed(UNKNOWN_TOKEN)));
        };
        anonymous.claim = Some(claim);
        (session.stage, session.unread, session.chunk) =
            (SessionStage::Leaving, pipelined.into(), OWN_BUFFER);
        match found {
            Found::Moving(anchor) => {
                self.table[anchor.index].away.iter_mut().for_each(|away| away.claims.push(key))
            }
            _ => self.leaving.push(key),
        }
    }

    /// Changes nothing, so that a bad claim does its session no harm.
    pub(super) fn check_claim(
        &self,
        env: &Env,
        key: Key,
        wire: WireId,
        received: u64,
        order: u64,
    ) -> Checked {
        let session = &self.table[key.index];
        let resume = session.resume.as_ref().expect("it has the claim's token");
        let offered =
            if session.attachment == Attachment::Up { resume.held.end() } else { resume.offered };
        if session.gate.wire.routes != wire.routes {
            Err(failed("the session's gate has another codec or other routes"))
        } else if session.gate.wire.has_messages != wire.has_messages {
            Err(failed("a session cannot change between WebSocket and a stream"))
        } else if order < resume.connection {
            Err(failed("a later connection has resumed this session"))
        } else if received < resume.held.first() {
            Err(failed("the missed frames are no longer held"))
        } else if received > offered {
            Err(failed("the gate has not sent that many frames"))
        } else if env.phase() != Phase::Running {
            Err(failed("the server is shutting down"))
        } else {
            Ok(())
        }
    }

    /// Returns the last bytes for the old connection.
    pub(super) fn attach_connection(
        &mut self,
        env: &mut Env,
        key: Key,
        claim: &ResumeRequest,
        new: NewConnection,
    ) -> Vec<u8> {
        env.note("a session resumed");
        env.counters.resumes += 1;
        self.cancel_move(env, key);
        let farewell = self.farewell(env, key);
        let session = &mut self.table[key.index];
        relay::relayed::write_farewell(env, key, session, &farewell);
        relay::end(env, key, session);
        self.detached -= usize::from(session.attachment != Attachment::Up);
        session.discard_input();
        session.discard_unsent();
        (session.layered, session.output, session.stuck) = (new.layered, new.output, false);
        session.transport_mut().into_iter().for_each(Transport::forget_upgrade);
        (session.attachment, session.input_ended) = (Attachment::Up, false);
        session.clocks.excuse(env.now);

        let resume = session.resume.as_mut().expect("the claim was checked");
        resume.refuse_waiting(env);
        resume.held.forget_before(claim.received);
        resume.attached_at = env.now;
        (resume.written, resume.connection) = ((claim.received, env.now), new.peer.order);
        let received = session.frames - resume.uncounted;
        self.readdress(env, key, new.peer.address);
        let replied = attempt(|| Ok((claim.route.reply)(received))).and_then(|reply| {
            let body = (claim.route.view)(&reply).map_err(Refusal::clone)?;
            self.encode(env, key, || Outgoing::Reply(claim.header, body)).map(drop)
        });
        if let Err(cause) = replied {
            self.close_session(env, key, Some(cause));
        }
        let session = &mut self.table[key.index];
        if let Some(resume) = &session.resume {
            resume.held.copy_to(&mut session.output);
        }
        self.reset_session_alarm(env, key);
        farewell
    }

    /// The last bytes for a connection that is replaced, unless it is within a frame or has gone.
    fn farewell(&mut self, env: &mut Env, key: Key) -> Vec<u8> {
        let session = &self.table[key.index];
        if session.attachment != Attachment::Up || !session.is_flushed() {
            return Vec::new();
        }
        let cause = Refusal::new(Status::Replaced, "a new connection has resumed the session");
        self.end_output(env, key, Some(cause));
        let session = &mut self.table[key.index];
        let (plain, mut encrypted) = (std::mem::take(&mut session.output), Vec::new());
        let Some(transport) = session.transport_mut().filter(|it| it.is_encrypted()) else {
            return plain;
        };
        transport.write_encrypted(&mut [IoSlice::new(&plain)], true, &mut encrypted).ok();
        encrypted
    }
}
