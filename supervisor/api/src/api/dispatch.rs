//! Accepting attempts, sessions and messages.

use attempt::new_id;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use serde_json::json;
use store::{Idempotency, Labels, NewAttempt, NewSession, Role};
use utoipa::{IntoParams, ToSchema};

use super::extract::{Body, Id, IdempotencyKey};
use super::{Answer, Caller, Problem, Shared, auth, blocking};
use crate::host::Host;
use crate::submission::{Queued, Submission};

/// The attempt is durable, and will finish.
#[derive(Serialize, ToSchema)]
pub(super) struct Accepted {
    pub(super) attempt: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    session: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Message {
    /// The next task, or the answer to the session's question.
    pub(super) text: String,
    /// An attempt whose change to start with, such as the session's last if it was refused.
    pub(super) from: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
#[expect(dead_code, reason = "it describes what `IdempotencyKey` reads")]
struct Headers {
    /// 1 to 255 bytes. A caller who repeats a key and a body gets the same attempt.
    #[param(rename = "Idempotency-Key", nullable = false)]
    key: Option<String>,
}

/// Queue an attempt
#[utoipa::path(post, path = "/v1/attempts", operation_id = "submit_attempt", params(Headers), request_body = Submission,
    responses((status = 202, description = "Accepted", body = Accepted)))]
pub(super) async fn attempt(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    IdempotencyKey(key): IdempotencyKey,
    Body(body): Body<Submission>,
) -> Answer<Accepted> {
    blocking(&host, move |host| {
        let queued = Queued::Submission(body.clone().into());
        admit(host, &caller, key, &body, queued, |new| host.store.enqueue(new))
    })
    .await
}

/// Start a session, and queue its first attempt
#[utoipa::path(post, path = "/v1/sessions", operation_id = "start_session", params(Headers), request_body = Submission,
    responses((status = 202, description = "Accepted", body = Accepted)))]
pub(super) async fn session(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    IdempotencyKey(key): IdempotencyKey,
    Body(body): Body<Submission>,
) -> Answer<Accepted> {
    blocking(&host, move |host| {
        let session = NewSession {
            id: new_id("ses"),
            branch: body.branch.clone(),
            token_cap: body.token_cap,
        };
        let queued = Queued::Submission(body.clone().into());
        admit(host, &caller, key, &body, queued, |new| host.store.start_session(&session, new))
    })
    .await
}

/// Queue a session's next attempt
#[utoipa::path(post, path = "/v1/sessions/{id}/messages", operation_id = "send_message", params(("id" = String, Path), Headers),
    request_body = Message, responses((status = 202, description = "Accepted", body = Accepted)))]
pub(super) async fn message(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    Id(id): Id,
    IdempotencyKey(key): IdempotencyKey,
    Body(message): Body<Message>,
) -> Answer<Accepted> {
    blocking(&host, move |host| continue_session(host, &caller, &id, key, message)).await
}

pub(super) fn continue_session(
    host: &Host,
    caller: &Caller,
    id: &str,
    key: Option<String>,
    Message { text, from }: Message,
) -> Answer<Accepted> {
    let session = auth::session(host, caller, id)?;
    let queued = match from {
        Some(from) => Queued::MessageFrom { text: text.clone(), from },
        None => Queued::Message(text.clone()),
    };
    let submission = queued.clone().submission(Some(&session))?;
    // A message could tell the agent to print the secrets.
    let is_stranger = caller.name != session.caller && caller.role != Role::Admin;
    if is_stranger && !submission.secrets.is_empty() {
        let detail = "the session has secrets, so only its caller or an admin may continue it";
        return Err(Problem::new(StatusCode::FORBIDDEN, detail));
    }
    if text.trim().is_empty() {
        return Err(Problem::unprocessable("the message has no text"));
    }
    admit(host, caller, key, &submission, queued, |new| host.store.continue_session(id, new))
}

/// Checks what the attempt would run as, then stores `queued` through `accept`.
fn admit(
    host: &Host,
    caller: &Caller,
    key: Option<String>,
    submission: &Submission,
    mut queued: Queued,
    accept: impl FnOnce(&NewAttempt<'_>) -> store::Result<store::Accepted>,
) -> Answer<Accepted> {
    let config = host.runner().config();
    let origin = auth::allowed(host, caller, &submission.repo)?;
    submission.further_repos().try_for_each(|repo| {
        auth::allowed(host, caller, &repo).map(drop).map_err(|_| {
            let detail = "`with` or `fetch_allow` has a repository that this caller may not name under api.repos";
            Problem::new(StatusCode::FORBIDDEN, detail)
        })
    })?;
    submission.to_request(config)?;
    let labels = Labels::try_from(submission.labels.clone())?;
    if host.state().draining {
        return Err(Problem::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "this host is draining; try another, or later",
        ));
    }
    // In a fleet, only the disk of the host that runs it matters, and a full one does not pull.
    if !host.mode.is_distributed() {
        if !submission.labels.is_empty() {
            return Err(Problem::unprocessable(
                "labels choose among a fleet's hosts, and this host is in none",
            ));
        }
        if let Some(shortage) = host.disk_shortage() {
            return Err(Problem::new(StatusCode::INSUFFICIENT_STORAGE, shortage));
        }
    }
    let body = json!(queued).to_string();
    // `last` means the attempt that is the last now, and not when this one runs.
    if let Some(name) = queued.earlier() {
        *name = auth::attempt_id(host, caller, name)?;
        host.runner().state().attempt_dir(name)?;
    }
    let request = json!(queued);
    let store::Accepted { attempt, session } = accept(&NewAttempt {
        id: &new_id("att"),
        caller: &caller.name,
        repo: &origin.location(),
        labels: &labels,
        request: &request,
        idempotency: key.as_deref().map(|key| Idempotency { key, body: body.as_bytes() }),
        max_queued: config.limits.queue.into(),
    })?;
    tracing::info!(attempt, session, caller = caller.name, "accepted");
    Ok(Accepted { attempt, session })
}

impl IntoResponse for Accepted {
    fn into_response(self) -> Response {
        let location = [(LOCATION, format!("/v1/attempts/{}", self.attempt))];
        (StatusCode::ACCEPTED, location, Json(self)).into_response()
    }
}
