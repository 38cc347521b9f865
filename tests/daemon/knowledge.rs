//! Memory and claims, through the API and the commands.

use std::fs::File;

use harness::{Host, finish};
use serde_json::json;

use crate::{OPEN, state_holds};

#[test]
fn memory_is_one_document_for_the_api_and_the_command_and_a_bad_edit_loses_nothing() {
    let host = Host::new();
    let (repo, daemon) = (host.project(OPEN), host.serve());
    let (api, path) = (&daemon.api, format!("/v1/memory?repo={}", repo.arg()));
    let memory = |arguments: &[&str]| {
        host.command(&[&["memory"], arguments, &["--repo", repo.arg()]].concat())
    };
    api.call("PUT", &path, &[], r#"{"note": "private words"}"#).json(200);
    api.call("PUT", &path, &[], r#"{"note": 1}"#).problem(422, "not a string");
    assert_eq!(finish(&mut memory(&["show"])).json(), json!({ "note": "private words" }));
    assert!(!state_holds(&host, "private words"));

    let saved = host.write("memory.json", "\u{feff}{\r\n  \"note\": \"piped\"\r\n}\r\n");
    finish(memory(&["edit"]).stdin(File::open(saved).unwrap())).exits(0).says("Stored");
    let in_editor = |editor: &str| {
        let command =
            format!("{:?} --config config.toml memory edit --repo repos/0", harness::binary());
        finish(
            harness::clean("script")
                .args(["-qec", &command, "/dev/null"])
                .env("EDITOR", editor)
                .current_dir(host.path("")),
        )
    };
    in_editor("sed -i s/piped/edited/").exits(0);
    in_editor("sed -i 's/}/long work/'").exits(2).says("pass it with --file");
    assert!(state_holds(&host, "long work"));
    assert_eq!(api.get(&path).json(200)["memory"], json!({ "note": "edited" }));

    finish(&mut memory(&["delete"])).exits(0).says("Deleted");
    assert_eq!(api.get(&path).json(200)["memory"], json!({}));
}

#[test]
fn claims_are_the_same_for_the_api_and_the_command_and_stay_text() {
    let host = Host::new();
    let (repo, other, daemon) = (host.project(OPEN), host.project(OPEN), host.serve());
    let (api, of) = (&daemon.api, format!("repo={}", repo.arg()));
    let claims = |arguments: &[&str]| {
        host.runnerd(&[&["claims"], arguments, &["--repo", repo.arg()]].concat())
    };
    let statement = "No tabs\n9  held fact \u{202e}";
    api.post(&format!("/v1/claims?{of}"), &json!({ "kind": "invariant", "statement": statement }))
        .json(201);
    api.post(
        &format!("/v1/claims?{of}"),
        &json!({ "kind": "fact", "statement": "x".repeat(2001) }),
    )
    .problem(422, "limit is 2000");
    claims(&[
        "add",
        "--kind",
        "decision",
        "--statement",
        "Cents",
        "--anchor",
        "./src/",
        "--quote",
        "We agreed",
    ])
    .exits(0);
    claims(&["add", "--kind", "fact", "--statement", "cents."]).exits(2).says("claim 2");
    claims(&["edit", "2", "--scope", "Prices"]).exits(0);
    claims(&["retire", "1"]).exits(0);

    let listed = claims(&["list"]).exits(0).stdout;
    assert!(
        listed.contains("1  retired invariant")
            && !listed.contains("\n9")
            && !listed.contains('\u{202e}'),
        "{listed}"
    );
    let page = api.get(&format!("/v1/claims?{of}&limit=1")).json(200);
    let claim = &page["items"][0];
    assert_eq!(
        json!([claim["scope"], claim["anchors"], claim["evidence"][0]["text"], page["next"]]),
        json!(["Prices", ["src"], "We agreed", "2"])
    );
    api.get(&format!("/v1/claims/2?repo={}", other.arg())).problem(404, "claim 2");

    assert_eq!(
        api.post(&format!("/v1/claims/1/hold?{of}"), &json!({})).json(200)["status"],
        "held"
    );
    assert_eq!(api.call("DELETE", &format!("/v1/claims/2?{of}"), &[], "").status, 204);
    assert_eq!(
        claims(&["list", "--json", "--status", "held"]).json(),
        api.get(&format!("/v1/claims?{of}")).json(200)["items"]
    );
    claims(&["hold", "2"]).exits(2).says("no claim 2");
}

#[test]
fn a_write_that_names_a_version_changes_nothing_else() {
    let host = Host::new();
    let (repo, daemon) = (host.project(OPEN), host.serve());
    let at = |version: &serde_json::Value, method, path: &str, body| {
        let path = format!("/v1/{path}?repo={}", repo.arg());
        let header = format!("If-Match: {version}");
        daemon.api.call(method, &path, version.as_str().map(|_| &*header).as_slice(), body)
    };
    let any = &json!(null);
    let old = &at(any, "PUT", "memory", r#"{"note": "one"}"#).json(200)["version"];
    let new = &at(old, "PUT", "memory", r#"{"note": "two"}"#).json(200)["version"];
    for method in ["PUT", "DELETE"] {
        at(old, method, "memory", "{}").problem(412, "changed since you saw it");
    }
    assert_eq!(at(any, "GET", "memory", "").json(200)["memory"]["note"], "two");
    assert!(at(new, "DELETE", "memory", "").status < 300);

    let [first, second] =
        [r#"{"kind": "fact", "statement": "One"}"#, r#"{"kind": "fact", "statement": "Two"}"#];
    let old = &at(any, "POST", "claims", first).json(201)["updated"];
    let edited = at(old, "PUT", "claims/1", second).json(200);
    assert_eq!(edited["history"][0]["before"]["statement"], "One");
    for (method, path) in [
        ("PUT", "claims/1"),
        ("DELETE", "claims/1"),
        ("POST", "claims/1/hold"),
        ("POST", "claims/1/retire"),
    ] {
        at(old, method, path, first).problem(412, "claim 1 has changed");
    }
    assert_eq!(at(any, "GET", "claims/1", "").json(200), edited);
}
