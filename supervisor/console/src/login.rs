//! Trading a token for a session, by link or by form.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{RawQuery, State};
use axum::http::header::SET_COOKIE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;

use crate::context::{Submission, is_from_own_page};
use crate::failure::{Failure, Result};
use crate::params::Params;
use crate::parts::{Tone, banner};
use crate::sessions::{COOKIE_NAME, LIFETIME};
use crate::{Console, layout};

pub(crate) async fn by_link(
    State(console): State<Arc<Console>>,
    RawQuery(query): RawQuery,
) -> Response {
    let params = Params::parse(query.unwrap_or_default().as_bytes());
    if params.get("token").is_none() {
        return form(&params, None);
    }
    sign_in(&console, &params).await.unwrap_or_else(|failure| form(&params, Some(failure)))
}

pub(crate) async fn by_form(
    State(console): State<Arc<Console>>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let params = Params::parse(&body);
    if !is_from_own_page(&headers) {
        return form(&params, Some(Failure::forbidden("Another site sent this form.")));
    }
    sign_in(&console, &params).await.unwrap_or_else(|failure| form(&params, Some(failure)))
}

pub(crate) async fn logout(State(console): State<Arc<Console>>, form: Submission) -> Response {
    form.end_session();
    with_cookie(&console, "", 0, "/console/login")
}

async fn sign_in(console: &Arc<Console>, params: &Params) -> Result<Response> {
    let token = params.text("token").trim();
    if console.viewer(token).await?.is_none() {
        let message = "That token is not known here. It may have been revoked.";
        return Err(Failure::new(StatusCode::UNAUTHORIZED, message));
    }
    // Only ever to one of our own pages.
    let next = params.get("next").filter(|next| {
        next.starts_with("/console") && next.bytes().all(|byte| byte.is_ascii_graphic())
    });
    let id = console.sessions.start(token);
    Ok(with_cookie(console, &id, LIFETIME.as_secs(), next.unwrap_or("/console")))
}

/// `Lax` lets a link from a pull request or a chat open its page. No GET changes anything.
fn with_cookie(console: &Console, id: &str, seconds: u64, next: &str) -> Response {
    let secure = if console.tls { "; Secure" } else { "" };
    let cookie = format!(
        "{COOKIE_NAME}={id}; Path=/console; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}"
    );
    ([(SET_COOKIE, cookie)], Redirect::to(next)).into_response()
}

fn form(params: &Params, failure: Option<Failure>) -> Response {
    let body = html! {
        h1 { "Sign in" }
        p.muted { "Paste a token with the review or admin role." }
        @if let Some(failure) = &failure { (banner(Tone::Bad, html! { (failure.message) })) }
        form.fields method="post" action="/console/login" {
            input type="hidden" name="next" value=(params.text("next"));
            label { "Token" input type="password" name="token" required autofocus autocomplete="off"; }
            button.primary { "Sign in" }
        }
        p.hint { "Or open the link that " code { "runnerd console" } " printed." }
    };
    layout::bare(failure.map_or(StatusCode::OK, |failure| failure.status), "Sign in", body)
}
