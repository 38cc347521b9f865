//! `policy suggest` and `policy check --against`.

use serde_json::Value;

use crate::fixture::*;

fn against(fixture: &Fixture, attempt: &str, baseline: &str) -> [Vec<String>; 2] {
    fixture.host.write("proposed.json", baseline);
    let check = ["policy", "check", "--file", "proposed.json", "--against", attempt, "--json"];
    let result = fixture.ok(&check).json();
    let name = |found: &Value| format!("{} {}", found["kind"], found["name"]).replace('"', "");
    ["would_deny", "would_allow"]
        .map(|key| result["against"][key].as_array().unwrap().iter().map(name).collect())
}

#[test]
fn the_suggested_edit_allows_what_was_denied_even_when_the_repository_is_gone() {
    let fixture = Fixture::new();
    let attempt = fixture.refused();
    std::fs::remove_dir_all(fixture.repo.path()).unwrap();
    fixture
        .ok(&["policy", "suggest", &attempt])
        .says("In .jern/baseline.json")
        .says(r#"environment.network_allow: add "paste.example.test""#)
        .says(r#"policy.edits_within: add "notes.txt""#)
        .says("policy.max_lines_changed: raise from 20 to 31");

    let [denied, allowed] = against(&fixture, &attempt, BASELINE);
    assert_eq!(
        (denied.join(", "), allowed),
        ("path notes.txt, change max_lines_changed".into(), vec![])
    );
    let edited = BASELINE
        .replace(r#"["src/"]"#, r#"["src/", "notes.txt"]"#)
        .replace(": 20", ": 31")
        .replace(".test\"]", ".test\", \"paste.example.test\"]");
    let [denied, allowed] = against(&fixture, &attempt, &edited);
    assert_eq!(denied, [""; 0]);
    assert_eq!(allowed, ["host paste.example.test", "path notes.txt", "change max_lines_changed"]);
}

#[test]
fn a_host_denied_for_its_address_is_never_suggested() {
    let fixture = Fixture::new();
    fixture.host.names.set(DOCS, [std::net::Ipv4Addr::LOCALHOST]);
    let script = format!("get {DOCS}; get 203.0.113.9; get {PASTE}; attempt ask Why || true");
    let ran = fixture.ok(&["policy", "suggest", &fixture.run("no_change", &[], &script)]);
    let (edits, withheld) = ran.stdout.split_once("Not suggested").unwrap();
    assert!(edits.contains(PASTE) && edits.contains("mcp__jern__ask_human"), "{ran}");
    assert!(!edits.contains(DOCS) && !edits.contains("203.0.113.9"), "{ran}");
    assert!(withheld.contains("docs.example.test: it resolves to an address that is not public"));
}

#[test]
fn a_stricter_baseline_shows_all_that_it_would_have_denied() {
    let fixture = Fixture::new();
    let granted = BASELINE.replace("\"memory\"", "\"allow\": [\"mcp__jern__*\"], \"memory\"");
    let narrowing = r#"{"policy": {"protected_paths": ["src/generated"]}}"#;
    fixture.repo.commit(&[(".jern/baseline.json", &granted), ("jern.json", narrowing)]);
    let setup = format!("curl -sf --cacert $CA https://{PACKAGES}/");
    let script = format!(
        r#"get {DOCS}; attempt call recall_claims '{{"query": "tests"}}'
           echo '{{"tests": "make check"}}' > .jern/memory.json; echo four >> src/main.txt"#
    );
    let attempt = fixture.run("published", &["--setup", &setup], &script);
    assert_eq!(against(&fixture, &attempt, &granted), [[""; 0]; 2]);
    let [denied, _] = against(&fixture, &attempt, r#"{"policy": {"edits_within": ["docs/"]}}"#);
    assert_eq!(
        denied,
        ["host docs.example.test", "path src/main.txt", "tool recall_claims", "memory "]
    );
    let check = ["policy", "check", "--file", "proposed.json", "--against", &attempt];
    fixture.ok(&check).says("it would have denied:").says("reached 1 time");
    fixture.host.write("proposed.json", r#"{"policy": {"edit_within": ["docs/"]}}"#);
    fixture.host.runnerd(&check).exits(2).says("edit_within");

    // The attempt's `jern.json` still narrows whatever is proposed.
    let narrowed = fixture.run("refused", &[], "echo x > src/generated.txt");
    assert_eq!(
        against(&fixture, &narrowed, r#"{"policy": {"memory": "allow"}}"#)[0],
        ["path src/generated.txt"]
    );
    fixture.repo.commit(&[(".jern/baseline.json", "{")]);
    let rejected = fixture.run("rejected", &[], "true");
    fixture.host.runnerd(&["policy", "suggest", &rejected]).exits(2).says("loaded no policy");
}
