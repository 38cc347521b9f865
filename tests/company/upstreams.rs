//! What passes to an upstream, what comes back, and who may have one.

use std::io::{BufRead, BufReader, Write};

use harness::Host;
use sealed::{Origin, respond};
use serde_json::json;

use crate::{OPEN, declaring};

const NAME: &str = "registry.example.test";
/// Of `robot:the-registrys-password`.
const BASIC: &str = "cm9ib3Q6dGhlLXJlZ2lzdHJ5cy1wYXNzd29yZA==";
const PASSWORD: &str = "the-registrys-password";

/// It echoes each request, with its credential in several forms.
fn offer(host: &Host, more: &str) -> Origin {
    host.write("registry.token", format!("\u{feff}Basic {BASIC}\r\n"));
    host.configure(&format!(
        "[upstreams.packages]\nurl = 'https://{NAME}/team/'\nheader = 'Authorization'
         value_file = 'registry.token'\nrepos = ['*']\nvariables.INDEX = '{{url}}/simple/'"
    ));
    host.configure(&format!("[upstreams.packages]\n{more}"));
    host.origin(NAME, |request| {
        let to = request.uri().path().strip_prefix("/team/to/").map(|to| format!("https://{to}"));
        let (head, body) = (request.headers(), String::from_utf8_lossy(request.body()));
        let echo = format!("{} {} {head:?} {PASSWORD} {body}\n", request.method(), request.uri());
        let mut reply = respond(if to.is_some() { 302 } else { 200 }, "text/plain", echo);
        let headers = [
            ("location", to.unwrap_or_default()),
            ("etag", BASIC.into()),
            ("set-cookie", "id=1".into()),
        ];
        for (name, value) in headers {
            reply.headers_mut().insert(name, value.parse().unwrap());
        }
        reply
    })
}

fn asked(origin: &Origin) -> Vec<String> {
    origin.requests().iter().map(|it| format!("{} {}", it.method(), it.uri())).collect()
}

