//! The PROXY protocol's header, by which a balancer names its client.

use super::InputEnd;
use proxy_header::{Error, ParseConfig, ProxyHeader};
use std::net::SocketAddr;

/// Gives the header's size once it is whole, and the client unless the balancer speaks for itself. Its
/// format keeps a header within 64 KiB.
pub fn parse(bytes: &[u8]) -> Result<Option<(usize, Option<SocketAddr>)>, InputEnd> {
    match ProxyHeader::parse(bytes, ParseConfig { include_tlvs: false, ..ParseConfig::default() }) {
        Ok((header, len)) => Ok(Some((len, header.proxied_address().map(|it| it.source)))),
        Err(Error::BufferTooShort) => Ok(None),
        Err(_) => Err(InputEnd::broken("a connection must begin with a valid PROXY header")),
    }
}
