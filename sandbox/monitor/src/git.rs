//! How git is run. In another user's repository, only an [`Operation`] is.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::user::User;

const ENVIRONMENT: [(&str, &str); 9] = [
    ("LC_ALL", "C"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_ATTR_NOSYSTEM", "1"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_NO_REPLACE_OBJECTS", "1"),
    ("GIT_LITERAL_PATHSPECS", "1"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    // A partial clone must not reach for its promisor; only calls to a URL allow a protocol.
    ("GIT_NO_LAZY_FETCH", "1"),
    ("GIT_ALLOW_PROTOCOL", "none"),
];

/// Whatever a repository's own configuration says, git starts no other program.
const SETTINGS: [(&str, &str); 4] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
];

/// Makes `for-each-ref` print what `ls-remote --symref` would.
const AS_LS_REMOTE: &str = "--format=%(objectname)%09%(refname)\
    %(if)%(*objectname)%(then)%0a%(*objectname)%09%(refname)^{}%(end)\
    %(if)%(symref)%(then)%0aref:%20%(symref)%09%(refname)%(end)\
    %(if)%(HEAD)%(then)%0aref:%20%(refname)%09HEAD%(end)";

/// The file of a staging repository that holds the certificates to trust, if not the system's.
pub const ROOTS: &str = "roots.pem";

/// A git command with all its options.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Operation {
    /// The id of each revision on standard input.
    Resolve,
    ReadBlob,
    /// Every file of a commit.
    ListTree,
    /// What a commit has at some paths, with sizes.
    ListPaths,
    ListRefs,
    ListWorkTrees,
    UpstreamUrl,
    /// The files and lines of the latest commits behind the one on standard input.
    ListChanges,
    /// The keys of the settings for filters, and one that is always there.
    ListFilters,
    /// What is uncommitted in the work tree, with these filters turned off.
    Status(Vec<String>),
    Pack,
    Unpack,
    /// Its operands are the new value and the expected one.
    UpdateBranch(String),
    // The rest are for a staging repository.
    Import,
    Advertise,
    AdvertiseBranches,
    Fetch,
    /// The server compares the branch with the expected value.
    Push {
        branch: String,
        expected: String,
    },
    FetchLfs,
    PushLfs,
}

impl Operation {
    /// Only where they include `--` may operands follow, and so no operand is taken for an option.
    pub fn arguments(&self) -> Vec<String> {
        let (fixed, last) = match self {
            Self::Resolve => ("cat-file --batch-check=%(objectname)", vec![]),
            Self::ReadBlob => ("cat-file -- blob", vec![]),
            Self::ListTree => ("ls-tree -r -z --full-tree --", vec![]),
            Self::ListPaths => ("ls-tree -t -l -z --full-tree --", vec![]),
            Self::ListRefs => ("for-each-ref", vec![AS_LS_REMOTE.into(), "--".into()]),
            Self::ListWorkTrees => ("worktree list --porcelain", vec![]),
            Self::UpstreamUrl => ("config --default= --get remote.origin.url", vec![]),
            Self::ListChanges => (
                "log --stdin -z -n500 --no-merges --min-parents=1 --numstat --format=%x01 --no-renames \
                 --no-ext-diff --no-textconv --no-show-signature --no-notes --ignore-submodules=none",
                vec![],
            ),
            Self::ListFilters => {
                (r"config -z --name-only --get-regexp ^(filter\.|gc\.auto$)", vec![])
            }
            Self::Status(_) => (
                "status --porcelain -z --untracked-files=all --no-renames --ignore-submodules=dirty",
                vec![],
            ),
            Self::Pack => {
                ("pack-objects --revs --stdout --delta-base-offset --window=0 -q", vec![])
            }
            Self::Unpack => ("unpack-objects -q", vec![]),
            Self::UpdateBranch(branch) => {
                ("update-ref --no-deref -m runnerd --", vec![format!("refs/heads/{branch}")])
            }
            Self::Import => ("fast-import --quiet", vec![]),
            Self::Advertise => ("ls-remote --symref --", vec![]),
            Self::AdvertiseBranches => ("ls-remote --heads --", vec![]),
            Self::Fetch => {
                ("fetch -q --no-tags --no-recurse-submodules --update-shallow --stdin --", vec![])
            }
            Self::Push { branch, expected } => (
                "push -q --no-verify --no-follow-tags --no-signed --recurse-submodules=no",
                vec![format!("--force-with-lease=refs/heads/{branch}:{expected}"), "--".into()],
            ),
            Self::FetchLfs => ("lfs fetch origin refs/heads/wanted", vec![]),
            Self::PushLfs => ("lfs push --object-id origin --", vec![]),
        };
        fixed.split(' ').map(Into::into).chain(last).collect()
    }

    pub(crate) fn is_for_staging(&self) -> bool {
        use Operation::*;
        matches!(self, Import | Advertise | AdvertiseBranches | Fetch | Push { .. })
            || self.is_lfs()
    }

    pub(crate) fn is_lfs(&self) -> bool {
        matches!(self, Self::FetchLfs | Self::PushLfs)
    }
}

/// Git in a clean environment and a process group of its own, with no arguments yet.
pub fn command(git_dir: &Path, user: Option<&User>) -> Command {
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    // Given only a name, the standard library would fork, and copy this process's page tables.
    let mut places = std::env::split_paths(&path).map(|folder| folder.join("git"));
    let found = places.find(|git| user.is_none() && git.is_absolute() && git.is_file());
    let mut command = Command::new(found.unwrap_or_else(|| "git".into()));
    command.env_clear().env("PATH", path).envs(ENVIRONMENT).env("GIT_DIR", git_dir);
    command.current_dir("/").stdin(Stdio::null()).process_group(0);
    if let Some(user) = user {
        command.uid(user.uid).gid(user.gid);
    }
    command
}

/// Settings travel in the environment, which other users cannot read as they can arguments.
pub fn configure(command: &mut Command, settings: &[(String, OsString)]) {
    let fixed = SETTINGS.map(|(key, value)| (key.into(), value.into()));
    command.env("GIT_CONFIG_COUNT", (fixed.len() + settings.len()).to_string());
    for (n, (key, value)) in fixed.iter().chain(settings).enumerate() {
        command.env(format!("GIT_CONFIG_KEY_{n}"), key).env(format!("GIT_CONFIG_VALUE_{n}"), value);
    }
}

/// A repository's configuration file, with these lines in `[core]`.
pub fn config_file(sha256: bool, core: &str) -> String {
    let extensions = if sha256 { "[extensions]\n\tobjectFormat = sha256\n" } else { "" };
    format!("[core]\n\trepositoryFormatVersion = {}\n\t{core}\n{extensions}", u8::from(sha256))
}

/// Writes an empty bare repository, which is much quicker than `git init`.
pub fn init(dir: &Path, sha256: bool) -> io::Result<()> {
    for folder in ["refs", "objects", "objects/info", "objects/pack"] {
        make_public_folder(&dir.join(folder))?;
    }
    fs::write(dir.join("config"), config_file(sha256, "bare = true"))?;
    fs::write(dir.join("HEAD"), "ref: refs/heads/unborn\n")
}

/// Makes a folder that anyone may read. The supervisor may not set that mode, but has it by its umask.
pub fn make_public_folder(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)?;
    match path.metadata()?.permissions().mode() & 0o755 {
        0o755 => Ok(()),
        _ => fs::set_permissions(path, fs::Permissions::from_mode(0o755)),
    }
}