#[test]
fn the_credential_is_added_on_the_way_out_and_masked_on_the_way_back() {
    let host = Host::new();
    let (origin, repo) = (offer(&host, ""), host.project(&declaring("packages")));
    let script = r#"echo "$RUNNERD_UPSTREAM_PACKAGES $INDEX"
        curl -sSi -H 'Authorization: mine' -H 'Range: bytes=0-3' -H 'X-HTTP-Method-Override: DELETE' \
            -H 'Host: other.example.test' "$INDEX?a=b" | rev >seen"#;
    let ran = host.run(&repo, &[], script);
    let receipt = ran.receipt("published");
    ran.says("http://127.0.0.1:29500/team/ http://127.0.0.1:29500/team/simple/");
    // Backwards, so that only the broker can have masked it.
    let seen: String = repo.published(&receipt, "seen").chars().rev().collect();
    assert!(
        seen.contains("etag: [masked]") && seen.contains(r#""authorization": "[masked]""#),
        "{seen}"
    );
    assert!(![BASIC, PASSWORD, "set-cookie"].iter().any(|it| seen.contains(it)), "{seen}");

    let [request] = &origin.requests()[..] else { panic!("one request was expected") };
    let mut names: Vec<_> = request.headers().keys().map(|name| name.as_str()).collect();
    names.sort_unstable();
    assert_eq!(names, ["accept", "accept-encoding", "authorization", "host", "user-agent"]);
    assert!(
        request.headers()["authorization"] == format!("Basic {BASIC}")
            && request.headers()["host"] == NAME
    );
    let event = &host.events(&receipt, "upstream")[0];
    assert_eq!(
        [&event["phase"], &event["method"], &event["path"]],
        ["agent", "GET", "/team/simple/?a=b"]
    );
    assert_eq!(
        receipt["upstreams"],
        json!([{ "name": "packages", "requests": 1, "connections": 0, "refused": 0 }])
    );
    host.run(&repo, &[], &format!("echo {PASSWORD} >guessed")).receipt("refused");
}

#[test]
fn only_the_listed_methods_and_the_paths_beneath_the_url_pass() {
    let host = Host::new();
    let (origin, repo) = (offer(&host, "methods = ['post']"), host.project(&declaring("packages")));
    let script = r#"ask() { path=$1; shift; curl -s --path-as-is -o /dev/null -w '%{http_code} ' "$@" "http://127.0.0.1:29500$path"; }
        ask /team/a -I; ask /team//b -d text; ask /team/a -X PUT; ask /teammate; ask /team/../a
        ask /team/%2e%2E/a; ask /team/$(printf %03000d 0); ask / --request-target https://other.example.test/a
        echo; curl -s http://127.0.0.1:29500/"#;
    let ran = host.run(&repo, &[], script);
    let receipt = ran.receipt("no_change");
    ran.says("200 200 403 403 403 403 403 403").says("packages: the path is not beneath");
    assert_eq!(asked(&origin), ["HEAD /team/a", "POST /team/b"]);
    assert_eq!(origin.requests()[1].body(), b"text");
    let reasons: Vec<_> =
        host.events(&receipt, "upstream").iter().map(|it| it["refused"].clone()).collect();
    assert_eq!(
        json!(reasons[..7]),
        json!([null, null, "method", "outside_path", "dot_segment", "dot_segment", "too_long"])
    );
    host.runnerd(&["receipt", "last"]).says("packages: 2 requests, 7 refused");
    assert_eq!(host.runnerd(&["log", "--denied"]).says("PUT /team/a").stdout.lines().count(), 7);
    host.runnerd(&["list", "--denied", "--host", "upstream:packages"])
        .says(receipt["attempt"].as_str().unwrap());
}

#[test]
fn a_redirect_is_the_clients_to_follow_and_the_credential_goes_to_no_other_host() {
    let host = Host::new();
    let (origin, repo) = (offer(&host, ""), host.project(&declaring("packages")));
    let other = host.origin("other.example.test", |_| respond(200, "text/plain", ""));
    let script = format!(
        "curl -fsSL ${{RUNNERD_UPSTREAM_PACKAGES}}to/{NAME}/team/there
         ! curl -fsSL ${{RUNNERD_UPSTREAM_PACKAGES}}to/other.example.test/team/"
    );
    let ran = host.run(&repo, &[], &script);
    assert_eq!(ran.receipt("no_change")["network"]["denied"][0]["host"], "other.example.test");
    ran.says("GET /team/there");
    assert_eq!((origin.requests().len(), other.connections()), (3, 0));
}

#[test]
fn one_for_setup_only_is_gone_for_the_agent_and_the_tests() {
    let host = Host::new();
    let origin = offer(&host, "setup_only = true");
    let gone = r#"test -z "$INDEX$RUNNERD_UPSTREAM_PACKAGES" && ! curl -f http://127.0.0.1:29500/team/late"#;
    let environment =
        json!({ "upstreams": ["packages"], "setup": "curl -f $INDEX", "require_tests": true });
    let repo = host.project(
        &json!({ "policy": {}, "test_command": gone, "environment": environment }).to_string(),
    );
    let receipt = host.run(&repo, &[], &format!("{gone} && touch new")).receipt("published");
    let events = host.events(&receipt, "upstream");
    assert_eq!(
        json!(events.iter().map(|it| [&it["phase"], &it["refused"]]).collect::<Vec<_>>()),
        json!([["setup", null], ["agent", "setup_only"], ["tests", "setup_only"]])
    );
    assert_eq!(asked(&origin), ["GET /team/simple/"]);
}

#[test]
fn a_tcp_upstream_is_relayed_and_one_that_is_down_is_named() {
    let host = Host::new();
    sealed::listen((sealed::address(20), 5432), |mut stream| {
        let line = BufReader::new(&stream).lines().next().unwrap().unwrap();
        writeln!(stream, "heard {line}").unwrap();
    });
    host.names.set("db.example.test", [sealed::address(20)]);
    host.configure(
        "[upstreams]
         staging-db = { address = 'db.example.test', port = 5432, repos = ['*'], variables.PGPORT = '{port}' }
         down = { address = '127.0.0.1', port = 9, repos = ['*'] }",
    );
    let repo = host.project(&declaring(r#"staging-db", "down"#));
    let script = r#"test $RUNNERD_UPSTREAM_STAGING_DB = 127.0.0.1:$PGPORT
        bash -c 'exec 3<>/dev/tcp/127.0.0.1/$PGPORT; echo hello >&3; cat <&3; cat </dev/tcp/${RUNNERD_UPSTREAM_DOWN/://}'"#;
    let ran = host.run(&repo, &[], script);
    let receipt = ran.says("heard hello").receipt("no_change");
    assert_eq!(
        [&receipt["upstreams"][0]["connections"], &receipt["upstreams"][1]["connections"]],
        [1, 1]
    );
    assert!(
        receipt["notices"].to_string().contains("The upstream down failed: Connection refused")
    );
}

#[test]
fn it_is_there_only_for_a_listed_repository_that_declares_it() {
    let host = Host::new();
    let (listed, other) =
        (host.project(&declaring("packages")), host.project(&declaring("packages")));
    let origin = offer(&host, &format!("repos = [{:?}]", listed.arg()));
    let rejected = |repo| host.run(repo, &[], "true").receipt("rejected")["error"].to_string();
    assert!(rejected(&other).contains("does not offer packages to this repository"));
    listed.commit(&[(".jern/baseline.json", &declaring("absent"))]);
    assert!(rejected(&listed).contains("[upstreams.absent]"));
    listed.commit(&[(".jern/baseline.json", &declaring("https://example.com"))]);
    assert!(rejected(&listed).contains("environment.upstreams"));
    listed.commit(&[(".jern/baseline.json", OPEN), ("jern.json", &declaring("packages"))]);
    host.run(&listed, &[], r#"test -z "$INDEX" && ! curl http://127.0.0.1:29500/team/"#)
        .receipt("no_change");
    listed.commit(&[(".jern/baseline.json", &declaring("packages"))]);
    host.write("registry.token", "short\n");
    assert!(rejected(&listed).contains("upstreams.packages.value_file"));
    assert_eq!(origin.connections(), 0);
}

#[test]
fn a_mistake_in_the_table_is_named_and_no_password_is_quoted() {
    let host = Host::new();
    let url = "repos = ['*']\nurl = 'https://example.com/'";
    for (table, words) in [
        ("url = 'https://example.com/'".into(), "repos"),
        ("repos = ['*']".into(), "either url, or address"),
        (format!("{url}\nport = 1"), "either url, or address"),
        (url.replace("https", "http"), "HTTPS, or HTTP to this host's loopback"),
        (url.replace("//", "//me:hunter2@"), "belongs in value_file"),
        (format!("{url}\nvalue_file = 'a'"), "go together"),
        (format!("{url}\nvalue_file = 'a'\nheader = 'Authorization: hunter2'"), "only a name"),
        (format!("{url}\nmethods = ['TRACE']"), "choose from GET"),
        ("repos = ['*']\naddress = 'example.com:22'\nport = 22".into(), "with no port"),
    ] {
        host.write("config.toml", format!("state_dir = 'state'\n[upstreams.one]\n{table}"));
        assert!(!host.runnerd(&["list"]).exits(2).says(words).stderr.contains("hunter2"));
    }
}

/// Upstreams, providers and allowed hosts are all dialled by one function.
#[test]
fn a_silent_peer_is_probed() {
    let host = Host::new();
    sealed::listen((sealed::address(20), 5432), |mut stream| {
        let listed = harness::wait_for("the timer", || {
            Some(harness::finish(harness::clean("ss").args(["-tnoH", "dport", "5432"])).stdout)
                .filter(|it| it.contains("timer"))
        });
        stream.write_all(listed.as_bytes()).unwrap();
    });
    host.configure("upstreams.db = { address = '203.0.113.20', port = 5432, repos = ['*'] }");
    let script = "bash -c 'cat </dev/tcp/127.0.0.1/29500'";
    host.run(&host.project(&declaring("db")), &[], script).says("timer:(keepalive,");
}

#[test]
fn clients_that_leave_their_connections_open_hold_up_no_other() {
    let host = Host::new();
    let _origin = offer(&host, &format!("url = 'https://{NAME}/team'"));
    let script = r#"test $INDEX = http://127.0.0.1:29500/team/simple/; python3 -c '
import http.client
for kept in [http.client.HTTPConnection("127.0.0.1", 29500, timeout=20) for _ in range(300)]:
    kept.request("GET", "/refused")
    kept.getresponse().read()'"#;
    let receipt = host.run(&host.project(&declaring("packages")), &[], script).receipt("no_change");
    assert_eq!(receipt["upstreams"][0]["refused"], 300);
}

#[test]
fn the_value_file_is_never_shown_with_its_folder() {
    let host = Host::new();
    let _origin = offer(&host, "value_file = 'share/registry.token'");
    host.write("share/registry.token", format!("Basic {BASIC}"));
    // The repository declares nothing, so no mask would hide the value.
    let ran = host.run(&host.project(OPEN), &[], "cat $SHARE/registry.token");
    assert!(!ran.says("registry.token").to_string().contains(BASIC), "{ran}");
}

#[test]
fn sixteen_fit_beside_a_gateway_and_a_tcp_one_can_be_for_setup_only() {
    let host = Host::new();
    let server = Origin::http((sealed::address(20), 80), |_| respond(200, "text/plain", ""));
    let names: Vec<_> = ('a'..='q').map(String::from).collect();
    for name in &names {
        let only = name == "a";
        host.configure(&format!("upstreams.{name} = {{ address = '203.0.113.20', port = 80, repos = ['*'], setup_only = {only} }}"));
    }
    host.configure("gateway.openai.base_url = 'http://127.0.0.1:9/v1'");
    let run = |names: &[String]| {
        let repo = host.project(&declaring(&names.join(r#"", ""#)));
        host.run(&repo, &["--record"], "curl -f $RUNNERD_UPSTREAM_P && ! curl 127.0.0.1:29500")
    };
    let receipt = run(&names[..16]).receipt("no_change");
    assert_eq!((&receipt["upstreams"][0]["refused"], server.connections()), (&json!(1), 1));
    run(&names).says("list at most 16").receipt("rejected");
}
