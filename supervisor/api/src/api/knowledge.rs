//! A repository's memory and claims.

use std::collections::BTreeMap;

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use store::{Claim, Draft, Evidence, Kind, Memory, Repo, Source, Status};
use utoipa::{IntoParams, ToSchema};

use super::extract::{Body, Id, Paging, Query, Raw};
use super::{Answer, Caller, Problem, Shared, auth, blocking};
use crate::host::Host;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct RepoQuery {
    /// A URL or an absolute path under `api.repos`, in any spelling.
    repo: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Filter {
    #[param(inline)]
    status: Option<Status>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Memory)]
pub(super) struct MemoryView {
    repo: String,
    /// Empty if nothing is stored.
    memory: BTreeMap<String, String>,
}

/// Newest first.
#[derive(Serialize, ToSchema)]
pub(super) struct ClaimPage {
    items: Vec<Claim>,
    next: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ClaimText {
    kind: Kind,
    /// At most 2,000 characters.
    statement: String,
    /// Where it applies, in at most 500 characters.
    #[serde(default)]
    scope: String,
    /// At most 32 files or folders, from the repository's root.
    #[serde(default)]
    anchors: Vec<String>,
    #[serde(default)]
    evidence: Vec<EvidenceText>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct EvidenceText {
    source: Source,
    /// The quote, the pull request's address or the session's id, in at most 600 characters.
    text: String,
    /// As in RFC 3339. The default is now.
    date: Option<String>,
}

impl RepoQuery {
    fn repo(&self, host: &Host) -> Answer<Repo> {
        auth::allowed(host, &self.repo).map(|origin| Repo { id: origin.id(), name: origin.name() })
    }
}

impl ClaimText {
    fn draft(self) -> Answer<Draft> {
        let evidence = self.evidence.into_iter().map(|EvidenceText { source, text, date }| {
            let date = date.map_or(Ok(Timestamp::now()), |date| date.parse());
            let date = date.ok().filter(|date| *date >= Timestamp::UNIX_EPOCH);
            Ok(Evidence {
                source,
                text,
                date: date.ok_or_else(|| {
                    Problem::unprocessable("write a date since 1970, like 2026-01-31T12:00:00Z")
                })?,
            })
        });
        let evidence = evidence.collect::<Answer<_>>()?;
        Ok(Draft {
            kind: self.kind,
            statement: self.statement,
            scope: self.scope,
            anchors: self.anchors,
            evidence,
        })
    }
}

fn show_memory(host: &Host, repo: Repo) -> Answer<Json<MemoryView>> {
    Ok(Json(MemoryView { memory: host.store.memory(&repo.id)?.entries().clone(), repo: repo.name }))
}

/// Show a repository's memory
#[utoipa::path(get, path = "/v1/memory", operation_id = "get_memory", params(RepoQuery),
    responses((status = 200, description = "The memory", body = MemoryView)))]
pub(super) async fn memory(
    State(host): Shared,
    Query(of): Query<RepoQuery>,
) -> Answer<Json<MemoryView>> {
    blocking(&host, move |host| show_memory(host, of.repo(host)?)).await
}

/// Replace a repository's memory
#[utoipa::path(put, path = "/v1/memory", params(RepoQuery), request_body(content = BTreeMap<String, String>, description = "At most 256 KiB"),
    responses((status = 200, description = "The memory", body = MemoryView)))]
pub(super) async fn replace_memory(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    Query(of): Query<RepoQuery>,
    Raw(body): Raw,
) -> Answer<Json<MemoryView>> {
    blocking(&host, move |host| {
        let (repo, edited) = (of.repo(host)?, Memory::parse(&body, |_| false)?);
        host.store.edit_memory(&repo, &host.store.memory(&repo.id)?, &edited, &caller.name)?;
        show_memory(host, repo)
    })
    .await
}

/// Empty a repository's memory
#[utoipa::path(delete, path = "/v1/memory", params(RepoQuery), responses((status = 204, description = "Nothing is stored now")))]
pub(super) async fn delete_memory(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    Query(of): Query<RepoQuery>,
) -> Answer<StatusCode> {
    blocking(&host, move |host| Ok(host.store.delete_memory(&of.repo(host)?.id, &caller.name)?))
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List a repository's claims
#[utoipa::path(get, path = "/v1/claims", operation_id = "list_claims", params(RepoQuery, Filter, Paging),
    responses((status = 200, description = "A page", body = ClaimPage)))]
