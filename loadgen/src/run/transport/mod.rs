//! The client's side of PROXY, TLS and WebSocket. The layers only turn bytes into bytes, and the
//! socket does the I/O.

mod closed;
mod dialer;
mod flags;
mod own_gate;
mod stack;
mod tls;
mod websocket;

pub use closed::Closed;
pub use dialer::Dialer;
pub use flags::TransportFlags;
pub use own_gate::OwnGate;
pub use stack::Stack;
