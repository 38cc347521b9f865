//! The built-in agent's tools: reading, searching and editing a workspace, and running programs in it.
//!
//! The crate trusts neither a call's input nor the workspace's files. It trusts its caller to
//! decide whether a call may happen, and the [`Options`] that the caller gives. Every function
//! blocks. Those that can take long end early once their `cancel` flag is set.
//!
//! A call has two phases, so that a policy and a person can decide in between:
//!
//! ```text
//! let workspace = Workspace::open(root, Options::default())?;
//! let call = workspace.prepare("edit_file", &input, &cancel)?;  // changes nothing
//! call.tool().effect; call.path(); call.diff(); call.command(); // what would happen
//! workspace.totals_with(&call, &cancel)?;                       // only needed under a limit
//! let outcome = workspace.execute(call, &cancel);
//! ```
//!
//! Answers, diffs and errors hold the repository's text as it is. Escape them for a terminal.

mod answer;
mod browse;
mod call;
mod catalog;
mod changes;
mod command_line;
mod edit;
mod error;
mod files;
mod git;
mod git_tools;
mod history;
mod limits;
mod options;
mod process;
mod search;
mod shell;
mod symbols;
mod text;
mod workspace;

pub use answer::Outcome;
pub use call::Prepared;
pub use catalog::{Effect, TOOLS, Tool};
pub use changes::{ChangedFile, ChangedSet, Status, Totals};
pub use command_line::shell_allow_grants;
pub use edit::patch_for_fuzzing;
pub use error::Error;
pub use history::Undone;
pub use options::{Baseline, Options, Programs};
pub use process::Launcher;
pub use workspace::Workspace;
