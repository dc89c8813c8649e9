//! What all systems share in a workload: its logic, its clock, its checks and its client. Also the
//! bare limits. A failed check panics, which ends the trial's process.

pub mod bare;
pub mod cores;
pub mod far_side;
pub mod idle;
mod pace;
pub mod tcp;
pub mod tls;
pub mod tokens;
pub mod tree;
mod trial;
pub mod usage;

pub use pace::Pace;
pub use trial::{Entry, Reading, Trial};
