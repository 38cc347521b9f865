//! The small files of a `.git`: its settings and its refs.

use super::OBJECTS_INSIDE;
use crate::source::{CloneRefs, Submodule};
use crate::{CommitId, MEMORY_PATH};
use jail::checkout::GitFiles;

/// The branch that the agent finds checked out.
const BRANCH: &str = "work";

/// An overlay changes inode numbers and owners, so git may compare only time and size.
const CORE: &str = "bare = false\n\tfileMode = true\n\tlogAllRefUpdates = true\n\tcheckStat = minimal\n\ttrustCtime = false\n\
                    [gc]\n\tauto = 0\n[maintenance]\n\tauto = false";

/// An image need not have git-lfs. The gate makes the pointers either way.
const LFS: &str = r#"[filter "lfs"]
	clean = "if command -v git-lfs >/dev/null; then git-lfs clean -- %f; else cat; fi"
	smudge = "if command -v git-lfs >/dev/null; then git-lfs smudge -- %f; else cat; fi"
[lfs]
	repositoryformatversion = 0
	skipdownloaderrors = true
"#;

/// What `git clone` would have set up.
pub(super) struct Clone<'a> {
    pub(super) commit: &'a CommitId,
    pub(super) url: &'a str,
    pub(super) refs: &'a CloneRefs,
    pub(super) shallow: &'a [u8],
    pub(super) submodules: Vec<&'a Submodule>,
    pub(super) lfs: bool,
}

/// What follows from the outermost repository's commit alone.
pub(super) fn on_branch(commit: &CommitId) -> GitFiles {
    let files = [
        ("HEAD".into(), format!("ref: refs/heads/{BRANCH}\n")),
        (format!("refs/heads/{BRANCH}"), format!("{commit}\n")),
        ("info/exclude".into(), format!("/{MEMORY_PATH}\n")),
        ("objects/info/alternates".into(), format!("{OBJECTS_INSIDE}\n")),
    ];
    GitFiles(files.map(|(path, text)| (path, text.into())).into())
}

/// A submodule is on no branch.
pub(super) fn detached(clone: &Clone<'_>) -> GitFiles {
    let mut files = of_clone(clone);
    files.0.push(("HEAD".into(), format!("{}\n", clone.commit).into()));
    files
}

pub(super) fn of_clone(clone: &Clone<'_>) -> GitFiles {
    let mut config = monitor_client::git::config_file(clone.commit.is_sha256(), CORE);
    config += &format!("[remote \"origin\"]\n\turl = {}\n", quoted(clone.url));
    config += "\tfetch = +refs/heads/*:refs/remotes/origin/*\n";
    let (mut files, mut refs) = (Vec::new(), clone.refs.tags.clone());
    if let Some((name, tip)) = &clone.refs.default_branch {
        let (own, tracking) = (format!("refs/heads/{name}"), format!("refs/remotes/origin/{name}"));
        files.push(("refs/remotes/origin/HEAD".into(), format!("ref: {tracking}\n").into()));
        refs.push((tracking, tip.clone()));
        if name.split('/').next() != Some(BRANCH) {
            config += &format!(
                "[branch {}]\n\tremote = origin\n\tmerge = {}\n",
                quoted(name),
                quoted(&own)
            );
            refs.push((own, tip.clone()));
        }
    }
    for Submodule { name, url, .. } in &clone.submodules {
        config +=
            &format!("[submodule {}]\n\tactive = true\n\turl = {}\n", quoted(name), quoted(url));
    }
    if clone.lfs {
        config += LFS;
    }
    refs.sort_by(|a, b| a.0.cmp(&b.0));
    let packed: String = refs.iter().map(|(name, id)| format!("{id} {name}\n")).collect();
    files.extend([("config".into(), config.into()), ("packed-refs".into(), packed.into())]);
    if !clone.shallow.is_empty() {
        files.push(("shallow".into(), clone.shallow.into()));
    }
    GitFiles(files)
}

/// A value or a subsection's name in git's configuration.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}
