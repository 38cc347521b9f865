//! A file's text as the model sees it: without a byte order mark, and with plain line ends.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp};

use crate::error::{Result, fail};

const BOM: &str = "\u{feff}";
/// After this, a diff is finished coarsely.
pub(crate) const DIFF_TIME: Duration = Duration::from_secs(1);

/// Lines of a file, counted from 1.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LineRange {
    pub(crate) start: u64,
    pub(crate) end: Option<u64>,
}

impl LineRange {
    pub(crate) fn new(start: Option<u64>, end: Option<u64>) -> Result<Self> {
        let start = start.unwrap_or(1);
        if end.is_some_and(|end| end < start) {
            fail!("`end` comes before `start`");
        }
        Ok(Self { start, end })
    }
}

/// As git judges it.
pub(crate) fn is_binary(bytes: &[u8]) -> bool {
    bytes[..bytes.len().min(8000)].contains(&0)
}

pub(crate) fn plain_line_ends(text: &str) -> Cow<'_, str> {
    if text.contains("\r\n") { text.replace("\r\n", "\n").into() } else { text.into() }
}

pub(crate) fn without_bom(text: &str) -> &str {
    text.strip_prefix(BOM).unwrap_or(text)
}

pub(crate) fn plain(saved: &str) -> Cow<'_, str> {
    plain_line_ends(without_bom(saved))
}

/// Each with its line end.
pub(crate) fn lines(text: &str) -> Vec<&str> {
    text.split_inclusive('\n').collect()
}

/// Gives an edited plain text the byte order mark and the line ends of the file as it was saved.
///
/// Where the file mixes line ends, unchanged lines keep theirs and new ones get the commoner kind.
pub(crate) fn restore(saved: &str, edited: &str) -> String {
    let body = without_bom(saved);
    let mut text = String::from(&saved[..saved.len() - body.len()]);
    let (crlf, all) = (body.matches("\r\n").count(), body.matches('\n').count());
    let ending = if crlf * 2 > all { "\r\n" } else { "\n" };
    if crlf == 0 || crlf == all {
        return text + &edited.replace('\n', ending);
    }
    let plain = plain_line_ends(body);
    let (saved, old, new) = (lines(body), lines(&plain), lines(edited));
    let deadline = Some(Instant::now() + DIFF_TIME);
    for step in similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline) {
        match step {
            DiffOp::Equal { .. } => text.extend(saved[step.old_range()].iter().copied()),
            _ => text.extend(new[step.new_range()].iter().map(|line| line.replace('\n', ending))),
        }
    }
    text
}

/// New content as it is, with a byte order mark if the saved file has one.
pub(crate) fn with_bom_of(saved: &str, content: &str) -> String {
    if saved.starts_with(BOM) { format!("{BOM}{}", without_bom(content)) } else { content.into() }
}

/// The number of the line that a position is in.
pub(crate) fn line_at(text: &str, position: usize) -> usize {
    text[..position].matches('\n').count() + 1
}
