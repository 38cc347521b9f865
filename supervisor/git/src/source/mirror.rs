//! The runner's own copy of a repository.
//!
//! Its objects are all in packs, and each ref is a file, so the common questions need no git process.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::SystemTime;

use bstr::ByteSlice;
use monitor_client::Part;
use policy::RepoPath;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::origin::{Place, check_rev};
use super::remote::Remote;
use crate::{Access, Cache, CommitId, Error, FileRead, Origin, Result, Watch};
use jail::error::Context;
use jail::files::{self, Flush, digest};
use jail::git::RefFiles;
use jail::git::Repo;

/// How many recent pins an import builds on.
const RECENT_PINS: usize = 32;
/// With more packs than this, the small ones are merged.
const MAX_PACKS: usize = 50;

/// The mirror of one [`Origin`]. It is made by the first [`Self::pin`].
#[derive(Clone, Debug)]
pub struct Mirror {
    pub(crate) cache: Cache,
    pub(crate) repo: Repo,
    origin: Origin,
}

impl Mirror {
    pub fn new(cache: &Cache, origin: &Origin) -> Self {
        Self {
            cache: cache.clone(),
            repo: Repo::at(&cache.mirror_dir(&origin.id())),
            origin: origin.clone(),
        }
    }

    /// The mirror of one of this repository's submodules. It shares nothing with another
    /// repository's, or with one that was reached by another `route`, so none can open the other.
    pub(super) fn of_submodule(&self, origin: &Origin, route: &str) -> Self {
        let id = digest([
            self.repo.git_dir.as_os_str().as_encoded_bytes(),
            origin.id().as_bytes(),
            route.as_bytes(),
        ]);
        Self { repo: Repo::at(&self.cache.mirror_dir(&id)), ..Self::new(&self.cache, origin) }
    }

    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// The commit that a revision names in the origin now, copied into the mirror with its history.
    pub fn pin(&self, rev: &str, access: &Access, watch: &Watch) -> Result<CommitId> {
        check_rev(rev)?;
        if let Some(commit) = rev.parse().ok().filter(|commit| self.is_pinned(commit)) {
            return Ok(commit);
        }
        match &self.origin.0 {
            Place::Local(local) => {
                let named = RefFiles::open(&local.repo).and_then(|refs| refs.resolve(rev));
                if let Some(commit) = named.filter(|commit| self.is_pinned(commit)) {
                    return Ok(commit);
                }
                self.import(&local.repo, Some(rev), rev, watch)
            }
            Place::Remote(address) => {
                let remote = Remote::new(address, access, watch)?;
                let advertised = remote.look_up(rev)?;
                if let Some((_, commit)) =
                    advertised.found.as_ref().filter(|(_, commit)| self.is_pinned(commit))
                {
                    return Ok(commit.clone());
                }
                let (staging, commit) = remote.fetch(rev, &advertised, Some(self))?;
                self.import(&staging.repo, commit.as_ref().map(CommitId::as_str), rev, watch)
            }
        }
    }

    /// One answer for each path, in order. Asking again runs no git.
    pub fn read_files(
        &self,
        commit: &CommitId,
        paths: &[&str],
        max_bytes: u64,
        watch: &Watch,
    ) -> Result<Vec<FileRead>> {
        let question = digest(["1", commit.as_str(), &max_bytes.to_string()].iter().chain(paths));
        self.remember(question, || self.repo.read_files(commit, paths, max_bytes, watch))
    }

    /// The answer that was kept for a question, which is a digest, or else what `find` gives.
    pub(crate) fn remember<T: Serialize + DeserializeOwned>(
        &self,
        question: String,
        find: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        // 256 slots bound what is kept; an answer names its question.
        let slot = self.repo.git_dir.join("answers").join(&question[..2]);
        let kept =
            fs::read(&slot).ok().and_then(|json| serde_json::from_slice::<(String, T)>(&json).ok());
        if let Some((_, answer)) = kept.filter(|(asked, _)| *asked == question) {
            return Ok(answer);
        }
        let answer = find()?;
        let json = serde_json::to_vec(&(question, &answer)).context("keep an answer")?;
        if json.len() < 256 << 10 {
            files::replace(&slot, &json, Flush::Later)?;
        }
        Ok(answer)
    }

    pub fn tracked_paths(&self, commit: &CommitId, watch: &Watch) -> Result<Vec<RepoPath>> {
        self.repo.tracked_paths(commit, watch)
    }

