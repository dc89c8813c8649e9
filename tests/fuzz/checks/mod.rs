//! What must hold for any input. The fuzz targets and `tests/parsers.rs` run the same checks.

mod client;
pub mod codec;
pub mod et5;
pub mod frame;
#[path = "../../support/layers.rs"]
#[allow(dead_code, reason = "the engine's tests use the rest")]
pub mod layers;
pub mod link;
mod model;
pub mod server;
pub mod session;
pub mod transport;
