//! Showing sessions.

use axum::extract::State;
use axum::{Extension, Json};
use evidence::{PullRequest, SessionTotals};
use jiff::Timestamp;
use serde::Serialize;
use store::{Pin, Session};
use utoipa::ToSchema;

use super::extract::{Id, Paging, Query};
use super::{Answer, AttemptView, Caller, Shared, auth, blocking};

#[derive(Serialize, ToSchema)]
#[schema(as = Session)]
pub(super) struct SessionView {
    session: String,
    repo: String,
    branch: String,
    caller: String,
    #[schema(value_type = String, format = DateTime)]
    created_at: Timestamp,
    /// Null until an attempt of the session has run.
    policy: Option<PinnedPolicy>,
    first_commit: Option<String>,
    /// The last that the session published.
    last_commit: Option<String>,
    pull_request: Option<PullRequest>,
    /// What the next message answers.
    question: Option<String>,
    token_cap: Option<u64>,
    tokens_spent: u64,
    totals: SessionTotals,
    /// In order.
    attempts: Vec<AttemptView>,
}

/// It holds for the session's life.
#[derive(Serialize, ToSchema)]
struct PinnedPolicy {
    /// `baseline` or `profile`.
    source: String,
    digest: String,
    /// The commit that it was read from.
    commit: String,
    hosts: Vec<String>,
    services: Vec<String>,
    max_files_edited: Option<u64>,
    max_lines_changed: Option<u64>,
}

/// Newest first.
#[derive(Serialize, ToSchema)]
pub(super) struct SessionPage {
    items: Vec<SessionView>,
    next: Option<String>,
}

impl From<Session> for SessionView {
    fn from(session: Session) -> Self {
        Self {
            tokens_spent: session.tokens_spent(),
            session: session.id,
            repo: session.repo,
            branch: session.branch,
            caller: session.caller,
            created_at: session.created,
            first_commit: session.pin.as_ref().map(|pin| pin.first_commit.clone()),
            policy: session.pin.map(|Pin { policy, policy_commit, .. }| PinnedPolicy {
                source: policy.source.to_string(),
                digest: policy.digest,
                commit: policy_commit,
                hosts: policy.hosts,
                services: policy.services,
                max_files_edited: policy.max_files_edited,
                max_lines_changed: policy.max_lines_changed,
            }),
            last_commit: session.last_commit,
            pull_request: session.pull_request,
            question: session.question,
            token_cap: session.token_cap,
            totals: session.totals,
            attempts: session.attempts.iter().map(AttemptView::new).collect(),
        }
    }
}

/// List sessions
#[utoipa::path(get, path = "/v1/sessions", operation_id = "list_sessions", params(Paging),
    responses((status = 200, description = "A page", body = SessionPage)))]
pub(super) async fn list(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    Query(paging): Query<Paging>,
) -> Answer<Json<SessionPage>> {
    let page = blocking(&host, move |host| {
        Ok(host.store.sessions(paging.after.as_deref(), paging.size()?)?)
    })
    .await?;
    Ok(Json(SessionPage {
        items: page
            .items
            .into_iter()
            .filter(|it| caller.may_see(&it.repo))
            .map(Into::into)
            .collect(),
        next: page.next,
    }))
}

/// Show a session's policy and attempts
#[utoipa::path(get, path = "/v1/sessions/{id}", operation_id = "get_session", params(("id" = String, Path)),
    responses((status = 200, description = "The session", body = SessionView)))]
pub(super) async fn show(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    Id(id): Id,
) -> Answer<Json<SessionView>> {
    blocking(&host, move |host| Ok(Json(auth::session(host, &caller, &id)?.into()))).await
}
