//! The reviewers' web pages, rendered on the server, with every asset in the binary.
//!
//! The crate trusts the state directory, and its caller to say whom a token stands for. It trusts no
//! request, and no text from an attempt, memory or claim: those are only ever shown as text, under a
//! content security policy that runs no script but its own.

mod assets;
mod context;
mod failure;
mod layout;
mod login;
mod pages;
mod params;
mod parts;
mod sessions;

use std::sync::Arc;
use std::time::Duration;

use attempt::Runner;
use axum::Router;
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn, map_response};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use store::Role;

use crate::pages::{attempts, audit, egress, events, fleet, repo, repos};
use crate::sessions::{Sessions, random_secret, same_secret};

/// Anyone may send a login, so it gets little room and time.
const MAX_LOGIN_BYTES: usize = 16 << 10;
const LOGIN_TIME: Duration = Duration::from_secs(10);
/// Two copies of the largest memory, with every byte escaped twice over.
const MAX_FORM_BYTES: usize = 8 << 20;

/// Whom a token stands for. `review` may look, `admin` may also change, and `dispatch` is refused.
#[derive(Clone, Debug)]
pub struct Viewer {
    /// The author of their changes in the audit log.
    pub name: String,
    pub role: Role,
}

type Authenticate = dyn Fn(&str) -> store::Result<Option<Viewer>> + Send + Sync;

pub struct Console {
    runner: Arc<Runner>,
    authenticate: Box<Authenticate>,
    sessions: Sessions,
    tls: bool,
}

impl Console {
    /// `authenticate` may block. It is asked at every request, so a revoked token stops at once.
    pub fn new(
        runner: Arc<Runner>,
        authenticate: impl Fn(&str) -> store::Result<Option<Viewer>> + Send + Sync + 'static,
    ) -> Self {
        let authenticate = Box::new(authenticate);
        Self { runner, authenticate, sessions: Sessions::default(), tls: false }
    }

    /// A console for one person, and the path of their login link. Its token is stored nowhere.
    pub fn for_one(runner: Arc<Runner>, viewer: Viewer) -> (Self, String) {
        let token = random_secret();
        let link = format!("/console/login?token={token}");
        let check = move |given: &str| Ok(same_secret(given, &token).then(|| viewer.clone()));
        (Self::new(runner, check), link)
    }

    /// Says that browsers reach it over TLS, so that its cookie never travels without.
    pub fn over_tls(self) -> Self {
        Self { tls: true, ..self }
    }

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
