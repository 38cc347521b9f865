//! Layers, the lock and the cache.

use std::fs;
use std::path::Path;

use runnerd_git::*;

use crate::fixture::*;

/// Every path with its owner, mode and content, and what git makes of them.
const SURVEY: &str = "find . -path ./.git -prune -o -printf '%p %U %m %l\\n' | sort; grep -r --exclude-dir=.git . | sort; git status --short";

#[test]
fn the_lock_stops_forbidden_writes_and_nothing_else() {
    let attempt = World::new(PROJECT).attempt(SRC_ONLY, "");
    let forbidden = [
        "echo >>docs/guide.md",
        "rm -f docs/guide.md",
        "mv docs d",
        "sed -i s/g/x/ docs/guide.md",
        "chmod 777 docs",
        "mv .git g",
    ];
    for script in forbidden.into_iter().chain([
        "git config a.b c",
        "echo >.git/hooks/pre-commit",
        "mv .git/hooks .git/h",
    ]) {
        assert!(!attempt.can(script), "{script}");
    }
    attempt.sh("sed -i s/r/x/ README.md; mkdir target; echo >docs/out.log; rm docs/out.log; mv src/deep src/d; rm -r src; git checkout -q .");
    assert!(!attempt.can("test -e .github"));
}

#[test]
fn the_index_is_valid_at_once_whatever_the_umask() {
    let world = World::new(&format!("{PROJECT}; ln -s README.md link; chmod +x src/a.txt"));
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o077));
    world.checkout(OPEN);
    world.commit("echo >>README.md");
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
    // Unlike `git status`, this trusts the index and reads no file.
    let attempt = world.attempt(OPEN, "git diff-files --quiet; git fsck");
    assert_eq!(
        attempt.sh("git log --format=%s; echo README >src/deep/b.txt; git status --short"),
        "next\nfirst\n M src/deep/b.txt"
    );
}

#[test]
fn the_next_commit_is_a_small_layer_that_equals_a_whole_checkout() {
    let world = World::new(&format!(
        "{PROJECT}; mkdir -p src/gone/x was-dir; echo 1 | tee src/gone/x/y was-dir/f was-file >src/untouched"
    ));
    let first = world.checkout(SRC_ONLY);
    world.commit("rm -r src/gone was-dir was-file docs/guide.md; echo 2 | tee was-dir docs/new >>src/a.txt; mkdir was-file; ln -s x was-file/l");
    let delta = world.attempt(SRC_ONLY, "");
    assert_eq!(file_layers(&delta.checkout)[1..], file_layers(&first));
    assert!(!file_layers(&delta.checkout)[0].join("src/untouched").exists());
    assert_eq!(delta.files(), NONE);
    let seen = delta.sh(SURVEY);
    delta.sh("rm -r src; mkdir -p src/gone");
    assert_eq!(
        delta.files(),
        ["Deleted src/a.txt 6", "Deleted src/deep/b.txt 1", "Deleted src/untouched 1"]
    );

    let whole = world.attempt(&SRC_ONLY.replace(".github/", ".other/"), "");
    assert_eq!(file_layers(&whole.checkout).len(), 1);
    assert_eq!(seen, whole.sh(SURVEY));
}

#[test]
fn a_folder_is_locked_and_freed_as_commits_add_and_remove_protected_files() {
    let world = World::new(PROJECT);
    let baseline = r#"{"policy": {"protected_paths": ["src/deep/key"]}}"#;
    world.checkout(baseline);
    world.commit("echo >src/deep/key");
    assert!(!world.attempt(baseline, "").can("mv src s"));
    world.commit("rm src/deep/key");
    assert!(world.attempt(baseline, "").can("mv src s"));
}

