//! What the console and the built-in agent's page share: styles, headers, tokens and escaping.
//!
//! It trusts no text that it is given.

mod headers;
mod secrets;
mod text;

pub use headers::harden;
pub use secrets::{random_secret, same_secret};
pub use text::{block, line, spelled_out};

pub const STYLES: &str =
    concat!(include_str!("../assets/frame.css"), include_str!("../assets/parts.css"));
pub const ICON: &str = include_str!("../assets/icon.svg");
