//! What a `shell_allow` entry grants.

use std::process::Command;

use runnerd_agent_tools::shell_allow_grants;

use crate::fixture::Project;

#[test]
fn an_entry_grants_its_command_alone_or_with_arguments() {
    let granted = [
        ("pytest", "pytest"),
        ("pytest", "  pytest\t-q tests/*.py a#b X=1\n"),
        ("pytest", "'py'\"test\" -k 'a; b | $(c) > `d`' \"a && \\$b\" a\\;b"),
        ("pytest", "pytest \\\n  -q 'test[a-1]'"),
        ("gradle --no-daemon test", "gradle  --no-daemon test --info"),
        ("ls *.py", "ls *.py -l"),
    ];
    for (entry, line) in granted {
        assert!(shell_allow_grants(entry, line), "{line}");
    }
}

#[test]
fn nothing_else_is_granted() {
    let lines = [
        "",
        "pytests",
        "./pytest",
        "py*",
        "'pytest -q'",
        "echo pytest",
        "pytest; b",
        "pytest && b",
        "pytest || b",
        "pytest | b",
        "pytest & b",
        "pytest &",
        "pytest\nb",
        "pytest\rb",
        "pytest > f",
        "pytest 2>&1",
        "pytest < f",
        "pytest <(b)",
        "pytest $(b)",
        "pytest `b`",
        "pytest \"$(b)\"",
        "pytest \"`b`\"",
        "pytest $X",
        "pytest \"${X}\"",
        "pytest $'\\''; b #'",
        "X=1 pytest",
        "(pytest)",
        "pytest () { b; }",
        "pytest 'open",
        "pytest \\",
        "pytest \"\\\\\"; b \"\"",
        "pytest # '\nb '",
        "pytest\u{a0}b",
        "pytest\\\nb",
        "pytest -v 'a[$(b)]'",
    ];
    for line in lines {
        assert!(!shell_allow_grants("pytest", line), "{line}");
    }
    let pairs = [
        ("", "a"),
        (" ", ""),
        ("go test", "go"),
        ("go test", "go run"),
        ("a; b", "a; b"),
        ("X=1", "X=1 b"),
        ("ls '*'", "ls *"),
    ];
    for (entry, line) in pairs {
        assert!(!shell_allow_grants(entry, line), "{entry}: {line}");
    }
}

/// The only programs there are print their names, and any redirection would make a file.
#[test]
fn real_shells_run_one_program_for_a_granted_line() {
    const PIECES: [&str; 24] = [
        " ", " ", "other", " other ", "'", "'", "\"", "\"", "\\", "\\", "\n", ";", "&", "|", ">",
        "#", "$", "$(", ")", "`", "{", "}", ",", "\t",
    ];
    let project = Project::folder(&[]);
    project.script("../temporary/tool", "echo tool >>../outside/log");
    project.script("../temporary/other", "echo other >>../outside/log");
    let mut random = fastrand::Rng::with_seed(1);
    let line = |_| {
        (0..random.usize(2..9)).fold("tool".to_owned(), |line, _| line + PIECES[random.usize(..24)])
    };
    let is_tricky = |line: &String| line.contains(['\n', ';', '&', '|', '>', '$', '`']);
    let lines =
        (0..100_000).map(line).filter(|line| is_tricky(line) && shell_allow_grants("tool", line));
    let lines: Vec<_> = lines.take(150).collect();
    assert_eq!(lines.len(), 150);
    for (line, shell) in lines.iter().flat_map(|line| [(line, "/bin/bash"), (line, "/bin/sh")]) {
        let mut command = Command::new(shell);
        command
            .args(["-c", line])
            .env_clear()
            .env("PATH", &project.temporary)
            .current_dir(&project.root);
        crate::fixture::run(&mut command);
        assert_eq!(project.read("../outside/log"), "tool\n", "{line:?}");
        assert_eq!(project.root.read_dir().unwrap().count(), 0, "{line:?}");
        project.write("../outside/log", "");
    }
}

#[test]
fn a_builtin_that_would_substitute_in_a_variables_name_is_not_granted() {
    let project = Project::folder(&[("a[$(echo >ran)]", "")]);
    for line in
        ["printf -v 'a['{'$',}'(echo >ran)]' x", "printf -v a* x", "test {-v,} a*", "unset a*"]
    {
        assert!(!shell_allow_grants(line.split(' ').next().unwrap(), line), "{line}");
    }
    project.open().shell("printf -v a* x");
    assert!(project.has("ran"));
    assert!(shell_allow_grants("printf", "printf '[%s]' a"));
    assert!(shell_allow_grants("test", "test -f a"));
}
