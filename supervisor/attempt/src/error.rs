//! Errors, sorted by the outcome that they lead to.

use std::fmt::Display;

use evidence::{Event, Outcome, Receipt};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The request, the policy, the configuration or the host is unfit. Trying again cannot help.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Failed(String),
    #[error("the attempt was cancelled")]
    Cancelled,
}

impl Error {
    /// The outcome of an attempt that met this before anything ran.
    pub fn outcome(&self) -> Outcome {
        if matches!(self, Self::Invalid(_)) { Outcome::Rejected } else { Outcome::Failed }
    }

    /// The receipt of an attempt that met this before it had a log.
    pub fn to_receipt(&self, attempt: &str) -> Receipt {
        let mut receipt = Receipt::new(attempt);
        receipt.apply(&Event::Finished { outcome: self.outcome(), error: Some(self.to_string()) });
        receipt
    }
}

pub(crate) fn invalid(message: impl Display) -> Error {
    Error::Invalid(message.to_string())
}

pub(crate) fn failed(message: impl Display) -> Error {
    Error::Failed(message.to_string())
}

pub(crate) trait Context<T> {
    /// Names the operation, as in "cannot write FILE: …".
    fn context(self, operation: impl Display) -> Result<T>;
}

impl<T> Context<T> for std::io::Result<T> {
    fn context(self, operation: impl Display) -> Result<T> {
        self.map_err(|cause| failed(format_args!("cannot {operation}: {cause}")))
    }
}

/// Makes an error of another crate `Invalid` if it matches the pattern, and else `Failed`.
macro_rules! sort {
    ($($error:ty => $invalid:pat,)*) => {$(
        impl From<$error> for Error {
            fn from(error: $error) -> Self {
                if matches!(error, $invalid) { invalid(error) } else { failed(error) }
            }
        }
    )*};
}

sort! {
    evidence::Error => evidence::Error::Live(_) | evidence::Error::Unfinished(_),
    forge::Error => forge::Error::Invalid(_),
    images::Error => images::Error::Invalid(_)
        | images::Error::NoSuchImage(_)
        | images::Error::Table { .. }
        | images::Error::Unavailable { .. },
    store::Error => store::Error::Invalid(_) | store::Error::Conflict(_) | store::Error::Changed(_) | store::Error::NotFound(_),
    git::Error => git::Error::Invalid(_) | git::Error::Conflict(_) | git::Error::Limit(_),
    policy::PolicyError => _,
    policy::DigestError => _,
    evidence::CredentialError => _,
    monitor_client::Error => _,
}
