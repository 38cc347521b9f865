//! Every address of the console, with its limits.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Path, Request};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn, map_response};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get, post};

use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::layout::Page;
use crate::pages::repo::{self, claim_form, claims, memory};
use crate::pages::{attempt, attempts, audit, dispatched, egress, events, fleet, repos};
use crate::submission::{Answer, Submission, logout};
use crate::{Console, assets, login};

type Route = MethodRouter<Arc<Console>>;
/// A handler that is given the id in its path.
type WithId<T> = fn(&Context, &str) -> T;
/// The parameters that a page reads.
type Known = &'static [&'static str];

/// Anyone may send a login, so it gets little room and time.
const MAX_LOGIN_BYTES: usize = 16 << 10;
const LOGIN_TIME: Duration = Duration::from_secs(10);

impl Console {
    /// Every route is `/console` or below: `merge` it, and put no other authentication in front.
    pub fn into_router(self) -> Router {
        Router::new()
            .route("/console", page(attempts::PARAMS, attempts::list))
            .route("/console/", get(async || Redirect::to("/console")))
            .route("/console/assets/{name}", get(assets::serve))
            .route(
                "/console/login",
                get(login::by_link)
                    .post(login::by_form)
                    .layer(DefaultBodyLimit::max(MAX_LOGIN_BYTES))
                    .layer(from_fn(with_login_timeout)),
            )
            .route("/console/logout", post(logout))
            .route(
                "/console/attempts/{id}",
                page_of(&["file", "done"], attempt::show).merge(change(attempt::actions::act)),
            )
            .route("/console/attempts/{id}/{file}", get(attempt::download))
            .route("/console/attempts/{id}/artifacts/{number}", get(attempt::artifacts::download))
            .route("/console/egress", page(egress::PARAMS, egress::list))
            .route("/console/events", page(events::PARAMS, events::list))
            .route(
                "/console/repos",
                page(&["q", "after"], repos::list)
                    .post(|form: Submission| form.change(repos::open)),
            )
            .route("/console/repos/{repo}", page_of(&["done"], repo::show))
            .route(
                "/console/repos/{repo}/memory",
                page_of(&["note"], memory::form).merge(change(memory::change)),
            )
            .route(
                "/console/repos/{repo}/claims",
                page_of(&["claim"], claim_form::show).merge(change(claims::change)),
            )
            .route("/console/audit", page(&["q", "since", "until", "after"], audit::list))
            .route("/console/fleet", page(&[], fleet::hosts))
            .route("/console/fleet/attempts", page(&["state", "after"], dispatched::list))
            .route(
                "/console/{*rest}",
                get(|context: Context| {
                    context.answer::<Page>(|_| Err(Failure::not_found("There is no such page.")))
                }),
            )
            .layer(map_response(web::harden))
            .with_state(Arc::new(self))
    }
}

fn page(known: Known, show: fn(&Context) -> Result<Page>) -> Route {
    get(move |context: Context| {
        context.answer(move |context| context.params.check(known).and_then(|()| show(context)))
    })
}

fn page_of(known: Known, show: WithId<Result<Page>>) -> Route {
    get(move |context: Context, Path(id): Path<String>| {
        context.answer(move |context| context.params.check(known).and_then(|()| show(context, &id)))
    })
}

fn change(handler: WithId<Answer>) -> Route {
    post(move |Path(id): Path<String>, form: Submission| {
        form.change(move |context| handler(context, &id))
    })
}

async fn with_login_timeout(request: Request, next: Next) -> Response {
    let answer = tokio::time::timeout(LOGIN_TIME, next.run(request)).await;
    answer.unwrap_or_else(|_| StatusCode::REQUEST_TIMEOUT.into_response())
}
