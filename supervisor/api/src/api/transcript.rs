//! A recorded attempt's steps.

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use evidence::TRANSCRIPT;
use recording::{Entry, Transcript};
use serde::Serialize;
use utoipa::ToSchema;

use super::attempts::finished;
use super::download::spooled;
use super::extract::AttemptId;
use super::{Answer, Shared};
use crate::host::Host;

#[derive(Serialize, ToSchema)]
pub(super) struct TranscriptView {
    /// The runner stopped before the recording's end.
    partial: bool,
    entries: Vec<Entry>,
}

/// Get the transcript of a finished attempt that was recorded
#[utoipa::path(get, path = "/v1/attempts/{id}/transcript", operation_id = "get_transcript", params(("id" = String, Path)),
    responses((status = 200, description = "Masked, but not safe for a terminal", body = TranscriptView)))]
pub(super) async fn show(
    State(host): Shared,
    AttemptId(id): AttemptId,
) -> Answer<impl IntoResponse> {
    let load = move |host: &Host| {
        let dir = finished(host, &id)?;
        let (partial, bytes) =
            (dir.receipt()?.recording.is_none(), dir.file(TRANSCRIPT, host.store.key())?);
        if partial && bytes.is_none() {
            return Err(store::Error::NotFound(format!("recording of attempt {id}")).into());
        }
        let entries = Transcript::default().push(&bytes.unwrap_or_default());
        Ok(TranscriptView { partial, entries })
    };
    let body = spooled(&host, load, |view, out| Ok(serde_json::to_writer(out, &view)?)).await?;
    Ok(([(CONTENT_TYPE, "application/json")], body))
}
