//! Errors as RFC 9457 problem documents.

use axum::Json;
use axum::http::header::{CONNECTION, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

pub(super) const MEDIA_TYPE: &str = "application/problem+json";
const RETRY_SECONDS: u16 = 5;

/// An RFC 9457 problem document.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Problem {
    /// Always `about:blank`: the status says what kind of problem it is.
    r#type: &'static str,
    title: &'static str,
    pub(super) status: u16,
    /// The cause and, where one is known, the fix.
    pub(super) detail: String,
}

impl Problem {
    pub(super) fn new(status: StatusCode, detail: impl ToString) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self { r#type: "about:blank", title, status: status.as_u16(), detail: detail.to_string() }
    }

    /// The request does not have the documented form.
    pub(super) fn malformed(detail: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    /// The request has the form, and breaks a rule.
    pub(super) fn unprocessable(detail: impl ToString) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
    }

    pub(super) fn internal(detail: impl ToString) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, detail)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        if status == StatusCode::INTERNAL_SERVER_ERROR {
            tracing::error!(error = self.detail, "a request failed");
        }
        let mut response = (status, [(CONTENT_TYPE, MEDIA_TYPE)], Json(&self)).into_response();
        // Or a crowd that was turned away would hold the connections that were kept free.
        if self.status == 503 {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        match self.status {
            401 => {
                response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))
            }
            429 | 503 | 507 => response.headers_mut().insert(RETRY_AFTER, RETRY_SECONDS.into()),
            _ => None,
        };
        response
    }
}

impl From<store::Error> for Problem {
    fn from(error: store::Error) -> Self {
        let status = match error {
            store::Error::Invalid(_) => StatusCode::UNPROCESSABLE_ENTITY,
            store::Error::Conflict(_) => StatusCode::CONFLICT,
            store::Error::Changed(_) => StatusCode::PRECONDITION_FAILED,
            store::Error::NotFound(_) => StatusCode::NOT_FOUND,
            store::Error::QueueFull(_) => StatusCode::TOO_MANY_REQUESTS,
            store::Error::Unavailable { .. } => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error)
    }
}

impl From<attempt::Error> for Problem {
    fn from(error: attempt::Error) -> Self {
        match error {
            attempt::Error::Invalid(_) => Self::unprocessable(error),
            _ => Self::internal(error),
        }
    }
}

impl From<evidence::Error> for Problem {
    fn from(error: evidence::Error) -> Self {
        match error {
            evidence::Error::Live(_) | evidence::Error::Unfinished(_) => {
                Self::new(StatusCode::CONFLICT, error)
            }
            _ => Self::internal(error),
        }
    }
}