pub(super) async fn claims(
    State(host): Shared,
    Query(of): Query<RepoQuery>,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Answer<Json<ClaimPage>> {
    let size = paging.size()?;
    let mut items =
        blocking(&host, move |host| Ok(host.store.claims(&of.repo(host)?.id, filter.status)?))
            .await?;
    let before = paging.after.map_or(Ok(i64::MAX), |after| after.parse());
    let before =
        before.map_err(|_| Problem::unprocessable("`after` is not the `next` of a page"))?;
    items.retain(|claim| claim.id < before);
    let next = (items.len() > size).then(|| items[size - 1].id.to_string());
    items.truncate(size);
    Ok(Json(ClaimPage { items, next }))
}

/// Add a claim, which is held at once
#[utoipa::path(post, path = "/v1/claims", params(RepoQuery), request_body = ClaimText,
    responses((status = 201, description = "The claim", body = Claim)))]
pub(super) async fn add_claim(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    Query(of): Query<RepoQuery>,
    Body(text): Body<ClaimText>,
) -> Answer<(StatusCode, Json<Claim>)> {
    let claim = blocking(&host, move |host| {
        Ok(host.store.add_claim(&of.repo(host)?, &text.draft()?, &caller.name)?)
    })
    .await?;
    Ok((StatusCode::CREATED, Json(claim)))
}

/// Show a claim
#[utoipa::path(get, path = "/v1/claims/{id}", operation_id = "get_claim", params(("id" = i64, Path), RepoQuery),
    responses((status = 200, description = "The claim", body = Claim)))]
pub(super) async fn claim(
    State(host): Shared,
    Id(id): Id<i64>,
    Query(of): Query<RepoQuery>,
) -> Answer<Json<Claim>> {
    blocking(&host, move |host| Ok(Json(host.store.claim(&of.repo(host)?.id, id)?))).await
}

/// Replace what a claim says
#[utoipa::path(put, path = "/v1/claims/{id}", params(("id" = i64, Path), RepoQuery), request_body = ClaimText,
    responses((status = 200, description = "The claim", body = Claim)))]
pub(super) async fn edit_claim(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    Id(id): Id<i64>,
    Query(of): Query<RepoQuery>,
    Body(text): Body<ClaimText>,
) -> Answer<Json<Claim>> {
    blocking(&host, move |host| {
        Ok(Json(host.store.edit_claim(&of.repo(host)?.id, id, &text.draft()?, &caller.name)?))
    })
    .await
}

/// Delete a claim
#[utoipa::path(delete, path = "/v1/claims/{id}", params(("id" = i64, Path), RepoQuery), responses((status = 204, description = "Deleted")))]
pub(super) async fn delete_claim(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    Id(id): Id<i64>,
    Query(of): Query<RepoQuery>,
) -> Answer<StatusCode> {
    blocking(&host, move |host| {
        Ok(host.store.delete_claim(&of.repo(host)?.id, id, &caller.name)?)
    })
    .await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Hold a claim, so that agents are shown it
#[utoipa::path(post, path = "/v1/claims/{id}/hold", params(("id" = i64, Path), RepoQuery),
    responses((status = 200, description = "The claim", body = Claim)))]
pub(super) async fn hold_claim(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    Id(id): Id<i64>,
    Query(of): Query<RepoQuery>,
) -> Answer<Json<Claim>> {
    blocking(&host, move |host| {
        Ok(Json(host.store.hold_claim(&of.repo(host)?.id, id, &caller.name)?))
    })
    .await
}

/// Retire a claim, so that agents are no longer shown it
#[utoipa::path(post, path = "/v1/claims/{id}/retire", params(("id" = i64, Path), RepoQuery),
    responses((status = 200, description = "The claim", body = Claim)))]
pub(super) async fn retire_claim(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    Id(id): Id<i64>,
    Query(of): Query<RepoQuery>,
) -> Answer<Json<Claim>> {
    blocking(&host, move |host| {
        Ok(Json(host.store.retire_claim(&of.repo(host)?.id, id, &caller.name)?))
    })
    .await
}
