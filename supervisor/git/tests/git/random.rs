//! Seeded random edits, with git itself as the reference.

use std::path::Path;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use crate::fixture::*;

/// Each name is a file in some folders and a folder in others. `k` is tracked, but ignored.
const TREE: &str = r"mkdir -p a/a a/b b/a.log k/a; printf '*.log\nk/\n' >.gitignore; echo '*.bat eol=crlf' >.gitattributes
    for f in a/a/a a/a/b a/b/r.bat a/k b/b b/a.log/a k/a/b k/b r.bat a.log; do seq 3 >$f; done
    printf 'dos\r\n' | tee 'é x' >b/a.log/b; ln -s target b/a; git add -Af; git commit -qm zero
    echo '* text=auto' >b/.gitattributes; echo '*.bat text eol=crlf' >>b/.gitattributes";

/// Few names, so that edits meet each other and the tracked files.
fn path() -> impl Strategy<Value = String> {
    let name = select(&["a", "a", "a", "b", "b", "b", "k", "a.log", "r.bat", "'é x'"][..]);
    prop::collection::vec(name, 1..=3).prop_map(|names| names.join("/"))
}

/// A script of which any step may fail, alike everywhere.
fn script() -> impl Strategy<Value = String> {
    let content = select(
        &["", r"1\n2\n3\n", r"1\r\n2\r\n3\r\n", "text", r"dos\r\nmore\r\n", r"\0\r\n\377"][..],
    );
    let rule = select(&["a", "/b", "b/", "!*.log", "!k/", "*", "!a", "a/**", "**/b", "*.bat"][..]);
    let step =
        (0..12, path(), path(), content, rule).prop_map(|(kind, path, other, content, rule)| {
            let parent = format!(r#"mkdir -p "$(dirname {path})""#);
            match kind {
                0 | 1 => format!("{parent}; printf '{content}' >{path}"),
                2 => format!("printf '{content}' >>{path}"),
                3 => format!("rm -rf {path}"),
                4 => format!("rm -rf {path}; {parent}; printf '{content}' >{path}"),
                5 => format!("rm -rf {path}; mkdir -p {path}/{other}; echo >{path}/{other}/a"),
                6 => format!("mv {path} {other}"),
                7 => format!("mv {path} t; mv {other} {path}; mv t {other}"),
                8 => format!("rm -rf t; cp -a {path} t; mv t {other}"),
                9 => format!("chmod +x {path}"),
                10 => format!("{parent}; ln -sfT target {path}"),
                _ => format!(r#"echo '{rule}' >>"$(dirname {path})/.gitignore""#),
            }
        });
    prop::collection::vec(step, 1..16)
        .prop_map(|steps| format!("set +e\n{}\nset -e", steps.join("\n")))
}

fn for_random<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    let config =
        Config { cases, max_shrink_iters: 100, failure_persistence: None, ..Config::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let passes = |value| {
        test(value);
        Ok(())
    };
    runner.run(&strategy, passes).unwrap();
}

#[test]
fn the_published_tree_is_the_one_that_git_makes_from_the_same_edits() {
    let world = World::new(TREE);
    world.checkout(OPEN);
    // On a delta layer, with a whiteout.
    world.commit("rm a/a/b; echo >a/b/b");
    for_random(60, script(), |script| {
        let attempt = world.attempt(OPEN, &script);
        let judgement = attempt.judge();
        assert_eq!(judgement.verdict.violations, []);
        let branch = judgement.verified.map_or("main", |change| {
            let stored = world.mirror.store(&attempt.id, change, &watch()).unwrap();
            push(&world.mirror, &stored, &attempt.id, None).unwrap();
            &attempt.id
        });
        // The rule is that attributes come from the pinned commit, wherever the edits took them.
        let by_git = format!(
            "rm -rf clone; git clone -q --single-branch origin clone; cd clone\n{script}
            find . -name .gitattributes -delete; git add -A -- . ':!*.gitattributes*'
            git write-tree | xargs git ls-tree -r | grep -v gitattributes || true"
        );
        let published =
            world.sh(&format!("git ls-tree -r {branch} | grep -v gitattributes || true"));
        assert_eq!(published, sh(Path::new("/run"), OWNER, &by_git));
    });
}

#[test]
fn a_delta_layer_shows_what_a_whole_checkout_of_the_commit_does() {
    const SURVEY: &str = "git diff-index --quiet HEAD; find . -mindepth 1 -path ./.git -prune -o -printf '%p %y %U %m %T@ %l\\n' | sort
        find . -path ./.git -prune -o -type f -exec cksum {} + | sort; git ls-files --stage";
    let world = World::new(TREE);
    let baseline = |extra: &str| {
        format!(r#"{{"policy": {{"protected_paths": ["a/b/a", "b/b", "k/a", "{extra}"]}}}}"#)
    };
    let first = world.sh("git rev-parse HEAD");
    let base = world.checkout(&baseline("z"));
    for_random(20, script(), |script| {
        world.commit(&format!(
            "git reset -q --hard {first}; git clean -qdfx\n{script}\nfind . -mindepth 2 -name .gitattributes -delete
            test -d b && ! test -L b || {{ rm -f b; mkdir b; }}; git checkout -q {first} b/.gitattributes; git add -Af"
        ));
        let delta = world.attempt(&baseline("z"), "");
        assert_eq!(file_layers(&delta.checkout)[1..], file_layers(&base));
        assert_eq!(delta.sh(SURVEY), world.attempt(&baseline(&delta.id), "").sh(SURVEY));
    });
}
