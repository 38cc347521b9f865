//! Why a call gave no reply.

/// No variant holds a key, or a control character from a provider.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The cancel flag was set.
    #[error("the call to the model was cancelled")]
    Cancelled,
    /// The conversation does not fit in the model's context. A shorter one may.
    #[error("the conversation is too long for {model}: {message}")]
    ContextFull { model: String, message: String },
    /// A model's name, a provider's address or a key is missing or malformed. Nothing was sent.
    #[error("{0}")]
    Config(String),
    /// The request is not in the canonical form. Nothing was sent.
    #[error("cannot send the request to the model: {0}")]
    Request(String),
    /// The provider refused, could not be reached, or broke its format, after any retries.
    #[error("the call to {model} failed: {message}")]
    Provider { model: String, status: Option<u16>, message: String },
}
