//! The round trips of established TLS clients, in calm spells and in storms of handshakes.
//!
//! One thread is both clients. It works on a handshake only while no request is in flight, so its
//! own share of the handshakes is in no round trip.

mod newcomers;
mod regulars;

use super::{Server, Transport};
use crate::tls::{Identity, Key};
use crate::{Entry, Reading, Trial, cores};
use hdrhistogram::Histogram;
use newcomers::Newcomers;
use regulars::Regulars;
use std::io;
use std::time::{Duration, Instant};

/// Calm and storm take turns this often, so that the machine's drift falls on both alike.
const SPELL: Duration = Duration::from_millis(50);

/// The server has the first core, for all of its threads, and the client the second.
pub fn storm_entries(
    system: &'static str,
    setting: &str,
    start: impl Fn(&Identity) -> Server + Copy + 'static,
) -> [Entry; 2] {
    [("storm", Key::Ecdsa), ("storm_rsa", Key::Rsa)].map(|(workload, key)| {
        Entry::new(workload, system, setting, move |trial| {
            let identity = Identity::new(key);
            cores::pin(0);
            let server = start(&identity);
            cores::pin(1);
            let transport = Transport::tls(&identity.certificate());
            measure(trial, &server, &transport).expect("the server answers")
        })
    })
}

struct Weather {
    calm: Histogram<u64>,
    storm: Histogram<u64>,
    stormy: Duration,
    handshakes: u64,
}

fn measure(trial: &Trial, server: &Server, transport: &Transport) -> io::Result<Reading> {
    let mut regulars = Regulars::connect(transport, server.address)?;
    let mut newcomers = Newcomers::new(transport, server.address)?;
    let mut run = |duration| alternate(&mut regulars, &mut newcomers, trial.size, duration);
    run(trial.warm_up())?;
    let Weather { calm, storm, stormy, handshakes } = run(trial.duration)?;
    if let Some(handled) = &server.handled {
        assert_eq!(handled(None), regulars.sent(), "a request did not pass through a handler");
    }
    Ok(Reading::new(storm.value_at_quantile(0.99) as f64)
        .and("p50_ns", storm.value_at_quantile(0.5) as f64)
        .and("calm_p99_ns", calm.value_at_quantile(0.99) as f64)
        .and("calm_p50_ns", calm.value_at_quantile(0.5) as f64)
        .and("handshakes_per_s", handshakes as f64 / stormy.as_secs_f64()))
}

fn alternate(
    regulars: &mut Regulars,
    newcomers: &mut Newcomers,
    per_second: u64,
    duration: Duration,
) -> io::Result<Weather> {
    let empty = || Histogram::new_with_max(1 << 40, 3).expect("the bounds are valid");
    let mut weather =
        Weather { calm: empty(), storm: empty(), stormy: Duration::ZERO, handshakes: 0 };
    let (start, count) = (Instant::now(), (SPELL.as_secs_f64() * per_second as f64) as u32);
    while start.elapsed() < duration {
        spell(regulars, newcomers, &mut weather.calm)?;
        let began = Instant::now();
        newcomers.expect((0..count).map(|number| began + SPELL * number / count));
        spell(regulars, newcomers, &mut weather.storm)?;
        weather.stormy += began.elapsed();
        weather.handshakes += u64::from(count);
    }
    Ok(weather)
}

/// Lasts until every newcomer has logged in, so a server that puts them off shows a lower rate.
fn spell(
    regulars: &mut Regulars,
    newcomers: &mut Newcomers,
    latency: &mut Histogram<u64>,
) -> io::Result<()> {
    let start = Instant::now();
    loop {
        regulars.turn(latency)?;
        if !regulars.are_answered() {
            continue;
        }
        if newcomers.step()? {
            regulars.start_afresh();
        } else if newcomers.are_in() && start.elapsed() >= SPELL {
            return Ok(());
        }
    }
}
