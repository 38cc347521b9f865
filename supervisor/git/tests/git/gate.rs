//! The gate's rules, each beside an allowed twin.

use std::path::Path;

use bstr::ByteSlice;
use runnerd_git::*;

use crate::fixture::*;

#[test]
fn every_violation_is_reported_and_the_patch_is_kept() {
    let baseline = r#"{"policy": {"edits_within": ["src/"], "protected_paths": [".github/"], "max_files_edited": 1, "max_lines_changed": 3}}"#;
    let attempt = World::new(PROJECT).attempt(baseline, "seq 3 >src/new");
    assert_eq!(attempt.violations(), NONE);
    attempt.sh("ln -s src .github");
    assert_eq!(
        attempt.violations(),
        [
            "edits_within .github",
            "max_files_edited -",
            "max_lines_changed -",
            "protected_paths .github"
        ]
    );
    assert!(attempt.judge().patch.contains_str("+++ b/src/new"));
}

#[test]
fn a_live_check_agrees_with_the_gate_and_neither_adds_to_the_cache() {
    let world = World::new(PROJECT);
    let attempt = world.attempt(SRC_ONLY, "echo refused >stray");
    let listing = || sh(Path::new("/run/cache"), 0, "find . | sort");
    let before = listing();
    let (live, last) = (attempt.with_gate(|gate, tree| gate.check(tree)), attempt.judge().verdict);
    assert_eq!(live.violations.len(), 1);
    assert_eq!((live.files, live.violations), (last.files, last.violations));
    assert_eq!(listing(), before);
}

#[test]
fn a_credential_is_refused_wherever_it_is_and_only_maskable_ones_reach_the_patch() {
    let script = format!(
        r"echo {SECRET} >text; printf '\0{SECRET}' >binary; echo >é{SECRET}; ln -s {SECRET} link; echo '{PEM}' >key; echo hunter2 >fine"
    );
    let attempt = World::new(PROJECT).attempt(OPEN, &script);
    let expected = ["binary", "key", "link", "text", &format!("é{SECRET}")]
        .map(|path| format!("credential {path}"));
    assert_eq!(attempt.violations(), expected);
    let patch = attempt.judge().patch;
    let shown: Vec<_> = patch
        .lines()
        .filter_map(|line| line.strip_prefix(b"diff --git "))
        .map(ByteSlice::to_str_lossy)
        .collect();
    assert_eq!(shown, ["a/fine b/fine", "a/link b/link", "a/text b/text"]);
}

#[test]
fn a_credential_in_the_commit_text_is_refused() {
    let attempt = World::new(PROJECT).attempt(OPEN, "echo >new");
    let verified = |message: &str| {
        attempt.with_gate(|gate, tree| gate.judge(tree, &text(message))).verified.is_some()
    };
    assert!(verified("Use hunter2") && !verified(&format!("Use {SECRET}")));
}

#[test]
fn a_credential_that_only_appears_once_converted_is_refused() {
    let world = World::new("echo '*.ps1 working-tree-encoding=UTF-16LE' >.gitattributes");
    let attempt = world.attempt(
        OPEN,
        &format!("echo {SECRET} | iconv -t UTF-16LE >a.ps1; echo fine | iconv -t UTF-16LE >b.ps1"),
    );
    assert_eq!(attempt.violations(), ["credential a.ps1"]);
}

#[test]
fn a_new_link_must_stay_inside_however_it_winds() {
    let world = World::new(&format!("{PROJECT}; ln -s /etc old"));
    let attempt = world.attempt(OPEN, "ln -s . here; ln -s ../docs/guide.md src/ok; ln -s missing/../src dangling; ln -s .. src/up");
    assert_eq!(attempt.violations(), NONE);
    attempt.sh("ln -s /repo/src a; ln -s ../../x src/b; ln -s here/.. c; ln -s old/passwd d; ln -s .git/config e; ln -s f f");
    assert_eq!(
        attempt.violations(),
        ["a", "c", "d", "e", "f", "src/b"].map(|path| format!("link_escapes {path}"))
    );
}

#[test]
fn changed_git_settings_are_tampering_and_ordinary_git_use_is_not() {
    let world = World::new(PROJECT);
    let attempt = world.attempt(OPEN, "git checkout -qb topic; echo >new; git add new; git commit -qm new; git gc -q; git reset -q --hard HEAD~");
    assert_eq!(attempt.violations(), NONE);
    attempt.sh("echo /tmp >.git/commondir");
    attempt.sh_past_the_lock("echo >>.git/config; echo >.git/hooks/pre-push");
    assert_eq!(
        attempt.violations(),
        ["commondir", "config", "hooks"].map(|name| format!("git_tampered .git/{name}"))
    );
    attempt.sh_past_the_lock("rm -r .git");
    assert_eq!(attempt.violations(), ["git_tampered .git"]);
}

