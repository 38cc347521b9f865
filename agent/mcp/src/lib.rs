//! The built-in agent's client for servers of the Model Context Protocol.
//!
//! A [`Client`] starts one server and talks to it over its standard input and output. It lists the
//! server's tools and calls them. Every operation blocks, and ends at its time limit or when a flag
//! is set.
//!
//! It trusts the [`Server`] that it is told to start: the caller decides whether a repository may
//! name one, and confines it. It trusts nothing that a server sends, and offers a server nothing.

mod client;
mod error;
mod message;
mod process;
mod server;
mod stdio;
mod tool;
mod wait;

pub use client::{Client, Limits};
pub use error::Error;
pub use message::read_for_fuzzing;
pub use server::Server;
pub use tool::{Tool, ToolResult};
