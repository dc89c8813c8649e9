//! The calls in flight on one session: each must get one reply, and in its turn.

use std::collections::VecDeque;
use std::net::Ipv4Addr;

use super::findings::{Fault, Faults, Findings, Path};
use super::wire::{Frame, Opcode, status};

/// A call, with what is needed to check its reply.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    Ping,
    Login,
    Resumable,
    Resume,
    /// `address` is the one in the PROXY header.
    Whoami {
        address: Ipv4Addr,
    },
    Echo {
        variant: u8,
    },
    /// `steps` is how many Steps the player should have handled by its reply.
    Step {
        steps: u64,
    },
    Stats {
        steps: u64,
    },
    Move {
        node: u32,
        shard: u32,
    },
    Quit,
    /// Sent to a missing player, and left to end in NotFound.
    DoomedStep,
    /// An Echo sent to a missing player just before a new login brings it back. It may reach the
    /// new player, end in NotFound, or be cut off when the login closes its session.
    Racing {
        variant: u8,
    },
}

impl Request {
    pub fn opcode(self) -> Opcode {
        match self {
            Self::Ping => Opcode::Ping,
            Self::Login => Opcode::Login,
            Self::Resumable => Opcode::Resumable,
            Self::Resume => Opcode::Resume,
            Self::Whoami { .. } => Opcode::Whoami,
            Self::Echo { .. } | Self::Racing { .. } => Opcode::Echo,
            Self::Step { .. } | Self::DoomedStep => Opcode::Step,
            Self::Stats { .. } => Opcode::Stats,
            Self::Move { .. } => Opcode::Move,
            Self::Quit => Opcode::Quit,
        }
    }

    /// The gate's own answers may come early, and a Move's may come late.
    fn is_answered_in_order(self) -> bool {
        !matches!(
            self,
            Self::Ping | Self::Login | Self::Resumable | Self::Resume | Self::Move { .. }
        )
    }
}

/// Where a request's round trip is recorded, and from when.
#[derive(Clone, Copy)]
pub struct Timing {
    pub path: Path,
    pub due_ns: u64,
}

struct Call {
    number: u64,
    rpc_id: u32,
    request: Request,
    /// `None` for the calls that frame the load.
    timing: Option<Timing>,
}

#[derive(Default)]
pub struct Ledger {
    /// Oldest first, so a reply nearly always belongs to the front.
    calls: VecDeque<Call>,
    opened: u64,
    last_rpc_id: u32,
    latest_answered: u64,
}

impl Ledger {
    pub fn len(&self) -> usize {
        self.calls.len()
    }

    pub fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    pub fn awaits(&self, wanted: impl Fn(Request) -> bool) -> bool {
        self.calls.iter().any(|call| wanted(call.request))
    }

    /// Enters a call and returns its rpc id.
    pub fn open(&mut self, request: Request, timing: Option<Timing>) -> u32 {
        self.opened += 1;
        // 0 would mark the call as one-way.
        self.last_rpc_id = self.last_rpc_id.checked_add(1).unwrap_or(1);
        let rpc_id = self.last_rpc_id;
        self.calls.push_back(Call { number: self.opened, rpc_id, request, timing });
        rpc_id
    }

    /// Closes the call that `reply` answers, and returns its request for the content to be checked.
    pub fn answer(&mut self, reply: Frame, now_ns: u64, found: &mut Findings) -> Option<Request> {
        let answers = |call: &Call| {
            call.rpc_id == reply.rpc_id && call.request.opcode() as u16 == reply.opcode
        };
        let call = match self.calls.iter().position(answers) {
            Some(0) => self.calls.pop_front(),
            Some(index) => self.calls.remove(index),
            None => {
                self.report_stray(reply, &mut found.faults);
                None
            }
        }?;
        found.replies += 1;
        if let Some(Timing { path, due_ns }) = call.timing {
            found.record_answer(path, now_ns.saturating_sub(due_ns));
        }
        // An error need not come from the player, so it has no place in the player's order.
        if reply.status == status::OK && call.request.is_answered_in_order() {
            if call.number < self.latest_answered {
                let (opcode, rpc_id) = (call.request.opcode(), call.rpc_id);
                let example =
                    format_args!("{opcode:?} {rpc_id} was answered after a later request");
                found.faults.add(Fault::Reordered, 1, example);
            }
            self.latest_answered = self.latest_answered.max(call.number);
        }
        Some(call.request)
    }

    fn report_stray(&self, Frame { opcode, rpc_id, .. }: Frame, faults: &mut Faults) {
        let was_used = (1..=self.opened).contains(&u64::from(rpc_id));
        if was_used && self.calls.iter().all(|call| call.rpc_id != rpc_id) {
            faults.add(Fault::Repeated, 1, format_args!("rpc id {rpc_id} was answered twice"));
        } else {
            let example = format_args!("opcode {opcode} with rpc id {rpc_id} answers no request");
            faults.add(Fault::Wrong, 1, example);
        }
    }

    /// Excuses the calls that raced a new login, which has closed this session.
    pub fn cut_off_racing(&mut self, found: &mut Findings) {
        let before = self.calls.len();
        self.calls.retain(|call| !matches!(call.request, Request::Racing { .. }));
        let cut_off = (before - self.calls.len()) as u64;
        found.counts.sent -= cut_off;
        found.counts.cut_off += cut_off;
    }

    /// No more replies will come, so every open call is lost.
    pub fn write_off(&mut self, faults: &mut Faults) {
        for Call { request, rpc_id, .. } in self.calls.drain(..) {
            let opcode = request.opcode();
            faults.add(Fault::Lost, 1, format_args!("{opcode:?} {rpc_id} was never answered"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ECHO: Request = Request::Echo { variant: 0 };

    /// Opens `requests`, feeds `(rpc id, status)` replies and counts lost, repeated and reordered.
    fn faults_after(requests: &[Request], replies: &[(u32, u16)]) -> [u64; 3] {
        let (mut ledger, mut found) = (Ledger::default(), Findings::new());
        for &request in requests {
            ledger.open(request, None);
        }
        for &(rpc_id, status) in replies {
            let opcode = requests[rpc_id as usize - 1].opcode() as u16;
            ledger.answer(Frame { opcode, status, rpc_id, payload: &[] }, 0, &mut found);
        }
        ledger.write_off(&mut found.faults);
        [found.faults.lost, found.faults.repeated, found.faults.reordered]
    }

    #[test]
    fn each_mishap_is_counted_once_under_its_own_name() {
        assert_eq!(faults_after(&[ECHO; 3], &[(1, 0), (3, 0)]), [1, 0, 0]);
        assert_eq!(faults_after(&[ECHO; 2], &[(1, 0), (2, 0), (1, 0)]), [0, 1, 0]);
        assert_eq!(faults_after(&[ECHO; 3], &[(2, 0), (1, 0), (3, 0)]), [0, 0, 1]);
    }

    #[test]
    fn a_move_may_be_answered_late_and_an_error_early() {
        let requests = [Request::Move { node: 1, shard: 1 }, ECHO, ECHO];
        assert_eq!(faults_after(&requests, &[(3, status::NOT_FOUND), (2, 0), (1, 0)]), [0; 3]);
    }

    #[test]
    fn rpc_ids_wrap_round_the_one_way_mark() {
        let mut ledger = Ledger { last_rpc_id: u32::MAX - 1, ..Ledger::default() };
        assert_eq!([ledger.open(ECHO, None), ledger.open(ECHO, None)], [u32::MAX, 1]);
    }
}
