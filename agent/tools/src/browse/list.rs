//! Listings of folders.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;

use policy::RepoPath;

use crate::answer::{Rows, plural};
use crate::error::{Context, Result, check, fail};
use crate::files::{Kind, Next, Root, Tree, folders_above, join, split};
use crate::limits::{PATH_DEPTH, ROWS};

/// In a tree, entries shown of each folder below the top.
const PER_FOLDER: usize = 50;

pub(super) fn folder(root: &Root, path: &RepoPath) -> Result<String> {
    check_folder(root, path)?;
    let entries = root.list(path.as_bytes()).cannot(format_args!("list ./{path}"))?;
    let mut rows = Rows::default();
    if !entries
        .iter()
        .all(|(name, kind)| rows.push(&label(root, &join(path.as_bytes(), name), *kind)))
    {
        rows.note(&format!("{} more left out", entries.len() - rows.count()));
    }
    Ok(rows.finish("The folder is empty."))
}

/// Goes one level deeper for as long as all of it fits.
pub(super) fn tree(tree: &Tree, path: &RepoPath, cancel: &AtomicBool) -> Result<String> {
    check_folder(&tree.root, path)?;
    let mut shown = Levels::read(tree, path, 1, cancel)?;
    while shown.has_more && !shown.rows.is_full() && shown.depth < PATH_DEPTH {
        let deeper = Levels::read(tree, path, shown.depth + 1, cancel)?;
        if deeper.rows.is_full() {
            break;
        }
        shown = deeper;
    }
    let Levels { mut rows, depth, has_more } = shown;
    if rows.is_full() {
        rows.note("more entries are left out");
    }
    if has_more {
        rows.note(&format!("only {} shown; give a `path` to see deeper", plural(depth, "level")));
    }
    Ok(rows.finish("The folder has no files that are not ignored."))
}

struct Levels {
    rows: Rows,
    depth: usize,
    /// Whether the last level has folders.
    has_more: bool,
}

impl Levels {
    fn read(tree: &Tree, top: &RepoPath, depth: usize, cancel: &AtomicBool) -> Result<Self> {
        let above =
            if top.as_bytes().is_empty() { 0 } else { folders_above(top.as_bytes()).count() };
        let (mut lines, mut has_more) = (Vec::<String>::new(), false);
        // For each folder: its entries so far, and the line that counts those left out.
        let mut seen: HashMap<Vec<u8>, (usize, Option<usize>)> = HashMap::new();
        let unread = tree.walk(top.as_bytes(), None, |entry| {
            check(cancel)?;
            if entry.ignored {
                return Ok(Next::SkipFolder);
            }
            let level = folders_above(entry.path).count() - above;
            let indent = "  ".repeat(level - 1);
            let (count, summary) = seen.entry(split(entry.path).0.to_vec()).or_default();
            *count += 1;
            if level > 1 && *count > PER_FOLDER {
                let at = *summary.get_or_insert(lines.len());
                lines.resize(lines.len().max(at + 1), String::new());
                lines[at] = format!("{indent}[{} more]", *count - PER_FOLDER);
                return Ok(Next::SkipFolder);
            }
            lines.push(indent + &label(&tree.root, entry.path, entry.kind));
            has_more |= level == depth && entry.kind == Kind::Folder;
            Ok(match () {
                () if lines.len() > ROWS => Next::Stop,
                () if level == depth => Next::SkipFolder,
                () => Next::Continue,
            })
        })?;
        let mut rows = Rows::default();
        for line in &lines {
            rows.push(line);
        }
        if unread > 0 {
            rows.note(&format!("{} could not be entered", plural(unread, "folder")));
        }
        Ok(Self { rows, depth, has_more })
    }
}

fn check_folder(root: &Root, path: &RepoPath) -> Result<()> {
    if root.kind(path)? != Kind::Folder {
        fail!("{path} is not a folder");
    }
    Ok(())
}

fn label(root: &Root, path: &[u8], kind: Kind) -> String {
    let name = RepoPath::new(split(path).1);
    match kind {
        Kind::File => name.to_string(),
        Kind::Folder => format!("{name}/"),
        Kind::Link => {
            format!("{name} -> {}", RepoPath::new(root.read_link(path).unwrap_or_default()))
        }
        Kind::Special => format!("{name} (pipe, socket or device)"),
    }
}
