//! A repository's memory and claims.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::header::IF_MATCH;
use axum::http::request::Parts;
use axum::{Extension, Json, RequestPartsExt};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use store::{Claim, Draft, Evidence, Kind, Memory, Repo, Source, Status, Store};
use utoipa::{IntoParams, ToSchema};

use super::extract::{Body, Id, Paging, Query, Raw};
use super::{Answer, Caller, Problem, auth, blocking};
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
    /// For `If-Match`.
    version: String,
}

/// The version that the caller saw, if they name one.
#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
pub(super) struct IfMatch {
    /// The memory's `version`, or the claim's `updated`. Nothing is changed unless it still has that.
    #[param(rename = "If-Match", nullable = false)]
    version: Option<String>,
}

impl<S: Sync> FromRequestParts<S> for IfMatch {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        let tag = parts.headers.get(IF_MATCH).map(|tag| String::from_utf8_lossy(tag.as_bytes()));
        Ok(Self { version: tag.filter(|tag| tag != "*").map(|tag| tag.trim_matches('"').into()) })
    }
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

/// The repository that a query names, and who asks about it.
pub(super) struct Scope {
    host: Arc<Host>,
    caller: Caller,
    repo: String,
}

impl FromRequestParts<Arc<Host>> for Scope {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, host: &Arc<Host>) -> Answer<Self> {
        let Query(RepoQuery { repo }) = Query::from_request_parts(parts, host).await?;
        let Extension(caller) = parts.extract().await.map_err(Problem::internal)?;
        Ok(Self { host: host.clone(), caller, repo })
    }
}

impl Scope {
    /// Calls `work` with the repository and the caller's name, if `api.repos` allows the repository.
    async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce(&Store, Repo, &str) -> Answer<T> + Send + 'static,
    ) -> Answer<Json<T>> {
        blocking(&self.host, move |host| {
            let origin = auth::allowed(host, &self.caller, &self.repo)?;
            let repo = Repo { id: origin.id(), name: origin.name() };
            work(&host.store, repo, &self.caller.name).map(Json)
        })
        .await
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

fn show_memory(store: &Store, repo: Repo) -> Answer<MemoryView> {
    let memory = store.memories().get(&repo.id)?;
    Ok(MemoryView { version: memory.version(), memory: memory.entries().clone(), repo: repo.name })
}

/// Show a repository's memory
#[utoipa::path(get, path = "/v1/memory", operation_id = "get_memory", params(RepoQuery),
    responses((status = 200, description = "The memory", body = MemoryView)))]
pub(super) async fn memory(scope: Scope) -> Answer<Json<MemoryView>> {
    scope.run(|store, repo, _| show_memory(store, repo)).await
}

/// Replace a repository's memory
#[utoipa::path(put, path = "/v1/memory", params(RepoQuery, IfMatch), request_body(content = BTreeMap<String, String>, description = "At most 256 KiB"),
    responses((status = 200, description = "The memory", body = MemoryView)))]
pub(super) async fn replace_memory(
    scope: Scope,
    seen: IfMatch,
    Raw(body): Raw,
) -> Answer<Json<MemoryView>> {
    let replace = move |store: &Store, repo: Repo, author: &str| {
        let edited = Memory::parse(&body, |_| false)?;
        let memories = store.memories().if_at(seen.version.as_deref());
        loop {
            match memories.edit(&repo, &memories.get(&repo.id)?, &edited, author) {
                // Without a version, the caller means to replace whatever is there.
                Err(store::Error::Changed(_)) if seen.version.is_none() => {}
                done => return done.map_err(Into::into).and_then(|_| show_memory(store, repo)),
            }
        }
    };
    scope.run(replace).await
}

/// Empty a repository's memory
#[utoipa::path(delete, path = "/v1/memory", params(RepoQuery, IfMatch), responses((status = 204, description = "Nothing is stored now")))]
pub(super) async fn delete_memory(scope: Scope, seen: IfMatch) -> Answer<StatusCode> {
    let deleted = scope.run(move |store, repo, author| {
        Ok(store.memories().if_at(seen.version.as_deref()).delete(&repo.id, author)?)
    });
    deleted.await.map(|_| StatusCode::NO_CONTENT)
}

