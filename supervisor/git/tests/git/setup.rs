//! The lock after setup, what setup's writes count as, and snapshots.

use std::os::fd::AsFd;

use runnerd_git::*;

use crate::fixture::*;

const INSTALL: &str = "mkdir -p deps/bin; echo tool >deps/bin/tool; chmod +x deps/bin/tool; ln deps/bin/tool deps/twin
    ln -s bin/tool deps/link; echo built >src/a.out; sed -i s/guide/made/ docs/guide.md; rm src/deep/b.txt; echo cached >../home/cache";
const SURVEY: &str =
    "find . -path ./.git -prune -o -printf '%p %U %m %l\\n' | sort; cat deps/link docs/guide.md";

fn key(checkout: &Checkout, inputs: &[&str]) -> SnapshotKey {
    SnapshotKey::new(checkout, inputs, &["README.md"], &watch()).unwrap()
}

fn set_up(world: &World, script: &str) -> Attempt {
    let mut attempt = world.prepare(SRC_ONLY);
    attempt.set_up(script);
    attempt.mount();
    attempt
}

fn save(attempt: &Attempt, on_default_branch: bool) -> Saved {
    let (upper, home) = (attempt.open("setup"), attempt.open("home"));
    let result = SetupResult {
        system: None,
        containers: None,
        upper: upper.as_fd(),
        home: home.as_fd(),
        image: None,
        credentials: &credentials(),
        on_default_branch,
        max_bytes: 1 << 20,
    };
    Snapshot::save(
        &attempt.checkout,
        &key(&attempt.checkout, &["host", "install"]),
        &result,
        &COPYING,
        &watch(),
    )
    .unwrap()
}

fn find(checkout: &Checkout) -> Option<Snapshot> {
    Snapshot::restore(checkout, &key(checkout, &["host", "install"]), &COPYING, &watch()).unwrap()
}

/// An attempt on `HEAD` that has a snapshot in place of setup.
fn restore(world: &World) -> Option<(Attempt, Snapshot)> {
    let mut attempt = world.prepare(SRC_ONLY);
    let snapshot = find(&attempt.checkout)?;
    attempt.above = snapshot.layers();
    attempt.mount();
    Some((attempt, snapshot))
}

#[test]
fn what_setup_replaced_is_locked_again_and_what_it_made_is_the_agents() {
    let script = format!(
        "{INSTALL}; chmod 777 docs . .gitignore; git config a.b c; echo >.git/hooks/pre-commit"
    );
    let attempt = set_up(&World::new(PROJECT), &script);
    for script in [
        "echo >>docs/guide.md",
        "rm -f docs/guide.md",
        "echo >>.gitignore",
        "mv docs d",
        "git config a.b d",
        "echo >>.git/hooks/pre-commit",
        "echo >.git/hooks/pre-push",
    ] {
        assert!(!attempt.can(script), "{script}");
    }
    attempt.sh("git status; echo >>deps/bin/tool; rm -r deps; echo >>src/a.txt");
    assert_eq!(attempt.violations(), NONE);
    attempt.sh_past_the_lock("rm .git/hooks/pre-commit");
    assert_eq!(attempt.violations(), ["git_tampered .git/hooks"]);
}

#[test]
fn a_folder_that_setup_made_anew_is_locked_again() {
    let attempt = set_up(&World::new(PROJECT), "cp -r docs copy; rm -r docs; mv copy docs");
    assert!(!attempt.can("rm -f docs/guide.md") && attempt.can("echo >docs/x.log"));
}

#[test]
fn a_path_as_setup_left_it_is_no_change_and_any_other_is_judged_against_the_commit() {
    let world = World::new(PROJECT);
    let attempt = set_up(&world, &format!("{INSTALL}; echo 6 >>src/a.txt"));
    attempt.sh("touch src/a.txt deps/bin/tool; mv deps d; mv d deps; mv src s; mv s src");
    assert_eq!(attempt.files(), NONE);
    attempt.sh("echo 7 >>src/a.txt; echo more >>src/a.out; rm deps/twin");
    assert_eq!(attempt.files(), ["Added src/a.out 2", "Modified src/a.txt 2"]);
    let branch = world.publish(&attempt);
    assert_eq!(world.sh(&format!("git diff --name-only main {branch}")), "src/a.out\nsrc/a.txt");
    attempt.sh("echo >>deps/bin/tool");
    assert_eq!(attempt.violations(), ["edits_within deps/bin/tool"]);
}

