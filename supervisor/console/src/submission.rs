//! A posted form. It takes effect once, says what it did, and outlives its author's session.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequest, Request};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;
use sha2::{Digest, Sha256};
use web::same_secret;

use crate::Console;
use crate::context::{Context, Reply};
use crate::failure::{Failure, Result};
use crate::layout::{self, Page};
use crate::login::{self, Cookie};
use crate::params::Params;
use crate::parts::{Tone, banner, block, line};
use crate::sessions::{Done, Session, is_from_own_page};

/// Two copies of the largest memory, with every byte escaped twice over.
const MAX_BYTES: usize = 8 << 20;
/// Anyone may send a form, so without a session it gets less room and time.
const SIGNED_OUT: (usize, Duration) = (1 << 20, Duration::from_secs(10));
const REMEMBERED: usize = 32;

/// A form that came from one of the console's own pages.
pub(crate) struct Submission {
    context: Context,
    path: String,
    /// Of a session that this very form started.
    cookie: Option<Cookie>,
}

/// The page is the form again, with why nothing was changed.
pub(crate) type Answer = Result<Result<Done, Page>>;

pub(crate) fn done(url: String, message: impl Into<String>) -> Answer {
    Ok(Ok(Done { url, message: message.into() }))
}

impl FromRequest<Arc<Console>> for Submission {
    type Rejection = Response;

    async fn from_request(request: Request, console: &Arc<Console>) -> Result<Self, Response> {
        let (parts, body) = request.into_parts();
        let (path, refuse) = (parts.uri.path().to_owned(), layout::bare_failure);
        if !is_from_own_page(&parts.headers) {
            return Err(refuse(Failure::forbidden(
                "Another site sent this form. Nothing was changed.",
            )));
        }
        let found = console.signed_in(&parts.headers).await.map_err(refuse)?;
        let (room, time) = if found.is_some() { (MAX_BYTES, Duration::MAX) } else { SIGNED_OUT };
        let body = tokio::time::timeout(time, axum::body::to_bytes(body, room)).await;
        let body = body.map_err(|_| StatusCode::REQUEST_TIMEOUT.into_response())?;
        let params =
            Params::parse(&body.map_err(|_| StatusCode::PAYLOAD_TOO_LARGE.into_response())?);
        let ((session, viewer), cookie) = match (found, params.get("token")) {
            (Some(found), _) if same_secret(params.text("csrf"), &found.0.csrf) => (found, None),
            (Some((session, _)), _) => {
                return Err(send_again(&path, &params, Some(&session), None));
            }
            (None, _) if path.ends_with("/logout") => {
                return Err(Redirect::to("/console/login").into_response());
            }
            (None, None) => return Err(send_again(&path, &params, None, None)),
            (None, Some(token)) => {
                let started = login::start_session(console, token).await;
                let started = started.map_err(|why| send_again(&path, &params, None, Some(why)))?;
                let cookie = login::cookie(console, &parts.headers, Some(&started.0));
                (started, Some(cookie))
            }
        };
        let params = params.without("token").without("csrf");
        Ok(Self {
            context: Context { console: console.clone(), session, viewer, params },
            path,
            cookie,
        })
    }
}

impl Submission {
    pub(crate) async fn change(
        self,
        handler: impl FnOnce(&Context) -> Answer + Send + 'static,
    ) -> Response {
        let Self { context, path, cookie } = self;
        let once = move |context: &Context| {
            let key = hex::encode(&Sha256::digest(context.params.link(&path))[..8]);
            // The lock makes a second click wait for the first.
            let mut earlier = context.session.done();
            let url = match earlier.iter().find(|(known, _)| *known == key) {
                Some((_, done)) => done.url.clone(),
                None => match handler(context)? {
                    Err(page) => return Ok(Reply::Page(page)),
                    Ok(done) => {
                        earlier.truncate(REMEMBERED);
                        earlier.push_front((key.clone(), done.clone()));
                        done.url
                    }
                },
            };
            Ok(Reply::Other(Redirect::to(&format!("{url}?done={key}")).into_response()))
        };
        (cookie, context.answer(once).await).into_response()
    }
}

pub(crate) async fn logout(headers: HeaderMap, Submission { context, .. }: Submission) -> Response {
    context.console.sessions.end(&context.session.id);
    (login::cookie(&context.console, &headers, None), Redirect::to("/console/login"))
        .into_response()
}

/// Keeps a form whose session has ended. Every field is shown, so that nothing is sent unseen.
fn send_again(
    path: &str,
    form: &Params,
    session: Option<&Session>,
    failure: Option<Failure>,
) -> Response {
    let form = form.without("token").without("csrf");
    let body = html! {
        h1 { "Nothing has been changed yet" }
        p.muted { "This form is from a session that has ended. Check it, and send it again." }
        @if let Some(failure) = &failure { (banner(Tone::Bad, html! { (failure.message) })) }
        form.fields method="post" action=(path) {
            @for (name, value) in form.iter() { input type="hidden" name=(name) value=(value); }
            dl.facts {
                dt { "to" } dd { (line(path)) }
                @for (name, value) in form.without("nonce").iter() { dt { (line(name)) } dd { (block(value)) } }
            }
            @match session {
                Some(session) => input type="hidden" name="csrf" value=(session.csrf);,
                None => label { "Token, or the console's new link" input type="password" name="token" autofocus autocomplete="off"; },
            }
            button.primary { "Send again" }
        }
    };
    let status = if session.is_some() { StatusCode::FORBIDDEN } else { StatusCode::UNAUTHORIZED };
    layout::bare(status, "Send again", body)
}
