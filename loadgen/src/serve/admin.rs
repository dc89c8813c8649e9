//! `/metrics` and `/health` over HTTP, on a thread of their own.

use anyhow::{Context, Result};
use hyper::header::{ALLOW, CONTENT_TYPE};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use waypost::{Handle, Snapshot};

/// Past this many, the oldest is closed, so that silent connections keep no scraper out.
const MAX_CONNECTIONS: usize = 64;
/// A connection has this long for its one request.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_HEAD_BYTES: usize = 64 << 10;
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

pub struct Admin {
    runtime: Runtime,
    listener: TcpListener,
}

impl Admin {
    pub fn bind(address: SocketAddr) -> Result<Self> {
        let bind = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let listener = runtime.block_on(TcpListener::bind(address))?;
            anyhow::Ok(Self { runtime, listener })
        };
        bind().with_context(|| format!("cannot listen on --admin {address}"))
    }

    /// Serves until the process ends, and so through a drain too. Returns the address that it bound.
    pub fn serve(self, engine: Handle) -> Result<SocketAddr> {
        let address = self.listener.local_addr()?;
        let serve = move || self.runtime.block_on(accept(self.listener, engine));
        let thread = std::thread::Builder::new().name("admin".into());
        thread.spawn(serve).context("cannot start the thread for --admin")?;
        Ok(address)
    }
}

async fn accept(listener: TcpListener, engine: Handle) {
    let mut open = VecDeque::<JoinHandle<_>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY).await;
            continue;
        };
        open.retain(|connection| !connection.is_finished());
        if open.len() == MAX_CONNECTIONS {
            open.pop_front().inspect(JoinHandle::abort);
        }
        let connection = http1::Builder::new()
            .keep_alive(false)
            .half_close(true)
            .max_buf_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(stream), service_fn(move |r| respond(r, engine)));
        open.push_back(tokio::spawn(tokio::time::timeout(CONNECTION_TIMEOUT, connection)));
    }
}

async fn respond<B>(request: Request<B>, engine: Handle) -> hyper::http::Result<Response<String>> {
    let text = |status| Response::builder().status(status).header(CONTENT_TYPE, "text/plain");
    let unavailable = |cause| text(StatusCode::SERVICE_UNAVAILABLE).body(format!("{cause}\n"));
    let path = request.uri().path();
    if !matches!(path, "/metrics" | "/health") {
        return text(StatusCode::NOT_FOUND).body("try /metrics or /health\n".into());
    } else if !matches!(*request.method(), Method::GET | Method::HEAD) {
        return text(StatusCode::METHOD_NOT_ALLOWED).header(ALLOW, "GET, HEAD").body(String::new());
    }
    match engine.snapshot().await {
        Ok(snapshot) if path == "/metrics" => Response::builder()
            .header(CONTENT_TYPE, Snapshot::PROMETHEUS_CONTENT_TYPE)
            .body(snapshot.to_prometheus()),
        Ok(snapshot) => snapshot
            .health()
            .map_or_else(unavailable, |()| text(StatusCode::OK).body("ok\n".into())),
        Err(error) => unavailable(error.to_string()),
    }
}
