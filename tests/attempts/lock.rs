//! The lock as a choice: with `none`, the workspace is an ordinary checkout and the gate alone decides.

use harness::{Host, Repo};

use crate::{SRC_ONLY, files, violations};

const UNLOCKED: &str = r#"{"policy": {"edits_within": ["src/"]}, "environment": {"lock": "none"}}"#;

fn with_history(host: &Host, baseline: &str) -> Repo {
    let repo = host.project(baseline);
    for turn in ["1\n", "2\n", "3\n"] {
        repo.commit(&[("docs/guide.md", turn), ("src/main.txt", turn), ("run.sh", turn)]);
    }
    repo.sh("chmod +x run.sh; git commit -qa --amend --no-edit");
    repo
}

#[test]
fn the_receipt_names_the_lock_and_the_flag_overrides_the_baseline() {
    let host = Host::new();
    let (locked, unlocked) = (host.project(SRC_ONLY), host.project(UNLOCKED));
    let cases = [
        (&locked, &[][..], "files"),
        (&locked, &["--lock", "none"], "none"),
        (&unlocked, &[], "none"),
        (&unlocked, &["--lock", "files"], "files"),
    ];
    for (repo, flags, lock) in cases {
        let ran = host.run(repo, flags, "if [ -w README.md ]; then echo none; else echo files; fi");
        assert_eq!(ran.receipt("no_change")["lock"], lock);
        assert_eq!(ran.stderr.trim(), lock);
    }
}

#[test]
fn without_the_lock_what_changes_no_content_is_no_change() {
    let host = Host::new();
    let script =
        "git config user.email dev@example.com; git remote add upstream https://example.com/a
        git config core.hooksPath .husky; echo true >.git/hooks/pre-commit
        chmod +x run.sh; touch README.md; sed -i s/absent/x/ README.md; exec 3<>README.md
        rm -r docs; git checkout -q -- docs; [ -O . ]
        git checkout -q HEAD~3; grep -qx guide docs/guide.md; [ ! -e run.sh ]; git checkout -q -";
    let receipt = host.run(&with_history(&host, UNLOCKED), &[], script).receipt("no_change");
    assert_eq!(receipt["notices"], serde_json::json!([]));
}

#[test]
fn without_the_lock_the_gate_still_refuses_a_forbidden_edit() {
    let host = Host::new();
    let script =
        "echo x >README.md; rm docs/guide.md; echo {} >.jern/baseline.json; git commit -qam Hide";
    assert_eq!(
        violations(&host.run(&host.project(UNLOCKED), &[], script).receipt("refused")),
        [
            "edits_within .jern/baseline.json baseline",
            "protected_paths .jern/baseline.json runner",
            "edits_within README.md baseline",
            "edits_within docs/guide.md baseline"
        ]
    );
}

#[test]
fn nothing_of_the_agents_git_folder_is_run_believed_or_published() {
    let host = Host::new();
    let repo = host.repo(&[
        (".jern/baseline.json", UNLOCKED),
        (".gitattributes", "* text=auto\n"),
        ("README.md", "readme\n"),
    ]);
    let (base, mark) = (repo.sh("git rev-parse HEAD"), host.path("ran"));
    let hostile = format!(
        "run='touch {}'; for key in core.fsmonitor core.sshCommand diff.external filter.x.clean; do git config $key \"$run\"; done
         for hook in pre-commit pre-push reference-transaction post-index-change; do
             printf '#!/bin/sh\\n%s\\n' \"$run\" >.git/hooks/$hook; chmod +x .git/hooks/$hook; done
         echo '* filter=x' >.git/info/attributes; echo '*' >.git/info/exclude
         mkdir src; printf 'new\\r\\n' >src/new.txt",
        mark.display()
    );
    for ending in
        ["true", "rm -rf .git", "rm -rf .git; ln -s / .git", "rm .git/HEAD; mkfifo .git/HEAD"]
    {
        let receipt = host.run(&repo, &[], &format!("{hostile}; {ending}")).receipt("published");
        assert_eq!(files(&receipt), ["added src/new.txt 1"]);
        let branch = receipt["publication"]["branch"].as_str().unwrap();
        assert_eq!(repo.sh(&format!("git rev-parse {branch}^")), base);
        assert_eq!(repo.published(&receipt, "src/new.txt"), "new");
    }
    let hidden =
        format!("{hostile}; git update-index --assume-unchanged README.md; echo x >README.md");
    host.run(&repo, &[], &hidden).receipt("refused");
    assert!(!mark.exists());
}
