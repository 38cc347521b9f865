//! Who is calling, and whether their role allows it.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{MatchedPath, Request, State};
use axum::http::header::{AUTHORIZATION, CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use store::Role;

use super::{Answer, Problem, Shared, blocking};
use crate::access::Caller;
use crate::host::Host;

/// What the connection itself shows.
#[derive(Clone)]
pub(crate) enum Peer {
    /// With its uid.
    Local(u32),
    Remote,
}

/// Stands before every route, and before the answers for an unknown route or method.
pub(super) async fn authenticate(
    State(host): Shared,
    Extension(peer): Extension<Peer>,
    mut request: Request,
    next: Next,
) -> Response {
    let route = request.extensions().get::<MatchedPath>().cloned();
    let mut response =
        match identify(&host, peer, request.headers().get(AUTHORIZATION).cloned()).await {
            Ok(caller) => {
                request.extensions_mut().insert(caller);
                next.run(request).await
            }
            Err(problem) => problem.into_response(),
        };
    host.metrics
        .request(route.as_ref().map_or("other", MatchedPath::as_str), response.status().as_u16());
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

/// A token counts before the peer does, so that a proxy on the socket lends its callers nothing.
async fn identify(host: &Arc<Host>, peer: Peer, header: Option<HeaderValue>) -> Answer<Caller> {
    let unknown = |detail: &str| Problem::new(StatusCode::UNAUTHORIZED, detail);
    let Some(header) = header else {
        return match peer {
            Peer::Local(uid) => host.access().users.get(&uid).cloned().ok_or_else(|| {
                unknown(&format!("uid {uid} has no role; add it to api.users, or send a token"))
            }),
            Peer::Remote => {
                Err(unknown("send `Authorization: Bearer TOKEN`; `runnerd token create` makes one"))
            }
        };
    };
    let parts = header.to_str().ok().and_then(|header| header.split_once(' '));
    let secret = parts
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, secret)| secret.trim().to_owned());
    let secret =
        secret.ok_or_else(|| unknown("write the header as `Authorization: Bearer TOKEN`"))?;
    let token =
        blocking(host, move |host| Ok(host.store.api_tokens().authenticate(&secret)?)).await?;
    token
        .map(Caller::from)
        .ok_or_else(|| unknown("the token is unknown or revoked, or has expired"))
}

pub(super) async fn authorise(
    State(roles): State<&'static [Role]>,
    Extension(caller): Extension<Caller>,
    request: Request,
    next: Next,
) -> Answer<Response> {
    if !roles.contains(&caller.role) {
        let roles = roles.iter().map(|role| role.as_str()).collect::<Vec<_>>().join(" or ");
        let detail =
            format!("{} has the role {}, and this takes {roles}", caller.name, caller.role);
        return Err(Problem::new(StatusCode::FORBIDDEN, detail));
    }
    Ok(next.run(request).await)
}

/// The repository, if a caller may name it.
pub(super) fn allowed(host: &Host, caller: &Caller, repo: &str) -> Answer<git::Origin> {
    // The text is not repeated, since a URL may hold a password.
    let refuse = |detail| Problem::new(StatusCode::FORBIDDEN, detail);
    let origin = host.runner().config().api.allowed(repo);
    let is_seen = |origin: &git::Origin| caller.may_see(&origin.location());
    if !caller.repos.is_empty() && !matches!(&origin, Ok(Some(origin)) if is_seen(origin)) {
        return Err(refuse("the repository is not one of this token's under api.repos"));
    }
    origin?.ok_or_else(|| refuse("the repository is not a URL or an absolute path under api.repos"))
}

/// The id of an attempt that the caller may see. One who may not see all learns nothing of the
/// others, and so cannot use `last` or a prefix.
pub(super) fn attempt_id(host: &Host, caller: &Caller, name: &str) -> Answer<String> {
    if caller.repos.is_empty() {
        return Ok(host.runner().attempt_id(name)?);
    }
    let repo = match host.store.attempt(name) {
        Err(store::Error::NotFound(_)) => {
            host.runner().state().attempt_dir(name).ok().and_then(|dir| dir.receipt().ok()?.repo)
        }
        found => Some(found?.repo),
    };
    let id = repo.filter(|repo| caller.may_see(repo)).map(|_| name.into());
    Ok(id.ok_or_else(|| store::Error::NotFound(format!("attempt {name:?}")))?)
}

pub(super) fn session(host: &Host, caller: &Caller, id: &str) -> Answer<store::Session> {
    let session = Some(host.store.session(id)?).filter(|session| caller.may_see(&session.repo));
    Ok(session.ok_or_else(|| store::Error::NotFound(format!("session {id:?}")))?)
}
