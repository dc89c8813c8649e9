//! Serves the page.

use axum::Router;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::routing::get;

/// `gate_urls` has a space between two of them.
pub fn site(gate_urls: &str) -> Router {
    // Should a player's text ever become markup, it still could not run or load anything.
    let policy = format!(
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src {gate_urls}; \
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
        .route("/", file("html", &include_str!("index.html").replace("GATE_URLS", gate_urls)))
        .route("/page.css", file("css", include_str!("page.css")))
        .route("/page.js", file("javascript", include_str!("page.js")))
        .route("/map.js", file("javascript", include_str!("map.js")))
        .route("/dom.js", file("javascript", include_str!("dom.js")))
        .route("/waypost.js", file("javascript", include_str!("../../clients/js/waypost.js")))
}
