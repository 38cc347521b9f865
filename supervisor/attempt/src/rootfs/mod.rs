//! The part of a sandbox's files that is not its own: the image, `/etc` and shown host paths.

mod etc;
mod system_layer;
mod variables;
mod workdir;

use std::path::{Path, PathBuf};

use images::{Entry, HOST_SETTINGS, HostEtc, Image};
use monitor_client::{HOSTNAME, Layer, Mount, Overlay};

use self::etc::Etc;
pub(crate) use self::system_layer::Changes;
pub(crate) use self::variables::variables;
use crate::Runner;
use crate::error::{Context, Result, invalid};

const GIT_CONFIG: &str = "/etc/gitconfig";
/// Runtimes size their thread pools by it.
const CPUS: &str = "/sys/devices/system/cpu";
/// What sysfs would say of the one network device.
const LOOPBACK: [(&str, &str); 6] = [
    ("address", "00:00:00:00:00:00"),
    ("flags", "0x9"),
    ("ifindex", "1"),
    ("mtu", "65536"),
    ("operstate", "unknown"),
    ("type", "772"),
];

/// Mounts in three parts, because a shown path may lie in `/tmp`. It must outlive the sandbox.
pub(crate) struct RootFs {
    entries: Vec<Entry>,
    overlay_base: Option<PathBuf>,
    generated: Vec<Mount>,
    shown: Vec<Mount>,
    _etc: Option<HostEtc>,
}

impl RootFs {
    /// `shown` are host paths to be seen at the same place. `workdir` is left free for the repository.
    pub(crate) fn new(
        runner: &Runner,
        image: &Image,
        shown: &[&Path],
        workdir: Option<&Path>,
    ) -> Result<Self> {
        let etc = Etc::new(runner, image, shown)?;
        let mut entries: Vec<_> = image.entries.iter().cloned().chain(etc.entry()).collect();
        if let Some(workdir) = workdir {
            workdir::check(workdir, &entries, shown)?;
            // An overlay takes a new folder, and splitting a writable one would close it.
            if image.overlay_base.is_none() {
                make_room(&mut entries, workdir)?;
            }
        }
        let mut binds = Vec::new();
        for &path in shown {
            let source = real(path).map_err(|cause| {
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
            entries,
            overlay_base: image.overlay_base.clone(),
            generated: etc.files,
            shown: binds.into_iter().map(bind).collect(),
            _etc: etc.copy,
        };
        if Path::new(CPUS).exists() {
            root.generated.push(Mount::ReadOnly { source: CPUS.into(), at: CPUS.into() });
        }
        let fact = |(name, value)| file(format!("/sys/class/net/lo/{name}"), format!("{value}\n"));
        root.generated.extend(LOOPBACK.map(fact));
        let settings = HOST_SETTINGS.into_iter().map(Path::new).filter(|path| {
            let is_plain_folder =
                path.canonicalize().is_ok_and(|real| real == *path && real.is_dir());
            image.digest.is_none()
                && is_plain_folder
                && !shown.iter().any(|shown| shown.starts_with(path))
        });
        root.generated.extend(settings.map(|at| Mount::Hidden { at: at.into() }));
        root.hide_secrets(runner);
        Ok(root)
    }

    fn hide_secrets(&mut self, runner: &Runner) {
        let files: Vec<_> = runner.config().secret_files().flat_map(|file| real(file)).collect();
        let state = runner.state().path();
        let mut covers = Vec::new();
        let image: Vec<_> = self.entries.iter().map(mount).collect();
        for mount in image.iter().chain(&self.shown) {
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

    /// Its read-only mounts, all moved into a folder.
    pub(crate) fn beneath(&self, folder: &Path) -> Vec<Mount> {
        let mut mounts = self.with(None, []);
        for mount in &mut mounts {
            if let Mount::ReadOnly { at, .. }
            | Mount::Link { at, .. }
            | Mount::File { at, .. }
            | Mount::Hidden { at } = mount
            {
                *at = folder.join(at.strip_prefix("/").unwrap_or(at));
            }
        }
        mounts
    }

    /// The whole file system, with the sandbox's `own` mounts in their place. `image_writes` is
    /// what lies on top of the image; without it, or if the image takes no writes, it is read-only.
    /// It comes with the entries that its layers add and remove.
    pub(crate) fn with(
        &self,
        image_writes: Option<(Overlay, &Changes)>,
        own: impl IntoIterator<Item = Mount>,
    ) -> Vec<Mount> {
        let image: Vec<_> = match image_writes.zip(self.overlay_base.clone()) {
            None => self.entries.iter().map(mount).collect(),
            Some(((mut overlay, changes), base)) => {
                let entries = changes.apply(&self.entries);
                overlay.lower.push(Layer::Shared(base));
                let (binds, links): (Vec<_>, Vec<_>) =
                    entries.iter().partition(|entry| matches!(entry, Entry::Bind { .. }));
                let paths = binds.into_iter().map(|entry| entry.inside().into()).collect();
                links.into_iter().map(mount).chain([Mount::Image { overlay, paths }]).collect()
            }
        };
        [image, self.generated.clone(), own.into_iter().collect(), self.shown.clone()].concat()
    }
}

/// A path without its links.
fn real(path: &Path) -> std::io::Result<PathBuf> {
    monitor_client::inspect(path).map(|found| found.path.into())
}

fn mount(entry: &Entry) -> Mount {
    match entry.clone() {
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
        entries.extend(children.context(format_args!("list {} of the image", inside.display()))?);
    }
    Ok(())
}

/// What git needs to run in a jail: the host image, with no `/etc` but the loader's cache.
pub(crate) fn host_programs(state: &Path) -> Result<Vec<Mount>> {
    let (entries, cache) = (Image::host()?.entries, Path::new("/etc/ld.so.cache"));
    let is_shown = entries.iter().any(|entry| state.starts_with(entry.inside()));
    let cache = cache.exists().then(|| Mount::ReadOnly { source: cache.into(), at: cache.into() });
    let cover = is_shown.then(|| Mount::Hidden { at: state.into() });
    Ok(entries.iter().map(mount).chain(cache).chain(cover).collect())
}

/// Copies of the files by which a jailed helper looks names up as the host does.
pub(crate) fn host_resolver_files() -> Vec<Mount> {
    let copy = |path| Some(file(path, String::from_utf8_lossy(&std::fs::read(path).ok()?)));
    ["/etc/resolv.conf", "/etc/hosts"].into_iter().filter_map(copy).collect()
}

pub(crate) fn file(at: impl Into<PathBuf>, text: impl Into<String>) -> Mount {
    Mount::File { at: at.into(), text: text.into(), mode: 0o644 }
}

/// Every image has `sh`, and nearly every host has bash.
fn shell(image: &Image) -> &'static str {
    if image.digest.is_none() && Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" }
}
