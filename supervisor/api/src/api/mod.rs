//! The routes, and who may call each. `docs/api.md` describes them.

mod artifacts;
mod attach;
mod attempts;
mod auth;
mod console;
mod dispatch;
mod document;
mod download;
mod events;
mod extract;
mod knowledge;
mod operations;
mod problem;
mod sessions;
mod transcript;

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::{delete, get, post, put};
use store::Role;
use tokio::sync::Semaphore;

pub(crate) use self::attach::PROTOCOL as TERMINAL_PROTOCOL;
pub(crate) use self::attempts::AttemptView;
pub(crate) use self::auth::Peer;
use self::document::{__path_serve, serve};
pub use self::operations::FleetView;
use self::problem::Problem;
use crate::access::Caller;
use crate::followers::{Follower, Wanted};
use crate::host::Host;

type Shared = axum::extract::State<Arc<Host>>;
type Answer<T> = Result<T, Problem>;

/// An admin may do everything.
const ANYONE: &[Role] = Role::ALL;
const DISPATCH: &[Role] = &[Role::Dispatch, Role::Maintain, Role::Admin];
const REVIEW: &[Role] = &[Role::Review, Role::Maintain, Role::Admin];
const MAINTAIN: &[Role] = &[Role::Maintain, Role::Admin];
const ADMIN: &[Role] = &[Role::Admin];

/// Declares each route once, for both the router and the OpenAPI document.
macro_rules! routes {
    ($($method:ident $path:literal, $roles:ident, $handler:path;)*) => {
        #[derive(utoipa::OpenApi)]
        #[openapi(components(schemas(Problem)), paths($($handler),*))]
        struct Routes;

        fn guarded_routes() -> Router<Arc<Host>> {
            let guard = |roles| from_fn_with_state(roles, auth::authorise);
            Router::new()$(.route($path, $method($handler).route_layer(guard($roles))))*
        }
    };
}

routes! {
    post "/v1/attempts", DISPATCH, dispatch::attempt;
    get "/v1/attempts", ANYONE, attempts::list;
    get "/v1/attempts/{id}", ANYONE, attempts::show;
    post "/v1/attempts/{id}/cancel", DISPATCH, attempts::cancel;
    post "/v1/attempts/{id}/publish", DISPATCH, attempts::publish;
    get "/v1/attempts/{id}/events", ANYONE, events::follow;
    get "/v1/attempts/{id}/receipt", ANYONE, attempts::receipt;
    get "/v1/attempts/{id}/patch", ANYONE, attempts::patch;
    get "/v1/attempts/{id}/output", ANYONE, attempts::output;
    get "/v1/attempts/{id}/transcript", ANYONE, transcript::show;
    get "/v1/attempts/{id}/evidence", ANYONE, attempts::evidence;
    get "/v1/attempts/{id}/artifacts", ANYONE, artifacts::list;
    get "/v1/attempts/{id}/artifacts/{*path}", ANYONE, artifacts::download;
    post "/v1/attempts/{id}/attach", ADMIN, attach::attach;
    post "/v1/sessions", DISPATCH, dispatch::session;
    get "/v1/sessions", ANYONE, sessions::list;
    get "/v1/sessions/{id}", ANYONE, sessions::show;
    post "/v1/sessions/{id}/messages", DISPATCH, dispatch::message;
    get "/v1/memory", REVIEW, knowledge::memory;
    put "/v1/memory", MAINTAIN, knowledge::replace_memory;
    delete "/v1/memory", MAINTAIN, knowledge::delete_memory;
    get "/v1/claims", REVIEW, knowledge::claims;
    post "/v1/claims", MAINTAIN, knowledge::add_claim;
    get "/v1/claims/{id}", REVIEW, knowledge::claim;
    put "/v1/claims/{id}", MAINTAIN, knowledge::edit_claim;
    delete "/v1/claims/{id}", MAINTAIN, knowledge::delete_claim;
    post "/v1/claims/{id}/hold", MAINTAIN, knowledge::hold_claim;
    post "/v1/claims/{id}/retire", MAINTAIN, knowledge::retire_claim;
    get "/v1/keys", ANYONE, operations::keys;
    get "/v1/fleet", ANYONE, operations::fleet;
    post "/v1/drain", ADMIN, operations::drain;
    get "/healthz", ANYONE, operations::health;
    get "/metrics", ANYONE, operations::metrics;
    get "/openapi.json", ANYONE, serve;
}

pub(crate) fn router(host: &Arc<Host>, over_tls: bool) -> Router {
    guarded_routes()
        .fallback(async || {
            Problem::new(StatusCode::NOT_FOUND, "there is no such route; /openapi.json lists them")
        })
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "the route does not take this method")
        })
        .layer(from_fn_with_state(host.clone(), auth::authenticate))
        .with_state(host.clone())
        .merge(console::pages(host, over_tls))
}

/// Runs blocking work on a thread. It goes on to its end even if the caller hangs up.
async fn blocking<T: Send + 'static>(
    host: &Arc<Host>,
    work: impl FnOnce(&Arc<Host>) -> Answer<T> + Send + 'static,
) -> Answer<T> {
    let host = host.clone();
    let done = tokio::task::spawn_blocking(move || work(&host)).await;
    done.unwrap_or_else(|cause| Err(Problem::internal(cause)))
}

/// As [`blocking`], for requests that may all wake at once: they share a few threads.
async fn in_turn<T: Send + 'static>(
    host: &Arc<Host>,
    work: impl FnOnce(&Arc<Host>) -> Answer<T> + Send + 'static,
) -> Answer<T> {
    static TURNS: Semaphore = Semaphore::const_new(16);
    let turn = TURNS.acquire().await;
    blocking(host, move |host| (work(host), turn).0).await
}

/// Requests that stay open leave connections for the others, and more for an admin.
fn follow(host: &Host, caller: &Caller, attempt: &str, wanted: Wanted) -> Answer<Follower> {
    let most = host.max_connections * if caller.role == Role::Admin { 7 } else { 6 } / 8;
    let detail = || format!("{most} requests are following or waiting for attempts; close some");
    let follower = host.followers.add(attempt, wanted, most);
    follower.ok_or_else(|| Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail()))
}
