//! What a call answers, within the limit on its size.

use std::borrow::Cow;

use policy::RepoPath;

use crate::error::Error;
use crate::limits;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// For the model. It holds no commit id, so that a recorded run can be repeated.
    pub content: String,
    pub is_error: bool,
    /// The file that an edit wrote.
    pub edited: Option<RepoPath>,
    /// The id of the edit's commit.
    pub commit: Option<String>,
    /// For the person: why the edit was not committed, or cannot be undone later.
    pub notice: Option<String>,
}

impl Outcome {
    pub(crate) fn text(content: String) -> Self {
        Self { content, ..Self::default() }
    }
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        let content = clip(&error.to_string(), limits::ANSWER_BYTES).into_owned();
        Self { content, is_error: true, ..Self::default() }
    }
}

/// An answer that is built line by line. Notes in brackets follow the lines.
#[derive(Default)]
pub(crate) struct Rows {
    text: String,
    count: usize,
    full: bool,
    notes: String,
}

impl Rows {
    /// Adds a line if it fits, and says whether it did. After one that did not, none does.
    pub(crate) fn push(&mut self, row: &str) -> bool {
        self.full |=
            self.count == limits::ROWS || self.text.len() + row.len() >= limits::ANSWER_BYTES;
        if !self.full {
            self.text.extend([row, "\n"]);
            self.count += 1;
        }
        !self.full
    }

    pub(crate) fn is_full(&self) -> bool {
        self.full
    }

    pub(crate) fn count(&self) -> usize {
        self.count
    }

    pub(crate) fn note(&mut self, note: &str) {
        self.notes.extend(["[", note, "]\n"]);
    }

    pub(crate) fn finish(self, if_empty: &str) -> String {
        let text = if self.count == 0 { format!("{if_empty}\n") } else { self.text };
        text + &self.notes
    }
}

/// The start of a text, and how much follows it.
pub(crate) fn clip(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text.into();
    }
    let end = text.floor_char_boundary(bytes);
    format!("{} [{} more bytes left out]", &text[..end], text.len() - end).into()
}

/// "1 file", "2 files".
pub(crate) fn plural(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
