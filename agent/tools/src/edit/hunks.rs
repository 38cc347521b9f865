//! Reading a patch for one file as models write it: a unified diff, which may be in a code fence,
//! or OpenAI's form between `*** Begin Patch` and `*** End Patch`.

use policy::RepoPath;

use crate::answer::clip;
use crate::error::{Result, fail};

const MANY_FILES: &str = "the patch has more than one file; apply each on its own";
const NO_DELETION: &str = "a patch cannot delete or rename a file; use the shell";

#[derive(Default)]
pub(super) struct Hunk<'a> {
    /// The index of its first old line and the number of old lines, by its header.
    pub(super) stated: Option<(usize, usize)>,
    /// What headers without numbers say, such as `class Shop:`, outermost first.
    pub(super) headings: Vec<&'a str>,
    pub(super) old: Vec<&'a str>,
    pub(super) new: Vec<&'a str>,
    /// How many lines of context it ends with.
    pub(super) last_context: usize,
    /// Whether each side is marked as lacking a final line end.
    pub(super) old_unended: bool,
    pub(super) new_unended: bool,
}

impl Hunk<'_> {
    fn is_empty(&self) -> bool {
        self.old.is_empty() && self.new.is_empty()
    }
}

/// `has_text` is whether the file has any, so that a patch may not create it.
pub(super) fn parse<'a>(patch: &'a str, path: &RepoPath, has_text: bool) -> Result<Vec<Hunk<'a>>> {
    let mut lines: Vec<_> = patch.split('\n').collect();
    let is_closing = |line: &mut &str| matches!(*line, "" | "```" | "*** End Patch");
    while lines.pop_if(is_closing).is_some() {}
    let (mut hunks, mut files, mut previous, mut blanks) = (Vec::<Hunk<'_>>::new(), 0, ' ', 0);
    for (index, &line) in lines.iter().enumerate() {
        let after = |start| line.strip_prefix(start);
        let creates = line.starts_with("*** Add File:")
            || hunks.is_empty() && line.starts_with("--- /dev/null");
        if creates && has_text && files == 0 {
            fail!("the patch creates it, but it exists; write_file replaces a whole file");
        } else if after("*** Delete File:").or(after("*** Move to:")).is_some() {
            fail!("{NO_DELETION}");
        } else if let Some(name) = after("*** Update File:").or(after("*** Add File:")) {
            check_name(name, path, &mut files)?;
            // In this form, the first hunk needs no header.
            hunks.push(Hunk::default());
            continue;
        } else if let Some(header) = after("@@") {
            let mut headings =
                hunks.pop_if(|hunk| hunk.is_empty()).map(|hunk| hunk.headings).unwrap_or_default();
            let (stated, heading) = (stated_range(header), header.trim_matches([' ', '@']));
            headings.extend((stated.is_none() && !heading.is_empty()).then_some(heading));
            hunks.push(Hunk { stated, headings, ..Hunk::default() });
            blanks = 0;
            continue;
        }
        let Some(hunk) = hunks.last_mut() else {
            if let Some(name) = after("+++ ") {
                check_name(name, path, &mut files)?;
            }
            continue;
        };
        // Removing a line "-- a" and adding "++ b" looks the same, but within the stated length.
        let follows = |step: usize, start| {
            lines.get(index + step).is_some_and(|line| line.starts_with(start))
        };
        let is_header = line.starts_with("--- ") && follows(1, "+++ ") && follows(2, "@@");
        if line.starts_with("diff ")
            || is_header && hunk.stated.is_none_or(|(_, count)| hunk.old.len() + blanks >= count)
        {
            fail!("{MANY_FILES}");
        }
        let mut chars = line.chars();
        match chars.next() {
            // An empty line is context that lost its space, unless it only sets hunks apart.
            None => blanks += 1,
            Some(mark @ (' ' | '-' | '+')) => {
                let blanks = std::iter::repeat_n("", std::mem::take(&mut blanks));
                hunk.last_context = match mark {
                    ' ' => hunk.last_context + blanks.len() + 1,
                    _ => 0,
                };
                hunk.old.extend(blanks.clone().chain((mark != '+').then_some(chars.as_str())));
                hunk.new.extend(blanks.chain((mark != '-').then_some(chars.as_str())));
                previous = mark;
            }
            Some('\\') => {
                hunk.old_unended |= previous != '+';
                hunk.new_unended |= previous != '-';
            }
            _ if line == "*** End of File" => {}
            _ => fail!("line {} of the patch must begin with a space, `-`, `+` or `@@`", index + 1),
        }
    }
    hunks.retain(|hunk| !hunk.is_empty());
    if hunks.is_empty() {
        fail!("the patch has no hunk; begin each with a line such as `@@ -10,3 +10,4 @@`");
    }
    Ok(hunks)
}

/// Reads the ` -START,COUNT` after `@@`. A hunk without old lines names the line before it.
fn stated_range(header: &str) -> Option<(usize, usize)> {
    let range = header.strip_prefix(" -")?.split(' ').next()?;
    let (start, count) = range.split_once(',').unwrap_or((range, "1"));
    let (start, count): (usize, usize) = (start.parse().ok()?, count.parse().ok()?);
    Some((if count == 0 { start } else { start.saturating_sub(1) }, count))
}

/// The header's name is never used as a path. It only shows a patch that was meant for another file.
fn check_name(header: &str, path: &RepoPath, files: &mut usize) -> Result<()> {
    let name = header.split('\t').next().unwrap_or_default().trim();
    let base = name.rsplit('/').next().unwrap_or_default();
    *files += 1;
    if *files > 1 {
        fail!("{MANY_FILES}");
    } else if name == "/dev/null" {
        fail!("{NO_DELETION}");
    } else if !name.starts_with('"') && !path.as_bytes().ends_with(base.as_bytes()) {
        fail!("the patch is for {:?}", clip(name, 200));
    }
    Ok(())
}
