//! This binary as the `attempt` command, in any image.

use std::path::{Path, PathBuf};
use std::process::Command;

use images::Image;
use monitor_client::Mount;

use crate::error::{Context, Result};

/// On every `PATH`.
pub(crate) const COMMANDS: &str = "/run/runnerd/bin";
pub(crate) const ATTEMPT_COMMAND: &str = "/run/runnerd/bin/attempt";
/// With one of these as its first argument, that command lays a change on the workspace, makes a
/// terminal, or starts a program on it.
pub(crate) const APPLY: &str = "__apply";
pub(crate) const TERMINAL: &str = "__terminal";
pub(crate) const LOGIN: &str = "__login";
/// With these it starts the container engine, is its hook, or runs a script as the image's root.
pub(crate) const ENGINE: &str = "__engine";
pub(crate) const ENGINE_HOOK: &str = "__engine-hook";
pub(crate) const IMAGE_ROOT: &str = "__image-root";
/// With this one it is `runnerd agent`.
pub(crate) const AGENT: &str = "__agent";
const LIBRARIES: &str = "/run/runnerd/lib";
/// Where a sandbox sees the binary. Started by that name, it is the `attempt` command.
pub(crate) const ATTEMPT_PROGRAM: &str = "/run/runnerd/lib/attempt";

pub(crate) struct Binary(PathBuf);

impl Binary {
    /// Call it early: after an upgrade, the kernel no longer knows the path.
    pub(crate) fn find() -> Result<Self> {
        std::env::current_exe().map(Self).context("find runnerd's own program")
    }

    pub(crate) fn mounts(&self, image: &Image) -> Result<Vec<Mount>> {
        let script =
            |at: String, line: String| Mount::File { at: at.into(), text: line, mode: 0o755 };
        let command = ATTEMPT_COMMAND.to_owned();
        let mut mounts =
            vec![Mount::ReadOnly { source: self.0.clone(), at: ATTEMPT_PROGRAM.into() }];
        let libraries = if image.digest.is_some() { libraries()? } else { Vec::new() };
        let Some(loader) = libraries.iter().find(|path| is_loader(path)) else {
            mounts.push(script(command, format!("#!{ATTEMPT_PROGRAM}\n")));
            return Ok(mounts);
        };
        // Another image may have no glibc and no shell. A `#!` line takes one argument and then
        // gets the script's own path, so two of them spell `ld.so --library-path PATH PROGRAM`,
        // where PATH is the second script's name.
        let inside = |path: &Path| Path::new(LIBRARIES).join(path.file_name().unwrap_or_default());
        let second = format!("{LIBRARIES}:/load");
        mounts.push(script(command, format!("#!{second} {ATTEMPT_PROGRAM}\n")));
        mounts.push(script(second, format!("#!{} --library-path\n", inside(loader).display())));
        let bind = |path: &PathBuf| Mount::ReadOnly { source: path.clone(), at: inside(path) };
        mounts.extend(libraries.iter().map(bind));
        Ok(mounts)
    }
}

/// What `ldd` would list. A static binary has none.
fn libraries() -> Result<Vec<PathBuf>> {
    let listing =
        Command::new("/proc/self/exe").env_clear().env("LD_TRACE_LOADED_OBJECTS", "1").output();
    let listing = listing.context("list runnerd's libraries")?.stdout;
    let words = String::from_utf8_lossy(&listing);
    Ok(words.split_whitespace().filter(|word| word.starts_with('/')).map(Into::into).collect())
}

fn is_loader(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"ld-"))
}
