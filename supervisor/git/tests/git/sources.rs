//! Repositories on this host, in each form that they take.

use std::path::Path;
use std::sync::atomic::Ordering;

use runnerd_git::*;

use crate::fixture::*;

#[test]
fn bare_shallow_partial_and_linked_repositories_work_from_end_to_end() {
    let mut world = World::new(PROJECT);
    world.commit("echo second >README.md; git config uploadpack.allowFilter true");
    for (dir, make, history) in [
        ("/run/bare.git", "git clone -q --bare .", "2"),
        ("/run/shallow", "git clone -q --depth 1 file:///run/origin", "1"),
        ("/run/partial", "git clone -q --filter=blob:none file:///run/origin", "1"),
        ("/run/borrowing", "git clone -q --shared .", "2"),
        ("/run/linked", "git worktree add -q --detach", "2"),
    ] {
        world.sh(&format!("{make} {dir}"));
        world.mirror = world.mirror_of(dir);
        let attempt = world.attempt(OPEN, "git fsck; echo 6 >>src/a.txt");
        assert_eq!(attempt.sh("git rev-list --count HEAD"), history, "{dir}");
        let branch = world.publish(&attempt);
        let check = format!("git fsck; git diff --name-only HEAD {branch}");
        assert_eq!(sh(Path::new(dir), OWNER, &check), "src/a.txt", "{dir}");
    }
}

#[test]
fn a_linked_work_tree_has_its_own_head_and_shares_the_mirror() {
    let world = World::new(PROJECT);
    let first = world.sh("git worktree add -q -b side /run/linked; git rev-parse HEAD");
    let second = world.commit("git reset -q --hard");
    let linked = world.mirror_of("/run/linked/src/deep");
    assert_eq!(linked.origin().id(), world.mirror.origin().id());
    assert_eq!(linked.origin().work_tree(), Some(Path::new("/run/linked")));
    for _ in 0..2 {
        assert_eq!(world.pin("HEAD").as_str(), second);
        assert_eq!(pin(&linked, "HEAD").unwrap().as_str(), first);
    }
}

#[test]
fn a_shallow_repository_can_grow_at_both_ends() {
    let mut world = World::new(PROJECT);
    let first = world.sh("git rev-parse HEAD");
    world.commit("echo second >README.md");
    world.sh("git clone -q --depth 1 file:///run/origin /run/shallow");
    (world.dir, world.mirror) = ("/run/shallow".into(), world.mirror_of("/run/shallow"));
    world.pin("HEAD");
    world.commit("git fetch -q --unshallow; echo readme >README.md");
    assert_eq!(world.attempt(OPEN, "git fsck").sh("cat README.md"), "readme");
    world.sh(&format!("git checkout -q {first}"));
    assert_eq!(world.attempt(OPEN, "git fsck").sh("git log --format=%s"), "first");
}

