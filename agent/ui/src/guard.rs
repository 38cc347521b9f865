//! Keeps other programs and other sites from reading or driving the session.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::state::Shared;

/// The token is in each address and in no cookie, since a browser sends 127.0.0.1's cookies to every
/// port.
pub(crate) async fn guard(
    State(shared): State<Arc<Shared>>,
    request: Request,
    next: Next,
) -> Response {
    let headers = request.headers();
    let header = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    // Another name for this address could be a site's, whose scripts the browser would let read us.
    let is_ours = header("host") == Some(&shared.host)
        && header("origin")
            .is_none_or(|origin| origin.strip_prefix("http://") == Some(&shared.host))
        && header("sec-fetch-site").is_none_or(|site| matches!(site, "same-origin" | "none"));
    let mut pairs = request.uri().query().unwrap_or_default().split('&');
    let token = pairs.find_map(|pair| pair.strip_prefix("token=")).unwrap_or_default();
    if is_ours && web::same_secret(token, &shared.token) {
        return next.run(request).await;
    }
    let advice = "Paste the link that `runnerd agent ui` printed into the address bar.\n";
    (StatusCode::FORBIDDEN, advice).into_response()
}
