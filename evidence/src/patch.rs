//! The files of an attempt's patch, and what the patch lacks.

use std::collections::BTreeSet;

use policy::{RepoPath, Rule};

use crate::wording::count;
use crate::{MASK, Receipt};

const HEADER: &str = "diff --git ";
const NAMED: usize = 5;

/// One file's part of a patch.
pub struct PatchFile<'a> {
    /// As the receipt spells it.
    pub path: String,
    /// The lines after its header.
    pub text: &'a str,
}

/// Every line of a file's content starts with a sign or a space, so none can pass for a header.
pub fn patch_files(patch: &str) -> Vec<PatchFile<'_>> {
    let parts = patch.strip_prefix(HEADER).into_iter().flat_map(|it| it.split("\ndiff --git "));
    let file = |part| {
        let (names, text) = str::split_once(part, '\n').unwrap_or((part, ""));
        PatchFile { path: RepoPath::new(path_in(names)).to_string(), text }
    };
    parts.map(file).collect()
}

/// Sentences on how the patch differs from the change that the gate judged.
pub fn patch_gaps(receipt: &Receipt, files: &[PatchFile<'_>]) -> Vec<String> {
    let present: BTreeSet<_> = files.iter().map(|file| &file.path).collect();
    let unread = receipt.violations.iter().filter(|found| found.rule == Rule::Unpublishable);
    let changed = receipt.change.files.iter().map(|file| &file.path);
    let lacking =
        changed.chain(unread.flat_map(|found| &found.path)).filter(|it| !present.contains(it));
    let masked = files.iter().filter(|file| file.text.contains(MASK)).map(|file| &file.path);
    let sentence = |paths: BTreeSet<&String>, start: &str, end: &str| {
        let named: Vec<_> = paths.iter().take(NAMED).map(|path| path.as_str()).collect();
        let more = if paths.len() > NAMED { " and others" } else { "" };
        let files = count(paths.len() as u64, "file");
        (!paths.is_empty()).then(|| format!("{start} {files}{end}: {}{more}.", named.join(", ")))
    };
    let differs = ", so `git apply` may fail or write other text";
    [
        sentence(lacking.collect(), "The patch lacks", " of the change"),
        sentence(masked.collect(), "A credential is masked in", differs),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// `a/NAME b/NAME`, or both in git's quotes. No file is ever renamed, so the halves are alike.
fn path_in(names: &str) -> Vec<u8> {
    let half = names.get(..names.len() / 2).unwrap_or(names);
    let Some(quoted) = half.strip_prefix("\"a/").and_then(|rest| rest.strip_suffix('"')) else {
        return half.strip_prefix("a/").unwrap_or(names).into();
    };
    let (mut path, mut bytes) = (Vec::new(), quoted.bytes());
    while let Some(byte) = bytes.next() {
        let escaped = (byte == b'\\').then(|| bytes.next()).flatten();
        path.push(match escaped {
            None => byte,
            Some(first @ b'0'..=b'3') => {
                bytes.by_ref().take(2).fold(first & 7, |value, digit| value << 3 | digit & 7)
            }
            Some(letter) => (7..)
                .zip(b"abtnvfr")
                .find(|(_, it)| **it == letter)
                .map_or(letter, |(code, _)| code),
        });
    }
    path
}
