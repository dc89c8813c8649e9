//! Bare WebSocket echoes on one tokio thread: a task for each connection, and no actor.

mod corked;

use crate::server;
use corked::Corked;
use fastwebsockets::{OpCode, Role, WebSocket, WebSocketError};
use futures_util::{FutureExt, SinkExt, StreamExt};
use kit::Entry;
use kit::tcp::{self, Server};
use kit::tls::Identity;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_tungstenite::tungstenite::{self, protocol::WebSocketConfig};

const FAST: &str = "fastwebsockets";
const TUNGSTENITE: &str = "tokio-tungstenite";

pub fn entries() -> Vec<Entry> {
    let mut entries = vec![
        tcp::idle_entry(FAST, "defaults", |identity| over_tls(identity, fast)),
        tcp::idle_entry(TUNGSTENITE, "1 KiB read buffers", |identity| {
            over_tls(identity, |stream| tungstenite(stream, 1 << 10))
        }),
    ];
    entries
        .extend(tcp::websocket_entries(FAST, "a write for each message", || server::start(fast)));
    entries.extend(tcp::websocket_entries(FAST, "a write for each read", || {
        server::start(|stream| fast(Corked::new(stream)))
    }));
    // It zeroes its buffer for each read, so a small one may be the quicker.
    for kib in [4, 32, 128] {
        let start = move || server::start(move |stream| tungstenite(stream, kib << 10));
        let setting = format!("batched flushes; {kib} KiB read buffers");
        entries.extend(tcp::websocket_entries(TUNGSTENITE, &setting, start));
    }
    entries
}

fn over_tls<F>(identity: &Identity, echo: fn(TlsStream<TcpStream>) -> F) -> Server
where
    F: Future<Output: Send> + Send + 'static,
{
    let acceptor = TlsAcceptor::from(identity.server_config());
    server::start(move |stream| {
        let accepting = acceptor.accept(stream);
        // A new task, which need not keep the room for the handshake.
        async move { drop(tokio::spawn(echo(accepting.await.unwrap()))) }
    })
}

async fn fast(mut stream: impl AsyncRead + AsyncWrite + Unpin) -> Result<(), WebSocketError> {
    // Its own upgrade needs hyper, and would wrap the stream.
    let small = WebSocketConfig::default().read_buffer_size(0);
    Box::pin(tokio_tungstenite::accept_async_with_config(&mut stream, Some(small))).await.unwrap();
    let mut socket = WebSocket::after_handshake(stream, Role::Server);
    loop {
        let frame = socket.read_frame().await?;
        if frame.opcode != OpCode::Binary {
            return Ok(());
        }
        socket.write_frame(fastwebsockets::Frame::binary(frame.payload)).await?;
    }
}

async fn tungstenite(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    buffer_bytes: usize,
) -> tungstenite::Result<()> {
    let config = WebSocketConfig::default().read_buffer_size(buffer_bytes);
    let mut socket =
        Box::pin(tokio_tungstenite::accept_async_with_config(stream, Some(config))).await?;
    while let Some(message) = socket.next().await {
        socket.feed(message?).await?;
        while let Some(Some(message)) = socket.next().now_or_never() {
            socket.feed(message?).await?;
        }
        socket.flush().await?;
    }
    Ok(())
}
