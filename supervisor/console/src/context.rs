//! A request by somebody who is signed in. A handler can reach the state through nothing else.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use search::Index;
use store::Role;
use tokio::task::spawn_blocking;
use web::same_secret;

use crate::failure::{Failure, Result};
use crate::layout::{self, Page};
use crate::params::{Params, link};
use crate::sessions::Session;
use crate::{Console, ReadModel, Viewer};

pub(crate) struct Context {
    console: Arc<Console>,
    session: Session,
    pub(crate) viewer: Viewer,
    /// The query, or for a [`Submission`] the form.
    pub(crate) params: Params,
}

/// A form that came from one of the console's own pages.
pub(crate) struct Submission(Context);

pub(crate) enum Reply {
    Page(Page),
    Other(Response),
}

impl Console {
    pub(crate) async fn viewer(self: &Arc<Self>, token: &str) -> Result<Option<Viewer>> {
        let (console, token) = (self.clone(), token.to_owned());
        match spawn_blocking(move || (console.authenticate)(&token)).await?? {
            Some(Viewer { role: Role::Dispatch, .. }) => Err(Failure::forbidden(
                "This token may only dispatch. Use one with the review or admin role.",
            )),
            viewer => Ok(viewer),
        }
    }
}

impl FromRequestParts<Arc<Console>> for Context {
    type Rejection = Response;

    async fn from_request_parts(
        parts: &mut Parts,
        console: &Arc<Console>,
    ) -> Result<Self, Response> {
        let sign_in = || {
            let here = parts.uri.path_and_query().filter(|_| parts.method == Method::GET);
            let next = here.map(|here| ("next", here.as_str()));
            Redirect::to(&link("/console/login", next.as_slice())).into_response()
        };
        let session = console.sessions.find(&parts.headers).ok_or_else(sign_in)?;
        let viewer = console.viewer(&session.token).await.map_err(layout::bare_failure)?;
        Ok(Self {
            console: console.clone(),
            session,
            viewer: viewer.ok_or_else(sign_in)?,
            params: Params::parse(parts.uri.query().unwrap_or_default().as_bytes()),
        })
    }
}

impl FromRequest<Arc<Console>> for Submission {
    type Rejection = Response;

    async fn from_request(request: Request, console: &Arc<Console>) -> Result<Self, Response> {
        let (mut parts, body) = request.into_parts();
        let mut context = Context::from_request_parts(&mut parts, console).await?;
        let same_origin = is_from_own_page(&parts.headers);
        let body = Bytes::from_request(Request::from_parts(parts, body), &()).await;
        context.params = Params::parse(&body.map_err(IntoResponse::into_response)?);
        if !same_origin || !same_secret(context.params.text("csrf"), &context.session.csrf) {
            let message = "This form is not from your present session, so nothing was changed. \
                Go back, load the page again and repeat it.";
            return Err(context.render(layout::failure(Failure::forbidden(message))));
        }
        Ok(Self(context))
    }
}

/// Another port of the same host counts as the same site, so the cookie's `SameSite` is not enough.
pub(crate) fn is_from_own_page(headers: &HeaderMap) -> bool {
    headers.get("sec-fetch-site").is_none_or(|site| site == "same-origin")
}

impl Context {
    /// Runs `handler` where it may block.
    pub(crate) async fn answer<R: Into<Reply>>(
        self,
        handler: impl FnOnce(&Self) -> Result<R> + Send + 'static,
    ) -> Response {
        let answer = move || match handler(&self).map(R::into) {
            Ok(Reply::Page(page)) => self.render(page),
            Ok(Reply::Other(response)) => response,
            Err(failure) => self.render(layout::failure(failure)),
        };
        spawn_blocking(answer).await.unwrap_or_else(|error| layout::bare_failure(error.into()))
    }

    pub(crate) fn model(&self) -> &dyn ReadModel {
        &*self.console.model
    }

    fn render(&self, page: Page) -> Response {
        layout::render(&self.viewer, self.csrf_field(), page)
    }

    /// Up to date with the logs.
    pub(crate) fn index(&self) -> Result<Index> {
        let mut index = Index::open(self.model().state_dir())?;
        index.refresh()?;
        Ok(index)
    }

    pub(crate) fn is_admin(&self) -> bool {
        self.viewer.role == Role::Admin
    }

    pub(crate) fn require_admin(&self) -> Result<()> {
        let message = "Only an admin token may change memory and claims.";
        self.is_admin().then_some(()).ok_or_else(|| Failure::new(StatusCode::FORBIDDEN, message))
    }

    /// Goes into every form that is posted.
    pub(crate) fn csrf_field(&self) -> Markup {
        html! { input type="hidden" name="csrf" value=(self.session.csrf); }
    }
}

impl Submission {
    /// [`Context::answer`], for an admin alone.
    pub(crate) async fn change(
        self,
        handler: impl FnOnce(&Context) -> Result<Reply> + Send + 'static,
    ) -> Response {
        self.0.answer(|context| context.require_admin().and_then(|()| handler(context))).await
    }

    pub(crate) fn end_session(self) {
        self.0.console.sessions.end(&self.0.session.id);
    }
}

impl Reply {
    pub(crate) fn redirect(url: &str) -> Self {
        Self::Other(Redirect::to(url).into_response())
    }
}

impl From<Page> for Reply {
    fn from(page: Page) -> Self {
        Self::Page(page)
    }
}
