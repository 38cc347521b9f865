//! Root file systems for sandboxes.
//!
//! The crate describes and stores; it mounts nothing and runs nothing. Every call blocks.
//! It trusts the host's own files.

mod error;
mod host;
mod image;

pub use error::{Error, Result};
pub use image::{Entry, Image};
