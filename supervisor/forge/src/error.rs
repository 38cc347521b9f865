//! What can go wrong. No message holds a token, so any may go on a receipt or to an agent.

use std::time::Duration;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The configuration or a repository's URL is wrong.
    #[error("{0}")]
    Invalid(String),
    #[error("cannot get the {access} token for {repository}: {cause}")]
    Token { access: &'static str, repository: String, cause: String },
    /// No whole, readable answer came.
    #[error("{request}: {cause}")]
    Transport { request: String, cause: String },
    #[error("{request}: the forge answered {status} {message:?}{}", advice(*.status))]
    Status { request: String, status: u16, message: String },
    #[error("the forge's rate limit is reached; try again in {} s", .wait.as_secs() + 1)]
    RateLimited { wait: Duration },
}

impl Error {
    pub(crate) fn status(&self) -> Option<u16> {
        match self {
            Self::Status { status, .. } => Some(*status),
            _ => None,
        }
    }
}

fn advice(status: u16) -> &'static str {
    match status {
        300..=399 => "; it has moved to another repository or host, so use its new address",
        401 => "; the token is missing, wrong or expired",
        403 => "; check the token's permissions",
        404 => "; it does not exist, or the token may not see it",
        _ => "",
    }
}
