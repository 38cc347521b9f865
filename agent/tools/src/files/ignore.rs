//! `.gitignore` rules, read and matched as the gate does.

use std::sync::Arc;

use bstr::ByteSlice;
use gix_ignore::glob::Pattern;
use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::wildmatch::Mode;

/// Each `**` multiplies the time that a match can take.
const MAX_DOUBLE_STARS: usize = 4;

/// The rule files of the folders from the top down, each with the length of its folder's path.
#[derive(Clone, Default)]
pub(super) struct Rules(Vec<(usize, Arc<[Pattern]>)>);

impl Rules {
    pub(super) fn push(&mut self, folder: &[u8], text: &[u8]) {
        let patterns = gix_ignore::parse(text, false).map(|(pattern, ..)| pattern);
        let cheap =
            patterns.filter(|pattern| pattern.text.find_iter("**").count() <= MAX_DOUBLE_STARS);
        let start = if folder.is_empty() || folder.ends_with(b"/") {
            folder.len()
        } else {
            folder.len() + 1
        };
        self.0.push((start, cheap.collect()));
    }

    pub(super) fn pop(&mut self) {
        self.0.pop();
    }

    /// Whether the last rule that matches a path in the innermost folder ignores it.
    pub(super) fn ignores(&self, path: &[u8], is_folder: bool) -> bool {
        let decide = |(start, patterns): &(usize, Arc<[Pattern]>)| {
            let rest = path[*start..].as_bstr();
            let name = rest.rfind_byte(b'/').map(|at| at + 1);
            let matches = |pattern: &&Pattern| {
                let (case, mode) = (Case::Sensitive, Mode::NO_MATCH_SLASH_LITERAL);
                pattern.matches_repo_relative_path(rest, name, Some(is_folder), case, mode)
            };
            patterns.iter().rev().find(matches).map(|pattern| !pattern.is_negative())
        };
        self.0.iter().rev().find_map(decide).unwrap_or(false)
    }
}