    /// Whether the origin's default branch, as it is now, contains a pinned commit.
    pub fn is_on_default_branch(
        &self,
        commit: &CommitId,
        access: &Access,
        watch: &Watch,
    ) -> Result<bool> {
        let Some(tip) = self.default_tip(access, watch)? else { return Ok(false) };
        let git = self.repo.git(format_args!("find {commit} on the default branch"), watch);
        Ok(git.args(["rev-list", "-1", commit.as_str(), &format!("^{tip}")]).run()?.is_empty())
    }

    /// Whether a file or folder of a commit is not as on the default branch.
    pub fn differs_from_default(
        &self,
        commit: &CommitId,
        path: &str,
        access: &Access,
        watch: &Watch,
    ) -> Result<bool> {
        let Some(tip) = self.default_tip(access, watch)? else { return Ok(false) };
        let git = self.repo.git("compare with the default branch", watch);
        let changed = git
            .args(["diff-tree", "-r", "--name-only", commit.as_str(), tip.as_str(), "--", path])
            .run()?;
        Ok(!changed.is_empty())
    }

    pub(super) fn default_tip(&self, access: &Access, watch: &Watch) -> Result<Option<CommitId>> {
        let rev = match &self.origin.0 {
            Place::Local(local) => local.default_tip(watch)?.map(|tip| tip.to_string()),
            Place::Remote(_) => Some("HEAD".into()),
        };
        match rev.map(|rev| self.pin(&rev, access, watch)).transpose() {
            Err(Error::Invalid(_)) => Ok(None),
            other => other,
        }
    }

    fn pin_path(&self, commit: &CommitId) -> PathBuf {
        self.repo.git_dir.join("refs/pins").join(commit.as_str())
    }

    /// Every use of a mirror starts with this question, so it also marks the mirror as in use.
    pub(super) fn is_pinned(&self, commit: &CommitId) -> bool {
        let _ = File::open(&self.repo.git_dir).and_then(|it| it.set_modified(SystemTime::now()));
        self.pin_path(commit).exists()
    }

    fn recent_pins(&self) -> Result<Vec<String>> {
        let mut pins = files::list(&self.repo.git_dir.join("refs/pins"))
            .context("list the mirror's commits")?;
        pins.sort_by_cached_key(|path| {
            std::cmp::Reverse(path.metadata().and_then(|status| status.modified()).ok())
        });
        let id = |path: &PathBuf| {
            Some(path.file_name()?.to_str()?.parse::<CommitId>().ok()?.to_string())
        };
        Ok(pins.iter().filter_map(id).take(RECENT_PINS).collect())
    }

    /// Copies a commit from a repository on this host. Its owner packs, and the supervisor only indexes.
    fn import(
        &self,
        source: &Repo,
        name_there: Option<&str>,
        rev: &str,
        watch: &Watch,
    ) -> Result<CommitId> {
        let (unknown, pins) = (|| self.origin.unknown(rev), self.recent_pins()?);
        let wanted = [name_there.ok_or_else(unknown)?].into_iter();
        let revs: Vec<_> = wanted.chain(pins.iter().map(String::as_str)).collect();
        let mut found = source.resolve_all(&revs, watch)?.into_iter();
        let commit = found.next().flatten().ok_or_else(unknown)?;
        let known: Vec<_> = found.flatten().collect();
        if self.is_pinned(&commit) {
            return Ok(commit);
        }
        let _lock = self.lock(watch)?;
        if self.is_pinned(&commit) {
            return Ok(commit);
        }
        watch.report(&format!("Copying {}", self.origin));
        if pins.is_empty() && self.recent_pins()?.is_empty() {
            Repo::create(&self.repo.git_dir, commit.is_sha256())?;
            let flush = |name| File::open(self.repo.git_dir.join(name))?.sync_all();
            ["config", "HEAD", "objects", "refs", ".", ".."]
                .into_iter()
                .try_for_each(flush)
                .context("make the mirror")?;
        }
        // A partial clone has only the files that were checked out, so its history stays behind.
        let cut =
            if source.is_partial()? { format!("{commit}\n").into_bytes() } else { Vec::new() };
        self.copy_objects(source, std::slice::from_ref(&commit), &known, &cut, watch)?;
        files::replace(&self.pin_path(&commit), format!("{commit}\n").as_bytes(), Flush::Now)?;
        Ok(commit)
    }

