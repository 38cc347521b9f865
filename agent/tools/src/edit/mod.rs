//! The four edit tools. Each works out a file's new text, which is written later.

mod hunks;
mod patch;

use std::sync::atomic::AtomicBool;

use policy::RepoPath;
use similar::TextDiff;

pub use self::patch::patch_for_fuzzing;
use crate::answer::{clip, plural};
use crate::error::{Context, Error, Result, fail};
use crate::files::Root;
use crate::limits::{DIFF_BYTES, FILE_BYTES};
use crate::{symbols, text};

/// How many places an ambiguous text's error names.
const PLACES: usize = 10;

pub(crate) enum Change<'a> {
    Replace { old: &'a str, new: &'a str },
    Symbol { name: &'a str, source: &'a str },
    Patch(&'a str),
    Whole(&'a str),
}

#[derive(Debug)]
pub(crate) struct Edit {
    pub(crate) path: RepoPath,
    /// As saved. `None` for a new file.
    pub(crate) before: Option<String>,
    pub(crate) after: String,
    pub(crate) diff: String,
}

impl Edit {
    pub(crate) fn prepare(
        root: &Root,
        path: &RepoPath,
        change: Change<'_>,
        cancel: &AtomicBool,
    ) -> Result<Self> {
        root.check_editable(path)?;
        let before = match root.read(path, FILE_BYTES)?.map(String::from_utf8).transpose() {
            Ok(text) if !text.as_ref().is_some_and(|text| text::is_binary(text.as_bytes())) => text,
            _ => fail!(
                "cannot edit {path}: it is not UTF-8 text; use a program that knows its format"
            ),
        };
        root.check_writable(path)?;
        let after = change.apply(path, before.as_deref(), cancel).or_else(|error| match error {
            Error::Cancelled => Err(error),
            Error::Failed(cause) => Err(cause).cannot(format_args!("edit {path}")),
        })?;
        if after.len() as u64 > FILE_BYTES {
            fail!("cannot edit {path}: it would be over {} MiB", FILE_BYTES >> 20);
        }
        let diff = unified_diff(path, before.as_deref(), &after);
        Ok(Self { path: path.clone(), before, after, diff })
    }

    pub(crate) fn changes_nothing(&self) -> bool {
        self.before.as_ref() == Some(&self.after)
    }

    /// Answers how many folders it made.
    pub(crate) fn write(&self, root: &Root) -> Result<usize> {
        root.check_editable(&self.path)?;
        root.check_writable(&self.path)?;
        root.replace(&self.path, self.before.as_ref().map(String::as_bytes), self.after.as_bytes())
    }

    pub(crate) fn summary(&self) -> String {
        let Some(before) = &self.before else {
            return format!(
                "Created {} with {}.",
                self.path,
                plural(self.after.lines().count(), "line")
            );
        };
        let pairs = before.split_inclusive('\n').zip(self.after.split_inclusive('\n'));
        format!(
            "Edited {} at line {}.",
            self.path,
            pairs.take_while(|(old, new)| old == new).count() + 1
        )
    }
}

impl Change<'_> {
    fn apply(self, path: &RepoPath, saved: Option<&str>, cancel: &AtomicBool) -> Result<String> {
        let plain = &text::plain(saved.unwrap_or_default());
        let edited = match (self, saved) {
            (Self::Whole(content), None) => return Ok(content.into()),
            (Self::Whole(content), Some(saved)) if content.contains("\r\n") => {
                return Ok(text::with_bom_of(saved, content));
            }
            (Self::Whole(content), Some(saved)) => {
                return Ok(text::restore(
                    &text::with_bom_of(content, saved),
                    text::without_bom(content),
                ));
            }
            (Self::Patch(patch), _) => {
                patch::apply(&text::plain(patch), path, saved.map(|_| &**plain))?
            }
            (_, None) => fail!("it does not exist; write_file makes a new file"),
            (Self::Replace { old, new }, _) => {
                replace(plain, &text::plain_line_ends(old), &text::plain_line_ends(new))?
            }
            (Self::Symbol { name, source }, _) => {
                symbols::replace(path, plain, name, &text::plain(source), cancel)?
            }
        };
        Ok(text::restore(saved.unwrap_or_default(), &edited))
    }
}

fn replace(text: &str, old: &str, new: &str) -> Result<String> {
    let Some(first) = old.chars().next() else {
        fail!("`old_string` is empty; write_file replaces a whole file");
    };
    // A last line that lacks its line end is matched as if it had one.
    if old.ends_with('\n') && !text.ends_with('\n') {
        let edited = replace(&format!("{text}\n"), old, new)?;
        return Ok(edited.strip_suffix('\n').unwrap_or(&edited).into());
    }
    // Occurrences may overlap, as "aa" does twice in "aaa".
    let next = |from: usize| text[from..].find(old).map(|at| from + at);
    let places: Vec<_> =
        std::iter::successors(next(0), |at| next(at + first.len_utf8())).take(PLACES + 1).collect();
    match places[..] {
        [at] => Ok([&text[..at], new, &text[at + old.len()..]].concat()),
        [] => match line_apart_from_spacing(text, old) {
            Some(line) => fail!(
                "`old_string` does not occur; the text at line {line} differs from it only in spacing"
            ),
            None => fail!("`old_string` does not occur; read the file and copy its text exactly"),
        },
        _ => {
            let lines = places.iter().take(PLACES).map(|at| text::line_at(text, *at).to_string());
            let (lines, more) = (lines.collect::<Vec<_>>().join(", "), places.len() > PLACES);
            let more = if more { " and more" } else { "" };
            fail!(
                "`old_string` occurs more than once, at lines {lines}{more}; include more of its surroundings"
            )
        }
    }
}

/// Where the text would occur if spaces and tabs did not count.
fn line_apart_from_spacing(text: &str, old: &str) -> Option<usize> {
    let (text, old) = (text.replace([' ', '\t'], ""), old.replace([' ', '\t'], ""));
    text.find(&old).filter(|_| !old.trim().is_empty()).map(|at| text::line_at(&text, at))
}

fn unified_diff(path: &RepoPath, before: Option<&str>, after: &str) -> String {
    let (old, new) = (text::lines(before.unwrap_or_default()), text::lines(after));
    let diff = TextDiff::configure()
        .timeout(text::DIFF_TIME)
        .newline_terminated(true)
        .diff_slices(&old, &new);
    let from = if before.is_some() { format!("a/{path}") } else { "/dev/null".into() };
    clip(&format!("--- {from}\n+++ b/{path}\n{}", diff.unified_diff()), DIFF_BYTES).into_owned()
}
