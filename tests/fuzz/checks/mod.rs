//! What must hold for any input. The fuzz targets and `tests/parsers.rs` run the same checks.

mod client;
pub mod codec;
pub mod et5;
pub mod frame;
pub mod link;
mod model;
pub mod server;
pub mod session;
