//! A snapshot as Prometheus text.

use super::{ShardSnapshot, ShardState, Snapshot};
use crate::stats::Figure;
use crate::{Counters, Queues, Stats, Tables};
use hdrhistogram::Histogram;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use std::fmt::Result;

const NANOS_PER_SECOND: f64 = 1e9;

impl Snapshot {
    /// The `Content-Type` to serve [`to_prometheus`](Self::to_prometheus) with.
    pub const PROMETHEUS_CONTENT_TYPE: &str = prometheus_text::CONTENT_TYPE;

    /// Everything in the snapshot, in Prometheus's text format. Every name starts with `waypost_`,
    /// so the text can be appended to other metrics. Needs the cargo feature `prometheus`.
    pub fn to_prometheus(&self) -> String {
        let (mut registry, mut text) = (Registry::with_prefix("waypost"), String::new());
        registry.register_collector(Box::new(Metrics(self.clone())));
        prometheus_text::encode(&mut text, &registry).expect("a String takes any text");
        text
    }
}

/// Keeps the library's trait out of the public API.
#[derive(Debug)]
struct Metrics(Snapshot);

impl Collector for Metrics {
    fn encode(&self, encoder: DescriptorEncoder) -> Result {
        let mut page = Page { encoder, shards: &self.0.shards };
        page.latencies()?;
        page.figures()?;
        page.states()?;
        let members = self.0.members.len() as u64;
        page.gauge("cluster_members", "Members of the cluster, or 0 outside one.", members)?;
        let is_away = self.0.store_outage.is_some();
        page.gauge("store_away", "1 while the store fails or does not answer.", is_away.into())?;
        let help = "Stored actors whose first durable timer stays due.";
        page.gauge("overdue_timers", help, self.0.overdue_timers)?;
        page.gauge(
            "has_lease",
            "0 while a node has no valid lease, or reclaims its ids.",
            self.0.has_lease.into(),
        )
    }
}

struct Page<'a, 'b> {
    encoder: DescriptorEncoder<'a>,
    shards: &'b [ShardSnapshot],
}

impl Page<'_, '_> {
    fn latencies(&mut self) -> Result {
        let help =
            "Requests from the gate's read to its write, moves, and durable actors' commits.";
        self.by_shard("path_seconds", help, MetricType::Histogram, |out, label, shard| {
            let Stats { forward, retry, missing, migration, commit, .. } = &shard.stats;
            [
                ("forward", forward),
                ("retry", retry),
                ("missing", missing),
                ("migration", migration),
                ("commit", commit),
            ]
            .into_iter()
            .try_for_each(|(path, of)| histogram(out.encode_family(&[label, ("path", path)])?, of))
        })?;
        let help = "Turns of the shard's loop.";
        self.by_shard("turn_seconds", help, MetricType::Histogram, |out, label, shard| {
            histogram(out.encode_family(&[label])?, &shard.stats.turn)
        })?;
        self.seconds("longest_turn_seconds", "The longest turn so far.", |shard| {
            shard.stats.turn.max() as f64 / NANOS_PER_SECOND
        })
    }

    fn figures(&mut self) -> Result {
        for Figure { name, help, get } in Counters::FIELDS {
            self.by_shard(name, help.trim(), MetricType::Counter, |out, label, shard| {
                counter(out.encode_family(&[label])?, get(&shard.stats.counters))
            })?;
        }
        let help = "Sessions and connections that the gate ended at a limit.";
        self.by_shard("refusals", help, MetricType::Counter, |out, label, shard| {
            shard.stats.counters.refusals.iter().try_for_each(|(limit, count)| {
                counter(out.encode_family(&[label, ("limit", limit.setting())])?, count)
            })
        })?;
        self.sizes("table", Tables::FIELDS, |stats| &stats.tables)?;
        self.sizes("queue", Queues::FIELDS, |stats| &stats.queues)
    }

    fn states(&mut self) -> Result {
        let help = "1 for the state that the shard is in.";
        self.by_shard("shard_state", help, MetricType::Gauge, |out, label, shard| {
            let present = match shard.state {
                ShardState::Running => "running",
                ShardState::Blocked { .. } => "blocked",
                ShardState::Dead => "dead",
                ShardState::Stopped => "stopped",
            };
            ["running", "blocked", "dead", "stopped"].into_iter().try_for_each(|state| {
                let value = u64::from(state == present);
                out.encode_family(&[label, ("state", state)])?.encode_gauge(&value)
            })
        })?;
        let help = "The age of the shard's figures: 0 unless it did not answer.";
        self.seconds("shard_age_seconds", help, |shard| shard.age.as_secs_f64())
    }

    fn sizes<T>(&mut self, kind: &str, fields: &[Figure<T>], part: fn(&Stats) -> &T) -> Result {
        fields.iter().try_for_each(|Figure { name, help, get }| {
            let name = format!("{kind}_{name}");
            self.by_shard(&name, help.trim(), MetricType::Gauge, |out, label, shard| {
                out.encode_family(&[label])?.encode_gauge(&get(part(&shard.stats)))
            })
        })
    }

    fn seconds(&mut self, name: &str, help: &str, value: fn(&ShardSnapshot) -> f64) -> Result {
        self.by_shard(name, help, MetricType::Gauge, |out, label, shard| {
            out.encode_family(&[label])?.encode_gauge(&value(shard))
        })
    }

    fn gauge(&mut self, name: &str, help: &str, value: u64) -> Result {
        self.encoder.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value)
    }

    fn by_shard(
        &mut self,
        name: &str,
        help: &str,
        kind: MetricType,
        write: impl Fn(&mut MetricEncoder, (&str, &str), &ShardSnapshot) -> Result,
    ) -> Result {
        let mut out = self.encoder.encode_descriptor(name, help, None, kind)?;
        let mut shards = self.shards.iter().enumerate();
        shards.try_for_each(|(index, shard)| write(&mut out, ("shard", &index.to_string()), shard))
    }
}

fn counter(mut out: MetricEncoder, count: u64) -> Result {
    out.encode_counter::<NoLabelSet, _, u64>(&count, None)
}

/// The buckets go 1, 2, 5 from a microsecond to 50 seconds. The library adds `+Inf`.
fn histogram(mut out: MetricEncoder, nanos: &Histogram<u64>) -> Result {
    let bounds = (3..=10).flat_map(|power| [1, 2, 5].map(|step| step * 10_u64.pow(power)));
    let mut buckets: Vec<_> = bounds.map(|bound| (bound as f64 / NANOS_PER_SECOND, 0)).collect();
    let mut sum = 0.0;
    for step in nanos.iter_recorded() {
        let seconds = nanos.median_equivalent(step.value_iterated_to()) as f64 / NANOS_PER_SECOND;
        if let Some((_, count)) = buckets.iter_mut().find(|(bound, _)| seconds <= *bound) {
            *count += step.count_at_value();
        }
        sum += seconds * step.count_at_value() as f64;
    }
    out.encode_histogram::<NoLabelSet>(sum, nanos.len(), &buckets, None)
}