#[test]
fn new_attributes_rewrite_the_files_that_they_convert_and_share_the_rest() {
    let world = World::new(&format!("{PROJECT}; echo '$Id$' >src/id"));
    let first = file_layers(&world.checkout(OPEN));
    let edits = [
        ("echo '* text=auto eol=lf' >.gitattributes", ".gitattributes"),
        ("echo '*.md eol=crlf' >>.gitattributes", ".gitattributes README.md docs/guide.md"),
        (
            "echo '* -text' >docs/.gitattributes",
            ".gitattributes README.md docs/.gitattributes docs/guide.md",
        ),
        ("git rm -q docs/.gitattributes; echo 'id ident' >.gitattributes", ".gitattributes src/id"),
    ];
    for (number, (edit, written)) in edits.into_iter().enumerate() {
        world.commit(edit);
        let delta = world.attempt(OPEN, "git diff-files --quiet");
        let layers = file_layers(&delta.checkout);
        assert_eq!(layers[1..], first);
        let list = "echo $(find . -path ./.git -prune -o -type f -printf '%P\\n' | LC_ALL=C sort)";
        assert_eq!(sh(&layers[0], 0, list), written);
        let other = format!(r#"{{"policy": {{"protected_paths": ["none-{number}"]}}}}"#);
        let content = "grep -r --exclude-dir=.git . | sort | cat -v";
        assert_eq!(delta.sh(content), world.attempt(&other, "").sh(content), "{edit}");
    }
}

#[test]
fn attributes_that_are_removed_no_longer_convert() {
    let world = World::new(&format!("{PROJECT}; echo '*.md eol=crlf' >.gitattributes"));
    assert_eq!(world.attempt(OPEN, "").sh("wc -c <README.md"), "8");
    world.commit("rm .gitattributes");
    assert_eq!(world.attempt(OPEN, "").sh("wc -c <README.md"), "7");
}

#[test]
fn attempts_that_start_together_share_one_checkout() {
    let world = World::new(PROJECT);
    let mirror = &world.mirror;
    let open = || {
        let commit = mirror.pin("HEAD", &Access::default(), &watch()).unwrap();
        check_out(mirror, &commit, OPEN, &watch()).unwrap().layers()
    };
    let layers = std::thread::scope(|scope| {
        [(); 6].map(|()| scope.spawn(open)).map(|thread| thread.join().unwrap())
    });
    assert!(layers.iter().all(|one| *one == layers[0]));
    assert_eq!(world.cache.entries().unwrap().len(), layers[0].len());
}

#[test]
fn a_leased_layer_is_not_evicted_and_an_evicted_one_is_built_again() {
    let world = World::new(&format!("{PROJECT}; ln -s /run/origin/src out"));
    let first = world.checkout(OPEN);
    world.commit("echo >new");
    let checkout = world.checkout(OPEN);
    let mut entries = world.cache.entries().unwrap();
    entries.sort_by_key(|entry| entry.bytes);
    assert_eq!((entries.len(), entries[0].repository.as_str()), (4, "/run/origin"));
    assert!(entries.iter().all(|entry| entry.bytes > 0 && !world.cache.evict(entry).unwrap()));
    drop((checkout, first));

    assert!(evict_soon(&world.cache, &entries[3]).unwrap());
    assert_eq!(world.sh("cat src/deep/b.txt"), "b", "no link was followed");
    assert_eq!(world.attempt(OPEN, "").sh("cat README.md"), "readme");
}

#[test]
fn eviction_stops_at_a_mount() {
    let world = World::new(PROJECT);
    let layer = file_layers(&world.checkout(OPEN)).remove(0);
    bind(&world.dir.join("docs"), &layer.join("docs"));
    let entry = world.cache.entries().unwrap().into_iter().max_by_key(|entry| entry.bytes);
    assert!(evict_soon(&world.cache, &entry.unwrap()).is_err());
    assert_eq!(world.sh("cat docs/guide.md"), "guide");
}

#[test]
fn a_sweep_removes_only_abandoned_temporary_folders() {
    let world = World::new(PROJECT);
    bind(Path::new("/run/cache/snapshots"), Path::new("/var/cache"));
    let tmp = Path::new("/run/cache/tmp");
    sh(
        tmp,
        0,
        "mkdir -p runnerd-git-dead/x runnerd-git-busy; touch -d '1 hour ago' *; mkdir runnerd-git-new",
    );
    let busy = fs::File::open(tmp.join("runnerd-git-busy")).unwrap();
    busy.lock_shared().unwrap();
    world.cache.sweep().unwrap();
    assert_eq!(sh(tmp, 0, "ls"), "runnerd-git-busy\nrunnerd-git-new");
}

#[test]
fn a_forged_tree_writes_nothing_outside_the_checkout() {
    let world = World::new(PROJECT);
    let forge = |entries: &str| {
        let parts = "link=$(printf /run/origin | git hash-object -w --stdin); dir=$(git rev-parse HEAD:docs)";
        let commit = world.sh(&format!(
            "{parts}; git commit-tree -m forged $(printf \"{entries}\" | git mktree)"
        ));
        check_out(&world.mirror, &world.pin(&commit), OPEN, &watch()).map(drop)
    };
    // The first makes a whole layer, so each of the others is tried as a delta on it.
    assert!(forge(r"120000 blob $link\ta\n040000 tree $dir\tb\n").is_ok());
    for entries in [
        r"120000 blob $link\tb\n040000 tree $dir\tb\n",
        r"120000 blob $link\ta\n040000 tree $dir\ta\n",
        r"040000 tree $dir\t..\n",
        r"040000 tree $dir\t.git\n",
    ] {
        assert!(forge(entries).is_err(), "{entries}");
    }
    assert_eq!(world.sh("git status --short"), "");
}

#[test]
fn a_commit_that_is_too_deep_is_refused_whole_or_as_a_delta() {
    let nest =
        |levels: usize| format!("d={}; mkdir -p $d; echo >$d/f", vec!["d"; levels - 1].join("/"));
    let world = World::new(&nest(limits::PATH_DEPTH));
    world.checkout(OPEN);
    world.commit(&nest(limits::PATH_DEPTH + 1));
    for baseline in [OPEN, SRC_ONLY] {
        let opened = check_out(&world.mirror, &world.pin("HEAD"), baseline, &watch());
        assert_says(opened, "more than 64 levels deep");
    }
}

#[test]
fn a_large_difference_becomes_the_base_of_later_ones_until_there_are_sixteen_layers() {
    let world = World::new("mkdir d; touch d/old; seq 400 | xargs touch");
    let mut base = file_layers(&world.checkout(OPEN));
    world.commit("seq 90 | xargs truncate -s 1");
    let small = file_layers(&world.checkout(OPEN));
    let early = world.sh("git rev-parse HEAD");
    for size in 2..=16 {
        let folder = ["rm -r d; mkdir d; touch d/new", "rm -r d; touch d"][size % 2];
        world.commit(&format!("seq 110 | xargs truncate -s {size}; {folder}"));
        let layers = file_layers(&world.checkout(OPEN));
        assert_eq!(layers[1..], base);
        base = layers;
    }
    let attempt = world.attempt(OPEN, "git diff-files --quiet; git diff-index --quiet HEAD");
    assert_eq!(attempt.sh("ls d; wc -c <110; wc -c <111"), "new\n16\n0");
    let again = check_out(&world.mirror, &world.pin(&early), OPEN, &watch()).unwrap();
    assert_eq!(file_layers(&again), small);
    world.commit("rm 1");
    assert_eq!(file_layers(&world.checkout(OPEN)).len(), 1);
}

#[test]
fn a_commit_that_changes_most_files_gets_a_whole_checkout() {
    let world = World::new("seq 300 | xargs touch");
    world.checkout(OPEN);
    world.commit("seq 160 | xargs truncate -s 1");
    assert_eq!(file_layers(&world.checkout(OPEN)).len(), 1);
}

#[test]
fn checkouts_follow_submodules_as_they_come_and_go() {
    let link = |path| {
        format!("mkdir {path}; git update-index --add --cacheinfo 160000,{},{path}", "1".repeat(40))
    };
    let world = World::new(&format!("{PROJECT}; {}; {}", link("old"), link("kept")));
    world.checkout(OPEN);
    world.commit("git rm -qr old");
    let attempt = world.attempt(OPEN, "git diff-index --quiet HEAD; test ! -e old");
    assert_eq!(file_layers(&attempt.checkout).len(), 2);
    world.commit(&format!("git rm -qr kept docs; {}", link("docs")));
    let attempt = world.attempt(OPEN, "git diff-index --quiet HEAD");
    assert_eq!(
        attempt.checkout.notices(),
        ["The submodule docs was left empty: .gitmodules has no URL for it"]
    );
    assert_eq!(attempt.sh("ls . docs"), ".:\nREADME.md\ndocs\nsrc\n\ndocs:");
}
