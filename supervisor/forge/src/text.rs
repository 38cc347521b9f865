//! Bounded plain text from what strangers wrote.

use std::borrow::Cow;

use anstream::adapter::strip_str;

/// The longest answer of a read-only tool.
pub const MAX_TOOL_BYTES: usize = 64 << 10;

const CUT: &str = " [cut]";

/// At most `limit` bytes, marked if anything was dropped.
pub(crate) fn cut(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    let end = text.floor_char_boundary(limit.saturating_sub(CUT.len()));
    format!("{}{CUT}", &text[..end]).into()
}

/// A file's bytes without the byte order mark that some editors put first.
pub(crate) fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

pub(crate) fn one_line(text: &str) -> String {
    lines(text).collect::<Vec<_>>().join(" ").trim().to_owned()
}

/// A heading and, indented beneath it, a body, which therefore cannot pose as another heading.
pub(crate) fn entry(heading: &str, body: &str) -> String {
    let mut entry = one_line(heading);
    for line in lines(body.trim_end()) {
        entry.push_str("\n  ");
        entry.push_str(&line);
    }
    entry
}

/// Each line without its colour codes and control characters.
fn lines(text: &str) -> impl Iterator<Item = String> {
    let is_shown =
        |c: &char| *c == '\t' || !(c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'));
    text.lines().map(move |line| strip_str(line).flat_map(str::chars).filter(is_shown).collect())
}

/// The entries, a line apart, in `budget` bytes. The longest are cut, so that each still shows.
pub(crate) fn share(entries: &[String], budget: usize) -> String {
    let mut lengths: Vec<usize> = entries.iter().map(String::len).collect();
    lengths.sort_unstable();
    let (mut remaining, mut longest) = (budget.saturating_sub(entries.len()), 0);
    for (done, length) in lengths.into_iter().enumerate() {
        longest = length.min(remaining / (entries.len() - done));
        if longest < length {
            break;
        }
        remaining -= length;
    }
    entries.iter().map(|entry| cut(entry, longest) + "\n").collect()
}
