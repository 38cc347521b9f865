//! From a workspace to a commit.

use std::os::fd::AsFd;

use runnerd_git::*;

use crate::fixture::*;

#[test]
fn committed_stashed_and_uncommitted_edits_become_one_commit_on_the_pinned_base() {
    let world = World::new(PROJECT);
    let base = world.sh("git rev-parse HEAD");
    let attempt = world.attempt(SRC_ONLY, "echo 6 >>src/a.txt; git commit -qam mine; sed -i s/readme/better/ README.md; git stash -q; git stash pop -q");
    world.commit("seq 100 >src/a.txt");

    assert_eq!(attempt.files(), ["Modified README.md 2", "Modified src/a.txt 1"]);
    let branch = world.publish(&attempt);
    assert_eq!(
        world.sh(&format!("git log -1 --format='%P %s %an' {branch}")),
        format!("{base} Fix it runnerd")
    );
    assert_eq!(
        world.sh(&format!("git show {branch}:README.md; git fsck --strict; git status --short")),
        "better"
    );
    assert_eq!(world.sh(&format!("find . ! -uid {OWNER}")), "");
}

#[test]
fn a_tree_that_ends_as_it_began_is_no_change() {
    let world = World::new(PROJECT);
    let attempt = world.attempt(OPEN, "git status; touch README.md; mv src s; mv s src; echo >new; rm new; mkdir empty; chmod 600 src/a.txt");
    let judgement = attempt.judge();
    assert!(judgement.verdict.files.is_empty() && judgement.verdict.violations.is_empty());
    assert!(judgement.verified.is_none() && judgement.patch.is_empty());
}

#[test]
fn a_renamed_folder_shows_every_file_as_deleted_and_added() {
    let attempt = World::new(PROJECT).attempt(SRC_ONLY, "mv src/deep src/moved");
    assert_eq!(sh(&attempt.dir, 0, "ls upper/src/moved"), "", "the rename was not a copy");
    assert_eq!(attempt.files(), ["Deleted src/deep/b.txt 1", "Added src/moved/b.txt 1"]);
}

#[test]
fn a_folder_made_anew_loses_its_old_files() {
    let attempt = World::new(PROJECT).attempt(OPEN, "rm -r src docs README.md; mkdir src README.md; seq 5 >src/a.txt; echo >docs; echo >README.md/x");
    let expected = [
        "Deleted README.md 1",
        "Added README.md/x 1",
        "Added docs 1",
        "Deleted docs/guide.md 1",
        "Deleted src/deep/b.txt 1",
    ];
    assert_eq!(attempt.files(), expected);
}

#[test]
fn bytes_modes_links_and_odd_names_arrive_exactly_and_the_patch_gives_the_same_tree() {
    let world = World::new(PROJECT);
    let edits = r#"printf '\211PNG\0%0156d' 0 >a.png; printf 'caf\351\n' >latin; chmod +x README.md; ln -s ../README.md src/link
        for name in 'é x' "$(printf 'new\nline')" "$(printf 'bad\377')" '"q\' -n; do echo >"./$name"; done"#;
    let attempt = world.attempt(OPEN, edits);
    let files = attempt.files();
    assert!(
        files.contains(&"Added a.png 3".into()) && files.contains(&"Modified README.md 0".into()),
        "{files:?}"
    );
    assert!(files.iter().all(|file| !file.contains('\n')));

    let published = world.sh(&format!("git rev-parse {}^{{tree}}", world.publish(&attempt)));
    assert_eq!(
        world.sh(&format!("{edits}\ngit add -A; git write-tree; git reset -q --hard")),
        published
    );
    std::fs::write("/run/change.patch", attempt.judge().patch).unwrap();
    assert_eq!(world.sh("git apply --index /run/change.patch; git write-tree"), published);
}

#[test]
fn ignored_output_is_left_out_and_a_stray_file_is_refused_by_name() {
    let attempt = World::new(PROJECT).attempt(
        SRC_ONLY,
        "mkdir target; echo >target/out; mkfifo target/pipe; echo >docs/x.log; echo 6 >>src/a.txt",
    );
    assert_eq!(
        (attempt.files(), attempt.violations()),
        (vec!["Modified src/a.txt 1".into()], vec![])
    );
    assert_eq!(attempt.judge().verdict.hidden_count, 0);
    attempt.sh("echo >docs/stray");
    assert_eq!(attempt.violations(), ["edits_within docs/stray"]);
}

#[test]
fn what_only_a_new_rule_hides_is_left_out_and_listed() {
    let script = "mkdir -p .pytest_cache/v; echo '*' >.pytest_cache/.gitignore; echo mine >src/.gitignore; echo >src/mine; echo >src/old.log";
    let attempt = World::new(PROJECT).attempt(SRC_ONLY, script);
    assert_eq!(attempt.files(), ["Added src/.gitignore 1"]);
    let hidden: Vec<_> = attempt.judge().verdict.hidden.iter().map(ToString::to_string).collect();
    assert_eq!(hidden, [".pytest_cache/.gitignore", ".pytest_cache/v/", "src/mine"]);
}

