//! What loads, what is rejected, and digests.

use runnerd_policy::{DigestError, Inputs, MAX_DOCUMENT_BYTES, MAX_HOSTS, Source};
use serde_json::json;

use crate::*;

#[test]
fn formatting_changes_neither_rules_nor_digest() {
    let clean = r#"{"policy":{"edits_within":["src/"],"max_files_edited":4}}"#;
    let saved = "\u{feff}{\r\n\t\"policy\": {\r\n\t\t\"max_files_edited\": 4.0,\r\n\t\t\
                 \"edits_within\": [ \"\\u0073rc\\/\" ]\r\n\t}\r\n}\r\n";
    let (clean, saved) = (load_baseline(clean).unwrap(), load_baseline(saved).unwrap());
    assert_eq!(saved.rules(), clean.rules());
    assert_eq!(saved.digest(), clean.digest());
    // From `sha256sum` on the clean text, which is already canonical.
    assert_eq!(
        clean.digest(),
        "sha256:cfeed687bd75dc046c1d2d7ea5f6ba9ec41c20e9c2db7f75f95e1cc27af2d5d9"
    );
}

#[test]
fn a_pinned_digest_must_be_well_formed_and_equal() {
    let policy = with_rules(json!({}));
    assert_eq!(policy.check_digest(policy.digest()), Ok(()));
    assert_eq!(policy.check_digest(&format!("{}\r\n", policy.digest().to_uppercase())), Ok(()));
    let other = with_rules(json!({ "//": "a comment counts" }));
    let mismatch = policy.check_digest(other.digest()).unwrap_err();
    assert_says(&mismatch, policy.digest());
    assert_says(&mismatch, other.digest());
    for malformed in ["", "sha256:", &policy.digest()[7..], &policy.digest()[..70], "sha256:é"] {
        assert_eq!(policy.check_digest(malformed), Err(DigestError::Malformed(malformed.into())));
    }
}

#[test]
fn jerns_trust_covers_the_stated_rules_alone() {
    let policy = layered(
        json!({ "policy": { "memory": "allow", "//": "x", "deny": [], "allow": ["b", "a"] },
                "environment": { "services": ["redis:7"] } }),
        json!({ "policy": { "deny": ["a"] } }),
    );
    assert_eq!(
        policy.jern_baseline(),
        "{\"policy\":{\"allow\":[\"b\",\"a\"],\"memory\":\"allow\"}}\n"
    );
    // From `sha256sum` on the inner object.
    assert_eq!(
        policy.jern_trust(),
        "472edf42bfa17cc4eeb83b76b853ca2d745150213071ff251fd99072ce1909d8"
    );
}

#[test]
fn comments_and_the_agents_own_rules_are_accepted() {
    let text = json!({
        "//": "why", "test_command": "pytest -q",
        "policy": { "// paths": ["any", "value"], "deny": [], "shell_allow": ["pytest"],
                    "allow": ["edit_file", "pack:edit", "mcp__jern__other", START_SERVICE] },
        "environment": { "//": "", "services": ["postgres:16", "redis:7", "redis:7"],
                         "network_allow": ["docs.example.test"] },
    });
    let policy = load_baseline(text.to_string()).unwrap();
    assert_eq!(policy.warnings(), [""; 0]);
    assert_eq!(policy.test_command(), Some("pytest -q"));
    assert_eq!(policy.services(), ["postgres:16", "redis:7"]);
    assert_eq!(policy.hosts(), ["docs.example.test".parse().unwrap()]);
}

#[test]
fn mistakes_in_the_text_name_the_line_or_cause() {
    let utf16: Vec<u8> = "\u{feff}{}".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let deep = "[".repeat(100_000);
    let cases: [(&[u8], &str); 9] = [
        (b"{\"policy\": {\n\"deny\": [],\n\"deny\": []}}", "duplicate key \"deny\" at line 3"),
        (b"{\"policy\": {}, \"\\u0070olicy\": {}}", "duplicate key \"policy\""),
        (b"{\"policy\": {\n\"deny\": [],\n}}", "trailing comma at line 3"),
        (b"{\n// why\n}", "line 2"),
        (b"{} {}", "trailing characters"),
        (b" \n", "is empty"),
        (b"[]", "must be a JSON object"),
        (&utf16, "save it as UTF-8"),
        (deep.as_bytes(), "recursion limit"),
    ];
    for (text, expected) in cases {
        let error = load_baseline(text).unwrap_err();
        assert_says(&error, ".jern/baseline.json: ");
        assert_says(&error, expected);
    }
}

