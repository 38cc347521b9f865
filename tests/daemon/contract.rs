//! The API against its own OpenAPI document.

use harness::daemon::script;
use harness::{Host, clean, finish, tool};

use crate::access::{PORT, listen_on_tcp};
use crate::{OPEN, token};

/// A request can have the documented form and still break a rule, which the document calls 422.
const CHECKS: &str = r#"
[checks]
positive_data_acceptance.expected-statuses = ["2xx", "403", "404", "409", "412", "422", "429"]
"#;

#[test]
fn schemathesis_finds_no_fault() {
    let host = Host::new();
    listen_on_tcp(&host);
    let (repo, daemon) = (host.project(r#"{"policy": {"edits_within": ["src/"]}}"#), host.serve());
    let api = &daemon.api;
    // With real ids and a real repository, the answers that succeed are checked too.
    let session = api.post("/v1/sessions", &script(&repo, "touch src/new")).json(202);
    let refused =
        api.submit(&script(&repo, "touch stray; curl -s https://other.example.test || true"));
    api.receipt(session["attempt"].as_str().unwrap(), "published");
    api.receipt(&refused, "refused");
    let known = host.project(OPEN);
    host.runnerd(&[
        "claims",
        "add",
        "--repo",
        known.arg(),
        "--kind",
        "fact",
        "--statement",
        "A",
        "--quote",
        "B",
    ])
    .exits(0);
    let config = format!(
        "{CHECKS}
        [[operations]]\ninclude-path-regex = '^/v1/(memory|claims)'\nparameters = {{ 'query.repo' = {:?} }}
        [[operations]]\ninclude-path-regex = '^/v1/attempts/.id.(/(receipt|events|output))?$'\nparameters = {{ 'path.id' = {refused:?} }}
        [[operations]]\ninclude-path-regex = '^/v1/attempts/.id./(patch|evidence|cancel|publish)$'\nparameters = {{ 'path.id' = {} }}
        [[operations]]\ninclude-path = '/v1/sessions/{{id}}'\nparameters = {{ 'path.id' = {} }}",
        known.arg(),
        session["attempt"],
        session["session"],
    );
    host.write("schemathesis.toml", config);

    let mut run = clean(tool("schemathesis").join("bin/schemathesis"));
    run.current_dir(host.path("")).env("HOME", host.path("")).env("LANG", "C.UTF-8");
    run.args([
        "--no-color",
        "run",
        &format!("https://{}:{}/openapi.json", PORT.0, PORT.1),
        "--tls-verify",
        "share/ca.pem",
    ]);
    run.args(["--header", &format!("Authorization: Bearer {}", token(&host, "admin"))]);
    run.args([
        "--checks",
        "all",
        "--seed",
        "1",
        "--max-examples",
        "10",
        "--suppress-health-check",
        "all",
    ]);
    // A drain would end the daemon.
    let ran = finish(run.args(["--exclude-path", "/v1/drain"]));
    assert_eq!(ran.status, Some(0), "{}{}", ran.stdout, ran.stderr);
    ran.says("Tested: 32");
    println!("{}", ran.stdout);
    assert!(!daemon.process.so_far().stderr.contains("\"ERROR\""));
}
