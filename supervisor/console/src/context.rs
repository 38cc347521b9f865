//! A request by somebody who is signed in. A handler can reach the state through nothing else.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::HeaderMap;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use search::Index;
use store::{Role, Store};
use tokio::task::spawn_blocking;
use web::random_secret;

use crate::failure::{Failure, Result};
use crate::layout::{self, Page};
use crate::params::{Params, link};
use crate::parts::{Tone, banner, damage_banner, line};
use crate::sessions::Session;
use crate::{Console, Daemon, ReadModel, Viewer};

pub(crate) struct Context {
    pub(crate) console: Arc<Console>,
    pub(crate) session: Session,
    pub(crate) viewer: Viewer,
    /// The query, or for a submission the form.
    pub(crate) params: Params,
}

pub(crate) enum Reply {
    Page(Page),
    Other(Response),
}

impl Console {
    pub(crate) async fn viewer(self: &Arc<Self>, token: &str) -> Result<Option<Viewer>> {
        let (console, token) = (self.clone(), token.to_owned());
        match spawn_blocking(move || (console.authenticate)(&token)).await?? {
            Some(Viewer { role: Role::Dispatch, .. }) => Err(Failure::forbidden(
                "This token may only dispatch. Use one with the review, maintain or admin role.",
            )),
            viewer => Ok(viewer),
        }
    }

    pub(crate) async fn signed_in(
        self: &Arc<Self>,
        headers: &HeaderMap,
    ) -> Result<Option<(Session, Viewer)>> {
        let Some(session) = self.sessions.find(headers) else { return Ok(None) };
        Ok(self.viewer(&session.token).await?.map(|viewer| (session, viewer)))
    }
}

impl FromRequestParts<Arc<Console>> for Context {
    type Rejection = Response;

    async fn from_request_parts(
        parts: &mut Parts,
        console: &Arc<Console>,
    ) -> Result<Self, Response> {
        let found = console.signed_in(&parts.headers).await.map_err(layout::bare_failure)?;
        let (session, viewer) = found.ok_or_else(|| {
            let next = parts.uri.path_and_query().map(|here| ("next", here.as_str()));
            Redirect::to(&link("/console/login", next.as_slice())).into_response()
        })?;
        let params = Params::parse(parts.uri.query().unwrap_or_default().as_bytes());
        Ok(Self { console: console.clone(), session, viewer, params })
    }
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

    pub(crate) fn store(&self) -> Result<Store> {
        Ok(self.model().store()?)
    }

    pub(crate) fn daemon(&self) -> Option<&dyn Daemon> {
        self.console.daemon.as_deref()
    }

    fn render(&self, page: Page) -> Response {
        let done = self.params.get("done").and_then(|key| {
            self.session
                .done()
                .iter()
                .find(|(known, _)| known == key)
                .map(|(_, it)| it.message.clone())
        });
        let done = html! { @if let Some(text) = done { #done role="status" { (banner(Tone::Good, line(&text))) } } };
        layout::render(&self.viewer, self.form_fields(), done, page)
    }

    /// Up to date with the logs, and the banners for what it may lack.
    pub(crate) fn index(&self) -> Result<(Index, Markup)> {
        let (index, gaps) = self.console.index()?;
        Ok((index, html! { @for gap in &gaps { (banner(Tone::Warn, line(gap))) } }))
    }

    /// The banners above a list that is made from the logs. They are asked for after the list,
    /// which may itself find damage.
    pub(crate) fn warnings(&self, index: &Index, gaps: Markup, notes: &[String]) -> Result<Markup> {
        Ok(html! {
            (damage_banner(index)?) (gaps)
            @for note in notes { (banner(Tone::Info, line(note))) }
            @if self.model().is_in_fleet() {
                p.hint.scope {
                    "This covers the whole fleet. An attempt on another host is included when it finishes; until then it is "
                    a href="/console/fleet/attempts?state=running" { "listed as running" } "."
                }
            }
        })
    }

    pub(crate) fn is_admin(&self) -> bool {
        self.viewer.role == Role::Admin
    }

    pub(crate) fn may_edit(&self) -> bool {
        matches!(self.viewer.role, Role::Admin | Role::Maintain)
    }

    pub(crate) fn require_editor(&self) -> Result<()> {
        let message = "Only an admin or maintain token may change memory and claims.";
        self.may_edit().then_some(()).ok_or_else(|| Failure::forbidden(message))
    }

    /// Go into every form that is posted. The nonce tells a second click from a second wish.
    pub(crate) fn form_fields(&self) -> Markup {
        html! {
            input type="hidden" name="csrf" value=(self.session.csrf);
            input type="hidden" name="nonce" value=(&random_secret()[..16]);
        }
    }
}

impl From<Page> for Reply {
    fn from(page: Page) -> Self {
        Self::Page(page)
    }
}
