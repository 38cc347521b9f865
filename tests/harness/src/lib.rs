//! A runner host for end-to-end tests: the real binary, on the real kernel, in a sealed network.
//!
//! Start each test with [`Host::new`]. Whatever goes wrong in here panics, with what was printed.

pub mod daemon;
mod held;
mod host;
mod process;
mod repo;
mod terminal;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use held::{cgroups_of, descendants, is_alive, kill, playing};
pub use host::Host;
pub use process::{Ran, Running, clean, finish};
pub use repo::Repo;
pub use terminal::Terminal;

/// `$RUNNERD_BINARY`, or else the `runnerd` that cargo built beside the running test.
pub fn binary() -> PathBuf {
    let test = std::env::current_exe().unwrap();
    std::env::var_os("RUNNERD_BINARY")
        .map_or(test.ancestors().nth(2).unwrap().join("runnerd"), Into::into)
}

/// The root of this project's checkout.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// A folder that `scripts/prepare` filled, such as `postgres-16`.
pub fn tool(name: &str) -> PathBuf {
    let path = checkout().join(".tools").join(name);
    path.canonicalize().unwrap_or_else(|_| panic!("{path:?} is missing; run scripts/prepare"))
}

/// The folder that holds a program's `bin`, wherever the developer installed it.
pub fn prefix_of(program: &str) -> String {
    let folders = std::env::var_os("PATH").unwrap();
    let found = std::env::split_paths(&folders)
        .map(|folder| folder.join(program))
        .find(|path| path.exists());
    let found = found.unwrap_or_else(|| panic!("{program} is not on PATH")).canonicalize().unwrap();
    found.ancestors().nth(2).unwrap().display().to_string()
}

/// Asks until there is an answer, for two minutes at most.
pub fn wait_for<T>(what: &str, mut ask: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(answer) = ask() {
            return answer;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
