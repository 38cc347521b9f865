//! The files that pages load.

use std::sync::LazyLock;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use sha2::{Digest, Sha256};

const ASSETS: [(&str, &str, &str); 3] = [
    ("console.css", "text/css; charset=utf-8", web::STYLES),
    ("console.js", "text/javascript; charset=utf-8", include_str!("../assets/console.js")),
    ("icon.svg", "image/svg+xml", web::ICON),
];

/// The address changes with the content, so a browser may keep an asset for ever.
pub(crate) fn url(name: &str) -> String {
    static VERSION: LazyLock<String> = LazyLock::new(|| {
        hex::encode(&Sha256::digest(ASSETS.map(|(_, _, text)| text).concat())[..6])
    });
    format!("/console/assets/{name}?{}", *VERSION)
}

pub(crate) async fn serve(Path(name): Path<String>) -> Response {
    match ASSETS.into_iter().find(|(known, ..)| *known == name) {
        Some((_, kind, text)) => {
            ([(CONTENT_TYPE, kind), (CACHE_CONTROL, "max-age=31536000, immutable")], text)
                .into_response()
        }
        None => StatusCode::NOT_FOUND.into_response(),
    }
}
