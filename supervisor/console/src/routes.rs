//! Every address of the console, with its limits.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Path, Request};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn, map_response};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get, post};

use crate::context::{Context, Reply, Submission};
use crate::failure::{Failure, Result};
use crate::layout::Page;
use crate::pages::repo::{self, claims, memory};
use crate::pages::{attempt, attempts, audit, egress, events, fleet, repos};
use crate::{Console, assets, login};

type Route = MethodRouter<Arc<Console>>;
/// A handler that is given the id in its path.
type WithId<T> = fn(&Context, &str) -> Result<T>;

/// Anyone may send a login, so it gets little room and time.
const MAX_LOGIN_BYTES: usize = 16 << 10;
const LOGIN_TIME: Duration = Duration::from_secs(10);
/// Two copies of the largest memory, with every byte escaped twice over.
const MAX_FORM_BYTES: usize = 8 << 20;

impl Console {
    /// Every route is `/console` or below: `merge` it, and put no other authentication in front.
    pub fn into_router(self) -> Router {
        Router::new()
            .route("/console", page(attempts::list))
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
            .route("/console/attempts/{id}", page_of(attempt::show))
            .route("/console/attempts/{id}/{file}", get(attempt::download))
            .route("/console/attempts/{id}/artifacts/{number}", get(attempt::artifacts::download))
            .route("/console/egress", page(egress::list))
            .route("/console/events", page(events::list))
            .route("/console/repos", page(repos::list))
            .route("/console/repos/{repo}", page_of(repo::show))
            .route("/console/repos/{repo}/memory", editor(memory::form, memory::change))
            .route("/console/repos/{repo}/claims", editor(claims::form, claims::change))
            .route("/console/audit", page(audit::list))
            .route("/console/fleet", page(fleet::hosts))
            .route("/console/fleet/attempts", page(fleet::attempts))
            .route("/console/{*rest}", page(|_| Err(Failure::not_found("There is no such page."))))
            .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
            .layer(map_response(web::harden))
            .with_state(Arc::new(self))
    }
}

fn page(show: fn(&Context) -> Result<Page>) -> Route {
    get(move |context: Context| context.answer(show))
}

fn page_of(show: WithId<Page>) -> Route {
    get(move |context: Context, Path(id): Path<String>| {
        context.answer(move |context| show(context, &id))
    })
}

/// A form, and the change that it posts.
fn editor(form: WithId<Page>, change: WithId<Reply>) -> Route {
    page_of(form).post(move |Path(id): Path<String>, form: Submission| {
        form.change(move |context| change(context, &id))
    })
}

async fn with_login_timeout(request: Request, next: Next) -> Response {
    let answer = tokio::time::timeout(LOGIN_TIME, next.run(request)).await;
    answer.unwrap_or_else(|_| StatusCode::REQUEST_TIMEOUT.into_response())
}