#[test]
fn mistakes_in_rules_name_the_key_and_the_fix() {
    let cases = [
        (
            json!({ "edit_within": ["src"] }),
            "\"edit_within\" in \"policy\"; did you mean \"edits_within\"",
        ),
        (json!({ "services": [] }), "move it into \"environment\""),
        (json!({ "max_files_edited": "4" }), "policy.max_files_edited must be a whole number"),
        (json!({ "max_files_edited": 0 }), "not 0"),
        (json!({ "max_lines_changed": -1 }), "not -1"),
        (json!({ "max_lines_changed": 1.5 }), "not 1.5"),
        (json!({ "max_lines_changed": 1u64 << 53 }), "not 9007199254740992"),
        (json!({ "edits_within": [] }), "write [\".\"] for everything"),
        (json!({ "edits_within": null }), "not null"),
        (json!({ "edits_within": "src/" }), "policy.edits_within must be a list"),
        (json!({ "edits_within": ["a", "!*.c"] }), "policy.edits_within[1]: \"!*.c\""),
        (json!({ "edits_within": ["src\\lib"] }), "write \"src/lib\""),
        (json!({ "edits_within": ["src/../x"] }), "has \"..\""),
        (json!({ "edits_within": ["/src/"] }), "root: \"src/\""),
        (json!({ "edits_within": [""] }), "is empty"),
        (json!({ "protected_paths": ["a//b/./c"] }), "write \"a/b/c\""),
        (json!({ "protected_paths": [".env "] }), "write \".env\""),
        (json!({ "protected_paths": [".e\u{200b}nv"] }), "invisible"),
        (json!({ "deny": ["mcp__*__x"] }), "before its end"),
        (json!({ "allow": [1] }), "policy.allow[0]: must be a string"),
        (json!({ "memory": "yes" }), "\"allow\", \"ask\" or \"deny\""),
        (json!([]), "policy must be an object"),
    ];
    for (rules, expected) in cases {
        let text = json!({ "policy": rules }).to_string();
        assert_says(load_baseline(&text).unwrap_err(), expected);
        let error = load(Inputs { jern_json: Some(text.as_bytes()), ..Inputs::default() });
        assert_eq!(error.as_ref().unwrap_err().layer(), Source::JernJson);
        assert_says(error.unwrap_err(), expected);
    }
}

#[test]
fn mistakes_in_the_environment_give_the_form_to_write() {
    let environment = |section| load_baseline(json!({ "environment": section }).to_string());
    let hosts = |count| (0..count).map(|n| format!("h{n}.example.test")).collect::<Vec<_>>();
    let full = environment(json!({ "network_allow": hosts(MAX_HOSTS) })).unwrap();
    assert_eq!(full.hosts().len(), 16);
    let cases = [
        (json!({ "network_allow": hosts(17) }), "17 hosts; list at most 16"),
        (json!({ "network_allow": ["Docs.Example.com"] }), "write \"docs.example.com\""),
        (json!({ "network_allow": ["models.example.test"] }), "platform's own hosts"),
        (json!({ "services": ["postgres"] }), "postgres:16, postgres:17, redis:7"),
        (json!({ "services": ["postgres:16", "postgres:17"] }), "both use port 5432"),
    ];
    for (section, expected) in cases {
        assert_says(environment(section).unwrap_err(), expected);
    }
}

#[test]
fn an_unknown_key_warns_unless_it_hides_a_restriction() {
    let text = r#"{"policy": {}, "owner": 1, "environment": {"network_alow": ["a.example.test"]}}"#;
    let policy = load_baseline(text).unwrap();
    assert!(policy.hosts().is_empty());
    assert_says(&policy.warnings()[0], "\"owner\" has no effect");
    assert_says(&policy.warnings()[1], "did you mean \"network_allow\"");
    let misplaced = load_baseline(r#"{"policy": {}, "edits_within": ["src/"]}"#);
    assert_says(misplaced.unwrap_err(), "move it into \"policy\"");
    assert_says(load_baseline(r#"{"Polcy": {}}"#).unwrap_err(), "did you mean \"policy\"");
}

#[test]
fn a_document_may_be_as_large_as_the_limit_and_no_larger() {
    let largest = "{}".to_owned() + &" ".repeat(MAX_DOCUMENT_BYTES - 2);
    assert!(load_baseline(&largest).is_ok());
    assert_says(load_baseline(largest + " ").unwrap_err(), "limit of 256 KiB");
}

#[test]
fn the_built_in_profile_allows_edits_and_nothing_else() {
    let policy = load(Inputs::default()).unwrap();
    assert_eq!(policy.source(), Source::Profile);
    assert_edits(&policy, &["src/a", ".gitignore"], &[".jern/a", ".github/workflows/ci.yml"]);
    assert_eq!(policy.tool(START_SERVICE).unwrap_err().source, Source::Profile);
    assert!(policy.hosts().is_empty() && !policy.memory());
}

#[test]
fn a_baseline_replaces_the_profile() {
    let text =
        br#"{"policy": {"edits_within": ["docs"]}, "environment": {"network_allow": ["a.test"]}}"#;
    let inputs = Inputs { profile: Some(text), ..Inputs::default() };
    let profile = load(inputs).unwrap();
    assert_edits(&profile, &["docs/a"], &["src/a"]);
    assert_eq!(profile.hosts().len(), 1);
    let baseline = load(Inputs { baseline: Some(b"{}"), ..inputs }).unwrap();
    assert_edits(&baseline, &["src/a"], &[]);
    assert_eq!((baseline.source(), baseline.hosts().len()), (Source::Baseline, 0));
}

#[test]
fn only_a_baseline_declares_services() {
    let text = br#"{"environment": {"services": ["redis:7"]}}"#;
    assert_eq!(load_baseline(text).unwrap().services(), ["redis:7"]);
    let error = load(Inputs { profile: Some(text), ..Inputs::default() }).unwrap_err();
    assert_says(error, "profile cannot declare");
}

#[test]
fn the_manuals_example_loads_without_warnings() {
    let manual = include_str!("../../../docs/policy.md");
    let example = manual.split("```json\n").nth(1).unwrap().split("```").next().unwrap();
    assert_eq!(load_baseline(example).unwrap().warnings(), [""; 0]);
}
