//! Runs commands on an image as uid 1000, in a private mount namespace and the sealed network.

use std::fs::{self, File};
use std::os::unix::fs::{chown, symlink};
use std::path::{Path, PathBuf};
use std::process::{self, Output};

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};
use runnerd_images::{Command, Entry, Image};
use tempfile::TempDir;

pub(crate) struct Jail(TempDir);

impl Jail {
    /// Moves the calling thread into new namespaces.
    pub(crate) fn new(image: &Image, extra: Option<&Path>) -> Self {
        sealed::enter();
        unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWIPC).unwrap();
        remount(Path::new("/"), MsFlags::MS_REC | MsFlags::MS_PRIVATE);
        let jail = Self(tempfile::tempdir().unwrap());
        jail.mount("tmpfs", "/", "mode=755");
        for writable in ["/tmp", "/data"] {
            fs::create_dir(jail.path(writable)).unwrap();
            chown(jail.path(writable), Some(1000), Some(1000)).unwrap();
        }
        // The loader finds a program's `$ORIGIN` through /proc.
        fs::create_dir(jail.path("/proc")).unwrap();
        jail.mount("proc", "/proc", "hidepid=invisible");
        for entry in &image.entries {
            match entry {
                Entry::Bind { host, inside, is_dir } => jail.bind(host, inside, *is_dir),
                Entry::Symlink { inside, target } => symlink(target, jail.place(inside)).unwrap(),
            }
        }
        extra.into_iter().for_each(|folder| jail.bind(folder, folder, true));
        for device in ["/dev/null", "/dev/urandom"].map(Path::new) {
            jail.bind(device, device, false);
        }
        fs::write(jail.place("/etc/passwd"), "agent:x:1000:1000::/tmp:/bin/sh\n").unwrap();
        jail
    }

    pub(crate) fn path(&self, inside: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(inside.as_ref().strip_prefix("/").unwrap())
    }

    /// Keeps `/data` as a lower layer and gives the commands an overlay on it.
    pub(crate) fn overlay_data(&self) {
        // A service's prefix keeps its host path, which could start with any plain name.
        let [lower, upper, work] = ["/data", "/.upper", "/.work"].map(|path| self.path(path));
        [&upper, &work].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
        chown(&upper, Some(1000), Some(1000)).unwrap();
        let [lower, upper, work] = [&lower, &upper, &work].map(|path| path.display());
        self.mount(
            "overlay",
            "/data",
            &format!("lowerdir={lower},upperdir={upper},workdir={work}"),
        );
    }

    pub(crate) fn command(&self, command: &Command) -> process::Command {
        let mut jailed = process::Command::new("/usr/sbin/chroot");
        jailed.args(["--userspec=+1000:+1000", "--groups="]).arg(self.0.path()).args(&command.argv);
        jailed.env_clear().envs(&command.env);
        jailed
    }

    pub(crate) fn run(&self, command: &Command) -> Output {
        self.command(command).output().unwrap()
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub(crate) fn output(&self, command: &Command) -> String {
        let output = self.run(command);
        assert!(output.status.success(), "{:?}: {output:?}", command.argv);
        String::from_utf8(output.stdout).unwrap()
    }

    fn place(&self, inside: impl AsRef<Path>) -> PathBuf {
        let path = self.path(inside);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn bind(&self, host: &Path, inside: &Path, is_dir: bool) {
        let place = self.place(inside);
        if is_dir { fs::create_dir(&place) } else { File::create(&place).map(drop) }.unwrap();
        mount(Some(host), &place, None::<&str>, MsFlags::MS_BIND, None::<&str>).unwrap();
        remount(&place, MsFlags::MS_BIND | MsFlags::MS_REMOUNT | MsFlags::MS_RDONLY);
    }

    fn mount(&self, kind: &str, inside: &str, options: &str) {
        mount(Some(kind), &self.path(inside), Some(kind), MsFlags::empty(), Some(options)).unwrap();
    }
}

impl Drop for Jail {
    fn drop(&mut self) {
        // The folder must not be deleted with the host's files still bound beneath it.
        let detached = umount2(self.0.path(), MntFlags::MNT_DETACH).is_ok();
        self.0.disable_cleanup(!detached);
    }
}

fn remount(path: &Path, flags: MsFlags) {
    mount(None::<&str>, path, None::<&str>, flags, None::<&str>).unwrap();
}
