//! No path leaves the workspace, and no edit writes what is git's.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::{CWD, FileType, Mode, RenameFlags, mknodat, renameat_with};
use serde_json::json;

use crate::fixture::{GO, Project, assert_has};

#[test]
fn no_tool_takes_a_path_that_leaves() {
    let project = Project::repository(&[("src/a.py", "")]);
    let secret = project.outside.join("secret.py");
    fs::write(&secret, "def secret(): pass\n").unwrap();
    project.link("absolute", &project.outside);
    project.link("relative", "../outside");
    project.link("src/chain", "../relative/secret.py");
    project.link("dangling.py", "../outside/new.py");
    let agent = project.open();
    let paths = [
        "../outside/secret.py",
        "src/../../outside/secret.py",
        "new/../../outside/x",
        "absolute/secret.py",
        "relative/new/x",
        "src/chain",
        "dangling.py",
    ];
    let up_from_root = format!("{}/../outside/secret.py", project.root.display());
    let sibling = format!("{}-other/x", project.root.display());
    for path in paths.into_iter().chain([secret.to_str().unwrap(), &up_from_root, &sibling]) {
        for tool in runnerd_agent_tools::TOOLS.iter() {
            let schema = tool.input_schema();
            if schema["properties"].get("path").is_some() {
                let keys = schema["required"].as_array().unwrap().iter();
                let mut input: serde_json::Value =
                    keys.map(|key| (key.as_str().unwrap(), "secret")).collect();
                input["path"] = path.into();
                agent.refuses(tool.name, input, "outside the workspace");
            }
        }
    }
    assert_eq!(agent.ok("grep", json!({"pattern": "secret"})), "No matches.\n");
    assert_eq!(agent.ok("symbols", json!({})), "No definitions found.\n");
    assert_eq!(fs::read_dir(&project.outside).unwrap().count(), 1);
}

#[test]
fn an_edit_through_a_link_reports_and_writes_the_real_file() {
    let project = Project::folder(&[("real/deep/a", "old\n")]);
    project.link("short", "real/deep");
    project.link("absolute", project.root.join("real/deep/a"));
    project.link("loop", "loop");
    let agent = project.open();
    let whole = project.root.join("short/a");
    for path in ["short/a", "./short//../deep/a", "absolute", whole.to_str().unwrap()] {
        let call =
            agent.0.prepare("write_file", &json!({"path": path, "content": ""}), &GO).unwrap();
        assert_eq!(call.path().unwrap().to_string(), "real/deep/a");
    }
    assert_eq!(agent.edit("absolute", "old", "new").edited.unwrap().to_string(), "real/deep/a");
    assert_eq!(project.read("real/deep/a"), "new\n");
    assert!(project.root.join("absolute").is_symlink());
    agent.refuses("read_file", json!({"path": "loop"}), "loop of links");
    agent.refuses("read_file", json!({"path": "absolute/b"}), "is not a folder");
}

#[test]
fn a_link_that_appears_after_the_decision_is_not_followed() {
    for target in ["../outside", "protected"] {
        let project = Project::folder(&[("src/a", "same\n"), ("protected/a", "same\n")]);
        fs::write(project.outside.join("a"), "same\n").unwrap();
        let agent = project.open();
        let calls = [
            ("write_file", json!({"path": "src/a", "content": "new"})),
            ("write_file", json!({"path": "src/new/b", "content": "new"})),
            ("read_file", json!({"path": "src/a"})),
        ];
        let calls = calls.map(|(name, input)| agent.0.prepare(name, &input, &GO).unwrap());
        fs::remove_dir_all(project.root.join("src")).unwrap();
        project.link("src", target);
        assert!(calls.into_iter().all(|call| agent.0.execute(call, &GO).is_error));
        assert_eq!(project.read("src/a"), "same\n");
        assert!(!project.has("src/new"));
    }
}

#[test]
fn a_folder_that_keeps_turning_into_a_link_never_leads_out() {
    let project = Project::folder(&[("src/a", "inside\n")]);
    fs::write(project.outside.join("a"), "secret\n").unwrap();
    project.link("other", "../outside");
    let (agent, done) = (project.open(), AtomicBool::new(false));
    let (one, other) = (project.root.join("src"), project.root.join("other"));
    let answers: Vec<_> = std::thread::scope(|scope| {
        scope.spawn(|| {
            for _ in (0..5_000_000).take_while(|_| !done.load(Ordering::Relaxed)) {
                renameat_with(CWD, &one, CWD, &other, RenameFlags::EXCHANGE).unwrap();
            }
        });
        let round = |index| {
            agent.call(
                "write_file",
                json!({"path": format!("src/{}", index % 5), "content": format!("{index}")}),
            );
            [
                agent.call("read_file", json!({"path": "src/a"})),
                agent.call("grep", json!({"pattern": "secret"})),
            ]
        };
        let answers = (0..500).flat_map(round).collect();
        done.store(true, Ordering::Relaxed);
        answers
    });
    assert!(answers.iter().all(|answer| !answer.content.contains("secret")));
    assert_eq!(fs::read_dir(&project.outside).unwrap().count(), 1);
}

#[test]
fn no_edit_writes_in_a_git_directory() {
    let project = Project::repository(&[]);
    project.link("hooks", ".git/hooks");
    project.git(&["init", "-q", "--separate-git-dir", "store", "nested"]);
    let agent = project.open();
    for path in
        [".git/config", ".git", ".GIT/config", "hooks/pre-commit", "new/.git/config", "nested/.git"]
    {
        agent.refuses(
            "write_file",
            json!({"path": path, "content": ""}),
            "no edit may write in .git",
        );
    }
    agent.refuses(
        "write_file",
        json!({"path": "store/config", "content": ""}),
        "in a git directory",
    );
    agent.refuses(
        "write_file",
        json!({"path": "git~1/config", "content": ""}),
        "git refuses this name",
    );
    agent.refuses("write_file", json!({"path": "a/".repeat(64) + "a", "content": ""}), "64 levels");
    agent.write(".github/.gitkeep", "");
}

#[test]
fn pipes_devices_and_huge_files_are_refused() {
    let project = Project::folder(&[]);
    let mode = Mode::from_raw_mode(0o644);
    mknodat(CWD, project.root.join("pipe.py"), FileType::Fifo, mode, 0).unwrap();
    mknodat(CWD, project.root.join(".gitignore"), FileType::Fifo, mode, 0).unwrap();
    mknodat(
        CWD,
        project.root.join("zero.py"),
        FileType::CharacterDevice,
        mode,
        rustix::fs::makedev(1, 5),
    )
    .unwrap();
    fs::File::create(project.root.join("huge.py")).unwrap().set_len(1 << 40).unwrap();
    let agent = project.open();
    for (path, cause) in
        [("pipe.py", "pipe, socket"), ("zero.py", "pipe, socket"), ("huge.py", "over 8 MiB")]
    {
        agent.refuses("read_file", json!({"path": path}), cause);
        agent.refuses("write_file", json!({"path": path, "content": ""}), cause);
        agent.refuses("grep", json!({"path": path, "pattern": "x"}), path);
        agent.refuses("outline", json!({"path": path}), path);
    }
    let found = agent.ok("grep", json!({"pattern": "x"}));
    assert_has(&found, "[1 file could not be searched, such as huge.py: it is over 64 MiB]");
    agent.shell("touch huge.py");
    assert_eq!(agent.totals().0, 1);
}
