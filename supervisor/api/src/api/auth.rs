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
use crate::host::Host;

/// What the connection itself shows.
#[derive(Clone)]
pub(crate) enum Peer {
    Local { uid: u32, caller: Option<Caller> },
    Remote,
}

#[derive(Clone)]
pub(crate) struct Caller {
    /// `root`, `user:NAME` or `token:NAME`, so that none can pass for another.
    pub(crate) name: String,
    pub(crate) role: Role,
}

impl From<store::Token> for Caller {
    fn from(token: store::Token) -> Self {
        Self { name: format!("token:{}", token.name), role: token.role }
    }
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
            Peer::Local { caller: Some(caller), .. } => Ok(caller),
            Peer::Local { uid, .. } => Err(unknown(&format!(
                "uid {uid} has no role; add it to api.users, or send a token"
            ))),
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
    token.map(Caller::from).ok_or_else(|| unknown("the token is unknown or revoked"))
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
pub(super) fn allowed(host: &Host, repo: &str) -> Answer<git::Origin> {
    // The text is not repeated, since a URL may hold a password.
    let detail = "the repository is not a URL or an absolute path under api.repos";
    host.runner
        .config()
        .api
        .allowed(repo)?
        .ok_or_else(|| Problem::new(StatusCode::FORBIDDEN, detail))
}
