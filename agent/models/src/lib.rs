//! The built-in agent's client for model providers.
//!
//! A [`Client`] turns a name such as `groq/llama-3.3-70b-versatile` into a [`Model`], and sends it
//! requests. Requests and replies have one canonical form, that of Anthropic's Messages, whichever
//! format the provider speaks. Calls block, and a flag ends them.
//!
//! It trusts its [`Config`], which says where keys are sent: the caller decides whether a
//! repository may add to it. It trusts no provider: replies are bounded in size and time, redirects
//! are not followed, and the key is taken out of whatever a provider says in an error.

mod anthropic;
mod client;
mod config;
mod connection;
mod error;
mod failure;
mod model;
mod openai;
mod reply;
mod request;
mod response;

pub use client::Client;
pub use config::{Config, Limits, Provider};
pub use error::Error;
pub use model::Model;
pub use reply::Event;
pub use response::read_for_fuzzing;
