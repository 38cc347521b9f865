//! A change, as files and lines.

use std::fmt;

use policy::RepoPath;

use crate::answer::{Rows, plural};

/// The arguments of [`policy::Policy::check_totals`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub files: u64,
    pub lines: u64,
}

/// It displays as a bounded answer for the model.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ChangedSet {
    /// In path order.
    pub files: Vec<ChangedFile>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChangedFile {
    pub path: RepoPath,
    pub status: Status,
    /// Removed plus added.
    pub lines: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Added,
    Modified,
    Deleted,
}

impl ChangedSet {
    pub fn totals(&self) -> Totals {
        let lines = self.files.iter().map(|file| file.lines).sum();
        Totals { files: self.files.len() as u64, lines }
    }
}

impl fmt::Display for ChangedSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Totals { files, lines }, mut rows) = (self.totals(), Rows::default());
        rows.push(&format!("{} and {} changed", plural(files, "file"), plural(lines, "line")));
        for file in &self.files {
            let status = match file.status {
                Status::Added => "added",
                Status::Modified => "modified",
                Status::Deleted => "deleted",
            };
            rows.push(&format!("{status} {} ({})", file.path, plural(file.lines, "line")));
        }
        if rows.is_full() {
            rows.note(&format!("{} left out", plural(self.files.len() + 1 - rows.count(), "file")));
        }
        f.write_str(&rows.finish(""))
    }
}
