//! The stated limits.

use std::time::Duration;

/// One answer, without the note on what it leaves out.
pub(crate) const ANSWER_BYTES: usize = 48 << 10;
/// Lines of a file in one answer.
pub(crate) const READ_LINES: usize = 2000;
/// Rows of a listing or a search.
pub(crate) const ROWS: usize = 500;
/// Bytes shown of a line that a search found.
pub(crate) const ROW_BYTES: usize = 300;
/// The diff that is shown for an edit.
pub(crate) const DIFF_BYTES: usize = 256 << 10;
/// A file that is read or edited, and any text of a call.
pub(crate) const FILE_BYTES: u64 = 8 << 20;
/// A file that is searched, or whose lines are counted.
pub(crate) const LARGE_FILE_BYTES: u64 = 64 << 20;
/// A file that is parsed for symbols.
pub(crate) const SOURCE_BYTES: u64 = 2 << 20;
/// A command line. The kernel takes 128 KiB in one argument.
pub(crate) const COMMAND_BYTES: usize = 120 << 10;
/// A search, or a git command.
pub(crate) const SEARCH_TIME: Duration = Duration::from_secs(60);

// These equal the gate's.
pub(crate) const PATH_DEPTH: usize = 64;
pub(crate) const PATH_BYTES: usize = 2048;
pub(crate) const RULE_FILE_BYTES: u64 = 1 << 20;
pub(crate) const CHANGED_FILES: usize = 10_000;
pub(crate) const SCANNED_NAMES: usize = 1_000_000;
