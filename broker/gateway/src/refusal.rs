//! The gateway's own errors, in a shape that both providers' clients read.

use http::StatusCode;

/// Why a call got no answer from a provider.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub(crate) status: StatusCode,
    pub(crate) message: String,
}

impl Refusal {
    pub(crate) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub(crate) fn malformed(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(crate) fn forbidden(message: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    pub(crate) fn ended() -> Self {
        Self::new(StatusCode::GONE, "the attempt has ended")
    }

    pub(crate) fn body(&self) -> String {
        error_json(self.status, &format!("runnerd gateway: {}", self.message)).to_string()
    }
}

pub(crate) fn error_json(status: StatusCode, message: &str) -> serde_json::Value {
    let kind = match status.as_u16() {
        401 => "authentication_error",
        402 => "billing_error",
        403 => "permission_error",
        404 => "not_found_error",
        413 => "request_too_large",
        429 => "rate_limit_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    let error = serde_json::json!({ "type": kind, "code": kind, "message": message });
    serde_json::json!({ "type": "error", "error": error })
}

/// The agent's text, short and escaped, for use in a message.
pub(crate) fn quote(text: &str) -> String {
    format!("{:?}", text.chars().take(80).collect::<String>())
}
