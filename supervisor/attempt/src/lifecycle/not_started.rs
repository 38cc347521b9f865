//! Why a command did not start, in words that name what is missing.

use std::os::fd::BorrowedFd;
use std::path::Path;

use git::FileRead;
use monitor_client::Exit;

use crate::error::{Error, invalid};
use crate::places::REPO;

/// A longer file is taken for a binary.
const MAX_SCRIPT_BYTES: u64 = 1 << 20;

const OUTSIDE: &str = "The sandbox has only its image (by default the host's /usr). Show another \
    folder with --read-only PATH, and name the program by its full path or set --env PATH=…";

/// `hint` is a recipe's advice on getting its program.
pub(super) fn explain(program: &str, exit: &Exit, hint: Option<&str>) -> Error {
    match exit {
        Exit::NotStarted(cause) => invalid(format!("cannot start {program:?}: {cause}")),
        _ => invalid(format!(
            "command not found in the sandbox: {program:?}. {}",
            hint.unwrap_or(OUTSIDE)
        )),
    }
}

/// For a program that is, or was meant to be, a file of the repository at `workdir`.
pub(super) fn explain_in_repository(
    program: &str,
    exit: &Exit,
    workdir: &str,
    tree: BorrowedFd<'_>,
) -> Option<Error> {
    let whole = Path::new(workdir).join(program);
    let path = whole.strip_prefix(workdir).or(whole.strip_prefix(REPO)).ok()?.to_str()?;
    let file = git::read_file(tree, path, MAX_SCRIPT_BYTES).ok()?;
    let why = match (file, exit) {
        (FileRead::Absent, _) if !program.contains('/') => return None,
        (_, Exit::NotFound) if !program.contains('/') => {
            format!("it is not on the PATH; to run the repository's file, write ./{program}")
        }
        (FileRead::Absent, _) => format!(
            "the repository has no {path:?} at the pinned commit; commit it, or have setup make it"
        ),
        (FileRead::Bytes(_) | FileRead::TooLarge { .. }, Exit::NotStarted(cause))
            if cause.contains("Permission denied") =>
        {
            "it is not executable; run `chmod +x` on it and commit that".into()
        }
        (FileRead::Bytes(text), Exit::NotFound) if text.starts_with(b"#!") => {
            let line = String::from_utf8_lossy(text[2..].split(|&byte| byte == b'\n').next()?);
            match line.trim_start().split([' ', '\t']).next()? {
                name if name.ends_with('\r') => {
                    "its first line ends in a carriage return; save it with Unix line ends".into()
                }
                name => format!("its interpreter {name:.200?} is not in the sandbox. {OUTSIDE}"),
            }
        }
        (_, Exit::NotFound) => {
            format!("what it links to, or its loader, is not in the sandbox. {OUTSIDE}")
        }
        _ => return None,
    };
    Some(invalid(format!("cannot start {program:?}: {why}")))
}