#[test]
fn a_tracked_file_counts_however_it_is_ignored() {
    let world = World::new(&format!(
        "{PROJECT}; mkdir target; echo 1 | tee kept.log >target/kept; git add -f kept.log target/kept"
    ));
    let attempt = world.attempt(OPEN, "echo >target/new; echo >new.log");
    assert_eq!(attempt.files(), NONE);
    attempt.sh("echo 2 >>kept.log; echo 2 >>target/kept");
    assert_eq!(attempt.files(), ["Modified kept.log 1", "Modified target/kept 1"]);
}

#[test]
fn attributes_come_from_the_pinned_commit_alone() {
    let world = World::new(PROJECT);
    let attempt = world.attempt(
        OPEN,
        r"echo '* -diff text' >.gitattributes; seq 200 >>src/a.txt; printf 'x\r\n' >dos",
    );
    assert_eq!(
        attempt.files(),
        ["Added .gitattributes 1", "Added dos 1", "Modified src/a.txt 200"]
    );
    assert_eq!(world.sh(&format!("git cat-file -s {}:dos", world.publish(&attempt))), "3");
}

#[test]
fn a_crlf_checkout_is_no_change_and_one_edited_line_is_two() {
    let world = World::new("echo '*.bat eol=crlf' >.gitattributes; seq 9 >run.bat");
    let attempt = world.attempt(OPEN, "touch run.bat");
    assert_eq!(attempt.sh("wc -c <run.bat; git status --short"), "27");
    assert_eq!(attempt.files(), NONE);
    attempt.sh(r"sed -i '1s/\r//' run.bat");
    assert!(attempt.files().is_empty() && attempt.judge().verified.is_none());
    attempt.sh("sed -i s/5/five/ run.bat");
    assert_eq!(attempt.files(), ["Modified run.bat 2"]);
    assert_eq!(
        world.sh(&format!("git show {}:run.bat", world.publish(&attempt))),
        "1\n2\n3\n4\nfive\n6\n7\n8\n9"
    );
}

#[test]
fn scratch_paths_and_untracked_memory_are_left_out() {
    let world = World::new(PROJECT);
    let mut attempt = world.attempt(
        OPEN,
        "mkdir .jern .cache; cd .jern; touch memory.json trace-1.jsonl other ../.cache/x",
    );
    attempt.scratch_paths = vec![".jern/trace-*.jsonl".into(), ".cache/".into()];
    assert_eq!(attempt.files(), ["Added .jern/other 0"]);
}

#[test]
fn memory_is_writable_and_unseen_in_a_locked_folder() {
    let attempt = World::new("mkdir .jern; echo {} >.jern/baseline.json").prepare(SRC_ONLY);
    assert_eq!(
        attempt.checkout.plant_memory(attempt.open("upper").as_fd(), b"{}").unwrap(),
        Planted::Yes
    );
    attempt.mount();
    assert_eq!(attempt.sh("cat .jern/memory.json; echo 1 >.jern/t; mv .jern/t .jern/memory.json; git status --short"), "{}");
    assert!(!attempt.can("rm -f .jern/baseline.json"));
    assert_eq!(attempt.files(), NONE);

    let read = |max| read_file(attempt.open("repo").as_fd(), MEMORY_PATH, max).unwrap();
    assert_eq!(
        (read(2), read(1)),
        (FileRead::Bytes(b"1\n".into()), FileRead::TooLarge { size: 2 })
    );
    for swap in [
        "ln -s baseline.json .jern/memory.json",
        "mkfifo .jern/memory.json",
        "mv .jern j; echo >j/memory.json; ln -s j .jern",
    ] {
        attempt.sh_past_the_lock(&format!("rm .jern/memory.json; {swap}"));
        assert_eq!(read(100), FileRead::NotRegular, "{swap}");
    }
}

#[test]
fn memory_is_not_planted_over_a_tracked_copy_or_through_a_link() {
    let world = World::new("mkdir .jern; echo {} >.jern/memory.json");
    let plant = |attempt: Attempt| {
        attempt.checkout.plant_memory(attempt.open("upper").as_fd(), b"{}").unwrap()
    };
    assert_eq!(plant(world.prepare(OPEN)), Planted::Tracked);
    assert_eq!(
        world.attempt(OPEN, "echo >>.jern/memory.json").files(),
        ["Modified .jern/memory.json 1"]
    );
    world.commit("rm -r .jern; ln -s /run .jern");
    assert_eq!(plant(world.prepare(OPEN)), Planted::NoFolder);
}

#[test]
fn a_sha256_repository_works_from_end_to_end() {
    let world = World::with_init("--object-format=sha256", PROJECT);
    let attempt = world.attempt(OPEN, "echo 6 >>src/a.txt; git commit -qam mine");
    assert_eq!(
        world.sh(&format!("git diff --name-only main {}; git fsck", world.publish(&attempt))),
        "src/a.txt"
    );
}

#[test]
fn an_ignore_file_from_a_windows_editor_works() {
    let script =
        r"printf '\357\273\277one\r\ntwo/\r\n' >.gitignore; mkdir two; touch one two/x three";
    let attempt = World::new(PROJECT).attempt(OPEN, script);
    assert_eq!(attempt.files(), ["Modified .gitignore 4", "Added three 0"]);
}