#[test]
fn a_tracked_file_that_setup_removed_is_judged_if_the_agent_displaces_it() {
    let attempt = set_up(&World::new(PROJECT), "rm -r docs");
    assert_eq!(attempt.violations(), NONE);
    attempt.sh("echo >docs");
    assert_eq!(attempt.violations(), ["edits_within docs", "edits_within docs/guide.md"]);
}

#[test]
fn a_snapshot_gives_what_setup_left_and_nothing_of_the_agents() {
    let world = World::new(PROJECT);
    assert!(restore(&world).is_none());
    let first = set_up(&world, INSTALL);
    let left = first.sh(SURVEY);
    first.sh("echo agent >deps/bin/tool; echo >src/agent");
    assert_eq!([save(&first, false), save(&first, false)], [Saved::Kept, Saved::Kept]);

    let (second, snapshot) = restore(&world).unwrap();
    assert_eq!(second.sh(SURVEY), left);
    assert_eq!(second.sh("stat -c %h deps/twin"), "2");
    assert_eq!(sh(&snapshot.home(), 0, "cat cache; stat -c %u . cache"), "cached\n1000\n1000");
    assert_eq!((second.files(), second.violations()), (vec![], vec![]));
}

#[test]
fn a_snapshot_holds_the_git_settings_but_no_memory() {
    let world = World::new(PROJECT);
    let script =
        "git config a.b c; git branch extra; mkdir .jern; touch .jern/memory.json .jern/other";
    assert_eq!(save(&set_up(&world, script), true), Saved::Kept);
    let (_, snapshot) = restore(&world).unwrap();
    assert_eq!(sh(&snapshot.layers()[0], 0, "ls .jern; git config -f .git/config a.b"), "other\nc");
}

#[test]
fn a_snapshot_is_keyed_by_repository_lock_image_command_and_key_files() {
    let mut world = World::new(PROJECT);
    save(&set_up(&world, INSTALL), true);
    let checkout = world.checkout(SRC_ONLY);
    let found = |inputs| {
        Snapshot::restore(&checkout, &key(&checkout, inputs), &COPYING, &watch()).unwrap().is_some()
    };
    assert!(found(&["host", "install"]));
    assert!(
        !found(&["image", "install"]) && !found(&["host", "make"]) && !found(&["hos", "tinstall"])
    );
    assert!(find(&world.checkout(OPEN)).is_none());
    for path in ["missing", "src"] {
        assert_says(SnapshotKey::new(&checkout, &[], &[path], &watch()), "must be a regular file");
    }

    world.sh("git clone -q . /run/fork");
    world.commit("echo >>README.md");
    assert!(restore(&world).is_none());
    world.mirror = world.mirror_of("/run/fork");
    assert!(restore(&world).is_none());
}

#[test]
fn only_a_snapshot_from_the_default_branch_serves_other_commits() {
    let world = World::new(PROJECT);
    let attempt = set_up(&world, INSTALL);
    save(&attempt, false);
    world.commit("echo 6 >>src/a.txt");
    assert!(restore(&world).is_none());
    save(&attempt, true);
    assert!(restore(&world).is_some());
}

#[test]
fn a_newer_commits_files_show_through_a_snapshot_with_their_lock_and_a_later_time() {
    let world = World::new(&format!("{PROJECT}; echo >src/old"));
    save(&set_up(&world, &format!("{INSTALL}; touch -d '1 min ago' src/a.out")), true);
    world.commit("echo 6 >>src/a.txt; rm src/old; echo new >docs/new");
    for _ in 0..2 {
        let (attempt, _snapshot) = restore(&world).unwrap();
        attempt.sh("test src/a.txt -nt src/a.out; test ! -e src/old");
        assert_eq!(attempt.sh("tail -1 src/a.txt; cat docs/new deps/link"), "6\nnew\ntool");
        assert!(!attempt.can("rm -f docs/new") && attempt.can("rm deps/twin"));
        assert_eq!(attempt.files(), NONE);
    }
}