/// List a repository's claims
#[utoipa::path(get, path = "/v1/claims", operation_id = "list_claims", params(RepoQuery, Filter, Paging),
    responses((status = 200, description = "A page", body = ClaimPage)))]
pub(super) async fn claims(
    scope: Scope,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Answer<Json<ClaimPage>> {
    let size = paging.size()?;
    let Json(mut items) =
        scope.run(move |store, repo, _| Ok(store.claims().list(&repo.id, filter.status)?)).await?;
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
    scope: Scope,
    Body(text): Body<ClaimText>,
) -> Answer<(StatusCode, Json<Claim>)> {
    let claim =
        scope.run(|store, repo, author| Ok(store.claims().add(&repo, &text.draft()?, author)?));
    Ok((StatusCode::CREATED, claim.await?))
}

/// Show a claim
#[utoipa::path(get, path = "/v1/claims/{id}", operation_id = "get_claim", params(("id" = i64, Path), RepoQuery),
    responses((status = 200, description = "The claim", body = Claim)))]
pub(super) async fn claim(Id(id): Id<i64>, scope: Scope) -> Answer<Json<Claim>> {
    scope.run(move |store, repo, _| Ok(store.claims().get(&repo.id, id)?)).await
}

/// Replace what a claim says
#[utoipa::path(put, path = "/v1/claims/{id}", params(("id" = i64, Path), RepoQuery, IfMatch), request_body = ClaimText,
    responses((status = 200, description = "The claim", body = Claim)))]
pub(super) async fn edit_claim(
    Id(id): Id<i64>,
    scope: Scope,
    seen: IfMatch,
    Body(text): Body<ClaimText>,
) -> Answer<Json<Claim>> {
    scope
        .run(move |store, repo, author| {
            Ok(store.claims().if_at(seen.version.as_deref()).edit(
                &repo.id,
                id,
                &text.draft()?,
                author,
            )?)
        })
        .await
}

/// Delete a claim
#[utoipa::path(delete, path = "/v1/claims/{id}", params(("id" = i64, Path), RepoQuery, IfMatch), responses((status = 204, description = "Deleted")))]
pub(super) async fn delete_claim(
    Id(id): Id<i64>,
    scope: Scope,
    seen: IfMatch,
) -> Answer<StatusCode> {
    let deleted = scope.run(move |store, repo, author| {
        Ok(store.claims().if_at(seen.version.as_deref()).delete(&repo.id, id, author)?)
    });
    deleted.await.map(|_| StatusCode::NO_CONTENT)
}

/// Hold a claim, so that agents are shown it
#[utoipa::path(post, path = "/v1/claims/{id}/hold", params(("id" = i64, Path), RepoQuery, IfMatch),
    responses((status = 200, description = "The claim", body = Claim)))]
pub(super) async fn hold_claim(
    Id(id): Id<i64>,
    scope: Scope,
    seen: IfMatch,
) -> Answer<Json<Claim>> {
    scope
        .run(move |store, repo, author| {
            Ok(store.claims().if_at(seen.version.as_deref()).hold(&repo.id, id, author)?)
        })
        .await
}

/// Retire a claim, so that agents are no longer shown it
#[utoipa::path(post, path = "/v1/claims/{id}/retire", params(("id" = i64, Path), RepoQuery, IfMatch),
    responses((status = 200, description = "The claim", body = Claim)))]
pub(super) async fn retire_claim(
    Id(id): Id<i64>,
    scope: Scope,
    seen: IfMatch,
) -> Answer<Json<Claim>> {
    scope
        .run(move |store, repo, author| {
            Ok(store.claims().if_at(seen.version.as_deref()).retire(&repo.id, id, author)?)
        })
        .await
}
