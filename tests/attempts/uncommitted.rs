//! The caller's work tree: the notice, and `--uncommitted`.

use harness::Host;

use crate::{OPEN, SRC_ONLY, files, notices, violations};

#[test]
fn uncommitted_work_earns_a_notice_and_runs_no_program_of_the_repositorys() {
    let host = Host::new();
    let repo = host.project(OPEN);
    repo.commit(&[(".gitignore", "*.log\n"), (".gitattributes", "*.txt filter=spy\n")]);
    repo.sh("touch ignored.log");
    assert_eq!(notices(&host.run(&repo, &[], "true").receipt("no_change")), "");
    repo.sh(r#"git config filter.spy.clean "touch $PWD/../ran; cat"; git config filter.spy.required true
        git config core.fsmonitor "touch $PWD/../ran"; printf 'one\ntwo\nTHREE\n' >src/main.txt; touch new"#);
    for (script, outcome) in [("test ! -e new", "no_change"), ("./new", "failed")] {
        let told = notices(&host.run(&repo, &[], script).receipt(outcome));
        assert!(told.contains("new, src/main.txt. Commit them, or add --uncommitted"), "{told}");
    }
    host.run(&repo, &["--uncommitted"], "grep THREE src/main.txt; exit 1")
        .says("THREE")
        .receipt("failed");
    assert!(!host.path("repos/ran").exists());
    assert_eq!(notices(&host.run(&repo, &["--ref", "main~"], "true").receipt("no_change")), "");
}

#[test]
fn the_flag_takes_staged_unstaged_and_untracked_files_after_setup_and_touches_nothing() {
    let host = Host::new();
    let repo = host.project(OPEN);
    repo.commit(&[(".gitignore", "*.log\n")]);
    repo.sh("echo staged >src/staged; git add src/staged; echo more >>src/main.txt; git mv README.md READ.md; rm -r docs
        ln -s /etc/shadow src/ignored.log; ln -s main.txt src/link; mkdir -p a/b; echo 'echo ran' >'a/b/c d'; chmod +x a/b/*
        git init -q nested; touch nested/file; chown -R 4242:4242 .; chmod 700 .");
    let state = || repo.sh("sha256sum .git/index; git --no-optional-locks status --porcelain");
    let before = state();
    let flags = ["--uncommitted", "--setup", "test ! -e src/staged"];
    let receipt = host
        .run(&repo, &flags, "sh 'a/b/c d'; test ! -L src/ignored.log; test ! -e docs")
        .receipt("published");
    assert_eq!(state(), before);
    assert_eq!(receipt["starting_change"]["incomplete"][0], "nested/");
    assert_eq!(receipt["publishing"]["tree"], repo.sh("rm -rf nested; git add -A; git write-tree"));
}

#[test]
fn a_submodule_at_another_commit_is_left_out_and_named() {
    let host = Host::new();
    let repo = host.project(OPEN);
    let commit =
        "git -C inner -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m";
    repo.sh(&format!("git init -q inner; {commit} one; git add inner"));
    repo.commit(&[]);
    repo.sh(&format!("{commit} two"));
    let receipt = host.run(&repo, &["--uncommitted"], "true").receipt("no_change");
    assert_eq!(receipt["starting_change"]["incomplete"][0], "inner");
}

#[test]
fn the_baseline_still_comes_from_the_commit() {
    let host = Host::new();
    let repo = host.project(SRC_ONLY);
    repo.sh(&format!("echo '{OPEN}' >.jern/baseline.json; echo more >>README.md"));
    let receipt = host.run(&repo, &["--uncommitted"], "true").receipt("refused");
    assert!(violations(&receipt).contains(&"edits_within README.md baseline".into()));
    assert_eq!(files(&receipt).len(), 2);

    repo.commit(&[]);
    host.run(&repo, &["--uncommitted", "--ref", "main~"], "true").says("HEAD").receipt("rejected");
    repo.sh("git clone -q --bare . ../bare.git");
    host.runnerd(&["run", "--repo", "repos/bare.git", "--uncommitted", "--", "true"])
        .exits(2)
        .says("no work tree");
    repo.sh("truncate -s 300M src/huge");
    host.run(&repo, &["--uncommitted"], "true").says("256 MiB").receipt("rejected");
}
