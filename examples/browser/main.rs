//! Players in browser tabs walk about two zones and chat, over WebSocket.
//!
//! Run `cargo run --example browser`, and open the address that it prints in several tabs.

mod game;

use axum::Router;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::routing::get;
use clap::Parser;
use std::net::SocketAddr;
use std::path::PathBuf;
use tokio::net::TcpListener;
use waypost::gate::Certificates;
use waypost::{Config, Engine};

#[derive(Parser)]
struct Flags {
    /// Where to serve the page, over HTTP
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    page: SocketAddr,
    /// Where the gate listens
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8081")]
    gate: SocketAddr,
    /// What the page dials, if not that address, such as wss://game.example:8081
    #[arg(long, value_name = "URL")]
    gate_url: Option<String>,
    /// PEM file with the certificate chain, for wss
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// PEM file with its key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let flags = Flags::parse();
    let page = TcpListener::bind(flags.page).await?;
    let origin = format!("http://{}", page.local_addr()?);

    let mut config = Config::default();
    config.max_frame_bytes = 4096;
    let engine = Engine::builder().config(config).shards(game::ZONES.len()).start()?;
    game::open_zones(engine.handle()).await?;

    let (mut gate, mut scheme) = (game::gate().websocket().allow_origin(&origin), "ws");
    if let (Some(cert), Some(key)) = (flags.tls_cert, flags.tls_key) {
        (gate, scheme) = (gate.tls(Certificates::from_pem_files(cert, key)?), "wss");
    }
    let gate_url = format!("{scheme}://{}", engine.listen(flags.gate, gate)?);
    println!("open {origin} in several tabs; the gate is {gate_url}");

    tokio::select! {
        served = axum::serve(page, site(&flags.gate_url.unwrap_or(gate_url))) => served?,
        signal = tokio::signal::ctrl_c() => signal?,
    }
    Ok(engine.shutdown_async().await?)
}

fn site(gate_url: &str) -> Router {
    // Should a player's text ever become markup, it still could not run or load anything.
    let policy = format!(
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src {gate_url}; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'"
    );
    let file = |kind: &str, text: &str| {
        let headers = [
            (CONTENT_TYPE, format!("text/{kind}; charset=utf-8")),
            (CONTENT_SECURITY_POLICY, policy.clone()),
            (X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
        ];
        get((headers, text.to_owned()))
    };
    Router::new()
        .route("/", file("html", &include_str!("index.html").replace("GATE_URL", gate_url)))
        .route("/page.css", file("css", include_str!("page.css")))
        .route("/page.js", file("javascript", include_str!("page.js")))
        .route("/waypost.js", file("javascript", include_str!("../../clients/js/waypost.js")))
}
