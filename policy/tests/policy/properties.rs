//! Seeded properties. Small alphabets make prefixes and letter cases collide often.

use std::net::IpAddr;
use std::path::Path;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use runnerd_policy::{Project, WireError};

use crate::*;

const TOOLS: [&str; 3] = [START_SERVICE, "mcp__jern__read_issue", "edit_file"];

fn pieces(alphabet: &'static [&str], separator: &'static str) -> impl Strategy<Value = String> {
    vec(select(alphabet), 1..4).prop_map(move |pieces| pieces.join(separator))
}

fn path() -> impl Strategy<Value = String> {
    pieces(&["a", "ab", "A", "é", ".jern"], "/")
}

fn entries() -> impl Strategy<Value = Value> {
    let entry = (select(&["", "./"][..]), path(), select(&["", "/"][..]));
    vec(entry.prop_map(|(head, path, tail)| format!("{head}{path}{tail}")), 1..4)
        .prop_map(Value::from)
}

fn document() -> impl Strategy<Value = Value> {
    let tools = || vec(select([&TOOLS[..], &["*", "mcp__*"]].concat()), 0..3).prop_map(Value::from);
    let limit = || (1..9u64).prop_map(Value::from);
    let fields = [
        ("edits_within", entries().boxed()),
        ("protected_paths", entries().boxed()),
        ("max_files_edited", limit().boxed()),
        ("max_lines_changed", limit().boxed()),
        ("allow", tools().boxed()),
        ("deny", tools().boxed()),
        ("memory", select(&["allow", "ask", "deny"][..]).prop_map(Value::from).boxed()),
    ];
    let fields = fields.map(|(key, value)| proptest::option::of((Just(key), value)));
    (fields, vec(select(&["a.test", "b.test"][..]), 0..2)).prop_map(|(fields, hosts)| {
        let rules = Value::from_iter(fields.into_iter().flatten());
        json!({ "policy": rules, "environment": { "network_allow": hosts } })
    })
}

/// The same document with its keys reversed and `gap` between its tokens.
fn reformat(value: &Value, gap: &str) -> String {
    let Value::Object(object) = value else { return format!("{gap}{value:#}{gap}") };
    let member = |(key, value)| format!("{gap}\"{key}\"{gap}:{}", reformat(value, gap));
    format!("{{{}}}", object.iter().rev().map(member).collect::<Vec<_>>().join(","))
}

proptest! {
    #![proptest_config(Config {
        cases: 512,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn jern_json_never_widens(baseline in document(), jern in document(), names in vec(path(), 20)) {
        let (wide, narrow) = (layered(baseline.clone(), json!({})), layered(baseline, jern));
        for path in names.into_iter().map(RepoPath::new) {
            prop_assert!(narrow.edit_rules().may_edit(&path) <= wide.edit_rules().may_edit(&path));
            prop_assert_eq!(narrow.edit_rules().may_edit(&path), narrow.check_path(&path).is_empty());
            if narrow.edit_rules().key() == wide.edit_rules().key() {
                prop_assert_eq!(narrow.edit_rules().may_edit(&path), wide.edit_rules().may_edit(&path));
            }
        }
        for tool in TOOLS {
            prop_assert!(narrow.tool(tool).is_ok() <= wide.tool(tool).is_ok());
        }
        for count in 0..10 {
            prop_assert!(narrow.check_totals(count, 0).len() >= wide.check_totals(count, 0).len());
            prop_assert!(narrow.check_totals(0, count).len() >= wide.check_totals(0, count).len());
        }
        prop_assert!(narrow.memory() <= wide.memory());
        prop_assert_eq!((narrow.hosts(), narrow.digest()), (wide.hosts(), wide.digest()));
    }

    #[test]
    fn edits_within_agrees_with_the_standard_librarys_paths(entry in path(), name in path()) {
        let policy = with_rules(json!({ "edits_within": [entry] }));
        let violations = policy.check_path(&RepoPath::new(name.as_str()));
        let inside = violations.iter().all(|violation| violation.source != policy.source());
        prop_assert_eq!(inside, Path::new(&name).starts_with(&entry));
    }

    #[test]
    fn protection_holds_in_any_case_with_any_ending(entry in path(), tail in vec(any::<u8>(), 0..6)) {
        let policy = with_rules(json!({ "protected_paths": [entry] }));
        let name = [entry.to_uppercase().into_bytes(), tail].concat();
        prop_assert!(!policy.edit_rules().may_edit(&RepoPath::new(name)));
        prop_assert!(policy.edit_rules().may_edit(&RepoPath::new("z/".to_owned() + &entry)));
    }

    #[test]
    fn the_digest_follows_content_and_not_form(
        first in document(), second in document(), gap in pieces(&[" ", "\t", "\r\n"], ""),
    ) {
        let digest = |text: String| load_baseline(text).unwrap().digest().to_owned();
        let plain = digest(first.to_string());
        prop_assert_eq!(&plain, &digest(format!("\u{feff}{}", reformat(&first, &gap))));
        prop_assert_eq!(plain == digest(second.to_string()), first == second);
    }

    #[test]
    fn a_sent_name_has_one_form_that_a_policy_accepts(
        name in pieces(&["a", "B", "0", "0x", "-", ".", ".", ":", "é", "\0", "x.test"], ""),
    ) {
        match Hostname::from_wire(&name) {
            Ok(host) => {
                prop_assert_eq!(host.as_str(), name.trim_end_matches('.').to_lowercase());
                prop_assert_eq!(Hostname::parse(&name).is_ok(), host.as_str() == name);
                prop_assert_eq!(Hostname::parse(host.as_str()), Ok(host));
            }
            Err(_) => prop_assert!(Hostname::parse(&name).is_err()),
        }
    }

    #[test]
    fn no_address_is_a_name(address in any::<IpAddr>(), number in any::<u32>()) {
        for text in [address.to_string(), format!("{number}"), format!("{number:#x}"), format!("0{number:o}")] {
            prop_assert_eq!(Hostname::from_wire(text), Err(WireError::AddressLiteral));
        }
    }

    #[test]
    fn any_tree_shows_safely_and_gets_a_baseline_that_loads(
        names in vec(vec(select(&b"a./*\\\" \n\x1b\xc3\xa9"[..]), 0..6), 0..8),
    ) {
        let tracked: Vec<RepoPath> = names.into_iter().map(RepoPath::new).collect();
        prop_assert!(tracked.iter().all(|path| !path.to_string().contains(char::is_control)));
        let first = Project { tracked: &tracked, ..Project::default() }.first_baseline();
        prop_assert!(load_baseline(first.json).is_ok());
    }
}
