//! Listing and handing out an attempt's artifacts.

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use evidence::{ARTIFACTS, Artifacts, is_artifact_path};

use super::attempts::finished;
use super::download::{file, spooled, whole};
use super::extract::{AttemptId, Id};
use super::{Answer, Shared, blocking};
use crate::host::Host;

/// List a finished attempt's artifacts
#[utoipa::path(get, path = "/v1/attempts/{id}/artifacts", operation_id = "list_artifacts", params(("id" = String, Path)),
    responses((status = 200, description = "Those that were kept, and those that were not", body = Artifacts)))]
pub(super) async fn list(State(host): Shared, AttemptId(id): AttemptId) -> Answer<Json<Artifacts>> {
    blocking(&host, move |host| {
        let limits = &host.runner().config().limits;
        let (max_files, max_bytes) = (limits.artifact_files.into(), limits.artifact_size.as_u64());
        let none = Artifacts { max_files, max_bytes, ..Artifacts::default() };
        Ok(Json(finished(host, &id)?.receipt()?.artifacts.unwrap_or(none)))
    })
    .await
}

/// Get one artifact
#[utoipa::path(get, path = "/v1/attempts/{id}/artifacts/{path}", operation_id = "get_artifact",
    params(("id" = String, Path), ("path" = String, Path, description = "As the list has it, with or without its slashes encoded")),
    responses((status = 200, description = "Its bytes", content_type = "application/octet-stream")))]
pub(super) async fn download(
    State(host): Shared,
    AttemptId(id): AttemptId,
    Id((_, path)): Id<(String, String)>,
) -> Answer<Response> {
    let name = evidence::download_name(&path);
    let load = move |host: &Host| {
        let dir = finished(host, &id)?;
        let read = is_artifact_path(&path)
            .then(|| dir.file(&format!("{ARTIFACTS}{path}"), host.store.key()));
        let bytes = read.transpose()?.flatten();
        Ok(bytes.ok_or_else(|| store::Error::NotFound(format!("artifact {path:?}")))?)
    };
    Ok(file("application/octet-stream", &name, spooled(&host, load, whole).await?))
}
