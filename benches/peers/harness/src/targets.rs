//! What Waypost aims for, and whether the figures meet it.

use crate::figures::{Measured, Series, Spread, VALUE, find};
use crate::units::short;

const CPU: &str = "server_cpu_ns";
const CALLED: &str = "after_a_call_bytes";

pub struct Target {
    pub workload: &'static str,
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
}

const TARGETS: &[Target] = {
    use {Goal::*, Reference::*};
    const fn target(workload: &'static str, metric: &'static str, goal: Goal) -> Target {
        Target { workload, metric, goal }
    }
    &[
        target("tokens", VALUE, Ahead(10.0, BestPeer)),
        target("tokens_idle", VALUE, Ahead(0.9, Other("tokens", "waypost"))),
        target("tokens_all", VALUE, Ahead(5.0, BestPeer)),
        target("send", VALUE, Ahead(2.5, BestPeer)),
        target("send_across", VALUE, Ahead(5.0, BestPeer)),
        target("call", VALUE, Ahead(4.0, BestPeer)),
        target("call_across", VALUE, Ahead(1.0, BestPeer)),
        target("idle_actor", CALLED, AtMost(128.0)),
        target("gate", VALUE, Ahead(0.9, System("raw"))),
        // A client that holds the raw server back flatters the rate, but not the CPU time.
        target("gate", CPU, Ahead(0.9, System("raw"))),
        target("gate", VALUE, Ahead(1.0, System("tokio"))),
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
    /// `None` if the figure is only reported, or its reference was not measured.
    pub met: Option<bool>,
}

impl Verdict {
    pub const HEADINGS: [&str; 6] = ["workload", "target", "waypost", "against", "ratio", "met"];

    pub fn cells(&self) -> Vec<String> {
        let met = self.met.map_or("-", |met| if met { "yes" } else { "NO" });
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
            Self::BestPeer => "the best peer".into(),
            Self::System(system) => system.into(),
            Self::Other(workload, system) => format!("{system}'s {workload}"),
        }
    }
}

impl Target {
    fn reference<'a>(&self, all: &[&'a Measured]) -> Option<&'a Series> {
        let (workload, system) = match self.goal.reference()? {
            Reference::BestPeer => {
                return find(all, self.workload)?.best(self.metric, Series::is_peer);
            }
            Reference::System(system) => (self.workload, system),
            Reference::Other(workload, system) => (workload, system),
        };
        find(all, workload)?.best(self.metric, |series| series.system == system)
    }

    fn judge(&self, all: &[&Measured]) -> Option<Verdict> {
        let measured = find(all, self.workload)?;
        let unit = measured.unit(self.metric);
        // A curve is judged at its far end.
        let size = *measured.workload().sizes.last()?;
        let is_waypost = |series: &Series| series.system == "waypost" && series.size == size;
        let waypost = measured.best(self.metric, is_waypost)?;
        let value = waypost.median(self.metric)?;

        let divide = |value, other| match self.goal {
            Goal::Ahead(..) => unit.advantage(value, other),
            _ => value / other,
        };
        let compared = self.reference(all).and_then(|other| {
            let median = other.median(self.metric)?;
            let rounds = waypost.values(self.metric).zip(other.values(self.metric));
            let range = Spread::of(rounds.map(|(a, b)| divide(a, b)))?.range(short);
            Some((format!("{} {}", other.system, unit.show(median)), divide(value, median), range))
        });
        let ratio = compared.as_ref().map(|&(_, ratio, _)| ratio);
        let (goal, met) = match self.goal {
            Goal::Ahead(times, other) => {
                let by = if self.metric == CPU { ", by server CPU time" } else { "" };
                let goal = format!("{times}x as fast as {}{by}", other.name());
                (goal, ratio.map(|ratio| ratio >= times))
            }
            Goal::Within(times, other) => {
                (format!("within {times}x of {}", other.name()), ratio.map(|ratio| ratio <= times))
            }
            Goal::Beside(other) => (format!("reported beside {}", other.name()), None),
            Goal::AtMost(most) => {
                let when = if self.metric == CALLED { ", after a call" } else { "" };
                (format!("at most {}{when}", unit.show(most)), Some(value <= most))
            }
        };
        let (reference, ratio) = compared.map_or_else(Default::default, |(name, ratio, range)| {
            (name, format!("{}x ({range})", short(ratio)))
        });
        let waypost = unit.show(value);
        Some(Verdict { workload: self.workload, goal, waypost, reference, ratio, met })
    }
}
