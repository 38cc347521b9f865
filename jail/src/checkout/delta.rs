//! A layer with only what differs from the layers below. Apart from the index, its cost follows the difference.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use super::build::{Builder, check_shape, is_attributes};
use super::lock::Lock;
use super::size::on_disk;
use super::{Built, Facts, Ownership};
use crate::error::Context;
use crate::files::{ancestors, as_path, make_whiteout};
use crate::git::{EntryMode, TreeEntry};
use crate::view::View;
use crate::{Result, limits};

/// The folders to list travel as arguments.
const MAX_ARGUMENT_BYTES: usize = 100 << 10;

impl Builder<'_> {
    /// Writes what differs from the layers `base`. Where that does not pay, it writes nothing.
    pub(super) fn delta(&self, base: &[PathBuf], known: &Facts) -> Result<Option<Built>> {
        let most = (known.files / 2).max(100);
        let Some(mut changed) = self.list_changes(&known.commit, most) else { return Ok(None) };
        if changed.iter().any(|path| is_odd(path)) {
            return Ok(None);
        }
        let action = format!("check out commit {}", self.job.commit);
        let base = View::of_layers(base).context(&action)?;
        let index = base
            .at(b".git/index", |old| io::copy(&mut old.open()?, &mut File::create(&self.index)?));
        index.and_then(|it| it.ok_or(io::ErrorKind::NotFound.into())).context("copy the index")?;
        let mut facts = Facts { commit: self.job.commit.clone(), ..known.clone() };
        if changed.iter().any(|path| is_attributes(path)) {
            match self.follow_attributes(&known.commit, &changed, &mut facts)? {
                Some(converted) => changed.extend(converted),
                None => return Ok(None),
            }
        }
        let changed: BTreeSet<_> = changed.iter().map(|path| &path[..]).collect();
        let folders: BTreeSet<_> = changed.iter().flat_map(|path| ancestors(path)).collect();
        if changed.len() > most
            || folders.iter().map(|path| path.len() + 2).sum::<usize>() > MAX_ARGUMENT_BYTES
        {
            return Ok(None);
        }
        let near = self.repo.entries_in(&self.job.commit, &folders, self.watch)?;
        check_shape(&self.job.commit, &near)?;
        let is_file = |entry: &&TreeEntry| entry.mode != EntryMode::Tree;
        let written: Vec<_> =
            near.iter().filter(is_file).filter(|entry| changed.contains(&entry.path[..])).collect();
        // A whiteout for what was in its place would hide a new submodule's files too.
        let is_new_submodule = |entry: &&TreeEntry| {
            entry.mode == EntryMode::Submodule && !known.submodules.contains(&entry.path)
        };
        // What the files replace is not taken off, so only the whole commit can be found too large.
        let size =
            written.iter().map(|entry| on_disk(entry.size)).fold(known.size, u64::saturating_add);
        if written.iter().any(is_new_submodule) || self.check_budget(size).is_err() {
            return Ok(None);
        }
        let paths: BTreeSet<_> = written.iter().map(|entry| &entry.path[..]).collect();
        let deleted: Vec<_> = changed.difference(&paths).copied().collect();
        let paths: Vec<_> = paths.into_iter().collect();

        let lock = self.lock_over(&base, &near, &folders).context(&action)?;
        // While the layer is empty, no link can lead a write out of it.
        self.hide(&deleted, &near).context(&action)?;
        let no_object = "0".repeat(self.job.commit.as_str().len());
        let removals =
            deleted.iter().map(|path| [b"0 ", no_object.as_bytes(), b"\t", path, b"\0"].concat());
        let lines: Vec<_> =
            removals.chain(written.iter().map(|entry| entry.index_line())).collect();
        self.git().args(["update-index", "-z", "--index-info"]).run_with(&lines.concat())?;
        self.git().args(["checkout-index", "-z", "--stdin"]).run_with(&paths.join(&0))?;

        facts.size = size;
        facts.lfs_missing.retain(|file| !changed.contains(&file.path[..]));
        let filled = self.fill_lfs_files(&paths, &mut facts)?;
        let bytes = self.finish(&lock, Some(&paths), &filled)?;
        facts.submodules.retain(|path| !changed.contains(&path[..]));
        let submodules = written.iter().filter(|entry| entry.mode == EntryMode::Submodule);
        facts.submodules.extend(submodules.map(|entry| entry.path.clone()));
        facts.submodules.sort();
        // Each later commit pays for the whole difference again, until it becomes a base itself.
        let is_base = changed.len() > (known.files / 32).max(100);
        Ok(Some(Built { facts, is_delta: true, is_base, bytes, filled }))
    }

    /// The lock of the changed `folders`. A folder in which nothing changed is locked as it is in `base`.
    fn lock_over(
        &self,
        base: &View,
        near: &[TreeEntry],
        folders: &BTreeSet<&[u8]>,
    ) -> io::Result<Lock<'_>> {
        let mut lock = Lock::new(self.job.rules.as_ref(), b"", near);
        for entry in near {
            if entry.mode == EntryMode::Tree
                && !folders.contains(&entry.path[..])
                && base.at(&entry.path, |node| Ok(Ownership::of(&node.stat).locked))? == Some(true)
            {
                lock.add_folders_above(&entry.path);
            }
        }
        Ok(lock)
    }

    /// Covers each deleted path with a whiteout, at the outermost folder that went with it.
    fn hide(&self, deleted: &[&[u8]], near: &[TreeEntry]) -> io::Result<()> {
        let paths_where = |is_folder: bool| -> HashSet<_> {
            near.iter()
                .filter(|entry| {
                    matches!(entry.mode, EntryMode::Tree | EntryMode::Submodule) == is_folder
                })
                .map(|entry| &entry.path[..])
                .collect()
        };
        let (folders, files) = (paths_where(true), paths_where(false));
        let gone = deleted.iter().filter_map(|&path| {
            ancestors(path).chain([path]).find(|outer| !folders.contains(outer))
        });
        // A file that takes a folder's place hides it just as well.
        for path in gone.filter(|path| !files.contains(path)).collect::<BTreeSet<_>>() {
            let target = self.tree.join(as_path(path));
            fs::create_dir_all(target.parent().unwrap_or(&self.tree))?;
            make_whiteout(&target)?;
        }
        Ok(())
    }
}

/// A path that a whole checkout will refuse by name.
fn is_odd(path: &[u8]) -> bool {
    let names = || path.split(|&byte| byte == b'/');
    names().count() > limits::PATH_DEPTH
        || names().any(|name| matches!(name, b"" | b"." | b".." | b".git"))
}
