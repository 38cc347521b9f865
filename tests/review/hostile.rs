//! Evidence, memory and claims with hostile text in every field that holds text.

use attempt::{Config, Runner};
use evidence::*;
use harness::Host;
use policy::{Rule, Source, Violation};
use store::{Draft, HostReport, HostState, Kind, Labels, Memory, NewAttempt, Repo};

pub(crate) const ATTEMPT: &str = "att_hostile";
pub(crate) const REPO_ID: &str = "0123456789abcdef0123456789abcdef";

/// Markup, a formula, a link and text that turns around. A claim may hold this much.
const MARKUP: &str = "=1+1\"'></textarea></title><script>document.title='pwned'</script>\
    <img class=pwned src=x onerror=alert(1)>[a](javascript:alert(1))\u{202e}gnp.exe";

pub(crate) fn open(host: &Host) -> Runner {
    Runner::open(Config::load(Some(&host.path("config.toml"))).unwrap()).unwrap()
}

/// That, with terminal controls, a line end and a word too long for any column.
fn text(field: &str) -> String {
    format!("{MARKUP}\x1b]0;x\x07\u{9b}2J{field}{}\nforged line", "w".repeat(300))
}

pub(crate) fn plant(host: &Host) {
    let runner = open(host);
    let (dir, keys) =
        (runner.state().attempt_dir(ATTEMPT).unwrap(), runner.state().keys().unwrap());
    let mut recorder = Recorder::create(&dir, &keys, Credentials::default(), 1 << 20).unwrap();
    recorder.append_all(opening().into_iter().chain(work()).chain(ending())).unwrap();
    recorder.write_output(text("output").as_bytes()).unwrap();
    let (name, line) = (MARKUP, text("patch").replace('\n', "\r"));
    let patch =
        format!("diff --git a/{name} b/{name}\nnew file mode 100755\n@@ -0,0 +1 @@\n+{line}\n");
    recorder.write_patch(patch.as_bytes()).unwrap();
    recorder.finish(Outcome::Refused, Some(text("error"))).unwrap();

    let action = Action::Dispatched { repo: text("repo"), session: Some(text("session")) };
    runner.state().audit().unwrap().append(&text("actor"), Some(ATTEMPT), action).unwrap();
    let (store, repo) = (runner.store().unwrap(), Repo { id: REPO_ID.into(), name: text("repo") });
    let notes = serde_json::json!({ text("key"): text("value") }).to_string();
    let notes = Memory::parse(notes.as_bytes(), |_| false).unwrap();
    store.memories().write(&repo, &Memory::default(), &notes, ATTEMPT).unwrap();
    let (source, date) = (store::Source::PullRequest, jiff::Timestamp::now());
    let draft = Draft {
        kind: Kind::Fact,
        statement: format!("{MARKUP}{}", "w".repeat(300)),
        scope: MARKUP.into(),
        anchors: vec![MARKUP.into()],
        evidence: vec![store::Evidence { source, text: "javascript:alert(1)".into(), date }],
    };
    store.claims().suggest(&repo, &draft, MARKUP, |_| false).unwrap();
    plant_fleet(store);
}

fn plant_fleet(store: &store::Store) {
    let labels = Labels::try_from(vec!["arm64".to_owned()]).unwrap();
    for (name, state, running) in [
        ("runner-1", HostState::Active, 6),
        ("runner-2", HostState::Draining, 1),
        (MARKUP, HostState::Stopped, 0),
    ] {
        let report = HostReport {
            name: name.into(),
            version: "0.1.0".into(),
            labels: labels.clone(),
            slots: 8,
            running,
            state,
            seen: jiff::Timestamp::now(),
            public_keys: String::new(),
        };
        store.report_host(name, &report).unwrap();
    }
    let (id, caller, repo, request) = ("att_queued", MARKUP, MARKUP, &serde_json::json!({}));
    let (labels, idempotency) = (&Labels::default(), None);
    let attempt = NewAttempt { id, caller, repo, labels, request, idempotency, max_queued: 1 };
    store.enqueue(&attempt).unwrap();
}

