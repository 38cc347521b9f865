//! The host image's `/etc`: a copy of what programs need, and of nothing that may be a secret.
//!
//! A file is copied if everyone on the host may read it, and either [`LISTED`] names it or it is
//! byte for byte what a program's package shipped. An edit may have added a credential, so an edited
//! file is left out.

use std::fs::{self, Metadata};
use std::io::{ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::dpkg;
use super::links::View;
use crate::error::{At, Result};
use crate::image::children;

/// What is shown as it is, edits included. The first component may end in `*`.
///
/// Where a folder also tends to hold credentials (`ssl`, `pki`, `maven`, `R`), only its harmless
/// children are named.
const LISTED: &[&str] = &[
    // Finding programs and libraries. The linker reads ld.so.conf too.
    "alternatives",
    "ld.so.cache",
    "ld.so.conf",
    "ld.so.conf.d",
    // Certificate authorities and TLS settings: Debian and Ubuntu, Arch, Fedora.
    "ssl/certs",
    "ssl/openssl.cnf",
    "ssl/cert.pem",
    "ca-certificates/extracted",
    "crypto-policies",
    "pki/ca-trust",
    "pki/java",
    "pki/tls/cert.pem",
    "pki/tls/certs",
    "pki/tls/openssl.cnf",
    "pki/tls/openssl.d",
    // Tables that libraries read.
    "ethertypes",
    "fonts",
    "localtime",
    "mime.types",
    "os-release",
    "papersize",
    "protocols",
    "rpc",
    "services",
    "sgml",
    "shells",
    "terminfo",
    "timezone",
    "xml",
    // Toolchains.
    "clang",
    "dotnet",
    "java*",
    "maven/logging",
    "maven/m2.conf",
    "m2.conf",
    "python*",
    "R/Makeconf",
    "R/Renviron",
    "R/ldpaths",
    "texmf",
];

/// Left out even as a package shipped them.
const NEVER: &[&str] = &[
    // Where logins to package registries are kept.
    "apt",
    "gemrc",
    "npmrc",
    "pip.conf",
    // A login shell would lose the sandbox's variables to these.
    "environment",
    "environment.d",
    "profile",
    "profile.d",
    "runnerd",
];

/// What a sandbox wants of the host's `/etc`. Paths are absolute.
#[derive(Debug, Clone, Default, Serialize)]
pub struct EtcOptions {
    /// Files, with their text, that take the place of the host's.
    pub files: Vec<(PathBuf, String)>,
    /// Links, with their targets, that do the same.
    pub links: Vec<(PathBuf, PathBuf)>,
    /// Host files and folders to leave out.
    pub hidden: Vec<PathBuf>,
    /// Host paths that the sandbox also sees, so that links to them lead somewhere.
    pub shown: Vec<PathBuf>,
}

/// What a copy was made from.
#[derive(Default, Deserialize, Serialize)]
pub(crate) struct Sources {
    /// The copy is not synced, so it counts only until the host restarts.
    boot: String,
    /// Relative to the root. A link is covered by its folder.
    stamps: Vec<(PathBuf, Stamp)>,
    /// What the links that were left out lead to.
    pub(crate) missing: Vec<PathBuf>,
}

/// An inode and the time of its last change; none for a path that is absent.
type Stamp = Option<(u64, i64, i64)>;

fn stamp(path: &Path) -> Stamp {
    path.symlink_metadata().ok().map(|found| (found.ino(), found.ctime(), found.ctime_nsec()))
}

fn boot() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

impl Sources {
    pub(crate) fn are_unchanged(&self, root: &Path) -> bool {
        self.boot == boot() && self.stamps.iter().all(|(path, was)| stamp(&root.join(path)) == *was)
    }
}

/// Makes `into/etc` from the `etc` under `root`. The umask must be 022.
pub(crate) fn copy(root: &Path, into: &Path, options: &EtcOptions) -> Result<Sources> {
    let sources = Sources { boot: boot(), ..Sources::default() };
    let mut copier = Copier { root, into, options, links: Vec::new(), sources };
    copier.watch(Path::new(dpkg::STATUS));
    copier.watch(Path::new("etc"));
    make_folder(&into.join("etc"))?;
    let place = |path: &Path| into.join(path.strip_prefix("/").unwrap_or(path));
    for (path, text) in &options.files {
        write(&place(path), text.as_bytes(), 0o644)?;
    }
    for (path, target) in &options.links {
        symlink(target, place(path)).at("make", &place(path))?;
    }
    copier.copy_listed()?;
    copier.copy_packaged()?;
    copier.remove_dangling_links()?;
    Ok(copier.sources)
}

/// Its paths are relative to both `root` and `into`.
struct Copier<'a> {
    root: &'a Path,
    into: &'a Path,
    options: &'a EtcOptions,
    links: Vec<PathBuf>,
    sources: Sources,
}

