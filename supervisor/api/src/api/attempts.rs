//! Showing, cancelling and publishing attempts, and handing out their evidence.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use evidence::{AttemptDir, AttemptState, Outcome, Publication, Receipt, patch_files, patch_gaps};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use store::{Attempt, Cancelled};
use utoipa::{IntoParams, ToSchema};

use super::download::{file, spooled, streamed, whole};
use super::extract::{AttemptId, Paging, Query};
use super::{Answer, Caller, Problem, Shared, blocking, follow, in_turn};
use crate::followers::Wanted;
use crate::host::Host;

const MAX_WAIT_SECONDS: u64 = 60;

#[derive(Serialize, ToSchema)]
#[schema(as = Attempt)]
pub(crate) struct AttemptView {
    attempt: String,
    state: store::State,
    session: Option<String>,
    caller: Option<String>,
    repo: Option<String>,
    labels: Vec<String>,
    /// The host that runs it, or that finished it.
    host: Option<String>,
    /// How often it has been started. Above 1 only in a fleet.
    tries: u32,
    cancel_requested: bool,
    #[schema(value_type = Option<String>, format = DateTime)]
    accepted_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    started_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    finished_at: Option<Timestamp>,
    outcome: Option<Outcome>,
    error: Option<String>,
    pub(crate) question: Option<String>,
    publication: Option<Publication>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct AttemptWithReceipt {
    #[serde(flatten)]
    attempt: AttemptView,
    /// Null until the attempt has finished, and once retention has removed its evidence.
    receipt: Option<Receipt>,
}

/// Newest first. A page can be short, or empty, and still have a next.
#[derive(Serialize, ToSchema)]
pub(super) struct AttemptPage {
    items: Vec<AttemptView>,
    next: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Filter {
    #[param(inline)]
    state: Option<store::State>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Wait {
    /// Holds the answer for up to this many seconds, until the attempt has finished.
    #[param(maximum = 60)]
    wait: Option<u64>,
}

impl AttemptView {
    pub(crate) fn new(attempt: &Attempt) -> Self {
        let Attempt { id, session, caller, repo, labels, host, result, .. } = attempt.clone();
        Self {
            attempt: id,
            state: attempt.state,
            session,
            caller: Some(caller),
            repo: Some(repo),
            labels: labels.iter().map(Into::into).collect(),
            host,
            tries: attempt.tries,
            cancel_requested: attempt.cancel_requested,
            accepted_at: Some(attempt.accepted),
            started_at: attempt.started,
            finished_at: attempt.finished,
            outcome: result.as_ref().map(|result| result.outcome),
            error: result.as_ref().and_then(|result| result.error.clone()),
            question: result.as_ref().and_then(|result| result.question.clone()),
            publication: result.and_then(|result| result.publication),
        }
    }

    /// An attempt of `runnerd run`, which never was in the queue.
    fn of_run(host: &Host, receipt: Receipt) -> Self {
        Self {
            attempt: receipt.attempt,
            state: if receipt.partial { store::State::Running } else { store::State::Finished },
            session: None,
            caller: None,
            repo: receipt.repo,
            labels: Vec::new(),
            host: Some(host.store.host().into()),
            tries: 1,
            cancel_requested: false,
            accepted_at: None,
            started_at: receipt.started_at,
            finished_at: receipt.finished_at,
            outcome: receipt.outcome,
            error: receipt.error,
            question: receipt.question,
            publication: receipt.publication,
        }
    }
}

/// An attempt's record, which one of `runnerd run` lacks, and its folder, which may be absent.
pub(super) fn locate(host: &Host, id: &str) -> Answer<(Option<Attempt>, AttemptDir)> {
    let missing = || store::Error::NotFound(format!("attempt {id:?}"));
    let dir = host.runner().state().attempt_dir(id).map_err(|_| missing())?;
    match host.store.attempt(id) {
        Ok(attempt) => {
            let fetched = attempt
                .evidence
                .iter()
                .try_for_each(|blob| host.runner().state().fetch_blob(&dir, blob));
            fetched.map_err(|cause| Problem::new(StatusCode::SERVICE_UNAVAILABLE, cause))?;
            Ok((Some(attempt), dir))
        }
        Err(store::Error::NotFound(_)) if dir.state()? != AttemptState::Absent => {
            host.runner().mark_interrupted()?;
            Ok((None, dir))
        }
        Err(error) => Err(error.into()),
    }
}

fn view(host: &Host, id: &str) -> Answer<AttemptWithReceipt> {
    let (record, dir) = locate(host, id)?;
    let attempt = match record {
        Some(attempt) => AttemptView::new(&attempt),
        None => AttemptView::of_run(host, dir.receipt()?),
    };
    let has_receipt =
        attempt.state == store::State::Finished && dir.state()? != AttemptState::Absent;
    Ok(AttemptWithReceipt { attempt, receipt: has_receipt.then(|| dir.receipt()).transpose()? })
}

/// The folder of an attempt that has finished.
pub(super) fn finished(host: &Host, id: &str) -> Answer<AttemptDir> {
    let (record, dir) = locate(host, id)?;
    let has_result = record.is_none_or(|attempt| attempt.result.is_some());
    match dir.state()? {
        AttemptState::Finished if has_result => Ok(dir),
        AttemptState::Absent if has_result => {
            Err(Problem::new(StatusCode::GONE, format!("the evidence of attempt {id} is not kept")))
        }
        _ => Err(evidence::Error::Unfinished(id.into()).into()),
    }
}

/// List the attempts that the API has accepted
#[utoipa::path(get, path = "/v1/attempts", operation_id = "list_attempts", params(Paging, Filter),
    responses((status = 200, description = "A page", body = AttemptPage)))]
pub(super) async fn list(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    Query(paging): Query<Paging>,
    Query(filter): Query<Filter>,
) -> Answer<Json<AttemptPage>> {
    blocking(&host, move |host| {
        let wanted = |attempt: &Attempt| {
            filter.state.is_none_or(|state| attempt.state == state) && caller.may_see(&attempt.repo)
        };
        let page = host.store.attempts(paging.after.as_deref(), paging.size()?, wanted)?;
        Ok(Json(AttemptPage {
            items: page.items.iter().map(AttemptView::new).collect(),
            next: page.next,
        }))
    })
    .await
}

/// Show an attempt
#[utoipa::path(get, path = "/v1/attempts/{id}", operation_id = "get_attempt", params(("id" = String, Path), Wait),
    responses((status = 200, description = "The attempt", body = AttemptWithReceipt)))]
