//! Applying unified hunks to one text.
//!
//! Models miscount lines, so a hunk's header only chooses among the places where its text fits.

use policy::RepoPath;

use super::hunks::{self, Hunk};
use crate::answer::clip;
use crate::error::{Result, fail};

/// Line comparisons for one patch. Repetitive text could otherwise take hours.
const COMPARISONS: usize = 100_000_000;

/// `text` is `None` for a file that does not exist yet.
pub(super) fn apply(patch: &str, path: &RepoPath, text: Option<&str>) -> Result<String> {
    let hunks = hunks::parse(patch, path, text.is_some_and(|text| !text.is_empty()))?;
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
        // The next hunk may begin within this one's last lines of context.
        let new = &hunk.new[..hunk.new.len() - hunk.last_context];
        result.extend(lines[done..at].iter().chain(new).copied());
        done = at + hunk.old.len() - hunk.last_context;
        if hunk.old_unended || hunk.new_unended {
            is_ended = !hunk.new_unended;
        }
    }
    result.extend(&lines[done..]);
    Ok(result.join("\n") + if is_ended && !result.is_empty() { "\n" } else { "" })
}

#[doc(hidden)]
pub fn patch_for_fuzzing(patch: &str, text: Option<&str>) -> Option<String> {
    apply(patch, &RepoPath::new("file"), text).ok()
}

impl Hunk<'_> {
    /// The index at which the old lines are: the expected one, the first under the heading, or
    /// else the only one from `from` on.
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
        let mut spend = |count| match budget.checked_sub(count) {
            Some(left) => {
                *budget = left;
                Ok(())
            }
            None => fail!("takes too long to find; give its exact line number"),
        };
        spend(self.headings.len().saturating_mul(lines.len()))?;
        let heading = self.heading(lines, from).filter(|_| !self.old.is_empty());
        let (mut found, mut closest) = (Vec::new(), (0, 0));
        for at in (from..=lines.len()).filter(|at| !at_end || is_possible(at)) {
            let count = matching(at);
            spend(count + 1)?;
            if count > closest.0 {
                closest = (count, at);
            }
            if count == self.old.len() {
                if heading.is_some_and(|heading| at >= heading) {
                    return Ok(at);
                }
                found.push(at);
            }
        }
        match found[..] {
            [] => {}
            [at] => return Ok(at),
            [first, second, ..] => fail!(
                "fits at line {} and at line {}; give more context, or its exact line number",
                first + 1,
                second + 1
            ),
        }
        let (count, at) = closest;
        let wanted = clip(self.old.get(count).unwrap_or(&""), 200);
        match lines.get(at + count) {
            _ if count == 0 && from == 0 => fail!("does not fit: no line is {wanted:?}"),
            _ if count == 0 => fail!("does not fit: no line after the earlier hunks is {wanted:?}"),
            Some(line) => fail!(
                "does not fit: line {} is {:?}, not {wanted:?}",
                at + count + 1,
                clip(line, 200)
            ),
            None => fail!("does not fit: the file ends before {wanted:?}"),
        }
    }

    /// The line of the innermost heading, if the outermost occurs just once.
    fn heading(&self, lines: &[&str], from: usize) -> Option<usize> {
        let find = |start: usize, heading: &str| {
            (start..lines.len()).find(|at| lines[*at].trim_start().starts_with(heading))
        };
        let (outermost, inner) = self.headings.split_first()?;
        let first = find(0, outermost).filter(|at| find(at + 1, outermost).is_none())?;
        inner.iter().try_fold(first, |at, heading| find(at + 1, heading)).filter(|at| *at >= from)
    }
}
