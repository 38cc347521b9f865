//! Talks to GitHub, Gitea and GitLab: tokens, one pull request for a branch, and the agent's read-only
//! tools. Also sends the signed webhook to the control plane.
//!
//! Every call blocks, for a bounded time. The crate trusts the operator's configuration. It trusts
//! no repository URL, and no text from a forge. A token is sent only to the configured API, and
//! appears in no error. Start at [`Forges::find`].

mod api;
mod config;
mod error;
mod forges;
mod http;
mod kinds;
mod mint;
mod model;
mod name;
mod pull_request;
mod repository;
mod text;
mod token;
mod tools;
mod webhook;
mod wire;

pub use config::ForgeConfig;
pub use error::{Error, Result};
pub use forges::Forges;
pub use http::Network;
pub use mint::AppConfig;
pub use pull_request::{Proposal, PullRequest};
pub use repository::Repository;
pub use text::MAX_TOOL_BYTES;
pub use token::{GIT_USERNAME, Token, WriteToken};
pub use webhook::{Delivery, Webhook, WebhookConfig, retry_delay};
pub use wire::Kind;
