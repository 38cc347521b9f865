//! The agent's git has what a clone has: tags, the default branch and `origin`.

use harness::{Host, Repo};

use crate::forge::Forge;
use crate::{OPEN, SRC_ONLY, notices};

/// `v1` and `light` are behind the branch `topic`; `v2` is on `main`, after `topic` left it.
fn tagged(host: &Host, baseline: &str) -> Repo {
    let repo = host.project(baseline);
    repo.sh("git tag -am One v1; git commit -q --allow-empty -m Two; git tag release/light; git branch topic");
    repo.commit(&[("README.md", "on main\n")]);
    repo.sh("git tag -am Two v2; git tag of-a-tree HEAD^{tree}; git checkout -q topic");
    repo.commit(&[("src/main.txt", "on topic\n")]);
    repo
}

const LOOK: &str = "git tag; git describe --abbrev=0; git rev-parse main origin/main
    git symbolic-ref refs/remotes/origin/HEAD; git diff --name-only origin/main...HEAD
    git diff --name-only main; git remote get-url origin; git fsck --no-dangling";

fn as_in_a_clone(repo: &Repo, url: &str) -> String {
    let main = repo.sh("git rev-parse main");
    format!(
        "release/light\nv1\nv1\n{main}\n{main}\nrefs/remotes/origin/main\nsrc/main.txt\n\
         README.md\nsrc/main.txt\n{url}\n"
    )
}

#[test]
fn a_local_repository_gives_the_tags_that_the_commit_reaches_and_its_default_branch() {
    let host = Host::new();
    let repo = tagged(&host, OPEN);
    for flags in [&[][..], &["--lock", "none"]] {
        let ran = host.run(&repo, flags, LOOK);
        assert_eq!(notices(&ran.receipt("no_change")), "");
        assert_eq!(ran.stderr, as_in_a_clone(&repo, repo.arg()));
    }
    let later = repo.sh("git rev-parse v2");
    host.run(&repo, &[], &format!("! git cat-file -e {later}")).receipt("no_change");
}

#[test]
fn a_url_gives_the_same() {
    let forge = Forge::start();
    let repo = tagged(&forge.host, OPEN);
    let url = forge.put(&repo, "app", true);
    forge.sh(&repo, "git push -q origin topic");
    let ran = forge.run(&url, &["--ref", "topic"], &format!("{LOOK}; ! grep -i token .git/config"));
    assert_eq!(notices(&ran.receipt("no_change")), "");
    assert_eq!(ran.stderr, as_in_a_clone(&repo, &url));
    forge.sh(&repo, "git tag -am New v3; git push -q origin v3");
    forge.run(&url, &["--ref", "topic"], "git describe | grep -x v3").receipt("no_change");
}

#[test]
fn refs_follow_the_origin_while_the_commit_stays_the_same() {
    let host = Host::new();
    let repo = tagged(&host, OPEN);
    let changes = [
        ("true", "git describe | grep ^v1-"),
        ("git tag -am New nested/v3", "git describe | grep -x nested/v3"),
        ("git pack-refs --all; git tag -d nested/v3", "git describe | grep ^v1-"),
        ("git branch -f main v1", "[ $(git rev-parse origin/HEAD) = $(git rev-parse v1^0) ]"),
        ("git branch -m main master", "git rev-parse master; ! git rev-parse -q --verify main"),
        (
            "git update-ref refs/remotes/origin/trunk v2^0
             git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/trunk",
            "git log -1 trunk; git symbolic-ref refs/remotes/origin/HEAD | grep trunk",
        ),
    ];
    for (change, check) in changes {
        repo.sh(change);
        host.run(&repo, &[], check).receipt("no_change");
    }
}

#[test]
fn a_default_branch_named_like_the_agents_own_leaves_that_one_on_the_pinned_commit() {
    let host = Host::new();
    let repo = tagged(&host, OPEN);
    repo.sh("git branch -m main work; git clone -q --bare -b work . ../bare.git");
    let (bare, topic) = (host.path("repos/bare.git"), repo.sh("git rev-parse topic"));
    let script =
        format!("[ $(git rev-parse HEAD) = {topic} ]; git diff --quiet; git log -1 origin/work");
    let run = ["run", "--json", "--repo", bare.to_str().unwrap(), "--ref", "topic", "--"];
    host.runnerd(&[&run[..], &["sh", "-ec", &script]].concat()).receipt("no_change");
}

#[test]
fn the_receipt_warns_when_head_ends_off_the_pinned_commits_line() {
    let host = Host::new();
    let repo = host.project(SRC_ONLY);
    for turn in ["1\n", "2\n", "3\n"] {
        repo.commit(&[("docs/guide.md", turn), ("src/main.txt", turn)]);
    }
    let own_commit = "echo more >>src/main.txt; git commit -qm More src";
    let cases = [
        ("git checkout -q HEAD~3; git checkout -q work || true".into(), true),
        (format!("git checkout -q HEAD~3; {own_commit}"), true),
        (own_commit.into(), false),
        (
            format!(
                "git worktree add -q /tmp/other HEAD~3; grep guide /tmp/other/docs/*; {own_commit}"
            ),
            false,
        ),
    ];
    for (script, warns) in cases {
        let ran = host.run(&repo, &[], &format!("{script}; attempt check"));
        let found = [notices(&ran.receipt("published")), ran.stderr];
        assert_eq!(
            found.map(|text| text.contains("off the pinned commit's line")),
            [warns; 2],
            "{script}"
        );
    }
}

#[test]
fn under_the_lock_an_agents_rules_point_to_git_worktree() {
    let host = Host::new();
    host.configure("agents.echo.command = ['cat', '{task_file}']");
    let repo = host.project(SRC_ONLY);
    for (lock, points) in [("files", true), ("none", false)] {
        let run =
            ["run", "--repo", repo.arg(), "--agent", "echo", "--task", "Look", "--lock", lock];
        let ran = host.runnerd(&run).exits(0);
        assert_eq!(ran.says("Edit only within").stderr.contains("git worktree add"), points);
    }
}
