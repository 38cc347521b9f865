//! The routes, and who may call each. `docs/api.md` describes them.

mod attempts;
mod auth;
mod dispatch;
mod document;
mod events;
mod extract;
mod knowledge;
mod operations;
mod problem;
mod sessions;

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::{MethodRouter, delete, get, post, put};
use console::{Console, Viewer};
use store::Role;

pub(crate) use self::attempts::AttemptView;
pub(crate) use self::auth::{Caller, Peer};
pub use self::operations::FleetView;
use self::problem::Problem;
use crate::RunnerView;
use crate::host::Host;

type Shared = axum::extract::State<Arc<Host>>;
type Answer<T> = Result<T, Problem>;
/// A path, who may call it, and its handler.
type Route = (&'static str, &'static [Role], MethodRouter<Arc<Host>>);

/// An admin may do everything.
const ANYONE: &[Role] = &[Role::Dispatch, Role::Review, Role::Admin];
const DISPATCH: &[Role] = &[Role::Dispatch, Role::Admin];
const REVIEW: &[Role] = &[Role::Review, Role::Admin];
const ADMIN: &[Role] = &[Role::Admin];

pub(crate) fn router(host: &Arc<Host>, over_tls: bool) -> Router {
    let routes: [Route; _] = [
        ("/v1/attempts", DISPATCH, post(dispatch::attempt)),
        ("/v1/attempts", ANYONE, get(attempts::list)),
        ("/v1/attempts/{id}", ANYONE, get(attempts::show)),
        ("/v1/attempts/{id}/cancel", DISPATCH, post(attempts::cancel)),
        ("/v1/attempts/{id}/publish", DISPATCH, post(attempts::publish)),
        ("/v1/attempts/{id}/events", ANYONE, get(events::follow)),
        ("/v1/attempts/{id}/receipt", ANYONE, get(attempts::receipt)),
        ("/v1/attempts/{id}/patch", ANYONE, get(attempts::patch)),
        ("/v1/attempts/{id}/output", ANYONE, get(attempts::output)),
        ("/v1/attempts/{id}/evidence", ANYONE, get(attempts::evidence)),
        ("/v1/sessions", DISPATCH, post(dispatch::session)),
        ("/v1/sessions", ANYONE, get(sessions::list)),
        ("/v1/sessions/{id}", ANYONE, get(sessions::show)),
        ("/v1/sessions/{id}/messages", DISPATCH, post(dispatch::message)),
        ("/v1/memory", REVIEW, get(knowledge::memory)),
        ("/v1/memory", ADMIN, put(knowledge::replace_memory)),
        ("/v1/memory", ADMIN, delete(knowledge::delete_memory)),
        ("/v1/claims", REVIEW, get(knowledge::claims)),
        ("/v1/claims", ADMIN, post(knowledge::add_claim)),
        ("/v1/claims/{id}", REVIEW, get(knowledge::claim)),
        ("/v1/claims/{id}", ADMIN, put(knowledge::edit_claim)),
        ("/v1/claims/{id}", ADMIN, delete(knowledge::delete_claim)),
        ("/v1/claims/{id}/hold", ADMIN, post(knowledge::hold_claim)),
        ("/v1/claims/{id}/retire", ADMIN, post(knowledge::retire_claim)),
        ("/v1/keys", ANYONE, get(operations::keys)),
        ("/v1/fleet", ANYONE, get(operations::fleet)),
        ("/v1/drain", ADMIN, post(operations::drain)),
        ("/healthz", ANYONE, get(operations::health)),
        ("/metrics", ANYONE, get(operations::metrics)),
        ("/openapi.json", ANYONE, get(document::serve)),
    ];
    let guarded = |router: Router<_>, (path, roles, route): (_, _, MethodRouter<_>)| {
        router.route(path, route.route_layer(from_fn_with_state(roles, auth::authorise)))
    };
    routes
        .into_iter()
        .fold(Router::new(), guarded)
        .fallback(async || {
            Problem::new(StatusCode::NOT_FOUND, "there is no such route; /openapi.json lists them")
        })
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "the route does not take this method")
        })
        .layer(from_fn_with_state(host.clone(), auth::authenticate))
        .with_state(host.clone())
        .merge(console(host, over_tls))
}

/// The reviewers' pages, which ask for a token themselves.
fn console(host: &Host, over_tls: bool) -> Router {
    let store = host.store.clone();
    let console = Console::new(RunnerView(host.runner.clone()), move |secret| {
        Ok(store
            .api_tokens()
            .authenticate(secret)?
            .map(Caller::from)
            .map(|Caller { name, role }| Viewer { name, role }))
    });
    if over_tls { console.over_tls() } else { console }.into_router()
}

/// Runs blocking work on a thread. It goes on to its end even if the caller hangs up.
async fn blocking<T: Send + 'static>(
    host: &Arc<Host>,
    work: impl FnOnce(&Arc<Host>) -> Answer<T> + Send + 'static,
) -> Answer<T> {
    let host = host.clone();
    let done = tokio::task::spawn_blocking(move || work(&host)).await;
    done.unwrap_or_else(|cause| Err(Problem::new(StatusCode::INTERNAL_SERVER_ERROR, cause)))
}