impl Copier<'_> {
    fn copy_listed(&mut self) -> Result<()> {
        let present = children(&self.root.join("etc"))?;
        for path in LISTED.iter().flat_map(|pattern| expand(pattern, &present)) {
            let parents = path.ancestors().skip(1).filter(|parent| parent.iter().count() > 1);
            parents.for_each(|parent| self.watch(parent));
            self.copy_all(&path)?;
        }
        Ok(())
    }

    fn copy_all(&mut self, path: &Path) -> Result<()> {
        if path.to_str().is_some() && !self.root.join(path).is_symlink() {
            self.watch(path);
        }
        match self.admit(path)? {
            Some(found) if found.is_dir() => {
                make_folder(&self.into.join(path))?;
                let children = children(&self.root.join(path))?;
                children.iter().try_for_each(|child| self.copy_all(&path.join(child)))
            }
            Some(found) if found.is_symlink() => self.copy_link(path),
            Some(found) => self.copy_file(path, &found, |_| true),
            None => Ok(()),
        }
    }

    fn copy_packaged(&mut self) -> Result<()> {
        let packaged = dpkg::packaged(self.root);
        for (path, sums) in &packaged.files {
            if let Some(found) = self.admit(path)? {
                self.copy_file(path, &found, |bytes| sums.contains(&dpkg::checksum(bytes)))?;
            }
        }
        for folder in &packaged.folders {
            if self.admit(folder)?.is_none() {
                continue;
            }
            make_folder(&self.into.join(folder))?;
            // A package's scripts turn its parts on with links, as in a `conf.d`.
            for path in children(&self.root.join(folder))?.iter().map(|child| folder.join(child)) {
                if self.admit(&path)?.is_some_and(|found| found.is_symlink()) {
                    self.copy_link(&path)?;
                }
            }
        }
        Ok(())
    }

    /// What is at `path`, if it may be shown and the copy does not have a file or a link there yet.
    fn admit(&self, path: &Path) -> Result<Option<Metadata>> {
        let inside = Path::new("/").join(path);
        let is_banned = NEVER.iter().any(|name| path.starts_with(Path::new("etc").join(name)))
            || self.options.hidden.iter().any(|hidden| inside.starts_with(hidden));
        let is_taken = self.into.join(path).symlink_metadata().is_ok_and(|made| !made.is_dir());
        if is_banned || is_taken || path.to_str().is_none() {
            return Ok(None);
        }
        let (mut walked, mut last) = (self.root.to_owned(), None::<Metadata>);
        for part in path {
            // A link on the way would lead to another of the host's folders.
            if last.is_some_and(|parent| !parent.is_dir()) {
                return Ok(None);
            }
            walked.push(part);
            let found = match walked.symlink_metadata() {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                found => found.at("inspect", &walked)?,
            };
            let for_others = if found.is_dir() { 0o005 } else { 0o004 };
            if found.mode() & for_others != for_others {
                return Ok(None);
            }
            last = Some(found);
        }
        Ok(last)
    }

    /// The bytes that `is_wanted` judges are the bytes that are written.
    fn copy_file(
        &self,
        path: &Path,
        found: &Metadata,
        is_wanted: impl Fn(&[u8]) -> bool,
    ) -> Result<()> {
        let (from, to) = (self.root.join(path), self.into.join(path));
        let bytes = match found.is_file().then(|| fs::read(&from)) {
            None => return Ok(()),
            Some(Err(error)) if error.kind() == ErrorKind::NotFound => return Ok(()),
            Some(bytes) => bytes.at("read", &from)?,
        };
        if !is_wanted(&bytes) {
            return Ok(());
        }
        write(&to, &bytes, if found.mode() & 0o001 == 0 { 0o644 } else { 0o755 })?;
        // Caches, such as fontconfig's and Python's, go by the time.
        fs::File::open(&to).and_then(|file| file.set_modified(found.modified()?)).at("touch", &to)
    }

    fn copy_link(&mut self, path: &Path) -> Result<()> {
        let (from, to) = (self.root.join(path), self.into.join(path));
        make_folder(to.parent().unwrap_or(&to))?;
        symlink(from.read_link().at("read the link", &from)?, &to).at("make", &to)?;
        self.links.push(path.into());
        Ok(())
    }

    fn remove_dangling_links(&mut self) -> Result<()> {
        let view = View { host: self.root, copy: self.into, shown: &self.options.shown };
        let dangling: Vec<_> =
            self.links.iter().filter_map(|link| Some((link, view.missing(link)?))).collect();
        for (link, missing) in dangling {
            fs::remove_file(self.into.join(link)).at("remove", &self.into.join(link))?;
            self.sources.missing.extend(missing.to_str().map(Into::into));
        }
        Ok(())
    }

    /// Call it before the path is read, so that a change in between makes the copy stale.
    fn watch(&mut self, path: &Path) {
        if self.sources.stamps.iter().all(|(watched, _)| watched != path) {
            self.sources.stamps.push((path.into(), stamp(&self.root.join(path))));
        }
    }
}

fn make_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).at("make", path)
}

fn write(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    make_folder(path.parent().unwrap_or(path))?;
    let file = fs::File::options().write(true).create(true).truncate(true).mode(mode).open(path);
    file.and_then(|mut file| file.write_all(bytes)).at("write", path)
}

/// The paths that a pattern of [`LISTED`] stands for, given the names in `/etc`.
fn expand(pattern: &str, present: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    let (first, rest) = pattern.split_once('/').unwrap_or((pattern, ""));
    let stem = first.strip_suffix('*');
    let matches = move |name: &&PathBuf| match stem {
        Some(stem) => name.as_os_str().as_bytes().starts_with(stem.as_bytes()),
        None => name.as_os_str() == first,
    };
    present.iter().filter(matches).map(move |name| {
        let mut path = Path::new("etc").join(name);
        path.extend(Path::new(rest));
        path
    })
}

#[cfg(test)]
mod tests;