#[test]
fn another_users_repository_is_read_as_that_user_and_runs_none_of_its_programs() {
    let world = World::new(PROJECT);
    world.sh("printf '#!/bin/sh\\ntouch /run/ran\\n' >.git/mark; chmod +x .git/mark
        for hook in reference-transaction post-checkout post-index-change pre-receive; do cp .git/mark .git/hooks/$hook; done
        git config core.fsmonitor /run/origin/.git/mark; chmod 700 .");
    let branch = world.publish(&world.attempt(OPEN, "echo >new"));
    assert!(!Path::new("/run/ran").exists());
    assert_eq!(world.sh(&format!("find . ! -uid {OWNER}")), "");
    let next = world.sh(&format!(
        "git branch -q twin; test -e /run/ran; git commit-tree -m next {branch}^{{tree}}"
    ));

    sh(&world.dir, 0, "chown -R 0 .git/objects; chmod 700 .git/objects");
    assert!(pin(&world.mirror, &next).is_err(), "its owner cannot read it");
    sh(&world.dir, 0, "chmod 755 .git/objects");
    assert!(pin(&world.mirror, &next).is_ok());
}

#[test]
fn a_pointer_to_another_users_repository_is_refused() {
    let _world = World::new(PROJECT);
    let point = |uid: u32| {
        let script = format!("mkdir p{uid}; echo 'gitdir: /run/origin/.git' >p{uid}/.git");
        sh(Path::new("/run"), uid, &script);
        Origin::parse(&format!("/run/p{uid}"))
    };
    assert_eq!(point(OWNER).unwrap().name(), "/run/origin");
    assert_says(point(OWNER + 1), "another user's repository");
}

#[test]
fn every_revision_means_what_it_means_to_git_loose_or_packed() {
    let world = World::new(PROJECT);
    world.sh("git branch both; git branch a/b; git tag -am note noted; git update-ref refs/remotes/up/x HEAD");
    world.commit("");
    world.sh("git tag both; git branch cafe; git symbolic-ref refs/heads/alias refs/heads/a/b; git reset -q --soft HEAD");
    let revs =
        "HEAD main both heads/both refs/heads/both a/b alias noted up/x cafe HEAD~ ORIG_HEAD";
    for change in [
        "",
        "git pack-refs --all",
        "git commit -q --allow-empty -m 3; git branch -f a/b",
        "git checkout -q --detach HEAD~",
    ] {
        world.sh(change);
        for rev in revs.split(' ').cycle().take(24) {
            let expected = world.sh(&format!("git rev-parse '{rev}^{{commit}}'"));
            assert_eq!(world.pin(rev).as_str(), expected, "{rev} after {change:?}");
        }
    }
    world.sh("git branch -qD cafe");
    assert_says(pin(&world.mirror, "cafe"), "names no commit");
}

#[test]
fn bad_repositories_revisions_and_branches_are_named() {
    let world = World::new(PROJECT);
    assert_says(Origin::parse("/run/missing"), "no such folder");
    assert_says(Origin::parse("/run"), "is not in a git repository");
    world.sh("git init -q /run/empty");
    assert_says(pin(&world.mirror_of("/run/empty"), "HEAD"), "needs a first commit");
    for rev in ["", "--all", "a b", "HEAD:src", "*"] {
        assert_says(pin(&world.mirror, rev), "is not a revision");
    }
    for rev in ["nothing", "HEAD^{tree}", &"1".repeat(40)] {
        assert_says(pin(&world.mirror, rev), "names no commit");
    }
    for name in ["", "-x", "a..b", "a b", "HEAD", "x.lock", "refs/heads/x", &"x".repeat(241)] {
        assert_says(name.parse::<Branch>(), "is not a branch name");
    }
    assert!("fix/é-1".parse::<Branch>().is_ok());
    assert_eq!(sh(Path::new("/run/cache"), 0, "find . -mindepth 2"), "");
}

#[test]
fn a_warm_attempt_that_changes_nothing_starts_no_git() {
    let world = World::new(PROJECT);
    world.sh("git branch runnerd/packed; git pack-refs --all; git branch runnerd/loose");
    let whole_attempt = || {
        let commit = world.pin("main");
        let read = world.mirror.read_files(&commit, &["README.md"], 100, &watch()).unwrap();
        assert_eq!(read, [FileRead::Bytes(b"readme\n".into())]);
        let branch = "runnerd/new".parse().unwrap();
        world.mirror.origin().check_branch_absent(&branch, &Access::default(), &watch()).unwrap();
        assert_eq!(world.attempt(OPEN, "").files(), NONE);
    };
    whole_attempt();
    sh(Path::new("/run"), 0, "touch broken");
    let path = std::env::var_os("PATH").unwrap();
    for git in std::env::split_paths(&path).map(|dir| dir.join("git")).filter(|git| git.exists()) {
        sh(Path::new("/run"), 0, &format!("mount --bind broken {}", git.display()));
    }
    whole_attempt();
    assert_says(pin(&world.mirror, "HEAD~0"), "could not start git");
}

#[test]
fn files_are_read_from_the_commit_and_never_through_a_link() {
    let world = World::new(&format!("{PROJECT}; ln -s README.md link; ln -s src via"));
    world.sh("echo edited >README.md");
    let paths = ["./README.md", "src/a.txt", "missing", "src", "link", "via/a.txt"];
    let mut expected = vec![
        FileRead::Bytes(b"readme\n".into()),
        FileRead::TooLarge { size: 10 },
        FileRead::Absent,
    ];
    expected.resize(paths.len(), FileRead::NotRegular);
    let (commit, origin) = (world.pin("HEAD"), world.mirror.origin());
    let preview = Preview::open(origin, "HEAD", &Access::default(), &watch()).unwrap();
    assert_eq!(preview.read_files(&paths, 7, &watch()).unwrap(), expected);
    for _ in 0..2 {
        assert_eq!(world.mirror.read_files(&commit, &paths, 7, &watch()).unwrap(), expected);
    }
    assert_says(world.mirror.read_files(&commit, &["../x"], 7, &watch()), "from its root");
    world.sh("mkdir -p .jern; echo edited >.jern/baseline.json");
    assert!(origin.work_tree_differs(".jern/baseline.json", &expected[0]));
    assert!(!origin.work_tree_differs(".jern/missing", &FileRead::Absent));
}

#[test]
fn many_commits_leave_few_packs_and_every_object() {
    let world = World::new(PROJECT);
    let stored = world.store(&world.attempt(OPEN, "echo >new"));
    let script =
        "for n in $(seq 55); do echo $n >README.md; git commit -qam $n; git rev-parse HEAD; done";
    for commit in world.sh(script).lines() {
        world.pin(commit);
    }
    let attempt = world.attempt(OPEN, &format!("git fsck; git cat-file -e {}:new", stored.id()));
    assert_eq!(attempt.sh("git rev-list --count HEAD"), "56");
    let packs = attempt.sh(&format!("ls {OBJECTS_INSIDE}/pack/*.pack"));
    assert!(packs.lines().count() < 20, "{packs}");
}

#[test]
fn a_cancelled_step_leaves_nothing_and_can_be_repeated() {
    let world = World::new(PROJECT);
    let commit = world.pin("HEAD");
    let mut cancelling = watch();
    let flag = cancelling.cancel.clone();
    cancelling.progress = Some(std::sync::Arc::new(move |_| flag.store(true, Ordering::Relaxed)));
    let opened = check_out(&world.mirror, &commit, OPEN, &cancelling);
    assert!(matches!(opened, Err(Error::Cancelled)));
    assert_eq!(sh(Path::new("/run/cache"), 0, "find tmp checkouts -mindepth 1"), "");
    assert_eq!(world.attempt(OPEN, "").sh("cat README.md"), "readme");
}
