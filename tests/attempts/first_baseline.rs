//! `runnerd init` on a repository with a history, and the patterns that it writes.

use harness::Host;

use crate::violations;

#[test]
fn init_explains_a_baseline_that_fits_the_history_and_attempts_work_under_it() {
    let host = Host::new();
    let files = [
        ("main.go", ""),
        ("README.md", ""),
        ("LICENSE", ""),
        ("web/app.js", ""),
        ("Makefile", "test:\n\tgrep -q ok new.go\n"),
    ];
    let repo = host.repo(&files);
    for turn in 0..3 {
        repo.commit(&[
            ("Makefile", &format!("{}# {turn}\n", files[4].1)),
            ("main.go", &"line\n".repeat(650 * turn)),
        ]);
    }
    repo.commit(&[(".github/workflows/ci.yml", "")]);
    // A setting of the repository's must start no program.
    repo.sh(r#"git config diff.external "touch $PWD/../ran"; git config log.showSignature true"#);
    let ran = host.runnerd(&["init", "--repo", repo.arg()]).exits(0);
    for part in [
        "changed by 3 of 3 past commits",
        "  1400  ",
        "from Makefile",
        "1 changed a protected path",
        "3 of the other 3 (100%)",
    ] {
        ran.says(part);
    }
    repo.commit(&[]);
    assert!(
        !host
            .runnerd(&["policy", "check", "--repo", repo.arg()])
            .exits(0)
            .stdout
            .contains("warning")
    );
    host.run(&repo, &["--require-tests"], "echo ok | tee new.go README.md").receipt("published");
    let refused = host
        .run(
            &repo,
            &[],
            "touch web/.env; echo x >LICENSE; mkdir -p .venv/bin; ln -s /usr/bin/python3 .venv/bin",
        )
        .receipt("refused");
    assert!(violations(&refused).contains(&"protected_paths web/.env baseline".into()));
    let advice = host.runnerd(&["policy", "suggest", "last"]).exits(0);
    advice
        .says(".venv/: generated, so ignore it")
        .says("add \"LICENSE\"")
        .says("web/.env: .jern/baseline.json protects it");
    assert!(!advice.stdout.contains(".venv/bin") && !host.path("repos/ran").exists(), "{advice}");
}

#[test]
fn the_lock_follows_patterns() {
    let host = Host::new();
    let repo = host
        .project(r#"{"policy": {"edits_within": ["*.md"], "protected_paths": ["**/guide.*"]}}"#);
    host.run(
        &repo,
        &[],
        "test ! -w src/main.txt; test ! -w docs/guide.md; echo x | tee README.md src/new.md",
    )
    .receipt("published");
}

#[test]
fn a_mistake_in_a_checked_file_is_reported_under_that_files_name() {
    let host = Host::new();
    host.write("draft.json", r#"{"policy": {"max_files_edited": "3"}}"#);
    host.run(&host.project("{}"), &[], "true").receipt("no_change");
    for more in [&[][..], &["--against", "last"]] {
        let ran =
            host.runnerd(&[&["policy", "check", "--file", "draft.json"], more].concat()).exits(2);
        assert!(ran.stderr.starts_with("runnerd: draft.json: policy.max_files_edited"), "{ran}");
    }
    host.write("draft.json", r#"{"policy": {}, "extra": 1}"#);
    host.runnerd(&["policy", "check", "--file", "draft.json"])
        .exits(0)
        .says("warning: draft.json: unknown key");
}
