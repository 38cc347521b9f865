//! Limiting where a program writes, with Landlock.

use std::io;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::OnceLock;

use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    RulesetStatus, path_beneath_rules,
};

/// Ordinary programs write to these, and test suites make terminals of their own.
const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/ptmx", "/dev/pts"];

pub(super) fn is_available() -> bool {
    static AVAILABLE: OnceLock<bool> = OnceLock::new();
    *AVAILABLE.get_or_init(|| {
        let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        ruleset.handle_access(AccessFs::from_write(ABI::V1)).is_ok()
    })
}

/// Landlock restricts the calling thread and what it starts, for good. So a thread is made for it.
pub(super) fn spawn<'a>(
    command: &mut Command,
    writable: impl Iterator<Item = &'a Path> + Send,
) -> io::Result<Child> {
    std::thread::scope(|scope| {
        let thread =
            std::thread::Builder::new().spawn_scoped(scope, || {
                match restrict_this_thread(writable).map_err(io::Error::other)? {
                    RulesetStatus::NotEnforced => {
                        Err(io::Error::other("Landlock did not confine it"))
                    }
                    _ => command.spawn(),
                }
            })?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// A folder that does not exist gets no rule.
fn restrict_this_thread<'a>(
    writable: impl Iterator<Item = &'a Path>,
) -> Result<RulesetStatus, RulesetError> {
    // Version 2 lets files move between folders, and version 3 covers truncation.
    let write = AccessFs::from_write(ABI::V3);
    // A new device node would be a way to write to a disk.
    let granted = write & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    let ruleset = Ruleset::default()
        .handle_access(write)?
        .create()?
        .add_rules(path_beneath_rules(writable, granted))?
        .add_rules(path_beneath_rules(DEVICES, AccessFs::WriteFile | AccessFs::Truncate))?;
    Ok(ruleset.restrict_self()?.ruleset)
}