    /// Copies what the `wanted` have and the `known` lack, down to the commits in `cut`. The
    /// caller holds the lock.
    pub(super) fn copy_objects(
        &self,
        source: &Repo,
        wanted: &[CommitId],
        known: &[CommitId],
        cut: &[u8],
        watch: &Watch,
    ) -> Result<()> {
        let shallow = [&self.repo.shallow()?, cut].concat();
        let pack = source.pack(wanted, known, &shallow, self.cache.scratch_file()?, watch)?;
        let scratch = self.cache.scratch()?;
        let incoming = Repo::create(scratch.path(), wanted.iter().any(CommitId::is_sha256))?;
        let git = incoming.git(format_args!("store the commits of {}", self.origin), watch);
        git.config("core.fsync", "none").args(["index-pack", "--stdin"]).input_file(pack).run()?;
        self.add_shallow(&[cut, &source.shallow()?].concat())?;
        self.adopt(&incoming, watch)
    }

    fn add_shallow(&self, more: &[u8]) -> Result<()> {
        if more.is_empty() {
            return Ok(());
        }
        let ours = self.repo.shallow()?;
        let ids = ours
            .lines()
            .chain(more.lines())
            .map(|line| Ok(format!("{}\n", CommitId::leading(line)?)));
        let lines: String = ids.collect::<Result<BTreeSet<_>>>()?.into_iter().collect();
        files::replace(&self.repo.git_dir.join("shallow"), lines.as_bytes(), Flush::Now)
    }

    /// Held while packs are added, merged or lent.
    pub(crate) fn lock(&self, watch: &Watch) -> Result<File> {
        fs::create_dir_all(&self.repo.git_dir)
            .context(format_args!("make {}", self.repo.git_dir.display()))?;
        files::lock(&self.repo.git_dir, watch)
    }

    /// Moves another repository's packs in, durably and readable by the sandbox. The caller holds the lock.
    pub(crate) fn adopt(&self, other: &Repo, watch: &Watch) -> Result<()> {
        let packs = self.repo.objects().join("pack");
        let move_in = || -> io::Result<usize> {
            // Git finds a pack by its index, so that goes last.
            for extension in ["pack", "idx"] {
                for (path, name) in pack_files(other, extension)? {
                    let file = File::open(&path)?;
                    file.set_permissions(Permissions::from_mode(0o444))?;
                    file.sync_all()?;
                    fs::rename(path, packs.join(name))?;
                }
            }
            File::open(&packs)?.sync_all()?;
            Ok(pack_files(&self.repo, "idx")?.len())
        };
        if move_in().context(format_args!("add objects to {}", packs.display()))? > MAX_PACKS {
            let git = self
                .repo
                .git("merge the mirror's packs", watch)
                .config("core.sharedRepository", "0644");
            git.config("repack.writeBitmaps", "false")
                .args(["repack", "-d", "-n", "-q", "--geometric=2"])
                .run()?;
        }
        Ok(())
    }

    /// Fills another repository's folder of packs with the mirror's, as links where it can. The
    /// caller holds the lock.
    pub(crate) fn link_packs(&self, place: monitor_client::Place<'_>, folder: &[u8]) -> Result<()> {
        let link = || {
            let all = [pack_files(&self.repo, "pack")?, pack_files(&self.repo, "idx")?].concat();
            place.link(folder, all.into_iter().map(|(path, _)| path).collect())
        };
        link().context(format_args!("share the objects of {}", self.origin))
    }

    /// Gives a staging repository, which cannot reach the mirror, its objects and recent pins.
    pub(super) fn lend(&self, to: &Repo, watch: &Watch) -> Result<()> {
        let (_lock, shallow) = (self.lock(watch)?, self.repo.shallow()?);
        to.place(Part::CommonDir)
            .iter()
            .try_for_each(|&dir| self.link_packs(dir, b"objects/pack"))?;
        if !shallow.is_empty() {
            to.put("shallow", &shallow)?;
        }
        let refs: String =
            self.recent_pins()?.iter().map(|id| format!("{id} refs/pins/{id}\n")).collect();
        to.put("packed-refs", refs.as_bytes())
    }
}

/// The path and the name of each file in a repository's pack folder that has this extension.
fn pack_files(repo: &Repo, extension: &str) -> io::Result<Vec<(PathBuf, PathBuf)>> {
    let all = files::list(&repo.objects().join("pack"))?.into_iter();
    let matching = all.filter(|path| path.extension().is_some_and(|found| found == extension));
    Ok(matching.filter_map(|path| Some((path.clone(), path.file_name()?.into()))).collect())
}
