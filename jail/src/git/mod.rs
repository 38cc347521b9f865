//! The git command, run in a clean environment, as the right user and within a time limit.

mod ids;
mod process;
mod refs;
mod repo;

pub use ids::{Branch, CommitId};
pub use process::{Git, records};
pub use process::{file_of, memory_file};
pub use refs::RefFiles;
pub use repo::{EntryMode, Repo, TreeEntry, inside_repository};
