//! Trading a token for a session, by link or by form.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{RawQuery, State};
use axum::http::header::{HeaderName, SET_COOKIE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;

use crate::failure::{Failure, Result};
use crate::params::Params;
use crate::parts::{Tone, banner};
use crate::sessions::{LIFETIME, Session, cookie_name, is_from_own_page};
use crate::{Console, Viewer, layout};

pub(crate) async fn by_link(
    State(console): State<Arc<Console>>,
    headers: HeaderMap,
    RawQuery(query): RawQuery,
) -> Response {
    let params = Params::parse(query.unwrap_or_default().as_bytes());
    if params.get("token").is_none() {
        return form(&params, None);
    }
    sign_in(&console, &headers, &params)
        .await
        .unwrap_or_else(|failure| form(&params, Some(failure)))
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
    sign_in(&console, &headers, &params)
        .await
        .unwrap_or_else(|failure| form(&params, Some(failure)))
}

/// `text` is a token, or the link that holds one.
pub(crate) async fn start_session(console: &Arc<Console>, text: &str) -> Result<(Session, Viewer)> {
    let token = text.rsplit_once("?token=").map_or(text, |(_, token)| token).trim();
    let message = "That token is not known here. It may have been revoked.";
    let viewer = console.viewer(token).await?;
    let viewer = viewer.ok_or_else(|| Failure::new(StatusCode::UNAUTHORIZED, message))?;
    Ok((console.sessions.start(token), viewer))
}

async fn sign_in(console: &Arc<Console>, headers: &HeaderMap, params: &Params) -> Result<Response> {
    let (session, _) = start_session(console, params.text("token")).await?;
    // Only ever to one of our own pages.
    let next = params.get("next").filter(|next| {
        next.starts_with("/console") && next.bytes().all(|byte| byte.is_ascii_graphic())
    });
    let next = Redirect::to(next.unwrap_or("/console"));
    Ok((cookie(console, headers, Some(&session)), next).into_response())
}

pub(crate) type Cookie = [(HeaderName, String); 1];

/// `Lax` lets a link from a pull request or a chat open its page. No GET changes anything.
pub(crate) fn cookie(console: &Console, headers: &HeaderMap, session: Option<&Session>) -> Cookie {
    let (id, seconds) = session.map_or(("", 0), |session| (&session.id, LIFETIME.as_secs()));
    let (name, secure) = (cookie_name(headers), if console.tls { "; Secure" } else { "" });
    [(
        SET_COOKIE,
        format!("{name}={id}; Path=/console; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}"),
    )]
}

fn form(params: &Params, failure: Option<Failure>) -> Response {
    let body = html! {
        h1 { "Sign in" }
        p.muted { "Paste a token with the review, maintain or admin role." }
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
