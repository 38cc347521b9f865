//! The read-only part of a sandbox's files: the image, shown host paths, and what `/etc` must say.

mod binary;
mod variables;
mod workdir;

use std::path::{Component, Path, PathBuf};

use images::{Entry, Image};
use sandbox::{AGENT_ID, Mount, Overlay};

pub(crate) use self::binary::{ATTEMPT_PROGRAM, Binary, COMMANDS};
pub(crate) use self::variables::variables;
use crate::Runner;
use crate::error::{Context, Result, invalid};

pub(crate) const REPO: &str = policy::Workdir::DEFAULT;
pub(crate) const HOME: &str = "/home/agent";
const GIT_CONFIG: &str = "/etc/gitconfig";
const OURS: &str = "/run/runnerd";
/// Runtimes size their thread pools by it.
const CPUS: &str = "/sys/devices/system/cpu";

/// Configuration inside the host's `/usr`. npm keeps registry tokens there.
const HOST_SETTINGS: [&str; 2] = ["/usr/etc", "/usr/local/etc"];

/// Refuses a host path that would cover, or lie in, what the sandbox makes itself.
pub(crate) fn check_place(path: &Path) -> Result<()> {
    let shown = path.display();
    if !path.is_absolute() || path.components().any(|part| part == Component::ParentDir) {
        return Err(invalid(format!("the read-only path {shown} must be absolute, with no `..`")));
    }
    let whole = [REPO, HOME, OURS, "/proc", "/dev", "/sys"];
    let inside = whole.into_iter().find(|place| path.starts_with(place));
    let mut made = whole.into_iter().chain(["/tmp", "/var/tmp", "/etc/passwd"]);
    match inside.or(made.find(|place| Path::new(place).starts_with(path))) {
        Some(place) => Err(invalid(format!(
            "the read-only path {shown} clashes with the sandbox's own {place}; name another folder"
        ))),
        None => Ok(()),
    }
}

/// Mounts in two parts, because a shown path may lie in `/tmp`.
pub(crate) struct RootFs {
    image: Vec<Mount>,
    shown: Vec<Mount>,
}

impl RootFs {
    /// `shown` are host paths to be seen at the same place. `workdir` is left free for the repository.
    pub(crate) fn new(
        runner: &Runner,
        image: &Image,
        shown: &[&Path],
        workdir: Option<&Path>,
    ) -> Result<Self> {
        let mut entries = image.entries.clone();
        if let Some(workdir) = workdir {
            workdir::check(workdir, &entries, shown)?;
            make_room(&mut entries, workdir)?;
        }
        let mut binds = Vec::new();
        for &path in shown {
            let source = path.canonicalize().map_err(|cause| {
                invalid(format!("cannot show the read-only path {}: {cause}", path.display()))
            })?;
            if source.starts_with(runner.state().path()) {
                return Err(invalid(format!("{} is in the state directory", path.display())));
            }
            make_room(&mut entries, path)?;
            binds.push((path.to_owned(), source));
        }
        // Outer folders first.
        binds.sort();
        binds.dedup();
        let bind = |(at, source)| Mount::ReadOnly { source, at };
        let mut root = Self {
            image: entries.into_iter().map(mount).chain(etc(image)).collect(),
            shown: binds.into_iter().map(bind).collect(),
        };
        if Path::new(CPUS).exists() {
            root.image.push(Mount::ReadOnly { source: CPUS.into(), at: CPUS.into() });
        }
        let settings = HOST_SETTINGS.into_iter().map(Path::new).filter(|path| {
            let is_plain_folder =
                path.canonicalize().is_ok_and(|real| real == *path && real.is_dir());
            image.digest.is_none()
                && is_plain_folder
                && !shown.iter().any(|shown| shown.starts_with(path))
        });
        root.image.extend(settings.map(|at| Mount::Hidden { at: at.into() }));
        root.hide_secrets(runner);
        Ok(root)
    }

