//! What Waypost aims for, and whether the figures meet it.

use crate::figures::{Measured, Series, Spread, VALUE, find};
use crate::units::short;

const CPU: &str = "server_cpu_ns";
const CALLED: &str = "after_a_call_bytes";
const STOPPED: &str = "after_the_stop_bytes";
const CALM: &str = "calm_p99_ns";
const CLEAR: &str = "waypost-clear";
/// It has one thread, and addresses that are pointers, so it has targets of its own.
const STAKKER: &str = "stakker";

pub struct Target {
    pub workload: &'static str,
    system: &'static str,
    metric: &'static str,
    goal: Goal,
}

#[derive(Clone, Copy)]
enum Goal {
    /// At least this many times as good.
    Ahead(f64, Reference),
    /// At most this many times the reference's figure.
    Within(f64, Reference),
    Beside(Reference),
    AtMost(f64),
}

#[derive(Clone, Copy)]
enum Reference {
    BestPeer,
    System(&'static str),
    /// A system in another workload.
    Other(&'static str, &'static str),
    /// The same trials' figure from between the storms.
    Calm,
}

const TARGETS: &[Target] = {
    use {Goal::*, Reference::*};
    const fn target(workload: &'static str, metric: &'static str, goal: Goal) -> Target {
        Target { workload, system: "waypost", metric, goal }
    }
    &[
        target("tokens", VALUE, Ahead(10.0, BestPeer)),
        target("tokens", VALUE, Ahead(1.0, System(STAKKER))),
        target("actors", VALUE, Ahead(5.0, BestPeer)),
        target("tokens_idle", VALUE, Ahead(0.9, Other("tokens", "waypost"))),
        target("tokens_async", VALUE, Ahead(0.5, Other("tokens", "waypost"))),
        target("tokens_all", VALUE, Ahead(5.0, BestPeer)),
        target("send", VALUE, Ahead(2.5, BestPeer)),
        target("send", VALUE, Ahead(1.0, System(STAKKER))),
        target("send_across", VALUE, Ahead(5.0, BestPeer)),
        target("call", VALUE, Ahead(4.0, BestPeer)),
        target("call", VALUE, Ahead(1.0, System(STAKKER))),
        target("call_across", VALUE, Ahead(1.0, BestPeer)),
        target("tree", VALUE, Ahead(3.0, BestPeer)),
        target("tree", VALUE, Beside(System(STAKKER))),
        target("idle_actor", CALLED, AtMost(128.0)),
        target("idle_actor", STOPPED, AtMost(16.0)),
        target("gate", VALUE, Ahead(0.9, System("raw"))),
        // A client that holds the raw server back flatters the rate, but not the CPU time.
        target("gate", CPU, Ahead(0.9, System("raw"))),
        target("gate", VALUE, Ahead(1.0, System("tokio"))),
        target("gate_idle", VALUE, Ahead(0.9, Other("gate", "waypost"))),
        target("gate_async", VALUE, Ahead(0.5, Other("gate", "waypost"))),
        target("gate_all", VALUE, AtMost(0.05)),
        target("gate_256b", VALUE, Ahead(0.9, System("raw"))),
        target("gate_256b", CPU, Ahead(0.9, System("raw"))),
        target("gate_1k", VALUE, Ahead(0.9, System("raw"))),
        target("gate_1k", CPU, Ahead(0.9, System("raw"))),
        target("gate_16k", VALUE, Ahead(0.9, System("raw"))),
        target("gate_16k", CPU, Ahead(0.9, System("raw"))),
        target("gate_x64", VALUE, Ahead(0.7, System("raw"))),
        target("gate_x256", VALUE, Ahead(0.45, System("raw"))),
        target("gate_crowd", VALUE, Ahead(0.95, System("raw"))),
        target("gate_p99", VALUE, Within(1.0, System("raw"))),
        target("ws", VALUE, Ahead(1.0, System("fastwebsockets"))),
        target("ws", CPU, Ahead(1.0, System("fastwebsockets"))),
        target("ws", VALUE, Ahead(2.0, System("tokio-tungstenite"))),
        target("ws_16k", VALUE, Ahead(1.0, System("fastwebsockets"))),
        target("ws_16k", CPU, Ahead(1.0, System("fastwebsockets"))),
        target("ws_16k", VALUE, Ahead(2.0, System("tokio-tungstenite"))),
        target("tls", VALUE, Ahead(0.85, System("raw"))),
        target("tls", CPU, Ahead(0.85, System("raw"))),
        target("tls", VALUE, Ahead(1.0, System("tokio"))),
        target("tls_16k", VALUE, Ahead(0.85, System("raw"))),
        target("tls_16k", CPU, Ahead(0.85, System("raw"))),
        target("tls_16k", VALUE, Ahead(1.0, System("tokio"))),
        target("wss_idle", VALUE, AtMost(12_000.0)),
        target("storm", VALUE, Within(2.0, Calm)),
        target("storm_rsa", VALUE, Within(2.0, Calm)),
        target("payload", VALUE, Ahead(1.0, System("tokio"))),
        target("load", VALUE, Ahead(1.0, System("tokio"))),
        target("broadcast", VALUE, Ahead(0.9, System("raw"))),
        target("broadcast", VALUE, Ahead(1.0, System("tokio"))),
        target("broadcast_4k", VALUE, Ahead(0.9, System("raw"))),
        target("broadcast_4k", VALUE, Ahead(1.0, System("tokio"))),
        Target { system: CLEAR, ..target("relay", CPU, Ahead(0.8, System("raw"))) },
        target("relay", CPU, Ahead(0.7, System("raw"))),
        target("relay_p99", VALUE, Beside(System("raw"))),
        target("move", VALUE, Within(1.0, Other("gate_p99", "raw"))),
        target("move_node", VALUE, Within(10.0, Other("relay_p99", "raw"))),
        target("stall", VALUE, AtMost(1e6)),
    ]
};

/// Each workload whose target needs another's figure, with that workload and its system.
pub fn borrowed() -> impl Iterator<Item = (&'static str, &'static str, &'static str)> {
    TARGETS.iter().filter_map(|target| match target.goal.reference()? {
        Reference::Other(workload, system) => Some((target.workload, workload, system)),
        _ => None,
    })
}

pub struct Verdict {
    pub workload: &'static str,
    pub goal: String,
    pub waypost: String,
    pub reference: String,
    /// The ratio of the medians, and the range of the ratios round by round.
    pub ratio: String,
    /// At least 1 if the target is met. `None` if the figure is only reported, or its reference was not
    /// measured.
    margin: Option<f64>,
}

impl Verdict {
    pub const HEADINGS: [&str; 6] = ["workload", "target", "waypost", "against", "ratio", "met"];

