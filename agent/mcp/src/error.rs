//! Why a server gave no answer.

use std::time::Duration;

const MAX_CHARS: usize = 1000;

/// Each names the server, and holds no control character from it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The cancel flag was set. The server has been told, and can be used again.
    #[error("the request to the MCP server {server} was cancelled")]
    Cancelled { server: String },
    /// The server did not start, has ended, refused, took too long, or broke the protocol.
    #[error("the MCP server {server} {problem}")]
    Failed { server: String, problem: String },
}

/// An [`Error`] that has yet to be given its server's name.
#[derive(Debug)]
pub(crate) enum Problem {
    Cancelled,
    TimedOut(Duration),
    /// The words that follow "the MCP server NAME".
    Failed(String),
}

impl Problem {
    pub(crate) fn of(self, server: &str) -> Error {
        let server = printable(server);
        let problem = match self {
            Self::Cancelled => return Error::Cancelled { server },
            Self::TimedOut(limit) => format!("gave no answer within {limit:?}"),
            Self::Failed(problem) => printable(&problem),
        };
        Error::Failed { server, problem }
    }
}

fn printable(text: &str) -> String {
    text.chars().take(MAX_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect()
}
