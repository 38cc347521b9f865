//! Running a command as an image's root.
//!
//! A sandbox shows an image in parts, between files of its own, so nothing can be added to `/` or
//! `/etc` there. A package manager needs the whole image as its root.

use std::fs;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use crate::WHOLE_IMAGE;
use crate::mounts::{NewRoot, Step};

/// Runs a shell script in the present folder. `shared` are the sandbox's folders that it also sees.
pub fn run_as_image_root(script: &std::ffi::OsStr, shared: &[PathBuf]) -> io::Result<u8> {
    let (folder, root) = (std::env::current_dir()?, NewRoot::new(WHOLE_IMAGE)?);
    root.mount("tmpfs", "/run", "mode=755")?;
    root.keep(&["/proc", "/dev", "/sys", "/run/runnerd"])?;
    root.keep(shared)?;
    let names = ["/etc/hosts", "/etc/resolv.conf"].map(|path| (path, fs::read(path)));
    root.enter()?;
    fs::create_dir_all("/etc").and(fs::create_dir("/run/lock")).step("make /etc and /run/lock")?;
    for (path, content) in names {
        // The image's own may be a link that leads nowhere.
        let _ = fs::remove_file(path);
        fs::write(path, content?).step(format_args!("write {path}"))?;
    }
    let error = Command::new("/bin/sh").args(["-c", "--"]).arg(script).current_dir(folder).exec();
    Err(error).step("run /bin/sh")
}