    pub fn met(&self) -> Option<bool> {
        self.margin.map(|margin| margin >= 1.0)
    }

    pub fn cells(&self) -> Vec<String> {
        let met = self.met().map_or("-", |met| if met { "yes" } else { "NO" });
        let Self { workload, goal, waypost, reference, ratio, .. } = self;
        [workload, &**goal, waypost, reference, ratio, met].map(str::to_owned).into()
    }
}

pub fn judge(all: &[&Measured]) -> Vec<Verdict> {
    TARGETS.iter().filter_map(|target| target.judge(all)).collect()
}

impl Goal {
    fn reference(self) -> Option<Reference> {
        match self {
            Self::Ahead(_, other) | Self::Within(_, other) | Self::Beside(other) => Some(other),
            Self::AtMost(_) => None,
        }
    }
}

impl Reference {
    fn name(self) -> String {
        match self {
            Self::BestPeer => "the best peer but stakker".into(),
            Self::System(system) => system.into(),
            Self::Other(workload, system) => format!("{system}'s {workload}"),
            Self::Calm => "its p99 without handshakes".into(),
        }
    }
}

impl Target {
    fn reference<'a>(&self, all: &[&'a Measured], size: Option<u64>) -> Option<&'a Series> {
        let reference = self.goal.reference()?;
        let is_meant = |series: &Series| match reference {
            Reference::BestPeer => series.is_peer() && series.system != STAKKER,
            Reference::System(system) | Reference::Other(_, system) => series.system == system,
            Reference::Calm => series.system == self.system,
        };
        let workload =
            if let Reference::Other(other, _) = reference { other } else { self.workload };
        find(all, workload)?.best(self.metric, |series| is_meant(series) && is_at(series, size))
    }

    /// A curve is judged at its worst point.
    fn judge(&self, all: &[&Measured]) -> Option<Verdict> {
        let measured = find(all, self.workload)?;
        let (workload, judge) = (measured.workload(), |size| self.judge_at(all, measured, size));
        if !workload.is_curve() {
            return judge(None);
        }
        let points = workload.sizes.iter().filter_map(|&size| judge(Some(size)));
        let margin = |verdict: &Verdict| verdict.margin.unwrap_or(f64::INFINITY);
        points.min_by(|a, b| margin(a).total_cmp(&margin(b)))
    }

    fn judge_at(
        &self,
        all: &[&Measured],
        measured: &Measured,
        size: Option<u64>,
    ) -> Option<Verdict> {
        let unit = measured.unit(self.metric);
        let is_subject = |series: &Series| series.system == self.system && is_at(series, size);
        let waypost = measured.best(self.metric, is_subject)?;
        let value = waypost.median(self.metric)?;

        let divide = |value, other| match self.goal {
            Goal::Ahead(..) => unit.advantage(value, other),
            _ => value / other,
        };
        let is_calm = matches!(self.goal.reference(), Some(Reference::Calm));
        let other_metric = if is_calm { CALM } else { self.metric };
        let compared = self.reference(all, size).and_then(|other| {
            let median = other.median(other_metric)?;
            let rounds = waypost.values(self.metric).zip(other.values(other_metric));
            let range = Spread::of(rounds.map(|(a, b)| divide(a, b)))?.range(short);
            Some((format!("{} {}", other.system, unit.show(median)), divide(value, median), range))
        });
        let ratio = compared.as_ref().map(|&(_, ratio, _)| ratio);
        let (mut goal, margin) = match self.goal {
            Goal::Ahead(times, other) => {
                (format!("{times}x as fast as {}", other.name()), ratio.map(|ratio| ratio / times))
            }
            Goal::Within(times, other) => {
                (format!("within {times}x of {}", other.name()), ratio.map(|ratio| times / ratio))
            }
            Goal::Beside(other) => (format!("reported beside {}", other.name()), None),
            Goal::AtMost(most) => (format!("at most {}", unit.show(most)), Some(most / value)),
        };
        goal += match self.metric {
            CPU => ", by server CPU time",
            CALLED => ", after a call",
            STOPPED => ", once all have stopped",
            _ => "",
        };
        goal += if self.system == CLEAR { ", in the clear" } else { "" };
        goal.extend(size.map(|size| format!(", everywhere; the worst is at {size}")));
        let (reference, ratio) = compared.map_or_else(Default::default, |(name, ratio, range)| {
            (name, format!("{}x ({range})", short(ratio)))
        });
        let waypost = unit.show(value);
        Some(Verdict { workload: self.workload, goal, waypost, reference, ratio, margin })
    }
}

fn is_at(series: &Series, size: Option<u64>) -> bool {
    size.is_none_or(|size| series.size == size)
}
