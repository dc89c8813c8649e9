//! What a login knows of the request that opened a WebSocket.

use crate::protocol::transport::UpgradeRequest;
use cookie::Cookie;
use std::borrow::Cow;

/// The HTTP request that opened a client's WebSocket. See [`Login::upgrade`](super::Login::upgrade).
///
/// Its `Debug` shows only the path, since the rest often holds secrets.
#[derive(Clone, Copy, derive_more::Debug)]
#[debug("Upgrade({:?})", self.path())]
pub struct Upgrade<'a>(pub(super) &'a UpgradeRequest);

impl<'a> Upgrade<'a> {
    /// As the client sent it, without the query.
    pub fn path(self) -> &'a str {
        self.0.uri().path()
    }

    /// The first value of `name` in the query, decoded.
    pub fn query(self, name: &str) -> Option<Cow<'a, str>> {
        let mut pairs = form_urlencoded::parse(self.0.uri().query()?.as_bytes());
        pairs.find(|(key, _)| key == name).map(|(_, value)| value)
    }

    /// The first header of that name, in any case.
    pub fn header(self, name: &str) -> Option<Cow<'a, str>> {
        self.headers(name).next()
    }

    /// Each header of that name, in order. Bytes that are not UTF-8 become U+FFFD.
    pub fn headers(self, name: &str) -> impl Iterator<Item = Cow<'a, str>> + use<'a> {
        let values = self.0.headers().get_all(name).into_iter();
        values.map(|value| String::from_utf8_lossy(value.as_bytes()))
    }

    /// The first cookie of that name, as the browser keeps it.
    pub fn cookie(self, name: &str) -> Option<String> {
        let mut cookies = self.headers("cookie").flat_map(Cookie::split_parse).flatten();
        cookies.find(|cookie| cookie.name() == name).map(|cookie| cookie.value().to_owned())
    }
}
