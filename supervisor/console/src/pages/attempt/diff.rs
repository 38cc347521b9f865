//! The change, file by file. Whatever is left out is said to be.

use evidence::{AttemptDir, Receipt, wording};
use maud::{Markup, html};

use super::{MAX_ROWS, more, save};
use crate::parts::*;

/// For one file, so that a lock file does not crowd out the rest, and for all together.
const MAX_FILE_LINES: usize = 1000;
const MAX_LINES: usize = 5000;
const MAX_LINE_BYTES: usize = 2000;

#[derive(Default)]
struct File<'a> {
    name: &'a str,
    /// Such as `new file mode 100755`.
    notes: Vec<&'a str>,
    rows: Vec<Row<'a>>,
    added: u64,
    removed: u64,
    left_out: u64,
}

struct Row<'a> {
    class: &'static str,
    old: Option<u64>,
    new: Option<u64>,
    text: &'a str,
}

pub(super) fn section(
    dir: &AttemptDir,
    receipt: &Receipt,
    patch: evidence::Result<Vec<u8>>,
) -> Markup {
    let patch = match &patch {
        Ok(patch) => String::from_utf8_lossy(patch),
        Err(error) => return panel("change", "Change", html! {}, error_banner(error)),
    };
    let (files, hidden) = (parse(&patch), &receipt.change.hidden);
    let body = html! {
        @for file in files.iter().take(MAX_ROWS) { (show(file)) }
        (more(files.len()))
        @if files.is_empty() {
            @match (receipt.change.judged, receipt.change.files_edited) {
                (false, _) => (empty("No change has been collected.")),
                (true, 0) => (empty("The attempt changed no file.")),
                (true, _) => (empty("No patch was kept. The receipt lists the files.")),
            }
        }
        @if !hidden.is_empty() {
            .more {
                "Left out, because a new ignore rule hides them:"
                p.chips { @for path in hidden.iter().take(MAX_ROWS) { code { (line(path)) } } }
            }
            (more(hidden.len()))
        }
    };
    let aside = html! { @if !patch.is_empty() { (save(dir, "change.patch", "Download")) } };
    panel("change", "Change", aside, body)
}

/// Every line of a file's content starts with a sign or a space, so none can pass for a header.
fn parse(patch: &str) -> Vec<File<'_>> {
    let (mut files, mut shown) = (Vec::<File<'_>>::new(), 0);
    let (mut numbers, mut binary) = (None, false);
    for text in patch.split_terminator('\n') {
        if let Some(names) = text.strip_prefix("diff --git ") {
            files.push(File { name: name(names), ..File::default() });
            (numbers, binary) = (None, false);
            continue;
        }
        let Some(file) = files.last_mut().filter(|_| !binary) else { continue };
        let take = |number: &mut u64| Some(std::mem::replace(number, number.saturating_add(1)));
        let (class, old, new) = match (text.as_bytes().first(), &mut numbers) {
            (Some(b'@'), _) => {
                numbers = Some(first_lines(text).unwrap_or_default());
                ("hunk", None, None)
            }
            (_, None) => {
                binary = text == "GIT binary patch";
                if !["index ", "--- ", "+++ "].iter().any(|start| text.starts_with(start)) {
                    file.notes.push(if binary { "binary" } else { text });
                }
                continue;
            }
            (Some(b'+'), Some((_, new))) => ("added", None, take(new)),
            (Some(b'-'), Some((old, _))) => ("removed", take(old), None),
            (Some(b' '), Some((old, new))) => ("same", take(old), take(new)),
            _ => ("hunk", None, None),
        };
        file.added += u64::from(class == "added");
        file.removed += u64::from(class == "removed");
        if file.rows.len() < MAX_FILE_LINES && shown < MAX_LINES {
            file.rows.push(Row { class, old, new, text });
            shown += 1;
        } else {
            file.left_out += 1;
        }
    }
    files
}

/// `a/NAME b/NAME`. A name that git had to quote is shown as git wrote it.
fn name(names: &str) -> &str {
    let halves = names.split_at_checked(names.len() / 2);
    let pair = halves.and_then(|(old, new)| old.strip_prefix("a/").zip(new.strip_prefix(" b/")));
    pair.filter(|(old, new)| old == new).map_or(names, |(name, _)| name)
}

/// `@@ -3,7 +3,8 @@` gives 3 and 3.
fn first_lines(header: &str) -> Option<(u64, u64)> {
    let mut ranges = header.split(' ').skip(1);
    let mut next = || ranges.next()?.get(1..)?.split(',').next()?.parse().ok();
    next().zip(next())
}

fn show(file: &File<'_>) -> Markup {
    html! {
        details.file open {
            summary {
                strong.mono { (line(file.name)) }
                @for note in &file.notes { span.tag { (line(note)) } }
                span.counts { span.good { "+" (file.added) } " " span.bad { "−" (file.removed) } }
            }
            table.diff { tbody { @for row in &file.rows {
                @let (shown, rest) = row.text.split_at(row.text.floor_char_boundary(MAX_LINE_BYTES));
                tr.(row.class) {
                    td { @if let Some(old) = row.old { (old) } }
                    td { @if let Some(new) = row.new { (new) } }
                    td {
                        (spelled_out(shown))
                        @if !rest.is_empty() { (tag(Tone::Warn, &wording::count(rest.len() as u64, "more byte"))) }
                    }
                }
            } } }
            @if file.left_out > 0 {
                p.more.warn { (wording::count(file.left_out, "more line")) " not shown. Download the patch to read them." }
            }
        }
    }
}