fn opening() -> Vec<Event> {
    let started = Started {
        repo: text("repo"),
        repo_id: REPO_ID.into(),
        rev: Some(text("ref")),
        task: Some(text("task")),
        command: vec![text("command")],
        agent: Some(text("agent")),
        session: Some(text("session")),
        caller: Some(text("caller")),
        ..Started::default()
    };
    let policy = PolicyInForce {
        upstreams: Vec::new(),
        source: Source::Baseline,
        digest: text("digest"),
        max_files_edited: Some(1),
        max_lines_changed: None,
        hosts: vec![text("host")],
        setup_hosts: vec![text("host")],
        services: vec![text("service")],
        allow_ranges: vec![text("range")],
        token_cap: Some(1),
        lock: None,
    };
    let (key, value) = ("edits_within".into(), serde_json::json!([text("rule")]));
    let rules = vec![StatedRule { key, value, source: Source::JernJson, enforced: true }];
    vec![
        started.into(),
        Event::Pinned {
            base_commit: text("commit"),
            policy_commit: text("commit"),
            setup_commit: None,
        },
        policy.into(),
        Rules { rules }.into(),
        Image { name: text("image"), digest: Some(text("digest")) }.into(),
        Setup { command: text("setup"), output_tail: Some(text("tail")), ..Setup::default() }
            .into(),
        Event::Notice { text: text("notice") },
    ]
}

fn work() -> Vec<Event> {
    let egress = |host, connection, decision| {
        let (phase, via) = (Phase::Agent, Via::Connect);
        Event::from(Egress { connection, phase, via, host, port: Some(443), decision })
    };
    let (host, bytes, ending) = (text("host"), u64::MAX, Ending::Reset);
    let (model, error) = (Some(text("model")), Some(text("error")));
    vec![
        egress(text("host"), None, Decision::Deny { reason: Reason::Malformed }),
        egress(text("host"), Some(1), Decision::Allow { address: None }),
        ConnectionEnded { connection: 1, host, bytes_up: bytes, bytes_down: bytes, ending }.into(),
        ToolCall { tool: text("tool"), ok: false, refusal: Some(text("refusal")) }.into(),
        ForgeRead { tool: text("tool"), number: Some(1) }.into(),
        ModelCall { model, error, input_tokens: u64::MAX, ..ModelCall::default() }.into(),
        Event::Memory { action: MemoryAction::NotStored, detail: Some(text("detail")) },
    ]
}

fn ending() -> Vec<Event> {
    let (rule, source) = (Rule::EditsWithin, Source::Baseline);
    let verdict = Verdict {
        files: vec![FileChange { path: text("path"), status: FileStatus::Added, lines: 1 }],
        files_edited: 2,
        lines_changed: 1,
        violations: vec![Violation { rule, path: Some(text("path")), source, detail: text("why") }],
        hidden: vec![text("hidden")],
    };
    let denial = AgentDenial { tool: text("tool"), by: text("by"), refusal: text("why"), count: 1 };
    let access = MemoryAccess { action: MemoryOperation::Read, key: text("key"), allowed: true };
    let account =
        AgentAccount { denials: vec![denial], memory: vec![access], ..Default::default() };
    let pull_request = Some(PullRequest { number: 1, url: "javascript:alert(1)".into() });
    vec![
        account.into(),
        Event::Question { text: text("question") },
        Event::FinalMessage { text: text("message") },
        verdict.into(),
        Publication {
            branch: text("branch"),
            commit: text("commit"),
            pull_request,
            status_missing: false,
        }
        .into(),
    ]
}

#[test]
fn no_listing_lets_that_text_steer_a_terminal_forge_a_line_or_start_a_formula() {
    let host = Host::new();
    plant(&host);
    let listings: [&[&str]; 8] = [
        &["list"],
        &["receipt", ATTEMPT],
        &["log"],
        &["log", "--csv"],
        &["log", "--summary"],
        &["log", "--summary", "--csv"],
        &["audit"],
        &["audit", "--csv"],
    ];
    for arguments in listings {
        let ran = host.runnerd(arguments).exits(0);
        ran.says("=1+1");
        let steers = |c: char| c == '\u{202e}' || c.is_control() && c != '\n';
        assert!(!ran.stdout.contains(steers) && !ran.stdout.contains("\nforged"), "{ran}");
        if arguments.contains(&"--csv") {
            let rows = csv::Reader::from_reader(ran.stdout.as_bytes()).into_records();
            for row in rows.map(Result::unwrap) {
                assert!(row.iter().all(|cell| !cell.starts_with('=')), "{row:?}");
            }
        }
    }
}