    fn hide_secrets(&mut self, runner: &Runner) {
        let files: Vec<_> =
            runner.config().secret_files().flat_map(|file| file.canonicalize()).collect();
        let state = runner.state().path();
        let mut covers = Vec::new();
        for mount in self.image.iter().chain(&self.shown) {
            let Mount::ReadOnly { source, at } = mount else { continue };
            let place = |secret: &Path| {
                Some(at.iter().chain(secret.strip_prefix(source).ok()?).collect::<PathBuf>())
            };
            covers.extend(place(state).map(|at| Mount::Hidden { at }));
            let files = files.iter().filter(|file| !file.starts_with(state));
            let cover = |at| Mount::ReadOnly { source: "/dev/null".into(), at };
            covers.extend(files.filter_map(|file| place(file)).map(cover));
        }
        self.shown.extend(covers);
    }

    /// The whole file system, with the sandbox's `own` mounts in their place.
    pub(crate) fn with(
        &self,
        _image_writes: Option<Overlay>,
        own: impl IntoIterator<Item = Mount>,
    ) -> Vec<Mount> {
        self.image.iter().cloned().chain(own).chain(self.shown.iter().cloned()).collect()
    }
}

fn mount(entry: Entry) -> Mount {
    match entry {
        Entry::Bind { host, inside, .. } => Mount::ReadOnly { source: host, at: inside },
        Entry::Symlink { inside, target } => Mount::Link { at: inside, to: target },
    }
}

/// Nothing can be made in a read-only bind. So one that lacks `path` gives way to its children.
fn make_room(entries: &mut Vec<Entry>, path: &Path) -> Result<()> {
    let lacks = |entry: &Entry| match entry {
        Entry::Bind { host, inside, is_dir: true } => {
            path.strip_prefix(inside).is_ok_and(|rest| host.join(rest).symlink_metadata().is_err())
        }
        _ => false,
    };
    while let Some(index) = entries.iter().position(lacks) {
        let Entry::Bind { host, inside, .. } = entries.swap_remove(index) else { break };
        let child = |child: std::io::Result<std::fs::DirEntry>| {
            let child = child?;
            let (kind, inside) = (child.file_type()?, inside.join(child.file_name()));
            Ok(match kind.is_symlink() {
                true => Entry::Symlink { inside, target: child.path().read_link()? },
                false => Entry::Bind { host: child.path(), inside, is_dir: kind.is_dir() },
            })
        };
        let children =
            host.read_dir().and_then(|all| all.map(child).collect::<Result<Vec<_>, _>>());
        entries.extend(children.to(format_args!("list {} of the image", inside.display()))?);
    }
    Ok(())
}

pub(crate) fn file(at: impl Into<PathBuf>, text: impl Into<String>) -> Mount {
    Mount::File { at: at.into(), text: text.into(), mode: 0o644 }
}

/// Every image has `sh`, and nearly every host has bash.
fn shell(image: &Image) -> &'static str {
    if image.digest.is_none() && Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" }
}

fn etc(image: &Image) -> [Mount; 7] {
    let passwd = format!(
        "root:x:0:0:root:/:/bin/false\nagent:x:{AGENT_ID}:{AGENT_ID}:agent:{HOME}:{}\n\
         nobody:x:65534:65534:nobody:/:/bin/false\n",
        shell(image)
    );
    // Under the lock another uid owns the top of the repository and of each submodule.
    let git = "[user]\n\tname = agent\n\temail = agent@sandbox.invalid\n[safe]\n\tdirectory = *\n\
               [gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n";
    [
        file("/etc/passwd", passwd),
        file("/etc/group", format!("root:x:0:\nagent:x:{AGENT_ID}:\nnogroup:x:65534:\n")),
        file("/etc/hostname", "sandbox\n"),
        file("/etc/hosts", "127.0.0.1 localhost sandbox\n::1 localhost ip6-localhost\n"),
        file("/etc/resolv.conf", format!("nameserver {}\n", broker::DNS_ADDRESS.ip())),
        file("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"),
        file(GIT_CONFIG, git),
    ]
}
