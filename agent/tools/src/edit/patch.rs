//! Applying unified hunks to one text.
//!
//! Models miscount lines, so a hunk's numbers only choose among the places where its text fits.

use policy::RepoPath;

use crate::answer::clip;
use crate::error::{Result, fail};

/// Line comparisons for one patch. Repetitive text could otherwise take hours.
const COMPARISONS: usize = 100_000_000;

#[derive(Default)]
struct Hunk<'a> {
    /// The index of its first old line and the number of old lines, by its header.
    stated: Option<(usize, usize)>,
    old: Vec<&'a str>,
    new: Vec<&'a str>,
    /// Whether each side is marked as lacking a final line end.
    old_unended: bool,
    new_unended: bool,
}

/// `text` is `None` for a file that does not exist yet.
pub(super) fn apply(patch: &str, path: &RepoPath, text: Option<&str>) -> Result<String> {
    let hunks = parse(patch, path)?;
    if text.is_none() && hunks.iter().any(|hunk| !hunk.old.is_empty()) {
        fail!("it does not exist");
    }
    let text = text.unwrap_or_default();
    let lines: Vec<_> = text.split_terminator('\n').collect();
    let mut is_ended = text.is_empty() || text.ends_with('\n');
    let (mut result, mut done, mut shift, mut budget) = (Vec::new(), 0, 0, COMPARISONS);
    for (index, hunk) in hunks.iter().enumerate() {
        let stated = hunk.stated.map(|(start, _)| start);
        let expected = stated.and_then(|start| start.checked_add_signed(shift));
        let at = match hunk.locate(&lines, done, expected, &mut budget) {
            Ok(at) => at,
            Err(cause) => fail!("hunk {} {cause}; nothing was changed", index + 1),
        };
        shift = stated.map_or(shift, |start| at.wrapping_sub(start).cast_signed());
        result.extend(lines[done..at].iter().chain(&hunk.new).copied());
        done = at + hunk.old.len();
        if hunk.old_unended || hunk.new_unended {
            is_ended = !hunk.new_unended;
        }
    }
    result.extend(&lines[done..]);
    Ok(result.join("\n") + if is_ended && !result.is_empty() { "\n" } else { "" })
}

impl Hunk<'_> {
    /// The index at which the old lines are: the expected one, or else the only one from `from` on.
    fn locate(
        &self,
        lines: &[&str],
        from: usize,
        expected: Option<usize>,
        budget: &mut usize,
    ) -> Result<usize> {
        let at_end = self.old_unended || self.new_unended;
        let last = lines.len().checked_sub(self.old.len());
        let is_possible =
            |at: &usize| *at >= from && Some(*at) <= last && (!at_end || Some(*at) == last);
        let matching =
            |at: usize| lines[at..].iter().zip(&self.old).take_while(|(a, b)| a == b).count();
        if let Some(at) = expected.filter(is_possible).filter(|at| matching(*at) == self.old.len())
        {
            return Ok(at);
        }
        let (mut found, mut closest) = (None, (0, 0));
        for at in (from..=lines.len()).filter(|at| !at_end || is_possible(at)) {
            let count = matching(at);
            let Some(left) = budget.checked_sub(count + 1) else {
                fail!("takes too long to find; give its exact line number");
            };
            *budget = left;
            if count > closest.0 {
                closest = (count, at);
            }
            if count == self.old.len()
                && let Some(first) = found.replace(at)
            {
                let (first, second) = (first + 1, at + 1);
                fail!(
                    "fits at line {first} and at line {second}; give more context, or its exact line number"
                );
            }
        }
        if let Some(at) = found {
            return Ok(at);
        }
        let (count, at) = closest;
        let wanted = clip(self.old.get(count).unwrap_or(&""), 200);
        match lines.get(at + count) {
            _ if count == 0 => fail!("does not fit: no line after the earlier hunks is {wanted:?}"),
            Some(line) => fail!(
                "does not fit: line {} is {:?}, not {wanted:?}",
                at + count + 1,
                clip(line, 200)
            ),
            None => fail!("does not fit: the file ends before {wanted:?}"),
        }
    }
}

fn parse<'a>(patch: &'a str, path: &RepoPath) -> Result<Vec<Hunk<'a>>> {
    let lines: Vec<_> = patch.trim_end_matches('\n').split('\n').collect();
    let (mut hunks, mut files, mut previous) = (Vec::<Hunk<'_>>::new(), 0, ' ');
    for (index, line) in lines.iter().enumerate() {
        if line.starts_with("@@") {
            hunks.push(Hunk { stated: stated_range(line), ..Hunk::default() });
            continue;
        }
        let Some(hunk) = hunks.last_mut() else {
            if let Some(name) = line.strip_prefix("+++ ") {
                files += 1;
                check_name(name, path, files)?;
            }
            continue;
        };
        // Removing a line "-- a" and adding "++ b" looks the same, but within the stated length.
        let follows = |step: usize, start| {
            lines.get(index + step).is_some_and(|line| line.starts_with(start))
        };
        let is_header = line.starts_with("--- ") && follows(1, "+++ ") && follows(2, "@@");
        if line.starts_with("diff ")
            || is_header && hunk.stated.is_none_or(|(_, count)| hunk.old.len() >= count)
        {
            fail!("the patch has more than one file; apply each on its own");
        }
        // Editors strip the space from an empty line of context.
        let mut chars = line.chars();
        let mark = chars.next().unwrap_or(' ');
        match mark {
            ' ' | '-' | '+' => {
                hunk.old.extend((mark != '+').then_some(chars.as_str()));
                hunk.new.extend((mark != '-').then_some(chars.as_str()));
                previous = mark;
            }
            '\\' => {
                hunk.old_unended |= previous != '+';
                hunk.new_unended |= previous != '-';
            }
            _ => fail!("line {} of the patch must begin with a space, `-`, `+` or `@@`", index + 1),
        }
    }
    if hunks.iter().all(|hunk| hunk.old.is_empty() && hunk.new.is_empty()) {
        fail!("the patch has no hunk; begin each with a line such as `@@ -10,3 +10,4 @@`");
    }
    Ok(hunks)
}

/// Reads `@@ -START,COUNT`. A hunk without old lines names the line before it.
fn stated_range(header: &str) -> Option<(usize, usize)> {
    let range = header.strip_prefix("@@ -")?.split(' ').next()?;
    let (start, count) = range.split_once(',').unwrap_or((range, "1"));
    let (start, count): (usize, usize) = (start.parse().ok()?, count.parse().ok()?);
    Some((if count == 0 { start } else { start.saturating_sub(1) }, count))
}

/// The header's name is never used as a path. It only shows a patch that was meant for another file.
fn check_name(header: &str, path: &RepoPath, files: usize) -> Result<()> {
    let name = header.split('\t').next().unwrap_or_default().trim();
    let base = name.rsplit('/').next().unwrap_or_default();
    if files > 1 {
        fail!("the patch has more than one file; apply each on its own");
    } else if name == "/dev/null" {
        fail!("a patch cannot delete a file; use the shell");
    } else if !name.starts_with('"') && !path.as_bytes().ends_with(base.as_bytes()) {
        fail!("the patch is for {:?}", clip(name, 200));
    }
    Ok(())
}
