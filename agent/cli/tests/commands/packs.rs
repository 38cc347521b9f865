//! Entries of `allow` and `deny` that stand for several tools, or for none.

use serde_json::json;

use crate::rig::{Rig, fix, has, lacks, write};

#[test]
fn a_pack_grants_or_denies_each_of_its_tools_and_no_other() {
    let rig = Rig::with(json!({"policy": {"deny": ["pack:git"]}}));
    rig.configure(json!({"policy": {"allow": ["pack:edit"]}}));
    let read = ("read_file", json!({"path": "src/a.txt"}));
    let [edit, read, log] = rig.answers(&[], [fix(), read, ("git_log", json!({}))]);
    lacks(&edit, "denied");
    has(&read, "three");
    assert_eq!(log, "denied: git_log is denied by \"pack:git\" (deny, from jern.json)");

    let baseline = rig.put("baseline.json", json!({"policy": {"deny": ["pack:edit"]}}));
    let [written] = rig.answers(&["--auto", "--policy-baseline", &baseline], [write("x", "")]);
    has(&written, "denied by \"pack:edit\" (deny, from baseline)");
}

#[test]
fn the_packs_cover_all_but_two_tools_also_in_the_compiled_source() {
    let rig = Rig::new(&[]);
    let packs =
        ["edit", "git", "memory", "read", "session", "verify"].map(|name| format!("pack:{name}"));
    rig.configure(json!({"policy": {"deny": packs}}));
    let denied = r#"(for-each (lambda (tool)
  (define answer (plist-get (call-tool (plist-get tool :name) ()) :content))
  (if (string-prefix? answer "denied: ") #inert (Console.write-line (plist-get tool :name))))
  (vector->list (tools-for-llm)))"#;
    assert_eq!(rig.script(denied, &[]).exits(0).stdout, "shell\nkernel_eval\n");
    let compiled = rig.agent(&["policy", "--show-compiled"]).exits(0).stdout;
    rig.repo.commit(&[(".jern/policy.ikr", &compiled)]);
    rig.configure(json!({}));
    let pin = ["--policy-trust", &rig.digest(&[], "the rules of")];
    assert_eq!(rig.script(denied, &pin).exits(0).stdout, "shell\nkernel_eval\n");
    let stored = "(Console.write-line (if (remember \"k\" \"v\") \"stored\" \"denied\"))";
    assert_eq!(rig.script(stored, &pin).exits(0).stdout, "denied\n");
}

#[test]
fn denying_an_unknown_pack_is_an_error_and_an_unknown_tool_gets_a_warning() {
    let rig = Rig::with(json!({"policy": {"deny": ["pack:later"]}}));
    let ran = rig.agent(&["run", "A task"]).exits(2);
    ran.says("jern.json:3: policy.deny has \"pack:later\"").says("pack:edit, pack:git");
    assert!(rig.model().requests.is_empty());

    let policy = json!({"policy": {"deny": ["Shell", "git_*", "mcp__*"], "allow": ["pack:later"]}});
    rig.repo.commit(&[("jern.json", &policy.to_string())]);
    let ran = rig.agent(&["run", "A task"]).exits(0);
    ran.says("jern.json:1: \"Shell\" in policy.deny matches no tool");
    assert_eq!(ran.stderr.matches("matches no tool").count(), 1);
}
