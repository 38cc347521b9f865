//! Path patterns, as in a `.gitignore` at the repository's root.

use gix_glob::wildmatch::Mode;

/// Each `**` multiplies the time that a match can take.
const MAX_DOUBLE_STARS: usize = 4;
/// The matcher gives up on a pattern with some dozens, and that would read as no match.
const MAX_STARS: usize = 16;

#[derive(Clone, Copy)]
pub(crate) struct Pattern<'a> {
    glob: &'a [u8],
    /// It is matched against the whole path, and not against each name.
    anchored: bool,
    only_folders: bool,
}

impl<'a> Pattern<'a> {
    pub(crate) fn new(text: &'a [u8]) -> Self {
        let (glob, only_folders) =
            text.strip_suffix(b"/").map_or((text, false), |rest| (rest, true));
        let anchored = glob.contains(&b'/');
        Self { glob: glob.strip_prefix(b"/").unwrap_or(glob), anchored, only_folders }
    }

    /// Whether it matches the path or a folder above it.
    pub(crate) fn covers(self, path: &[u8], is_folder: bool) -> bool {
        let folders = (0..path.len()).filter(|&at| path[at] == b'/').map(|at| &path[..at]);
        let mut paths = folders.chain((is_folder || !self.only_folders).then_some(path));
        paths.any(|path| self.matches(path))
    }

    /// Whether the path is that of a folder which the pattern names on its way, as `a` is for `a/*.x`.
    pub(crate) fn leads_through(self, path: &[u8]) -> bool {
        self.folders().any(|outer| !last_name(outer.glob).contains(&b'*') && outer.matches(path))
    }

    /// Whether a link here could bring in a match from a folder where the pattern does not hold, as
    /// `a/b` could for `a/*/x`. A pattern that starts with `**/` holds in every folder.
    pub(crate) fn could_follow(self, link: &[u8]) -> bool {
        self.folders().any(|outer| outer.glob != b"**" && outer.matches(link))
    }

    /// A pattern for each folder on the way.
    fn folders(self) -> impl Iterator<Item = Self> {
        let ends = (0..self.glob.len()).filter(move |&at| self.glob[at] == b'/');
        ends.map(move |at| Self { glob: &self.glob[..at], ..self })
    }

    fn matches(self, path: &[u8]) -> bool {
        let subject = if self.anchored { path } else { last_name(path) };
        gix_glob::wildmatch(self.glob.into(), subject.into(), Mode::NO_MATCH_SLASH_LITERAL)
    }
}

fn last_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// Refuses a pattern that could not be matched faithfully. The error completes a sentence about it.
pub(crate) fn check_cost(text: &str) -> Result<(), String> {
    if text.matches("**").count() > MAX_DOUBLE_STARS || text.matches('*').count() > MAX_STARS {
        return Err(format!(
            "has over {MAX_DOUBLE_STARS} \"**\" or {MAX_STARS} \"*\"; write a simpler pattern"
        ));
    }
    Ok(())
}

/// Checks a pattern for artifacts, and spells a leading `./` as `.gitignore` would.
pub fn artifact_pattern(written: &str) -> Result<String, String> {
    crate::section::check_entry(written)?;
    let text = written.strip_prefix("./").map_or(written.into(), |rest| format!("/{rest}"));
    let mistake = |why: &str| Err(format!("{written:?} {why}"));
    if text.len() > 1024 {
        mistake("is over 1,024 bytes long")
    } else if text.starts_with('#') {
        mistake("would be a comment; put a backslash before the #")
    } else if text.split('/').any(|name| name == ".." || name == ".") || text == "/" {
        mistake(
            "names no files inside the repository; write a pattern like \"coverage/\" or \"*.log\"",
        )
    } else {
        check_cost(&text).map_or_else(|why| mistake(&why), |()| Ok(text.clone()))
    }
}
