//! The built-in services, run for real.

use std::path::Path;
use std::process::{Child, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use runnerd_images::{Command, Password, Service};

use crate::jail::Jail;
use crate::{assert_refused, catalog, scratch, store_in};

struct Running {
    server: Child,
    jail: Jail,
    service: Service,
    password: Password,
}

fn locate(name: &str, tool: &str) -> Service {
    let tools = Path::new(env!("CARGO_MANIFEST_DIR")).join("../.tools");
    let catalog = catalog(&format!("{name:?}.prefix = {tool:?}"), &tools).unwrap();
    catalog.locate(name, &store_in(&scratch())).expect("run scripts/prepare")
}

impl Running {
    fn start(name: &str) -> Self {
        let service = locate(name, &name.replace(':', "-"));
        let jail = Jail::new(service.image(), service.bind());
        service.check_version(&jail.output(&service.version())).unwrap();
        let began = Instant::now();
        service.init().iter().for_each(|init| drop(jail.output(init)));
        let init = began.elapsed();
        jail.overlay_data();
        let password = Password::mint().unwrap();
        let ready = service.ready(&password);
        assert!(!jail.run(&ready).status.success(), "ready before it started");

        let began = Instant::now();
        let mut start = jail.command(&service.start(&password));
        let server = start.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let running = Self { server, jail, service, password };
        while let failed = running.jail.run(&ready)
            && !failed.status.success()
        {
            assert!(began.elapsed() < Duration::from_secs(30), "{failed:?}");
            sleep(Duration::from_millis(5));
        }
        println!("{name}: init {init:?}, start to ready {:?}", began.elapsed());
        running
    }

    /// A script with the variables that an agent with this password gets.
    fn client(&self, password: &Password, script: &str) -> Command {
        let mut env = self.service.image().env.clone();
        env.extend(self.service.variables(password));
        Command { argv: ["sh", "-ec", script].map(String::from).into(), env }
    }

    fn output(&self, script: &str) -> String {
        self.jail.output(&self.client(&self.password, script))
    }

    #[track_caller]
    fn assert_stranger_gets(&self, script: &str, words: &str) {
        let output = self.jail.run(&self.client(&Password::mint().unwrap(), script));
        assert!(!output.status.success(), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(words), "{output:?}");
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        kill(Pid::from_raw(self.server.id().cast_signed()), Signal::SIGINT).unwrap();
        self.server.wait().unwrap();
    }
}

fn check_postgres(major: &str) {
    let postgres = Running::start(&format!("postgres:{major}"));
    assert!(postgres.output("psql -XAtc 'SHOW server_version'").starts_with(major));
    let script = r#"psql -XAtq "$DATABASE_URL" -v ON_ERROR_STOP=1 -c 'CREATE DATABASE other' \
        -c 'CREATE EXTENSION pg_trgm' -c "SELECT lower('É'), similarity('a', 'a')""#;
    assert_eq!(postgres.output(script), "é|1\n");
    postgres.assert_stranger_gets("psql -Xc 'SELECT 1'", "password authentication failed");
    postgres.assert_stranger_gets("PGPASSWORD= psql -Xwc 'SELECT 1'", "no password supplied");
    postgres.jail.output(&postgres.service.ready(&postgres.password));
}

#[test]
fn postgres_16_serves_only_its_password() {
    check_postgres("16");
}

#[test]
fn postgres_17_serves_only_its_password() {
    check_postgres("17");
}

#[test]
fn redis_serves_only_its_password() {
    let redis = Running::start("redis:7");
    let script = r#"redis-cli -e -u "$REDIS_URL" INCR visits"#;
    assert_eq!(redis.output(script), "1\n");
    redis.assert_stranger_gets(script, "WRONGPASS");
    redis.assert_stranger_gets("redis-cli -e GET visits", "NOAUTH");
    let ready = redis.service.ready(&Password::mint().unwrap());
    assert!(!redis.jail.run(&ready).status.success(), "ready without a login");
}

#[test]
fn another_major_version_is_refused_with_the_fix() {
    let service = locate("postgres:16", "postgres-17");
    let jail = Jail::new(service.image(), service.bind());
    let said = jail.output(&service.version());
    assert_refused(service.check_version(&said), "(PostgreSQL) 17.");
    assert_refused(service.check_version(&said), "Install PostgreSQL 16");
}
