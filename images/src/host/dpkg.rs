//! What Debian's package database says that packages put in `/etc`.
//!
//! Whatever cannot be read or parsed is left out, so that less is shown and never more.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use md5::{Digest, Md5};

/// It changes with every installation, upgrade and removal.
pub(super) const STATUS: &str = "var/lib/dpkg/status";
const INFO: &str = "var/lib/dpkg/info";
/// Lists the settings that a package's scripts copy from a template in `/usr`, as PHP's do.
const UCF_REGISTRY: &str = "var/lib/ucf/registry";

/// Paths are relative to the root.
#[derive(Default)]
pub(super) struct Packaged {
    pub(super) folders: BTreeSet<PathBuf>,
    /// Each with the checksums, in hex, that it may have as its package shipped it.
    pub(super) files: BTreeMap<PathBuf, Vec<String>>,
}

pub(super) fn checksum(contents: &[u8]) -> String {
    hex::encode(Md5::digest(contents))
}

pub(super) fn packaged(root: &Path) -> Packaged {
    let (status, registry) = (text(&root.join(STATUS)), text(&root.join(UCF_REGISTRY)));
    let mut packaged = Packaged::default();
    for stanza in status.split("\n\n") {
        let field = |name: &str| stanza.lines().find_map(|line| line.strip_prefix(name));
        let Some(name) = field("Package: ") else { continue };
        let conffiles = stanza.lines().skip_while(|line| *line != "Conffiles:").skip(1);
        let conffiles: Vec<_> =
            conffiles.map_while(|line| line.strip_prefix(' ')).filter_map(two_words).collect();
        let copies = registry.lines().filter_map(two_words).filter(|(owner, _)| *owner == name);
        let copies: Vec<_> = copies.map(|(_, path)| path).collect();
        if conffiles.is_empty() && copies.is_empty() {
            continue;
        }
        let info = |kind: &str| {
            let architecture = field("Architecture: ").unwrap_or_default();
            let names = [format!("{name}.{kind}"), format!("{name}:{architecture}.{kind}")];
            names.map(|file| text(&root.join(INFO).join(file))).concat()
        };
        let sums = info("md5sums");
        let installed = || sums.lines().filter_map(two_words);
        // A package of settings alone is how a site hands out its own, credentials among them.
        if !installed().any(|(_, path)| is_program_file(path)) {
            continue;
        }
        for (path, sum) in conffiles {
            packaged.files.extend(in_etc(path).map(|path| (path, vec![sum.into()])));
        }
        for path in copies.into_iter().filter_map(in_etc) {
            let templates = installed().filter(|(_, path)| is_program_file(path));
            packaged.files.insert(path, templates.map(|(sum, _)| sum.into()).collect());
        }
        let list = info("list");
        let is_folder =
            |path: &PathBuf| root.join(path).symlink_metadata().is_ok_and(|it| it.is_dir());
        packaged.folders.extend(list.lines().filter_map(in_etc).filter(is_folder));
    }
    packaged
}

fn is_program_file(path: &str) -> bool {
    let is_shown = super::PROGRAMS.iter().any(|folder| Path::new(path).starts_with(folder));
    let is_setting = |folder: &&str| Path::new("/").join(path).starts_with(folder);
    is_shown && !path.starts_with("usr/share/doc/") && !super::HOST_SETTINGS.iter().any(is_setting)
}

fn in_etc(path: &str) -> Option<PathBuf> {
    let rest = path.strip_prefix("/etc/")?;
    (!rest.split('/').any(|part| matches!(part, "" | "." | ".."))).then(|| path[1..].into())
}

fn two_words(line: &str) -> Option<(&str, &str)> {
    let mut words = line.split_ascii_whitespace();
    words.next().zip(words.next())
}

fn text(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}
