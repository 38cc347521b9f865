//! The stated limits. Past one of them, the answer is a quick refusal.

use std::time::Duration;

/// Files added, modified or deleted by one change.
pub const CHANGED_FILES: usize = 10_000;
/// The old and the new content of all changed files together.
pub const CHANGED_BYTES: u64 = 256 << 20;
/// Lines in the new content of one file. Git takes up to 150 bytes for each line that it compares.
pub const FILE_LINES: usize = 4_000_000;
/// Components in a path.
pub const PATH_DEPTH: usize = 64;
/// Bytes in a path of a change.
pub const PATH_BYTES: usize = 2048;
/// Names looked at while collecting a change. The content of an ignored folder is not looked at.
pub const SCANNED_NAMES: usize = 1_000_000;
/// Bytes in one `.gitignore` or `.gitattributes`.
pub const RULE_FILE_BYTES: u64 = 1 << 20;
/// Hidden paths that a verdict names; the rest are only counted.
pub const HIDDEN_PATHS: usize = 100;
/// One git command, a fetch or push included.
pub const GIT_TIME: Duration = Duration::from_secs(20 * 60);
/// Finding the changed files.
pub const SCAN_TIME: Duration = Duration::from_secs(120);
/// Submodules of one checkout, nested ones included.
pub const SUBMODULES: usize = 256;
/// Submodules within submodules.
pub const SUBMODULE_DEPTH: usize = 8;
/// Files and folders in one commit.
pub const CHECKOUT_NAMES: usize = 4_000_000;
/// One job in a jail.
pub const JAIL_TIME: Duration = Duration::from_secs(20 * 60);
/// For git to list a commit or a difference. It gathers all of a difference before it prints any.
pub const LISTING_MEMORY: u64 = 256 << 20;
