//! The reviewers' pages, and what an admin can have the daemon do from them.

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use console::{Console, Daemon, Failure, Viewer};
use store::FleetStatus;

use super::{Caller, Problem, attempts, dispatch};
use crate::RunnerView;
use crate::host::Host;

/// They ask for a token themselves.
pub(super) fn pages(host: &Arc<Host>, over_tls: bool) -> Router {
    let (store, shared) = (host.store.clone(), host.clone());
    let view = RunnerView::following(move || shared.runner().clone());
    // The pages show every repository, so a token that is limited to some cannot sign in.
    let console = Console::new(view, move |secret| {
        let token = store.api_tokens().authenticate(secret)?.filter(|it| it.repos.is_empty());
        Ok(token.map(Caller::from).map(|Caller { name, role, .. }| Viewer { name, role }))
    });
    let console = console.in_daemon(Served(host.clone()));
    if over_tls { console.over_tls() } else { console }.into_router()
}

struct Served(Arc<Host>);

impl Daemon for Served {
    fn status(&self) -> Result<FleetStatus, Failure> {
        Ok(self.0.mode.status(&self.0).map_err(Problem::from)?)
    }

    fn cancel(&self, attempt: &str, by: &Viewer) -> Result<(), Failure> {
        Ok(attempts::stop(&self.0, &caller(by), attempt)?)
    }

    fn publish(&self, attempt: &str, by: &Viewer) -> Result<(), Failure> {
        Ok(attempts::push_again(&self.0, &caller(by), attempt)?)
    }

    fn answer(&self, session: &str, text: &str, key: &str, by: &Viewer) -> Result<String, Failure> {
        let message = dispatch::Message { text: text.into(), from: None };
        Ok(dispatch::continue_session(&self.0, &caller(by), session, Some(key.into()), message)?
            .attempt)
    }
}

fn caller(viewer: &Viewer) -> Caller {
    Caller { name: viewer.name.clone(), role: viewer.role, repos: Vec::new() }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        let status = StatusCode::from_u16(problem.status);
        Self::new(status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), problem.detail)
    }
}
