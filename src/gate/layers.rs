//! The layers between a gate's sockets and its codec. They stack in one order, however they are named.

use super::Gate;
use crate::StartError;
use crate::protocol::transport::Layers;

impl Gate {
    /// Requires a PROXY header, v1 or v2, at the start of each connection, and takes the client's address
    /// from it. Whoever can connect can claim any address, so let only the balancer reach this gate.
    #[cfg(feature = "proxy-protocol")]
    pub fn proxy_protocol(mut self) -> Self {
        self.table.layers.proxy_protocol = true;
        self
    }

    /// Speaks only TLS 1.2 and 1.3.
    #[cfg(feature = "tls")]
    pub fn tls(mut self, certificates: impl Into<super::Certificates>) -> Self {
        self.table.layers.tls = Some(certificates.into().settings);
        self
    }

    /// Speaks only WebSocket, on any path, with one frame in each message. See
    /// [`Codec::decode_message`](super::Codec::decode_message).
    ///
    /// A browser sends its cookies whichever site's page opens the socket. So a request with cookies is
    /// refused unless its `Origin` is the gate's own host and port, or is [allowed](Self::allow_origin).
    #[cfg(feature = "websocket")]
    pub fn websocket(mut self) -> Self {
        (self.table.layers.websocket, self.table.wire.has_messages) = (true, true);
        self.table.codec = self.message_codec.clone();
        self
    }

    /// Lets the pages of `origin`, such as `https://game.example`, connect with their visitors' cookies.
    #[cfg(feature = "websocket")]
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.table.layers.origins.push(origin.into());
        self
    }
}

/// An origin that no browser sends would fail only once the first player has a cookie.
pub(super) fn check_origins(layers: &Layers) -> Result<(), StartError> {
    let is_origin = |origin: &str| {
        origin.split_once("://").is_some_and(|(scheme, host)| {
            let is_plain = |c: char| c.is_ascii_alphanumeric() || ".-_:[]".contains(c);
            let has_default_port = match scheme {
                "http" => host.ends_with(":80"),
                "https" => host.ends_with(":443"),
                _ => false,
            };
            !matches!(scheme, "" | "ws" | "wss")
                && !host.is_empty()
                && host.chars().all(is_plain)
                && !has_default_port
        })
    };
    let reason = match layers.origins.iter().find(|origin| !is_origin(origin)) {
        Some(origin) => format!(
            "{origin:?} is not what a browser sends: the page's scheme and host, and its port unless \
             that is the default, with no path or wildcard, as in \"https://game.example\""
        ),
        None if layers.websocket || layers.origins.is_empty() => return Ok(()),
        None => "it needs `Gate::websocket`".into(),
    };
    Err(StartError::Setting { key: "allow_origin", reason })
}
