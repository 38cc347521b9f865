//! The gateway as a plain command meets it: keys, caps and streams.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::time::Duration;

use harness::{Host, clean, finish, wait_for};
use serde_json::{Value, json};

use crate::model::{KEY, Model, Step};
use crate::{assert_has, state_files_with};

const OPEN: &str = r#"{"policy": {}}"#;

/// Defines `ask [CURL OPTION]...` for a streamed call, and `status` for its status alone.
const CLIENT: &str = r#"
    ask() {
        curl -sN "$ANTHROPIC_BASE_URL/v1/messages" -H "x-api-key: $ANTHROPIC_API_KEY" \
            --json '{"model": "small", "stream": true, "messages": []}' "$@"
    }
    status() { ask -o /dev/null -w '%{http_code}' || true; }
"#;

fn client(script: &str) -> String {
    format!("{CLIENT}{script}")
}

fn talker(host: &Host) -> Model {
    Model::start(host, &["anthropic", "openai"], &[Step::Say("Hello.")])
}

#[test]
fn no_provider_key_is_in_the_environment_the_files_or_the_processes() {
    let host = Host::new();
    let (model, repo) = (talker(&host), host.project(OPEN));
    // One key file lies outside the sandbox, and one in a folder that it is shown.
    host.write("share/keys/openai.key", KEY);
    host.configure("gateway.openai.key_file = 'share/keys/openai.key'");
    // The brackets keep the pattern from finding itself. /usr is the host's, and too large.
    let pattern = format!("[s]{}", &KEY[1..]);
    let script = client(&format!(
        r#"test "$(status)" = 200
        search() {{
            grep -rls -D skip --exclude-dir=proc --exclude-dir=sys --exclude-dir=usr "$1" / || true
            grep -ls "$1" /proc/[0-9]*/environ /proc/[0-9]*/cmdline /proc/self/mountinfo || true
        }}
        search '{pattern}' | sed 's/^/key in /'
        grep -ls "$ANTHROPIC_API_KEY" /proc/$$/environ | sed 's/^/token in /'"#
    ));
    let ran = host.run(&repo, &[], &script);
    model.assert_billed_as_on(&ran.receipt("no_change"));
    assert!(!ran.says("token in /proc/").stderr.contains("key in"), "{ran}");
    assert_eq!(state_files_with(&host, KEY), [""; 0]);

    let copy = host.write("share/keys/copy", KEY);
    let ran = host.run(&repo, &[], &script);
    assert_eq!(ran.says(&format!("key in {copy}")).stderr.matches("key in").count(), 1, "{ran}");
}

#[test]
fn the_token_and_the_key_are_live_credentials_at_the_gate() {
    let host = Host::new();
    let (_model, repo) = (talker(&host), host.project(OPEN));
    host.write("share/copy", KEY);
    for leak in ["echo $OPENAI_API_KEY", "printf %s $ANTHROPIC_API_KEY | base64", "cat $SHARE/copy"]
    {
        let ran = host.run(&repo, &[], &format!("{leak} | tee src/leak"));
        let violation = &ran.receipt("refused")["violations"][0];
        assert_eq!([&violation["rule"], &violation["path"]], ["credential", "src/leak"]);
        ran.says("[masked]");
    }
    assert_eq!(state_files_with(&host, KEY), [""; 0]);
    assert_eq!(repo.new_branches(), [""; 0]);
    host.run(&repo, &[], "echo $OPENAI_BASE_URL > src/harmless").receipt("published");
}

