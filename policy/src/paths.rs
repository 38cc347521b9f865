//! The entries of `edits_within` and `protected_paths`, and what each matches.

use std::borrow::Cow;
use std::fmt;

use crate::RepoPath;
use crate::pattern::{Pattern, check_cost};

/// A path in a policy, without a leading `./`. The empty one is the whole repository, and one
/// that holds `*` is a pattern.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct PathEntry {
    text: String,
    folded: Vec<u8>,
}

impl PathEntry {
    pub(crate) fn parse(written: &str) -> Result<Self, String> {
        if written.contains('*') {
            // Without its slash, `./*.go` would match in every folder.
            let text = written.strip_prefix('.').filter(|rest| rest.starts_with('/'));
            let text = text.unwrap_or(written);
            let checked = pattern_mistake(text).map_or_else(|| check_cost(text), Err);
            return checked.map(|()| Self::new(text)).map_err(|why| format!("{written:?} {why}"));
        }
        let text = if written == "." { "" } else { written.strip_prefix("./").unwrap_or(written) };
        match mistake(text) {
            Some(advice) => Err(format!("{written:?} {advice}")),
            None => Ok(Self::new(text)),
        }
    }

    pub(crate) fn new(text: &str) -> Self {
        Self { text: text.to_owned(), folded: fold_case(text.as_bytes()).into_owned() }
    }

    pub(crate) fn is_everything(&self) -> bool {
        self.text.is_empty()
    }

    pub(crate) fn is_pattern(&self) -> bool {
        self.text.contains('*')
    }

    /// Of two `edits_within` lists without patterns, the one that allows just what both lists allow.
    pub(crate) fn common(first: &[Self], second: &[Self]) -> Vec<Self> {
        let is_under = |entry: &Self, list: &[Self]| {
            let path = RepoPath::new(entry.text.as_str());
            list.iter().any(|outer| outer.contains(&path))
        };
        let mut common: Vec<Self> =
            first.iter().filter(|entry| is_under(entry, second)).cloned().collect();
        for entry in second {
            if is_under(entry, first) && !is_under(entry, &common) {
                common.push(entry.clone());
            }
        }
        common
    }

    /// As an `edits_within` entry: whole components, in the same letter case.
    pub(crate) fn contains(&self, path: &RepoPath) -> bool {
        if self.is_pattern() {
            return Pattern::new(self.text.as_bytes()).covers(path.as_bytes(), false);
        }
        path.as_bytes().strip_prefix(self.text.as_bytes()).is_some_and(|rest| {
            self.is_everything() || self.text.ends_with('/') || ends_component(rest)
        })
    }

    /// As a `protected_paths` entry: a plain prefix, or a file or link that would stand where one
    /// of the entry's folders belongs.
    pub(crate) fn protects(&self, path: &Folded<'_>) -> bool {
        if self.is_pattern() {
            // A link can stand for a folder.
            let pattern = Pattern::new(&self.folded);
            return pattern.covers(&path.0, true) || pattern.leads_through(&path.0);
        }
        path.0.starts_with(&self.folded)
            || self.folded.strip_prefix(&*path.0).is_some_and(|rest| rest.starts_with(b"/"))
    }

    /// As a `protected_paths` entry that leaves this path open to a file, but not to a link.
    pub(crate) fn forbids_link(&self, path: &Folded<'_>) -> bool {
        self.is_pattern()
            && Pattern::new(&self.folded).could_follow(&path.0)
            && !self.protects(path)
    }
}

impl fmt::Display for PathEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_everything() { "." } else { &self.text })
    }
}

/// A path without letter case, since the change may be checked out where case is ignored.
pub(crate) struct Folded<'a>(Cow<'a, [u8]>);

impl<'a> Folded<'a> {
    pub(crate) fn new(path: &'a RepoPath) -> Self {
        Self(fold_case(path.as_bytes()))
    }
}

fn fold_case(bytes: &[u8]) -> Cow<'_, [u8]> {
    if !bytes.is_ascii() {
        // Going through both cases also joins the long s, the sharp s and the Kelvin sign to
        // their ASCII letters.
        let text = String::from_utf8_lossy(bytes);
        let upper = text.chars().flat_map(char::to_lowercase).flat_map(char::to_uppercase);
        upper.flat_map(char::to_lowercase).collect::<String>().into_bytes().into()
    } else if bytes.iter().any(u8::is_ascii_uppercase) {
        bytes.to_ascii_lowercase().into()
    } else {
        bytes.into()
    }
}

fn ends_component(rest: &[u8]) -> bool {
    matches!(rest.first(), None | Some(b'/'))
}

/// Whether every component is a name, so that a prefix says where the path leads.
pub(crate) fn is_plain(path: &[u8]) -> bool {
    path.split(|&byte| byte == b'/').all(|name| !matches!(name, b"" | b"." | b".."))
}

fn pattern_mistake(text: &str) -> Option<String> {
    let is_open = |name: &str| name.rfind('[').is_some_and(|at| !name[at..].contains(']'));
    if text.starts_with('!') {
        Some("starts with \"!\", and no entry can undo another; use the other list".into())
    } else if text.split('/').any(is_open) {
        Some("has a \"[\" that is never closed; write \"[[]\" for that character".into())
    } else if text.contains('{') && text.contains(',') {
        Some("has braces, which a pattern does not expand; list each choice".into())
    } else {
        mistake(text.strip_prefix('/').unwrap_or(text))
    }
}

fn mistake(text: &str) -> Option<String> {
    if text.contains('\\') {
        Some(format!("has a backslash; write {:?}", tidy(&text.replace('\\', "/"))))
    } else if text.split('/').any(|name| name == "..") {
        Some("has \"..\"; write the path from the repository's root".into())
    } else if text.starts_with('/') {
        Some(format!("starts with \"/\"; write it from the repository's root: {:?}", tidy(text)))
    } else if !text.is_empty() && !is_plain(text.strip_suffix('/').unwrap_or(text).as_bytes()) {
        Some(format!("has an empty or \".\" component; write {:?}", tidy(text)))
    } else {
        None
    }
}

fn tidy(text: &str) -> String {
    let names = text.split_inclusive('/').filter(|name| !matches!(*name, "/" | "./" | "."));
    let tidied: String = names.collect();
    if tidied.is_empty() { ".".into() } else { tidied }
}
