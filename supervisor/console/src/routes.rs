//! Every address of the console, with its limits.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn, map_response};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};

use crate::pages::{attempts, audit, egress, events, fleet, repo, repos};
use crate::{Console, assets, login, pages};

/// Anyone may send a login, so it gets little room and time.
const MAX_LOGIN_BYTES: usize = 16 << 10;
const LOGIN_TIME: Duration = Duration::from_secs(10);
/// Two copies of the largest memory, with every byte escaped twice over.
const MAX_FORM_BYTES: usize = 8 << 20;

impl Console {
    /// Every route is `/console` or below: `merge` it, and put no other authentication in front.
    pub fn into_router(self) -> Router {
        Router::new()
            .route("/console", get(attempts::list))
            .route("/console/", get(async || Redirect::to("/console")))
            .route("/console/assets/{name}", get(assets::serve))
            .route(
                "/console/login",
                get(login::by_link)
                    .post(login::by_form)
                    .layer(DefaultBodyLimit::max(MAX_LOGIN_BYTES))
                    .layer(from_fn(with_login_timeout)),
            )
            .route("/console/logout", post(login::logout))
            .route("/console/attempts/{id}", get(pages::attempt::show))
            .route("/console/attempts/{id}/{file}", get(pages::attempt::download))
            .route("/console/egress", get(egress::list))
            .route("/console/events", get(events::list))
            .route("/console/repos", get(repos::list))
            .route("/console/repos/{repo}", get(repo::show))
            .route(
                "/console/repos/{repo}/memory",
                get(repo::memory::form).post(repo::memory::change),
            )
            .route(
                "/console/repos/{repo}/claims",
                get(repo::claims::form).post(repo::claims::change),
            )
            .route("/console/audit", get(audit::list))
            .route("/console/fleet", get(fleet::show))
            .route("/console/fleet/attempts", get(fleet::dispatched))
            .route("/console/{*rest}", get(pages::not_found))
            .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
            .layer(map_response(assets::harden))
            .with_state(Arc::new(self))
    }
}

async fn with_login_timeout(request: Request, next: Next) -> Response {
    let answer = tokio::time::timeout(LOGIN_TIME, next.run(request)).await;
    answer.unwrap_or_else(|_| StatusCode::REQUEST_TIMEOUT.into_response())
}
