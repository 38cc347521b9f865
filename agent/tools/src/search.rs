//! Going through the files that a search covers, until its answer is full.

use std::io;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use policy::RepoPath;

use crate::answer::{Rows, clip, plural};
use crate::error::{Context, Result, check, fail};
use crate::files::{Kind, Next, Tree};
use crate::limits::{ROW_BYTES, SEARCH_TIME};

/// Calls `look` for a file, or for each file under a folder that is not ignored.
pub(crate) fn search(
    tree: &Tree,
    path: &RepoPath,
    cancel: &AtomicBool,
    mut look: impl FnMut(&RepoPath, &mut Rows) -> io::Result<()>,
) -> Result<Rows> {
    let mut rows = Rows::default();
    match tree.root.kind(path)? {
        Kind::File => {
            let looked = look(path, &mut rows);
            check(cancel)?;
            looked.cannot(format_args!("search {path}"))?;
        }
        Kind::Folder => search_folder(tree, path, &mut rows, cancel, look)?,
        Kind::Link | Kind::Special => fail!("{path} is neither a file nor a folder"),
    }
    if rows.is_full() {
        rows.note("more results are left out; narrow the search, or give a `path`");
    }
    Ok(rows)
}

fn search_folder(
    tree: &Tree,
    folder: &RepoPath,
    rows: &mut Rows,
    cancel: &AtomicBool,
    mut look: impl FnMut(&RepoPath, &mut Rows) -> io::Result<()>,
) -> Result<()> {
    let (started, mut failures, mut first_failure) = (Instant::now(), 0, None);
    let folders = tree.walk(folder.as_bytes(), None, |entry| {
        let path = RepoPath::new(entry.path);
        if started.elapsed() > SEARCH_TIME {
            rows.note(&format!(
                "stopped at {path} after {} s; give a `path`",
                SEARCH_TIME.as_secs()
            ));
            return Ok(Next::Stop);
        }
        if entry.kind == Kind::File
            && !entry.ignored
            && let Err(cause) = look(&path, rows)
        {
            failures += 1;
            first_failure.get_or_insert_with(|| format!("{path}: {cause}"));
        }
        check(cancel)?;
        Ok(if rows.is_full() { Next::Stop } else { Next::Continue })
    })?;
    if let Some(first) = first_failure {
        rows.note(&format!("{} could not be searched, such as {first}", plural(failures, "file")));
    }
    if folders > 0 {
        rows.note(&format!("{} could not be entered", plural(folders, "folder")));
    }
    Ok(())
}

/// A line that a search found.
pub(crate) fn row(path: &RepoPath, number: impl std::fmt::Display, line: &str) -> String {
    format!("{path}:{number}:{}", clip(line.trim_end_matches(['\r', '\n']), ROW_BYTES))
}
