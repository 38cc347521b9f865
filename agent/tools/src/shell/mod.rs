//! `shell` and `run_tests`.

mod test_runner;

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use policy::RepoPath;

use crate::answer::Outcome;
use crate::error::{Context, Result, fail};
use crate::files::Root;
use crate::limits::{ANSWER_BYTES, COMMAND_BYTES};
use crate::process::{Capture, Ending, Launcher, wait};

/// Of a long output, this much of the start and of the end is searched for failures.
const CAPTURED_BYTES: usize = 1 << 20;

/// Nobody is there to press a key, and colours only cost tokens.
const VARIABLES: [(&str, &str); 6] = [
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
];

#[derive(Debug)]
pub(crate) struct Script {
    pub(crate) line: String,
    is_tests: bool,
}

impl Script {
    pub(crate) fn shell(line: String) -> Result<Self> {
        if line.len() > COMMAND_BYTES || line.contains('\0') {
            fail!("a command line has at most {} KiB, and no NUL", COMMAND_BYTES >> 10);
        }
        Ok(Self { line, is_tests: false })
    }

    pub(crate) fn tests(
        command: Option<&str>,
        filter: Option<String>,
        root: &Root,
        path: &RepoPath,
    ) -> Result<Self> {
        let Some(command) = command.filter(|command| !command.trim().is_empty()) else {
            fail!("no trusted `test_command` is configured; run the tests with `shell`");
        };
        let line = test_runner::command_line(command, filter.as_deref(), path, root.kind(path)?)?;
        Ok(Self { is_tests: true, ..Self::shell(line)? })
    }
}

pub(crate) fn run(
    script: &Script,
    launcher: &Launcher,
    timeout: Duration,
    cancel: &AtomicBool,
) -> Result<Outcome> {
    let (ending, Capture { mut head, tail, dropped, .. }) =
        capture(&script.line, launcher, timeout, cancel).cannot("run the shell")?;
    let failure = match ending {
        Ending::Exited(status) if status.success() => None,
        Ending::Exited(status) => Some(match status.code() {
            Some(code) => format!("exit code {code}"),
            None => format!("killed by signal {}", status.signal().unwrap_or_default()),
        }),
        Ending::TimedOut => Some(format!("stopped at the time limit of {timeout:?}")),
        Ending::Cancelled | Ending::Overflowed => Some("cancelled".into()),
    };
    head.extend(tail);
    let output = String::from_utf8_lossy(&head);
    let content = match (&failure, script.is_tests) {
        (None, false) if output.is_empty() => "[no output]\n".into(),
        (None, false) => both_ends(&output, dropped, ANSWER_BYTES),
        (Some(failure), false) => {
            let output = both_ends(&output, dropped, ANSWER_BYTES);
            let gap = if output.is_empty() || output.ends_with('\n') { "" } else { "\n" };
            format!("{output}{gap}[{failure}]\n")
        }
        (None, true) => {
            format!("The tests passed.\n\n{}", both_ends(&output, dropped, ANSWER_BYTES / 8))
        }
        (Some(failure), true) => {
            let failures = test_runner::failures(&output);
            let output = both_ends(&output, dropped, ANSWER_BYTES - failures.len());
            format!("The tests failed: {failure}.\n{failures}\nOutput:\n{output}")
        }
    };
    Ok(Outcome { is_error: failure.is_some(), ..Outcome::text(content) })
}

/// Standard output and standard error share a pipe, which keeps their order.
fn capture(
    line: &str,
    launcher: &Launcher,
    timeout: Duration,
    cancel: &AtomicBool,
) -> io::Result<(Ending, Capture)> {
    let (reader, writer) = io::pipe()?;
    let mut command =
        Command::new(if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" });
    command.args(["-c", "--", line]).envs(VARIABLES);
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    let mut captures = [Capture::new(reader, CAPTURED_BYTES, CAPTURED_BYTES)];
    let ending = wait(launcher.spawn(&mut command)?, &mut captures, timeout, cancel)?;
    let [capture] = captures;
    Ok((ending, capture))
}

/// The start and the longer end of a text from whose middle `dropped` bytes are already missing.
fn both_ends(text: &str, dropped: usize, limit: usize) -> String {
    if text.len() <= limit {
        return text.into();
    }
    let (head, tail) =
        (text.floor_char_boundary(limit / 4), text.ceil_char_boundary(text.len() - limit / 4 * 3));
    format!("{}\n[{} bytes left out]\n{}", &text[..head], tail - head + dropped, &text[tail..])
}
