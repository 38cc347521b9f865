//! `read_file`, `list_dir`, `file_tree` and `grep`.

mod list;

use std::io::{self, Read};
use std::sync::atomic::AtomicBool;

use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks};
use policy::RepoPath;

use crate::answer::{clip, plural};
use crate::error::{Context, Result, fail};
use crate::files::{Root, Tree};
use crate::limits::{ANSWER_BYTES, FILE_BYTES, LARGE_FILE_BYTES, READ_LINES};
use crate::search::{row, search};
use crate::text::{self, LineRange};

const PATTERN_BYTES: usize = 4096;
/// For the compiled pattern, and again for its cache.
const PATTERN_MEMORY: usize = 10 << 20;

#[derive(Debug)]
pub(crate) enum Request {
    Read(LineRange),
    List,
    Tree,
    Grep(Box<RegexMatcher>),
}

impl Request {
    pub(crate) fn grep(pattern: &str) -> Result<Self> {
        if pattern.len() > PATTERN_BYTES {
            fail!("a pattern has at most {PATTERN_BYTES} bytes");
        }
        let mut builder = RegexMatcherBuilder::new();
        builder.multi_line(true).crlf(true).line_terminator(Some(b'\n'));
        builder.size_limit(PATTERN_MEMORY).dfa_size_limit(PATTERN_MEMORY);
        Ok(Self::Grep(builder.build(pattern).cannot("use the pattern")?.into()))
    }
}

pub(crate) fn answer(
    request: &Request,
    tree: &Tree,
    path: &RepoPath,
    cancel: &AtomicBool,
) -> Result<String> {
    match request {
        Request::Read(range) => read(&tree.root, path, *range),
        Request::List => list::folder(&tree.root, path),
        Request::Tree => list::tree(tree, path, cancel),
        Request::Grep(matcher) => grep(matcher, tree, path, cancel),
    }
}

/// A whole file's answer is exactly its plain text.
fn read(root: &Root, path: &RepoPath, range: LineRange) -> Result<String> {
    let bytes = root.read_existing(path, FILE_BYTES)?;
    if text::is_binary(&bytes) {
        fail!(
            "{path} is binary or UTF-16, not text that can be shown; it has {} bytes",
            bytes.len()
        );
    }
    let saved = String::from_utf8_lossy(&bytes);
    let plain = text::plain(&saved);
    let (skipped, total) = (range.start as usize - 1, plain.lines().count());
    if skipped > 0 && skipped >= total {
        fail!("{path} has only {}", plural(total, "line"));
    }
    let wanted = range.end.map_or(total, |end| total.min(end as usize));
    let (mut answer, mut last) = (String::new(), skipped);
    for line in plain.split_inclusive('\n').take(wanted).skip(skipped).take(READ_LINES) {
        if last > skipped && answer.len() + line.len() > ANSWER_BYTES {
            break;
        }
        answer += &clip(line, ANSWER_BYTES);
        last += 1;
    }
    let mut notes = Vec::new();
    if skipped > 0 || last < total {
        let next =
            if last < wanted { format!("; go on with start={}", last + 1) } else { String::new() };
        notes.push(format!("[lines {}-{last} of {total}{next}]\n", range.start));
    }
    if matches!(saved, std::borrow::Cow::Owned(_)) {
        notes.push(
            "[the file is not UTF-8: \u{fffd} stands for other bytes, and it cannot be edited]\n"
                .into(),
        );
    }
    if !notes.is_empty() && !answer.ends_with('\n') {
        answer.push('\n');
    }
    Ok(answer + &notes.concat())
}

fn grep(
    matcher: &RegexMatcher,
    tree: &Tree,
    path: &RepoPath,
    cancel: &AtomicBool,
) -> Result<String> {
    let mut searcher = SearcherBuilder::new().binary_detection(BinaryDetection::quit(0)).build();
    let rows = search(tree, path, cancel, |path, rows| {
        let (file, size) = tree.root.open_file(path.as_bytes(), LARGE_FILE_BYTES)?;
        let sink = sinks::Lossy(|number, line: &str| Ok(rows.push(&row(path, number, line))));
        searcher.search_reader(matcher, Cancellable(file.take(size), cancel), sink)
    })?;
    Ok(rows.finish("No matches."))
}

struct Cancellable<'a, R>(R, &'a AtomicBool);

impl<R: Read> Read for Cancellable<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        crate::error::check(self.1).map_err(io::Error::other)?;
        self.0.read(buffer)
    }
}
