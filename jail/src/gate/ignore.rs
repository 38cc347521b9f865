//! Git's ignore rules, for a walk that enters and leaves folders.

use bstr::ByteSlice;
use gix_ignore::glob::Pattern;
use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::wildmatch::Mode;

/// Each `**` multiplies the time that a match can take, and a match cannot be interrupted.
const MAX_DOUBLE_STARS: usize = 4;

/// The patterns of one file, and where in a path the part that they see begins.
struct RuleFile {
    start: usize,
    patterns: Vec<Pattern>,
}

/// One rule file for each folder from the root down.
#[derive(Default)]
pub(super) struct Rules(Vec<RuleFile>);

impl Rules {
    /// As a `.gitignore` at the root with these lines.
    pub(super) fn of(lines: &[String]) -> Self {
        let mut rules = Self::default();
        rules.push(b"", lines.join("\n").as_bytes());
        rules
    }

    /// Adds a folder's rules, less any too costly to match. Says whether it added all.
    pub(super) fn push(&mut self, folder: &[u8], text: &[u8]) -> bool {
        let cheap = |pattern: &Pattern| pattern.text.find_iter("**").count() <= MAX_DOUBLE_STARS;
        let (patterns, costly): (Vec<_>, Vec<_>) =
            gix_ignore::parse(text, false).map(|(pattern, ..)| pattern).partition(cheap);
        self.0.push(RuleFile {
            start: if folder.is_empty() { 0 } else { folder.len() + 1 },
            patterns,
        });
        costly.is_empty()
    }

    pub(super) fn pop(&mut self) {
        self.0.pop();
    }

    /// Whether the last rule that matches a path in the innermost folder ignores it.
    ///
    /// `on_time` is asked before each rule; once it says no, the answer is meaningless.
    pub(super) fn ignores(&self, path: &[u8], is_dir: bool, on_time: &dyn Fn() -> bool) -> bool {
        let decide = |file: &RuleFile| {
            let rest = path[file.start..].as_bstr();
            let name_start = rest.rfind_byte(b'/').map(|at| at + 1);
            let matches = |pattern: &&Pattern| {
                !on_time()
                    || pattern.matches_repo_relative_path(
                        rest,
                        name_start,
                        Some(is_dir),
                        Case::Sensitive,
                        Mode::NO_MATCH_SLASH_LITERAL,
                    )
            };
            file.patterns.iter().rev().find(matches).map(|pattern| !pattern.is_negative())
        };
        self.0.iter().rev().find_map(decide).unwrap_or(false)
    }
}
