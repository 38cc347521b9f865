//! The change, file by file. Whatever is left out is said to be.

use std::collections::BTreeMap;

use evidence::{AttemptDir, PatchFile, Receipt, patch_files, patch_gaps, wording};
use maud::{Markup, html};

use super::{LogSummary, MAX_ROWS, more, save};
use crate::params::{attempt_url, link};
use crate::parts::*;

/// For one file, so that a lock file does not crowd out the rest, and for all together.
const MAX_FILE_LINES: usize = 1000;
const MAX_LINES: usize = 5000;
/// For the one file that a link asks for.
const MAX_CHOSEN_LINES: usize = 20_000;
const MAX_LINE_BYTES: usize = 2000;
const MAX_LISTED: usize = 1000;

/// The files of a patch: the one that was asked for, then those in violation with the gravest
/// first, and then the rest.
pub(super) struct Diff<'a> {
    attempt: &'a str,
    files: Vec<File<'a>>,
    gaps: Vec<String>,
}

#[derive(Default)]
struct File<'a> {
    path: String,
    /// The gravest rule that it breaks.
    rule: Option<policy::Rule>,
    /// Such as `new file mode 100755`.
    notes: Vec<&'a str>,
    rows: Vec<Row<'a>>,
    added: u64,
    removed: u64,
    left_out: u64,
    is_shown: bool,
}

struct Row<'a> {
    class: &'static str,
    old: Option<u64>,
    new: Option<u64>,
    text: &'a str,
}

impl<'a> Diff<'a> {
    pub(super) fn new(patch: &'a str, receipt: &'a Receipt, chosen: Option<&str>) -> Self {
        let mut parts = patch_files(patch);
        let (gaps, mut broken) = (patch_gaps(receipt, &parts), BTreeMap::new());
        for (rank, found) in
            policy::gravest_first(&receipt.violations).concat().into_iter().enumerate()
        {
            found.path.iter().for_each(|path| _ = broken.entry(path).or_insert((rank, found.rule)));
        }
        let is_chosen = |part: &PatchFile<'_>| Some(&*part.path) == chosen;
        parts.sort_by_key(|part| {
            (!is_chosen(part), broken.get(&part.path).map_or(usize::MAX, |it| it.0))
        });
        let (mut files, mut room) = (Vec::new(), MAX_LINES);
        for part in parts {
            let (rule, is_shown) =
                (broken.get(&part.path).map(|it| it.1), room > 0 && files.len() < MAX_ROWS);
            let limit = if is_chosen(&part) { MAX_CHOSEN_LINES } else { MAX_FILE_LINES.min(room) };
            let file = parse(part.text, if is_shown { limit } else { 0 });
            room = room.saturating_sub(file.rows.len());
            files.push(File { path: part.path, rule, is_shown, ..file });
        }
        Self { attempt: &receipt.attempt, files, gaps }
    }

    /// Where a file's diff is shown, if the patch has it.
    pub(super) fn link(&self, path: &str) -> Option<String> {
        self.files.iter().position(|file| file.path == path).map(|place| self.link_at(place))
    }

    fn link_at(&self, place: usize) -> String {
        let file = &self.files[place];
        if file.is_shown { format!("#file-{place}") } else { self.link_to_whole(file) }
    }

    fn link_to_whole(&self, file: &File<'_>) -> String {
        link(&attempt_url(self.attempt), &[("file", &file.path)]) + "#file-0"
    }

    pub(super) fn section(&self, dir: &AttemptDir, summary: &LogSummary) -> Markup {
        let (files, change) = (&self.files, &summary.receipt.change);
        let unshown = files.iter().filter(|file| !file.is_shown).count() as u64;
        let body = html! {
            @for gap in &self.gaps { (banner(Tone::Warn, line(gap))) }
            @if files.len() > 1 {
                .scroll.tall.files tabindex="0" { table.stacks { tbody { @for (place, file) in files.iter().enumerate().take(MAX_LISTED) {
                    tr.denied[file.rule.is_some()] {
                        td.mono.wrap { a href=(self.link_at(place)) { (line(&file.path)) } }
                        td { @if let Some(rule) = file.rule { (tag(Tone::Bad, &rule.to_string())) } }
                        td.num { (counts(file)) }
                    }
                } } } }
                @if files.len() > MAX_LISTED { p.more { "and " (files.len() - MAX_LISTED) " more, which the receipt lists" } }
            }
            @for (place, file) in files.iter().enumerate().filter(|(_, file)| file.is_shown) { (self.show(place, file)) }
            @if unshown > 0 { p.more.warn { "The diff of " (wording::count(unshown, "more file")) " opens from the list above." } }
            @if files.is_empty() {
                @match (summary.fault.is_some(), change.judged, change.files_edited) {
                    (true, ..) => (empty("The change is unknown.")),
                    (_, false, _) => (empty("No change has been collected.")),
                    (_, true, 0) => (empty("The attempt changed no file.")),
                    (_, true, _) => (empty("No patch was kept. The receipt lists the files.")),
                }
            }
            @if !change.hidden.is_empty() {
                .more {
                    "Left out, because a new ignore rule hides them:"
                    p.chips { @for path in change.hidden.iter().take(MAX_ROWS) { code { (line(path)) } } }
                }
                (more(change.hidden.len()))
            }
        };
        let aside = html! { @if !files.is_empty() { (save(dir, "change.patch", "Download")) } };
        panel("change", "Change", aside, body)
    }

    fn show(&self, place: usize, file: &File<'_>) -> Markup {
        html! {
            details.file id={ "file-" (place) } open {
                summary {
                    strong.mono { (line(&file.path)) }
                    @if let Some(rule) = file.rule { (tag(Tone::Bad, &rule.to_string())) }
                    @for note in &file.notes { span.tag { (line(note)) } }
                    (counts(file))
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
                    p.more.warn {
                        (wording::count(file.left_out, "more line")) " not shown. "
                        @if file.rows.len() < MAX_CHOSEN_LINES { a href=(self.link_to_whole(file)) { "Show more of this file" } }
                        @else { "Download the patch to read them." }
                    }
                }
            }
        }
    }
}

fn counts(file: &File<'_>) -> Markup {
    html! { span.counts { span.good { "+" (file.added) } " " span.bad { "−" (file.removed) } } }
}

/// Keeps up to `limit` rows.
fn parse(lines: &str, limit: usize) -> File<'_> {
    let (mut file, mut numbers, mut binary) = (File::default(), None, false);
    for text in lines.split_terminator('\n') {
        if binary {
            break;
        }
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
        if file.rows.len() < limit {
            file.rows.push(Row { class, old, new, text });
        } else {
            file.left_out += 1;
        }
    }
    file
}

/// `@@ -3,7 +3,8 @@` gives 3 and 3.
fn first_lines(header: &str) -> Option<(u64, u64)> {
    let mut ranges = header.split(' ').skip(1);
    let mut next = || ranges.next()?.get(1..)?.split(',').next()?.parse().ok();
    next().zip(next())
}
