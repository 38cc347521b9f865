//! What the common test runners take, and how they report a failure.

use std::collections::HashSet;

use policy::RepoPath;

use crate::answer::clip;
use crate::command_line::quote;
use crate::error::{Result, fail};
use crate::files::Kind;
use crate::limits::ROW_BYTES;

const LISTED_FAILURES: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Runner {
    Python,
    Go,
    Cargo,
    Dotnet,
    Gradle,
    Maven,
    Jest,
    Mocha,
    /// It hands arguments to a script only after `--`.
    Npm,
    /// An argument would choose a target or set a variable.
    Make,
    Other,
}

impl Runner {
    /// By the last command of the line, which is the one that gets the arguments.
    fn of(command: &str) -> Self {
        let last = command.rsplit([';', '&', '|', '\n']).next().unwrap_or_default();
        let known = |word: &str| match word.trim_matches(['"', '\'']).rsplit('/').next()? {
            "pytest" | "py.test" | "unittest" => Some(Self::Python),
            "go" => Some(Self::Go),
            "cargo" => Some(Self::Cargo),
            "dotnet" => Some(Self::Dotnet),
            "gradle" | "gradlew" => Some(Self::Gradle),
            "mvn" | "mvnw" => Some(Self::Maven),
            "jest" | "vitest" => Some(Self::Jest),
            "mocha" => Some(Self::Mocha),
            "npm" => Some(Self::Npm),
            "make" | "gmake" | "just" | "rake" => Some(Self::Make),
            _ => None,
        };
        last.split_whitespace().find_map(known).unwrap_or(Self::Other)
    }
}

/// The test command, with the filter and the path as quoted arguments. Neither can be an option.
pub(super) fn command_line(
    command: &str,
    filter: Option<&str>,
    path: &RepoPath,
    kind: Kind,
) -> Result<String> {
    let path = Some(path.as_bytes()).filter(|path| !path.is_empty()).map(String::from_utf8_lossy);
    if filter.is_none() && path.is_none() {
        return Ok(command.into());
    }
    // `2>&1` is part of a command, not the start of another.
    let runner = Runner::of(&command.trim_end().replace(">&", ">"));
    let mut words: Vec<String> = Vec::new();
    if runner == Runner::Npm && !command.split_whitespace().any(|word| word == "--") {
        words.push("--".into());
    }
    if let Some(filter) = filter {
        // Several runners read more options from the file that follows an `@`.
        if filter.starts_with(['-', '@']) || filter.contains(char::is_control) {
            fail!("`filter` must be part of a test's name, and cannot begin with `-` or `@`");
        }
        let option = match runner {
            Runner::Python => Some("-k"),
            Runner::Go => Some("-run"),
            Runner::Dotnet => Some("--filter"),
            Runner::Gradle => Some("--tests"),
            Runner::Jest => Some("-t"),
            Runner::Mocha => Some("--grep"),
            Runner::Make => fail!("`{command}` takes no filter; leave it out"),
            Runner::Maven | Runner::Cargo | Runner::Npm | Runner::Other => None,
        };
        words.extend(option.map(String::from));
        words.push(if runner == Runner::Maven {
            format!("-Dtest={filter}")
        } else {
            filter.into()
        });
    }
    if let Some(path) = path {
        words.push(match runner {
            Runner::Cargo | Runner::Gradle | Runner::Maven | Runner::Make => {
                fail!("`{command}` takes no path; leave it out")
            }
            Runner::Go if kind == Kind::Folder => format!("./{path}/..."),
            // A file alone would be built without the rest of its package.
            Runner::Go => format!("./{}", path.rsplit_once('/').map_or("", |(folder, _)| folder)),
            _ => format!("./{path}"),
        });
    }
    let words: Vec<_> = words.iter().map(|word| quote(word)).collect();
    Ok(format!("{} {}", command.trim_end_matches([' ', '\t', '\r', '\n', ';']), words.join(" ")))
}

/// The lines of an output that name a failed test or a compiler's error.
pub(super) fn failures(output: &str) -> String {
    const STARTS: [&str; 12] = [
        "FAIL", "ERROR", "--- FAIL", "not ok", "Failed ", "[ERROR]", "error:", "error[", "● ",
        "✕ ", "✖ ", "× ",
    ];
    const PARTS: [&str; 6] =
        [" FAILED", "[FAIL]", " panicked at ", ": error ", ": error:", "AssertionError"];
    let is_failure = |line: &&str| {
        STARTS.iter().any(|start| line.starts_with(start))
            || PARTS.iter().any(|part| line.contains(part))
    };
    let mut seen = HashSet::new();
    let found: Vec<_> = output
        .lines()
        .map(str::trim)
        .filter(is_failure)
        .filter(|line| seen.insert(*line))
        .collect();
    let mut text = String::new();
    for line in found.iter().take(LISTED_FAILURES) {
        text.extend([&clip(line, ROW_BYTES), "\n"]);
    }
    if found.len() > LISTED_FAILURES {
        text += &format!("[{} more such lines left out]\n", found.len() - LISTED_FAILURES);
    }
    text
}
