//! The HTTP request that opens a WebSocket, and its answer.

use super::Rules;
use crate::protocol::transport::InputEnd;
use crate::wire::{Refusal, Status};
use std::io::Write;
use tungstenite::error::{CapacityError, Error, ProtocolError};
use tungstenite::handshake::machine::TryParse;
use tungstenite::handshake::server::{create_response, write_response};
use tungstenite::http::header::{
    AUTHORIZATION, COOKIE, HOST, ORIGIN, SEC_WEBSOCKET_PROTOCOL, UPGRADE,
};
use tungstenite::http::{HeaderValue, StatusCode};

pub const MAX_REQUEST_BYTES: usize = 64 << 10;

pub type UpgradeRequest = tungstenite::handshake::server::Request;

/// Gives the request and its size once it is whole, and appends the answer to `out`.
pub fn answer(
    bytes: &[u8],
    rules: &Rules<'_>,
    out: &mut Vec<u8>,
) -> Result<Option<(usize, UpgradeRequest)>, InputEnd> {
    const TOO_LARGE: StatusCode = StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE;
    let (len, request) =
        match UpgradeRequest::try_parse(&bytes[..bytes.len().min(MAX_REQUEST_BYTES)]) {
            Ok(Some(whole)) => whole,
            Ok(None) if bytes.len() < MAX_REQUEST_BYTES => return Ok(None),
            Ok(None) => return Err(refuse(TOO_LARGE, "the request is larger than 64 KiB", out)),
            Err(Error::Capacity(CapacityError::TooManyHeaders)) => {
                return Err(refuse(TOO_LARGE, "the request has more than 124 headers", out));
            }
            Err(Error::Protocol(
                ProtocolError::WrongHttpMethod | ProtocolError::WrongHttpVersion,
            )) => {
                return Err(ask_for_upgrade(out));
            }
            Err(_) => return Err(refuse(StatusCode::BAD_REQUEST, "that is no HTTP request", out)),
        };
    let headers = request.headers();
    let mut response = match create_response(&request) {
        _ if !headers.contains_key(UPGRADE) => return Err(ask_for_upgrade(out)),
        Err(error @ Error::Protocol(ProtocolError::MissingSecWebSocketVersionHeader)) => {
            return Err(refuse(StatusCode::UPGRADE_REQUIRED, &error.to_string(), out));
        }
        Err(error) => return Err(refuse(StatusCode::BAD_REQUEST, &error.to_string(), out)),
        Ok(response) => response,
    };
    let Some(host) = headers.get(HOST).and_then(|host| host.to_str().ok()) else {
        return Err(refuse(StatusCode::BAD_REQUEST, "the request has no Host header", out));
    };
    // A browser sends all three for any site's page.
    let has_credentials = rules.has_certificate
        || headers.contains_key(COOKIE)
        || headers.contains_key(AUTHORIZATION);
    let is_foreign =
        |origin: &&HeaderValue| !origin.to_str().is_ok_and(|it| trusts(rules, host, it));
    if let Some(origin) =
        headers.get_all(ORIGIN).iter().find(is_foreign).filter(|_| has_credentials)
    {
        let reason = format!(
            "the page at {origin:?} may not connect with cookies or other credentials; \
             see `Gate::allow_origin`"
        );
        return Err(refuse(StatusCode::FORBIDDEN, &reason, out));
    }
    // A browser that names subprotocols fails unless one is chosen, and a gate has only one wire.
    let offered = headers.get(SEC_WEBSOCKET_PROTOCOL).and_then(|names| names.to_str().ok());
    let first = offered.and_then(|names| names.split(',').next()).map(str::trim);
    if let Some(name) = first.filter(|name| !name.is_empty()).and_then(|name| name.parse().ok()) {
        response.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, name);
    }
    write_response(out, &response).expect("a Vec grows, and the headers are text");
    Ok(Some((len, request)))
}

/// Whether `origin` is listed, or is the gate's own. Behind a balancer that ends TLS, the gate cannot
/// know its own scheme.
fn trusts(rules: &Rules<'_>, host: &str, origin: &str) -> bool {
    let is_own = |scheme, port| {
        origin.strip_prefix(scheme).is_some_and(|authority: &str| {
            let bare = |name| str::strip_suffix(name, port).unwrap_or(name);
            bare(authority).eq_ignore_ascii_case(bare(host))
        })
    };
    rules.layers.origins.iter().any(|listed| listed.eq_ignore_ascii_case(origin))
        || is_own("https://", ":443")
        || (rules.layers.tls.is_none() && is_own("http://", ":80"))
}

/// A health check or a crawler, and no failure.
fn ask_for_upgrade(out: &mut Vec<u8>) -> InputEnd {
    refuse(StatusCode::UPGRADE_REQUIRED, "this address speaks only WebSocket", out);
    InputEnd::Orderly
}

/// For a connection that the gate closes before its request has come.
pub fn refuse_for(cause: &Refusal, out: &mut Vec<u8>) {
    let status = match cause.status() {
        Status::BadFrame => StatusCode::BAD_REQUEST,
        Status::Timeout => StatusCode::REQUEST_TIMEOUT,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    };
    refuse(status, cause.reason(), out);
}

fn refuse(status: StatusCode, reason: &str, out: &mut Vec<u8>) -> InputEnd {
    let offer = match status {
        StatusCode::UPGRADE_REQUIRED => "Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\n",
        _ => "",
    };
    let len = reason.len() + 1;
    write!(
        out,
        "HTTP/1.1 {status}\r\n{offer}Connection: close\r\nContent-Type: text/plain; charset=utf-8\r\n\
         X-Content-Type-Options: nosniff\r\nContent-Length: {len}\r\n\r\n{reason}\n"
    )
    .expect("a Vec grows");
    InputEnd::broken(format!("a WebSocket upgrade failed: {reason}"))
}