pub(super) async fn show(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    AttemptId(id): AttemptId,
    Query(Wait { wait }): Query<Wait>,
) -> Answer<Json<AttemptWithReceipt>> {
    let wait = Some(wait.unwrap_or(0)).filter(|wait| *wait <= MAX_WAIT_SECONDS);
    let wait =
        wait.ok_or_else(|| Problem::malformed(format!("wait must be at most {MAX_WAIT_SECONDS}")))?;
    let deadline = tokio::time::Instant::now() + Duration::from_secs(wait);
    let mut follower = (wait > 0).then(|| follow(&host, &caller, &id, Wanted::End)).transpose()?;
    loop {
        let id = id.clone();
        let view = in_turn(&host, move |host| view(host, &id)).await?;
        let is_last = view.attempt.state == store::State::Finished
            || tokio::time::Instant::now() >= deadline
            || host.state().stopped;
        match follower.as_mut().filter(|_| !is_last) {
            Some(follower) => _ = tokio::time::timeout_at(deadline, follower.news()).await,
            None => return Ok(Json(view)),
        }
    }
}

/// Cancel an attempt
///
/// A push that has begun is finished. Cancelling a finished attempt changes nothing.
#[utoipa::path(post, path = "/v1/attempts/{id}/cancel", operation_id = "cancel_attempt", params(("id" = String, Path)),
    responses((status = 202, description = "The attempt, which may still be stopping", body = AttemptWithReceipt)))]
pub(super) async fn cancel(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    AttemptId(id): AttemptId,
) -> Answer<(StatusCode, Json<AttemptWithReceipt>)> {
    blocking(&host, move |host| {
        stop(host, &caller, &id)?;
        Ok((StatusCode::ACCEPTED, Json(view(host, &id)?)))
    })
    .await
}

pub(super) fn stop(host: &Arc<Host>, caller: &Caller, id: &str) -> Answer<()> {
    host.runner().state().spend_reserve();
    if let (None, dir) = locate(host, id)? {
        let detail = format!("attempt {id} belongs to a `runnerd run`; interrupt that command");
        if dir.receipt()?.partial {
            return Err(Problem::new(StatusCode::CONFLICT, detail));
        }
    } else {
        match host.store.cancel(id, &caller.name)? {
            Cancelled::Queued(taken) => host.mode.work(host, &taken),
            Cancelled::Running => {
                host.state().held.get(id).into_iter().for_each(attempt::Cancel::cancel)
            }
            Cancelled::Finished => {}
        }
    }
    Ok(())
}

