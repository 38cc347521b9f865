//! What the caller decides about a workspace.

use std::path::PathBuf;
use std::time::Duration;

use policy::RepoPath;

#[derive(Clone, Debug)]
pub struct Options {
    pub programs: Programs,
    /// Whether each edit is committed and recorded for `undo`. Off inside an attempt.
    pub commit_edits: bool,
    pub baseline: Baseline,
    /// Untracked files that are no part of the change and that searches skip, in `.gitignore`
    /// syntax: the agent's own records by default, and an attempt's artifacts if the caller adds them.
    pub left_out: Vec<String>,
    /// The shell line behind `run_tests`. Give it only once it is trusted.
    pub test_command: Option<String>,
    /// For one call of `shell` or `run_tests`.
    pub command_timeout: Duration,
}

/// How programs are started.
#[derive(Clone, Debug)]
pub struct Programs {
    /// Whether Landlock limits where programs write. Off inside an attempt, which has a sandbox.
    pub confine: bool,
    /// Where programs may write besides the workspace: the temporary folders by default.
    pub writable: Vec<PathBuf>,
    /// Variables that no program inherits, such as the providers' keys.
    pub hidden_variables: Vec<String>,
}

/// What the totals of a change are counted from.
#[derive(Clone, Debug)]
pub enum Baseline {
    /// The files as the run found them, with a person's uncommitted edits.
    RunStart,
    /// An attempt's pinned commit, as the gate counts.
    Pinned {
        /// Its id, or `HEAD`, which is read before any program can move it.
        commit: String,
        /// The paths of the change that the attempt began with: an empty list for most attempts.
        /// Any other file that differs at the start is setup's, and counts only once it changes.
        /// With `None`, every file that differs at the start counts.
        starting_change: Option<Vec<RepoPath>>,
    },
}

impl Default for Options {
    /// For a person's own work tree.
    fn default() -> Self {
        let records = ["/.jern/memory.json", "/.jern/trace-*.jsonl", "/.jern/sessions/"];
        Self {
            programs: Programs::default(),
            commit_edits: true,
            baseline: Baseline::RunStart,
            left_out: records.map(String::from).into(),
            test_command: None,
            command_timeout: Duration::from_secs(600),
        }
    }
}

impl Default for Programs {
    fn default() -> Self {
        let usual = ["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from);
        let writable = usual.into_iter().chain([std::env::temp_dir()]).collect();
        Self { confine: true, writable, hidden_variables: Vec::new() }
    }
}
