//! Reading a request's parts, with a problem document for each mistake.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{self, FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use utoipa::IntoParams;

use super::{Answer, Caller, Problem, auth, in_turn};
use crate::host::Host;

/// With its envelope, a request must fit one NATS message.
const MAX_BODY_BYTES: usize = 512 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_PAGE: usize = 500;

/// The body's bytes.
pub(super) struct Raw(pub(super) Vec<u8>);

/// A JSON object, whatever the request calls its type.
pub(super) struct Body<T>(pub(super) T);

pub(super) struct Query<T>(pub(super) T);

/// The id in the path. One that does not parse names nothing.
pub(super) struct Id<T = String>(pub(super) T);

/// The id of the attempt in the path, which may name it by `last` or a unique prefix.
pub(super) struct AttemptId(pub(super) String);

pub(super) struct IdempotencyKey(pub(super) Option<String>);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Paging {
    /// The `next` of the page before.
    pub(super) after: Option<String>,
    #[param(minimum = 1, maximum = 500, default = 50)]
    limit: Option<usize>,
}

impl Paging {
    pub(super) fn size(&self) -> Answer<usize> {
        match self.limit.unwrap_or(50) {
            size @ 1..=MAX_PAGE => Ok(size),
            _ => Err(Problem::malformed(format!("limit must be from 1 to {MAX_PAGE}"))),
        }
    }
}

impl<S: Sync> FromRequest<S> for Raw {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Answer<Self> {
        let body = Limited::new(request.into_body(), MAX_BODY_BYTES).collect();
        match tokio::time::timeout(BODY_TIMEOUT, body).await {
            Ok(Ok(body)) => Ok(Self(body.to_bytes().into())),
            Ok(Err(cause)) if cause.is::<LengthLimitError>() => Err(Problem::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the body is over the limit of {} KiB", MAX_BODY_BYTES >> 10),
            )),
            Ok(Err(cause)) => Err(Problem::malformed(format!("cannot read the body: {cause}"))),
            Err(_) => Err(Problem::new(
                StatusCode::REQUEST_TIMEOUT,
                "the body did not arrive in 30 seconds",
            )),
        }
    }
}

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Answer<Self> {
        let Raw(bytes) = Raw::from_request(request, state).await?;
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        // Serde would take an array for a struct.
        if !text.trim_ascii_start().starts_with(b"{") {
            return Err(Problem::malformed("the body must be a JSON object"));
        }
        let invalid =
            |cause: &dyn Display| Problem::malformed(format!("the body is not valid: {cause}"));
        let mut parser = serde_json::Deserializer::from_slice(text);
        let parsed =
            serde_path_to_error::deserialize(&mut parser).map_err(|cause| invalid(&cause))?;
        parser.end().map(|()| Self(parsed)).map_err(|cause| invalid(&cause))
    }
}

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        let query = extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|cause| Problem::malformed(cause.body_text()))
    }
}

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Id<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Answer<Self> {
        let id = extract::Path::from_request_parts(parts, state).await;
        id.map(|id| Self(id.0))
            .map_err(|_| Problem::new(StatusCode::NOT_FOUND, "the path holds no id"))
    }
}

impl FromRequestParts<Arc<Host>> for AttemptId {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, host: &Arc<Host>) -> Answer<Self> {
        let Id::<HashMap<String, String>>(mut named) = Id::from_request_parts(parts, host).await?;
        let name = named.remove("id").unwrap_or_default();
        let caller = parts.extensions.get::<Caller>().cloned();
        let caller = caller.ok_or_else(|| Problem::internal("the request has no caller"))?;
        let find = move |host: &Arc<Host>| match auth::attempt_id(host, &caller, &name) {
            Err(problem) if problem.status == StatusCode::UNPROCESSABLE_ENTITY => {
                Err(Problem::new(StatusCode::NOT_FOUND, problem.detail))
            }
            found => found.map(Self),
        };
        in_turn(host, find).await
    }
}

impl<S: Sync> FromRequestParts<S> for IdempotencyKey {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        // As Latin-1, so that different bytes stay different keys.
        let key = parts.headers.get("idempotency-key");
        Ok(Self(key.map(|key| key.as_bytes().iter().copied().map(char::from).collect())))
    }
}