#[test]
fn a_further_provider_is_reached_by_its_name_and_its_key_stays_outside() {
    let host = Host::new();
    let (model, repo) = (Model::start(&host, &[], &[Step::Say("Hello.")]), host.project(OPEN));
    host.configure(
        "[gateway.providers.my-llm]
         base_url = 'https://models.example.test/v1'
         key_file = 'provider.key'",
    );
    let script = r#"echo "listed: $RUNNERD_PROVIDERS, others: $OPENAI_API_KEY$ANTHROPIC_API_KEY."
        curl -s $MY_LLM_BASE_URL/chat/completions -H "authorization: Bearer $MY_LLM_API_KEY" \
            --json '{"model": "small", "messages": []}'"#;
    let ran = host.run(&repo, &[], script);
    ran.says("listed: my-llm, others: .").says("Hello.");
    model.assert_billed_as_on(&ran.receipt("no_change"));

    let ran = crate::run_agent(&host, &repo, "builtin", "Greet", &["--model", "my-llm/small"]);
    assert_eq!(ran.says("Hello.").receipt("no_change")["model"]["calls"], 1);
    assert_eq!(model.requests()[1]["model"], "small");

    host.write("share/copy", KEY);
    let receipt = host.run(&repo, &[], "cat $SHARE/copy > src/leak").receipt("refused");
    assert_eq!(receipt["violations"][0]["rule"], "credential");
    assert_eq!(state_files_with(&host, KEY), [""; 0]);
}

#[test]
fn a_mistake_in_a_further_providers_table_is_named() {
    let url = "base_url = 'https://models.example.test/v1'";
    for (name, table, said) in [
        ("openai", url, "write [gateway.openai]"),
        ("'a/b'", url, "lower-case letters"),
        ("Corp", url, "lower-case letters"),
        ("corp", "", "base_url is missing"),
        ("corp", "base_url = 'ftp://models.example.test'", "in [gateway.providers.corp]: base_url"),
        ("corp", &format!("{url}\nkey_file = 'gone'"), "gateway.providers.corp.key_file"),
    ] {
        let host = Host::new();
        let repo = host.project(OPEN);
        host.configure(&format!("[gateway.providers.{name}]\n{table}"));
        host.run(&repo, &[], "true").says(said);
    }
}

