//! The real world: a provider, a workspace with its servers, and the memory's file.

mod memory;
mod model;
mod tools;

pub use memory::MemoryFile;
pub use model::Provider;
pub use tools::{Workspace, undo};
