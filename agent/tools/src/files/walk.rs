//! Walking the workspace in the order of names, without following a link.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

use policy::RepoPath;

use super::ignore::Rules;
use super::{Kind, Root, folders_above, join};
use crate::error::{Context, Result};
use crate::limits::{PATH_DEPTH, RULE_FILE_BYTES};

/// A folder with its ignore rules.
pub(crate) struct Tree {
    pub(crate) root: Root,
    left_out: Rules,
    outer: OnceLock<Outer>,
}

/// The rules from above, when the workspace is a folder within a repository.
#[derive(Default)]
struct Outer {
    /// The workspace's path in that repository, with a final slash.
    prefix: Vec<u8>,
    rules: Rules,
}

/// An edit that is treated as if it had been written: a path and its new content.
pub(crate) type Pending<'a> = Option<(&'a RepoPath, &'a [u8])>;

pub(crate) struct Entry<'a> {
    pub(crate) path: &'a [u8],
    pub(crate) kind: Kind,
    /// An ignored folder is not entered.
    pub(crate) ignored: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Next {
    Continue,
    SkipFolder,
    Stop,
}

struct Walk<'a> {
    tree: &'a Tree,
    pending: Pending<'a>,
    rules: Rules,
    /// Folders that could not be read, or are too deep.
    skipped: usize,
}

impl Tree {
    pub(crate) fn open(path: &Path, left_out: &[String]) -> io::Result<Self> {
        let mut rules = Rules::default();
        rules.push(b"", left_out.join("\n").as_bytes());
        Ok(Self { root: Root::open(path)?, left_out: rules, outer: OnceLock::new() })
    }

    /// Visits all below a folder but `.git`. Answers how many folders could not be entered.
    pub(crate) fn walk(
        &self,
        folder: &[u8],
        pending: Pending<'_>,
        mut visit: impl FnMut(Entry<'_>) -> Result<Next>,
    ) -> Result<usize> {
        let mut walk = self.start(pending);
        if !folder.is_empty() {
            folders_above(folder).for_each(|above| walk.push_rules(above));
        }
        let entries =
            self.root.list(folder).cannot(format_args!("list ./{}", RepoPath::new(folder)))?;
        walk.folder(folder, entries, 1, &mut visit)?;
        Ok(walk.skipped)
    }

    /// Whether a file would be ignored if it were untracked.
    pub(crate) fn ignores(&self, path: &[u8], pending: Pending<'_>) -> bool {
        let mut walk = self.start(pending);
        let in_ignored_folder = folders_above(path).any(|folder| {
            let ignored = !folder.is_empty() && walk.ignores(folder, true);
            walk.push_rules(folder);
            ignored
        });
        in_ignored_folder || walk.ignores(path, false)
    }

    fn start<'a>(&'a self, pending: Pending<'a>) -> Walk<'a> {
        Walk { tree: self, pending, rules: self.outer().rules.clone(), skipped: 0 }
    }

    fn outer(&self) -> &Outer {
        self.outer.get_or_init(|| Outer::of(self.root.path()).unwrap_or_default())
    }
}

impl Outer {
    /// A repository that ignores the whole workspace, as one in a home folder may, has no say in it.
    fn of(workspace: &Path) -> Option<Self> {
        let top = workspace.ancestors().find(|folder| folder.join(".git").exists())?;
        let inside = workspace.strip_prefix(top).ok()?.as_os_str().as_bytes();
        let (top, mut rules) = (Root::open(top).ok()?, Rules::default());
        for folder in folders_above(inside) {
            if inside.is_empty() || !folder.is_empty() && rules.ignores(folder, true) {
                return None;
            }
            rules.push(folder, &rule_file(&top, &join(folder, b".gitignore")));
        }
        (!rules.ignores(inside, true)).then(|| Self { prefix: [inside, b"/"].concat(), rules })
    }
}

impl Walk<'_> {
    fn folder(
        &mut self,
        folder: &[u8],
        entries: Vec<(Vec<u8>, Kind)>,
        depth: usize,
        visit: &mut impl FnMut(Entry<'_>) -> Result<Next>,
    ) -> Result<Next> {
        self.push_rules(folder);
        for (name, kind) in entries.into_iter().filter(|(name, _)| name != b".git") {
            let path = &join(folder, &name);
            let ignored = self.ignores(path, kind == Kind::Folder);
            let mut next = visit(Entry { path, kind, ignored })?;
            if next == Next::Continue && kind == Kind::Folder && !ignored {
                match self.tree.root.list(path) {
                    Ok(entries) if depth < PATH_DEPTH => {
                        next = self.folder(path, entries, depth + 1, visit)?;
                    }
                    _ => self.skipped += 1,
                }
            }
            if next == Next::Stop {
                return Ok(next);
            }
        }
        self.rules.pop();
        Ok(Next::Continue)
    }

    fn push_rules(&mut self, folder: &[u8]) {
        let (path, prefix) = (join(folder, b".gitignore"), &self.tree.outer().prefix);
        let text = match self.pending {
            Some((edited, text)) if edited.as_bytes() == path => text.to_vec(),
            _ => rule_file(&self.tree.root, &path),
        };
        self.rules.push(&[prefix, folder].concat(), &text);
    }

    fn ignores(&self, path: &[u8], is_folder: bool) -> bool {
        self.tree.left_out.ignores(path, is_folder)
            || self.rules.ignores(&[&self.tree.outer().prefix, path].concat(), is_folder)
    }
}

/// One that is a link, too large or unreadable ignores nothing.
fn rule_file(root: &Root, path: &[u8]) -> Vec<u8> {
    root.read(&RepoPath::new(path), RULE_FILE_BYTES).ok().flatten().unwrap_or_default()
}
