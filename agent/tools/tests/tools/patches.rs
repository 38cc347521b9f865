//! `apply_patch`.

use serde_json::json;

use crate::fixture::{Project, git_in};

fn patched(text: &str, patch: &str) -> Result<String, String> {
    let project = Project::folder(&[("f", text)]);
    let outcome = project.open().call("apply_patch", json!({"path": "f", "patch": patch}));
    assert!(!outcome.is_error || project.read("f") == text, "a refused patch changed the file");
    if outcome.is_error { Err(outcome.content) } else { Ok(project.read("f")) }
}

#[test]
fn every_diff_of_gits_applies() {
    const LINES: [&str; 9] = ["a", "b", "", "}", "-- x", "++ y", "@@ z", "\\ w", "diff é"];
    let project = Project::folder(&[]);
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let old: Vec<_> =
            (0..random.usize(..30)).map(|_| LINES[random.usize(..LINES.len())]).collect();
        let mut new = old.clone();
        for _ in 0..random.usize(1..5) {
            let at = random.usize(..=new.len());
            let end = new.len().min(at + random.usize(..3));
            new.splice(at..end, (0..random.usize(..3)).map(|_| LINES[random.usize(..LINES.len())]));
        }
        let [old, new] =
            [old, new].map(|lines| lines.join("\n") + if random.u8(..4) > 0 { "\n" } else { "" });
        project.write("a/f", &old);
        project.write("b/f", &new);
        let context = format!("-U{}", random.u8(..4));
        let diff = git_in(&project.root)
            .args(["diff", "--no-index", &context, "a/f", "b/f"])
            .output()
            .unwrap();
        let patch = String::from_utf8(diff.stdout).unwrap();
        if old != new {
            assert_eq!(patched(&old, &patch), Ok(new), "seed {seed}:\n{patch}");
        }
    }
}

#[test]
fn wrong_or_missing_numbers_do_not_matter_where_the_text_fits_once() {
    for header in ["@@ -40,9 +40,1 @@", "@@", "@@ ... @@", "@@ -18446744073709551615,2 +1 @@"] {
        assert_eq!(
            patched("a\n\nb\nc\n", &format!("{header}\n\n-b\n+x\n\n")).unwrap(),
            "a\n\nx\nc\n"
        );
    }
    assert_eq!(patched("a\nb\na\n", "@@ -3 +3 @@\n-a\n+x\n").unwrap(), "a\nb\nx\n");
}

#[test]
fn a_patch_applies_whole_or_not_at_all() {
    let cases = [
        (
            "@@ -1 +1 @@\n-a\n+x\n@@ -2,2 +2 @@\n b\n-q\n",
            "hunk 2 does not fit: line 3 is \"a\", not \"q\"",
        ),
        ("@@\n-a\n+x\n", "fits at line 1 and at line 3"),
        ("@@\n+x\n", "give more context"),
        ("-a\n+x\n", "has no hunk"),
        ("@@ -1 +1 @@\n-a\nx\n", "line 3 of the patch"),
        ("--- a/g\n+++ b/g\n@@ -1 +1 @@\n-a\n+x\n", "is for \"b/g\""),
        ("--- a/f\n+++ /dev/null\n@@ -1,3 +0,0 @@\n-a\n-b\n-a\n", "cannot delete"),
        ("@@ -1 +1 @@\n-a\n+x\n--- a/g\n+++ b/g\n@@ -2 +2 @@\n-b\n+y\n", "more than one file"),
    ];
    for (patch, cause) in cases {
        crate::fixture::assert_has(&patched("a\nb\na\n", patch).unwrap_err(), cause);
    }
}

#[test]
fn a_patch_can_create_a_file() {
    let project = Project::folder(&[]);
    let patch = "--- /dev/null\n+++ b/src/f\n@@ -0,0 +1,2 @@\n+a\n+b\n";
    project.open().ok("apply_patch", json!({"path": "src/f", "patch": patch}));
    assert_eq!(project.read("src/f"), "a\nb\n");
    project.open().refuses(
        "apply_patch",
        json!({"path": "g", "patch": "@@\n-a\n"}),
        "does not exist",
    );
}

#[test]
fn hunks_may_be_fenced_set_apart_overlapping_or_in_openais_form() {
    for patch in [
        "```diff\n@@\n a\n-b\n+x\n@@\n-d\n+y\n```\n",
        "@@ -1,2 +1,2 @@\n a\n-b\n+x\n\n@@ -4 +4 @@\n-d\n+y\n",
        "@@ -1,4 +1,4 @@\n a\n-b\n+x\n c\n d\n@@ -3,2 +3,2 @@\n c\n-d\n+y\n",
        "*** Begin Patch\n*** Update File: f\n@@\n-b\n+x\n@@\n-d\n+y\n*** End of File\n*** End Patch",
        "*** Begin Patch\r\n*** Update File: f\r\n-b\r\n+x\r\n c\r\n-d\r\n+y\r\n*** End Patch\r\n",
    ] {
        assert_eq!(patched("a\nb\nc\nd\n", patch), Ok("a\nx\nc\ny\n".into()), "{patch}");
    }
    let add = "*** Begin Patch\n*** Add File: f\n+x\n*** End Patch\n";
    assert_eq!(patched("", add).unwrap(), "x\n");
    for (patch, cause) in [
        (add, "it exists"),
        ("--- /dev/null\n+++ b/f\n@@ -0,0 +1 @@\n+x\n", "it exists"),
        ("*** Update File: f\n-a\n*** Update File: f\n+b\n", "more than one file"),
        ("*** Update File: f\n*** Move to: g\n-a\n", "cannot delete or rename"),
        ("*** Delete File: f\n", "cannot delete or rename"),
    ] {
        crate::fixture::assert_has(&patched("a\n", patch).unwrap_err(), cause);
    }
}

#[test]
fn a_heading_that_occurs_once_chooses_among_the_places_that_fit() {
    let class = |name, f, g| format!("class {name}:\n  def f():\n    {f}\n  def g():\n    {g}\n");
    let text = class("A", 1, 1) + &class("B", 1, 1);
    let change = |headers| patched(&text, &format!("{headers}\n-    1\n+    2\n"));
    assert_eq!(change("@@ class B:"), Ok(class("A", 1, 1) + &class("B", 2, 1)));
    assert_eq!(change("@@ class B\n@@   def g():"), Ok(class("A", 1, 1) + &class("B", 1, 2)));
    for headers in ["@@ def g():", "@@ class C:"] {
        crate::fixture::assert_has(&change(headers).unwrap_err(), "give more context");
    }
}