#[test]
fn a_snapshot_that_would_hide_a_newer_commits_file_is_not_used() {
    let world = World::new(&format!("{PROJECT}; mkdir out; echo >out/keep"));
    save(&set_up(&world, &format!("{INSTALL}; rm -r out; mkdir out")), true);
    let first = world.sh("git rev-parse HEAD");
    for change in [
        "echo >>docs/guide.md",
        "rm docs/guide.md",
        "echo >>src/deep/b.txt",
        "echo >src/a.out",
        "echo >deps",
        "mkdir -p deps/link; echo >deps/link/x",
        "echo >out/new",
        "",
    ] {
        world.commit(&format!("git reset -q --hard {first}; echo >docs/other; {change}"));
        assert_eq!(find(&world.checkout(SRC_ONLY)).is_some(), change.is_empty(), "{change}");
    }
}

#[test]
fn a_result_with_a_credential_or_past_a_limit_is_not_kept() {
    let world = World::new(PROJECT);
    for (script, expected) in [
        (format!("echo {SECRET} >.env"), ".env holds a live credential"),
        (
            format!("(head -c 65530 /dev/zero; echo {SECRET}) >../home/rc"),
            "rc holds a live credential",
        ),
        (format!("ln -s {SECRET} link"), "link holds a live credential"),
        (format!("touch {SECRET}"), "a file's name holds a live credential"),
        ("truncate -s 1T sparse".into(), "it is larger than"),
        ("seq 300 | xargs touch".into(), "it is larger than"),
        (format!("mkdir -p {}", "d/".repeat(limits::PATH_DEPTH + 1)), "is too deep"),
        ("mv docs manual".into(), "manual is a tracked folder that setup renamed"),
    ] {
        let Saved::NotKept { reason } = save(&set_up(&world, &script), true) else {
            panic!("{script}")
        };
        assert!(reason.contains(expected) && !reason.contains(SECRET), "{reason}");
        assert_eq!(sh("/run/cache".as_ref(), 0, "find snapshots tmp -mindepth 1"), "");
    }
    assert_eq!(save(&set_up(&world, "echo hunter2 >.env; mkfifo pipe"), true), Saved::Kept);
}

#[test]
fn a_snapshot_in_use_is_not_evicted_and_setup_runs_again_once_it_is() {
    let world = World::new(PROJECT);
    save(&set_up(&world, INSTALL), true);
    world.commit("");
    let checkout = world.checkout(SRC_ONLY);
    let snapshot = find(&checkout).unwrap();
    let entries = world.cache.entries().unwrap();
    let entry = entries.iter().find(|entry| entry.kind == EntryKind::Snapshot).unwrap();
    assert!(entry.bytes > 0 && !world.cache.evict(entry).unwrap());
    drop(snapshot);
    assert!(evict_soon(&world.cache, entry).unwrap());
    assert!(find(&checkout).is_none());
}

#[test]
fn a_sessions_newer_files_go_above_what_setup_made_on_its_first_commit() {
    let world = World::new(&format!("{PROJECT}; echo old >src/old"));
    let first = set_up(&world, "echo setup | tee src/a.txt src/old src/a.out src/deep/c.out");
    world.commit("echo newer >src/a.txt; rm -r src/old src/deep docs; ln -s /run docs");
    let mut later = world.prepare(SRC_ONLY);
    let newer = later.dir.join("newer");
    std::fs::create_dir(&newer).unwrap();
    let folder = later.open("newer");
    later
        .checkout
        .write_changes_since(first.checkout.commit(), folder.as_fd(), &COPYING, &watch())
        .unwrap();
    later.above = vec![newer, first.dir.join("setup")];
    later.mount();
    assert_eq!(
        later.sh("grep -r . src | sort"),
        "src/a.out:setup\nsrc/a.txt:newer\nsrc/deep/c.out:setup"
    );
    assert!(!std::path::Path::new("/run/guide.md").exists());
    assert_eq!(later.files(), NONE);
}