#[test]
fn what_git_cannot_carry_is_refused_by_name() {
    let world = World::new(&format!(
        "{PROJECT}; echo '*.bin filter=crypt' >.gitattributes; echo pointer >big.bin; echo pointer >gone.bin; mkdir vendor
        git update-index --add --cacheinfo 160000,{},vendor",
        "1".repeat(40)
    ));
    let attempt = world.attempt(OPEN, "rm gone.bin; echo >>README.md; touch vendor");
    assert_eq!(attempt.violations(), NONE);
    attempt.sh("mkfifo pipe; git init -q sub; echo >sub/file; echo >vendor/x; echo more >>big.bin; mkdir .GIT; ln -s README.md .gitmodules");
    let expected = [".GIT", ".gitmodules", "big.bin", "pipe", "sub/.git", "vendor"];
    assert_eq!(attempt.violations(), expected.map(|path| format!("unpublishable {path}")));
}

#[test]
fn a_huge_sparse_file_and_a_very_deep_tree_are_refused_unless_ignored() {
    let world = World::new(PROJECT);
    let nest = |levels: usize| vec!["d"; levels].join("/");
    let fits = nest(limits::PATH_DEPTH - 1);
    let attempt = world.attempt(
        OPEN,
        &format!("mkdir -p {fits} target/{}; echo >{fits}/f; truncate -s 1T big.log", nest(1000)),
    );
    assert_eq!(attempt.violations(), NONE);
    attempt.sh(&format!("truncate -s 1T sparse; mkdir -p {}", nest(1000)));
    assert_eq!(
        attempt.violations(),
        [format!("unpublishable {fits}/d"), "unpublishable sparse".into()]
    );
    assert!(attempt.judge().patch.contains_str("/d/f"));
}

#[test]
fn too_many_files_are_refused_unless_ignored() {
    let script =
        format!("mkdir target; cd target; seq {} | xargs touch", limits::CHANGED_FILES + 1);
    let attempt = World::new(PROJECT).attempt(OPEN, &script);
    assert_eq!(attempt.violations(), NONE);
    attempt.sh("mv target out");
    assert!(attempt.judge().verdict.violations[0].detail.starts_with("more than 10000 files"));
}

#[test]
fn an_ignore_rule_that_would_take_for_ever_to_match_is_refused() {
    let attempt = World::new(PROJECT).attempt(OPEN, "echo '**/a/**/b/**' >src/.gitignore");
    assert_eq!(attempt.violations(), NONE);
    attempt.sh(&format!("echo '{}x' >src/.gitignore", "**/".repeat(30)));
    assert_eq!(attempt.violations(), ["unpublishable src/.gitignore"]);
}

#[test]
fn a_path_may_be_as_long_as_the_limit_and_no_longer() {
    let folder = vec!["d".repeat(199); 10].join("/");
    let path = |bytes: usize| format!("{folder}/{}", "f".repeat(bytes - folder.len() - 1));
    let (fits, long) = (path(limits::PATH_BYTES), path(limits::PATH_BYTES + 1));
    let attempt =
        World::new(PROJECT).attempt(OPEN, &format!("mkdir -p {folder}; touch {fits} {long}"));
    assert_eq!(attempt.violations(), [format!("unpublishable {long}")]);
    assert_eq!(attempt.files(), [format!("Added {fits} 0")]);
}

#[test]
fn as_many_files_as_the_limit_pass_and_only_the_first_hidden_ones_are_named() {
    let script = format!(
        "seq {} | xargs touch; mkdir h; cd h; echo '*' >.gitignore; seq 150 | xargs touch",
        limits::CHANGED_FILES
    );
    let judgement = World::new(PROJECT).attempt(OPEN, &script).judge();
    let verdict = &judgement.verdict;
    assert!(judgement.verified.is_some() && verdict.files.len() == limits::CHANGED_FILES);
    assert_eq!((verdict.hidden.len(), verdict.hidden_count), (limits::HIDDEN_PATHS, 151));
}

#[test]
fn a_file_may_have_as_many_lines_as_the_limit_and_no_more() {
    let script = format!("head -c {} /dev/zero | tr '\\0' '\\n' >long", limits::FILE_LINES);
    let attempt = World::new(PROJECT).attempt(OPEN, &script);
    assert_eq!(attempt.files(), [format!("Added long {}", limits::FILE_LINES)]);
    attempt.sh("printf x >>long");
    assert_eq!(attempt.violations(), ["unpublishable long"]);
    assert_eq!(attempt.judge().patch, b"");
}

#[test]
fn an_ignore_file_may_be_as_large_as_the_limit_and_no_larger() {
    let script =
        format!("head -c {} /dev/zero | tr '\\0' '#' >src/.gitignore", limits::RULE_FILE_BYTES);
    let attempt = World::new(PROJECT).attempt(OPEN, &script);
    assert_eq!(attempt.violations(), NONE);
    attempt.sh("echo >>src/.gitignore");
    assert_eq!(attempt.violations(), ["unpublishable src/.gitignore"]);
}