#[test]
fn a_token_is_good_for_its_own_attempt_alone() {
    let host = Host::new();
    let (model, repo) = (talker(&host), host.project(OPEN));
    let first = host.run(&repo, &[], "echo $ANTHROPIC_API_KEY | sed 's/./& /g' > src/spaced");
    let old = repo.published(&first.receipt("published"), "src/spaced").replace(' ', "");
    let script = client(r#"echo "own $(status), old $(ANTHROPIC_API_KEY=$OLD status)""#);
    host.run(&repo, &["--env", &format!("OLD={old}")], &script).says("own 200, old 401");
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn setup_has_no_token_and_finds_the_gateway_closed() {
    let host = Host::new();
    let (model, repo) = (talker(&host), host.project(OPEN));
    let address = format!("http://{}", broker::GATEWAY_ADDRESS);
    let setup = client(&format!(
        r#"echo "setup: $(env | grep -c _API_KEY=rnd) keys, $(ANTHROPIC_BASE_URL={address} status)""#
    ));
    let script = client(r#"echo "agent: $(env | grep -c '_API_KEY=[r]nd') keys, $(status)""#);
    let ran = host.run(&repo, &["--setup", &setup], &script);
    ran.says("setup: 0 keys, 000").says("agent: 2 keys, 200");
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn each_cap_delivers_the_reply_that_crosses_it_and_publishes_what_exists() {
    let script = client(
        "for call in 1 2 3; do echo $(status) >> src/statuses; done; ! grep -q 402 src/statuses",
    );
    let cases: [(&[&str], _, _); 4] = [
        (&["--token-cap", "1500"], "{}", Some("the token cap")),
        (&[], r#"{"budget": {"tokens": 1500}}"#, Some("budget.tokens")),
        (&["--token-cap", "9000"], r#"{"budget": {"llm_calls": 2}}"#, Some("budget.llm_calls")),
        (&["--token-cap", "9000"], r#"{"budget": {"llm_calls": 3, "tokens": 9000}}"#, None),
    ];
    for (flags, jern_json, cap) in cases {
        let host = Host::new();
        let (model, repo) = (talker(&host), host.project(OPEN));
        repo.commit(&[("jern.json", jern_json)]);
        let receipt = host.run(&repo, flags, &script).receipt("published");
        model.assert_billed_as_on(&receipt);
        let (ended, statuses) = match cap {
            Some(_) => ("token_cap", "200\n200\n402"),
            None => ("exit", "200\n200\n200"),
        };
        assert_eq!(receipt["ended"], ended);
        assert_eq!(repo.published(&receipt, "src/statuses"), statuses);
        cap.inspect(|cap| assert_has(&receipt["notices"], cap));
    }
}

#[test]
fn an_agent_that_ignores_the_cap_is_ended_after_a_grace() {
    let host = Host::new();
    let (_model, repo) = (talker(&host), host.project(OPEN));
    let script = client("status; status; echo saved > src/late; sleep 100; echo no > src/never");
    let receipt = host.run(&repo, &["--token-cap", "1"], &script).receipt("published");
    assert_eq!(receipt["ended"], "token_cap");
    assert_eq!(crate::changed(&receipt), ["src/late"]);
}

#[test]
fn the_operator_restricts_models_and_the_provider_gets_no_search_tool() {
    let host = Host::new();
    let (model, repo) = (talker(&host), host.project(OPEN));
    let script = r#"curl -s $OPENAI_BASE_URL/responses -H "authorization: Bearer $OPENAI_API_KEY" \
        --json '{"model": "small", "tools": [{"type": "web_search"}, {"type": "function"}]}'"#;
    host.configure("gateway.openai.models = ['large']");
    assert_has(&host.run(&repo, &[], script).receipt("no_change")["notices"], "small");
    assert!(model.requests().is_empty());

    host.configure("gateway.openai.models = ['sm*']");
    host.run(&repo, &[], script).says("Hello.");
    host.configure("gateway.openai.allow = ['web_search']");
    host.run(&repo, &[], script).says("Hello.");
    assert_eq!([0, 1].map(|n| model.heard(n, "web_search")), [false, true]);
}

#[test]
fn a_key_file_may_be_saved_by_any_editor_but_must_hold_a_key() {
    let host = Host::new();
    let (_model, repo) = (talker(&host), host.project(OPEN));
    host.write("provider.key", format!("\u{feff}{KEY} \r\n"));
    host.run(&repo, &[], &client("test $(status) = 200")).receipt("no_change");
    for wrong in [String::new(), format!("export KEY={KEY}")] {
        host.write("provider.key", wrong);
        let ran = host.run(&repo, &[], "true");
        assert_has(&ran.receipt("rejected")["error"], "key_file");
        assert!(!ran.to_string().contains(KEY));
    }
    std::fs::remove_file(host.path("provider.key")).unwrap();
    assert_has(&host.run(&repo, &[], "true").receipt("rejected")["error"], "provider.key");
}

const START: &str =
    "data: {\"type\": \"message_start\", \"message\": {\"usage\": {\"input_tokens\": 70}}}\n\n";
const END: &str = "data: {\"type\": \"message_delta\", \"usage\": {\"output_tokens\": 9}}\n\n\
                   data: {\"type\": \"message_stop\"}\n\n";

/// A keyless upstream on plain HTTP, whose reply has `header`, and a body that `send` writes.
fn upstream(
    host: &Host,
    header: &'static str,
    send: impl Fn(&mut TcpStream) + Send + Sync + 'static,
) {
    let address = sealed::listen((sealed::address(50), 0), move |mut stream| {
        let (mut request, mut length) = (BufReader::new(&stream), 0);
        for line in (&mut request).lines().map(Result::unwrap).take_while(|line| !line.is_empty()) {
            length = line.strip_prefix("content-length: ").map_or(length, |n| n.parse().unwrap());
        }
        request.read_exact(&mut vec![0; length]).unwrap();
        write!(stream, "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n{header}\r\n")
            .unwrap();
        send(&mut stream);
    });
    host.configure(&format!("gateway.anthropic.base_url = 'http://{address}'"));
}

/// Holds back the end of the stream until the file `go` is there.
fn halting_upstream(host: &Host) {
    let go = host.path("go");
    upstream(host, "", move |stream| {
        stream.write_all(START.as_bytes()).unwrap();
        wait_for("the go-ahead", || Path::exists(&go).then_some(()));
        std::thread::sleep(Duration::from_secs(1));
        stream.write_all(END.as_bytes()).unwrap();
    });
}

fn usage(receipt: &Value) -> Value {
    json!(["input_tokens", "output_tokens", "estimated_calls"].map(|name| &receipt["model"][name]))
}

#[test]
fn a_stream_that_pauses_is_neither_buffered_nor_cut() {
    let host = Host::new();
    halting_upstream(&host);
    let mut running = host.start(&host.project(OPEN), &[], &client("ask"));
    running.wait_until_it_says("message_start");
    host.write("go", "");
    let ran = running.wait();
    assert_eq!(usage(&ran.says("message_stop").receipt("no_change")), json!([70, 9, 0]));
}

#[test]
fn usage_is_counted_when_the_agent_hangs_up_and_exits() {
    let host = Host::new();
    halting_upstream(&host);
    let script = client("mkfifo /tmp/reply; ask > /tmp/reply & head -n 1 /tmp/reply");
    let mut running = host.start(&host.project(OPEN), &[], &script);
    running.wait_until_it_says("message_start");
    host.write("go", "");
    let ran = running.wait();
    assert!(!ran.stderr.contains("message_stop"), "{ran}");
    assert_eq!(usage(&ran.receipt("no_change")), json!([70, 9, 0]));
}

#[test]
fn a_compressed_reply_is_delivered_and_counted() {
    let host = Host::new();
    finish(clean("gzip").arg(host.write("reply", [START, END].concat()))).exits(0);
    let body = std::fs::read(host.path("reply.gz")).unwrap();
    upstream(&host, "content-encoding: gzip\r\n", move |stream| stream.write_all(&body).unwrap());
    let ran = host.run(&host.project(OPEN), &[], &client("ask --compressed"));
    assert_eq!(usage(&ran.says("message_stop").receipt("no_change")), json!([70, 9, 0]));
}

#[test]
fn a_reply_without_usage_is_charged_an_estimate_that_counts_against_the_cap() {
    let host = Host::new();
    upstream(&host, "", |stream| stream.write_all(b"data: {}\n\n").unwrap());
    let ran =
        host.run(&host.project(OPEN), &["--token-cap", "5"], &client("echo $(status; status)"));
    let receipt = ran.says("200402").receipt("no_change");
    assert_eq!(receipt["ended"], "token_cap");
    assert_eq!(receipt["model"]["estimated_calls"], 1);
}

#[test]
fn the_daemons_log_has_the_brokers_lines_masked_escaped_and_bounded() {
    let host = Host::new();
    let _model = Model::start(&host, &["anthropic"], &[Step::Fail(400, "a\n\u{1b}[2Jb")]);
    let repo =
        host.project(r#"{"policy": {}, "environment": {"network_allow": ["gone.example.test"]}}"#);
    let script = client(&format!(
        r#"status; curl -s https://gone.example.test || true
        curl -s "$ANTHROPIC_BASE_URL/{KEY}"
        curl -s -o /dev/null "$ANTHROPIC_BASE_URL/flood[1-300]" >/dev/null"#
    ));
    let daemon = host.serve();
    let attempt = daemon.api.submit(&harness::daemon::script(&repo, &script));
    daemon.api.receipt(&attempt, "no_change");
    let log = daemon.process.so_far().stderr;
    let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let lines: Vec<_> = lines.filter(|line| line["span"]["attempt"] == *attempt).collect();
    let messages = lines.iter().map(|line| line["message"].as_str().unwrap());
    let said: Vec<_> = messages.filter(|message| message.starts_with("runnerd_")).collect();
    assert_has(said[0], "a call failed provider=anthropic status=400 error=a");
    assert_has(said[1], "cannot reach an allowed host host=gone.example.test");
    assert_has(said[2], "refused a call status=404");
    assert_has(said[2], "[masked]");
    assert!(!log.contains(KEY) && !said.concat().contains(char::is_control), "{log}");
    assert_eq!(said.len(), broker::protocol::MAX_LOG_LINES);
}