/// Try a failed push or pull request again
#[utoipa::path(post, path = "/v1/attempts/{id}/publish", operation_id = "publish_attempt", params(("id" = String, Path)),
    responses((status = 200, description = "The attempt, with the outcome of this try", body = AttemptWithReceipt)))]
pub(super) async fn publish(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    AttemptId(id): AttemptId,
) -> Answer<Json<AttemptWithReceipt>> {
    blocking(&host, move |host| {
        push_again(host, &caller, &id)?;
        view(host, &id).map(Json)
    })
    .await
}

pub(super) fn push_again(host: &Host, caller: &Caller, id: &str) -> Answer<()> {
    super::auth::allowed(host, caller, &finished(host, id)?.receipt()?.repo.unwrap_or_default())?;
    host.runner().publish_again(id, &caller.name, None).map_err(|error| match error {
        attempt::Error::Invalid(why) => Problem::new(StatusCode::CONFLICT, why),
        error => error.into(),
    })?;
    Ok(())
}

/// Get a finished attempt's receipt
#[utoipa::path(get, path = "/v1/attempts/{id}/receipt", operation_id = "get_receipt", params(("id" = String, Path)),
    responses((status = 200, description = "The receipt", body = Receipt)))]
pub(super) async fn receipt(
    State(host): Shared,
    AttemptId(id): AttemptId,
) -> Answer<Json<Receipt>> {
    blocking(&host, move |host| Ok(Json(finished(host, &id)?.receipt()?))).await
}

/// Get a finished attempt's change, also if it was refused
#[utoipa::path(get, path = "/v1/attempts/{id}/patch", operation_id = "get_patch", params(("id" = String, Path)),
    responses((status = 200, description = "For `git apply`; empty if nothing changed", content_type = "text/x-diff",
        headers(("Runnerd-Patch-Incomplete" = bool, description = "True if it lacks a file, or has a mask in place of a credential")))))]
pub(super) async fn patch(State(host): Shared, AttemptId(id): AttemptId) -> Answer<Response> {
    let name = format!("{id}.patch");
    let (found, has_gaps) = std::sync::mpsc::channel();
    let load = move |host: &Host| {
        let dir = finished(host, &id)?;
        let patch = dir.patch(host.store.key())?;
        let gaps = patch_gaps(&dir.receipt()?, &patch_files(&String::from_utf8_lossy(&patch)));
        let _ = found.send(!gaps.is_empty());
        Ok(patch)
    };
    let patch = file("text/x-diff", &name, spooled(&host, load, whole).await?);
    let incomplete = (has_gaps.try_recv() != Ok(false)).to_string();
    Ok(([("runnerd-patch-incomplete", incomplete)], patch).into_response())
}

/// Get what a finished attempt's commands printed
#[utoipa::path(get, path = "/v1/attempts/{id}/output", operation_id = "get_output", params(("id" = String, Path)),
    responses((status = 200, description = "Masked, but not safe for a terminal", content_type = "application/octet-stream")))]
pub(super) async fn output(State(host): Shared, AttemptId(id): AttemptId) -> Answer<Response> {
    blocking(&host, move |host| {
        let output = finished(host, &id)?.output_reader(host.store.key())?;
        Ok(file(
            "application/octet-stream",
            &format!("{id}.log"),
            output.map(streamed).unwrap_or_default(),
        ))
    })
    .await
}

/// Get a finished attempt's bundle, for `runnerd verify`
#[utoipa::path(get, path = "/v1/attempts/{id}/evidence", operation_id = "get_evidence", params(("id" = String, Path)),
    responses((status = 200, description = "A tar archive of the bundle's files", content_type = "application/x-tar")))]
pub(super) async fn evidence(State(host): Shared, AttemptId(id): AttemptId) -> Answer<Response> {
    let name = format!("{id}.tar");
    let load = move |host: &Host| Ok(finished(host, &id)?.bundle(host.store.key())?);
    Ok(file("application/x-tar", &name, spooled(&host, load, pack).await?))
}

fn pack(bundle: evidence::Files, out: &mut dyn io::Write) -> io::Result<()> {
    let mut archive = tar::Builder::new(out);
    for (name, bytes) in bundle {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        header.set_mtime(Timestamp::now().as_second().unsigned_abs());
        archive.append_data(&mut header, name, bytes.as_slice())?;
    }
    archive.finish()
}
