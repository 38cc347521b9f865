//! Real PostgreSQL and Redis, on demand.

use harness::{Host, tool};

use crate::{all_evidence, kill, playing, rows};

/// A host that has the three services, and shows their clients to the sandbox.
pub(crate) fn host() -> Host {
    let host = Host::new();
    let [old, new, redis] = ["postgres-16", "postgres-17", "redis-7"].map(tool);
    let path = format!("{}/bin:{}/bin:/usr/bin:/bin", new.display(), redis.display());
    host.configure(&format!(
        "services = {{ 'postgres:16'.prefix = {old:?}, 'postgres:17'.prefix = {new:?}, 'redis:7'.prefix = {redis:?} }}
         sandbox = {{ read_only = ['share', {new:?}, {redis:?}], env.PATH = {path:?} }}"
    ));
    host
}

pub(crate) fn declaring(services: &str) -> String {
    format!(
        r#"{{"policy": {{"allow": ["mcp__jern__start_service"]}}, "environment": {{"services": {services}}}}}"#
    )
}

#[test]
fn psql_works_through_the_relay_and_nothing_listens_until_it_is_asked_for() {
    let host = host();
    for version in ["16", "17"] {
        let repo = host.project(&declaring(&format!(r#"["postgres:{version}", "redis:7"]"#)));
        let script = format!(
            "if psql -c '' 2>/dev/null; then exit 9; fi
             attempt start-service postgres:{version} & attempt start-service postgres:{version}; wait $!
             psql -qc 'create table t as select 42'; attempt start-service postgres:{version}
             psql -h ::1 -Atc 'select * from t'; psql $DATABASE_URL -Atc 'show server_version'"
        );
        let receipt =
            host.run(&repo, &[], &script).says(&format!("\n42\n{version}.")).receipt("no_change");
        assert_eq!(
            receipt["services"]["started"],
            serde_json::json!([format!("postgres:{version}")])
        );
        assert_eq!(receipt["services"]["declared"].as_array().unwrap().len(), 2);
        assert_eq!(
            [host.events(&receipt, "service_started").len(), host.events(&receipt, "egress").len()],
            [1, 0]
        );
    }
}

#[test]
fn redis_serves_both_phases_and_wants_its_password() {
    let host = host();
    let cli = "redis-cli --no-auth-warning -u $REDIS_URL";
    let flags = ["--start-service", "redis:7", "--setup", &format!("{cli} set from setup")];
    let ran = host.run(
        &host.project(&declaring(r#"["redis:7"]"#)),
        &flags,
        &format!("{cli} get from; redis-cli get from"),
    );
    ran.says("OK\nsetup\nNOAUTH").receipt("no_change");
}

#[test]
fn two_attempts_have_their_own_database_and_neither_password_opens_the_other() {
    let host = host();
    let repo = host.project(&declaring(r#"["postgres:16"]"#));
    let script = "psql -qc 'create table mine ()'; echo waiting; until [ -s $SHARE/$OTHER ]; do sleep 0.02; done
        if PGPASSWORD=$(cat $SHARE/$OTHER) psql -c ''; then exit 9; fi; psql -qc 'drop table mine'";
    let start = |other| {
        let mut running =
            host.start(&repo, &["--start-service", "postgres:16", "--env", other], script);
        running.wait_until_it_says("waiting");
        let environ = std::fs::read_to_string(format!(
            "/proc/{}/environ",
            playing(running.pid(), "mine").last().unwrap()
        ))
        .unwrap();
        let password = environ
            .split('\0')
            .find_map(|pair| pair.strip_prefix("PGPASSWORD="))
            .unwrap()
            .to_owned();
        (running, password)
    };
    let (first, second) = (start("OTHER=second"), start("OTHER=first"));
    host.write("share/first", &first.1);
    host.write("share/second", &second.1);
    for (running, password) in [first, second] {
        let receipt = running.wait().says("password authentication failed").receipt("no_change");
        assert!(!all_evidence(&host, &receipt).contains(&password));
    }
}

#[test]
fn a_services_password_is_live_at_the_gate() {
    let host = host();
    let ran = host.run(
        &host.project(&declaring(r#"["redis:7"]"#)),
        &[],
        "echo $REDIS_URL | tee settings",
    );
    assert_eq!(
        rows(&ran.says("default:[masked]@").receipt("refused")["violations"], &["rule", "path"]),
        ["credential settings"]
    );
}

#[test]
fn a_database_superuser_finds_neither_the_workspace_nor_a_way_out() {
    let host = host();
    let program = "ls /repo /home; cut -d: -f1 /proc/net/dev | tail -n +3; grep -c : /proc/net/udp; cat /proc/self/uid_map";
    let script = format!(
        "psql -Atqc \"create table seen (line text); copy seen from program '({program}) 2>/dev/null | xargs'; table seen\"
         xargs </proc/self/uid_map"
    );
    let ran = host.run(
        &host.project(&declaring(r#"["postgres:17"]"#)),
        &["--start-service", "postgres:17"],
        &script,
    );
    ran.receipt("no_change");
    let (service, agent) = ran.stderr.trim().split_once('\n').unwrap();
    assert!(service.starts_with("lo 0 0 ") && !service.ends_with(agent), "{ran}");
}

#[test]
fn only_a_declared_service_starts_and_only_with_the_grant() {
    let host = host();
    let repo = host.project(&declaring(r#"["redis:7"]"#));
    host.run(&repo, &[], "attempt start-service postgres:16")
        .says("environment.services")
        .receipt("failed");
    host.run(&repo, &["--start-service", "postgres:16"], "true")
        .says("environment.services")
        .receipt("rejected");
    let repo = host.project(r#"{"policy": {}, "environment": {"services": ["redis:7"]}}"#);
    let receipt =
        host.run(&repo, &[], "attempt start-service redis:7").says("baseline").receipt("failed");
    assert_eq!(receipt["services"]["started"], serde_json::json!([]));
    host.run(&host.project(&declaring(r#"["postgres:16", "postgres:17"]"#)), &[], "true")
        .says("5432")
        .receipt("rejected");
}

#[test]
fn a_service_that_the_host_cannot_provide_rejects_the_attempt_with_the_fix() {
    let host = Host::new();
    let repo = host.project(&declaring(r#"["postgres:16"]"#));
    for (prefix, cause) in [(host.path("share"), "prefix"), (tool("postgres-17"), "17.")] {
        host.configure(&format!("services.'postgres:16'.prefix = {prefix:?}"));
        host.run(&repo, &[], "true").says(cause).says("Install PostgreSQL 16").receipt("rejected");
    }
}

#[test]
fn an_operators_own_service_is_ready_only_when_its_query_succeeds() {
    let host = Host::new();
    host.configure(
        r#"[services."web:3"]
        port = 8080
        prefix = "/usr"
        programs = ["python3"]
        version = ["python3", "--version"]
        version_contains = "Python 3."
        start = ["sh", "-c", "(sleep 1; echo warm >page) & exec python3 -m http.server {port}"]
        ready = ["curl", "-fs", "http://127.0.0.1:{port}/page"]
        variables = { WEB_URL = "http://127.0.0.1:{port}" }"#,
    );
    let script = "attempt start-service web:3; curl -fsS $WEB_URL/page";
    host.run(&host.project(&declaring(r#"["web:3"]"#)), &[], script)
        .says("warm")
        .receipt("no_change");
}

#[test]
fn a_killed_service_is_on_the_receipt_and_can_be_started_again() {
    let host = host();
    let script = "echo waiting; while redis-cli ping >/dev/null 2>&1; do sleep 0.02; done
        until redis-cli ping 2>/dev/null; do attempt start-service redis:7; done";
    let mut running = host.start(
        &host.project(&declaring(r#"["redis:7"]"#)),
        &["--start-service", "redis:7"],
        script,
    );
    running.wait_until_it_says("waiting");
    kill(playing(running.pid(), "redis-server")[0]);
    running.wait().says("redis:7 stopped by itself").receipt("no_change");
}

#[test]
fn a_slow_start_hides_neither_the_agents_exit_nor_its_timeout() {
    let host = Host::new();
    host.configure(
        "[services.'slow:1']\nport = 8080\nprefix = '/usr'\nprograms = ['python3']\nversion = ['echo', '1']
         version_contains = '1'\nstart = ['sh', '-c', 'sleep 4; python3 -m http.server 8080']\nready = ['true']",
    );
    let repo = host.project(&declaring(r#"["slow:1"]"#));
    let run = |rest| {
        host.run(
            &repo,
            &["--timeout", "2s"],
            &format!("touch early; attempt start-service slow:1 & {rest}"),
        )
    };
    assert_eq!(run("sleep 0.5; exit 5").receipt("failed")["exit_code"], 5);
    assert_eq!(
        crate::files(&run("sleep 3.5; touch late; wait").receipt("published")),
        ["added early 0"]
    );
}
