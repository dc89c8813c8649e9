//! The engine through its public API: on real threads and sockets, and under the virtual clock
//! wherever time or an exact interleaving matters.

mod support;

mod activation;
mod backpressure;
mod blocking;
mod codecs;
mod cycles;
mod deadlines;
mod death;
mod delivery;
mod direct;
mod durable;
mod embedding;
mod et5;
mod following;
mod framing;
mod gate_limits;
mod groups;
mod handlers;
mod hooks;
mod inspect;
mod locks;
mod misuse;
mod model;
mod moves;
mod panics;
mod payloads;
mod proxy;
mod replies;
mod resume;
mod saving;
mod scheduling;
mod sessions;
mod settings;
mod shutdown;
mod supervision;
mod tables;
mod timers;
mod tls;
mod transports;
mod watchers;
mod websocket;
