//! pip, npm and cargo install from real registries that want a password.

use std::path::Path;

use harness::{Host, clean, finish, prefix_of, tool};
use sealed::gitea::{self, Gitea};

use crate::{declaring, python_tool, serve};

const PASSWORD: &str = "the-registrys-password";
/// Of `robot` and that password.
const BASIC: &str = "cm9ib3Q6dGhlLXJlZ2lzdHJ5cy1wYXNzd29yZA==";

/// Runs `install`, and then searches all that the sandbox can write or was given for each secret.
fn installs(
    host: &Host,
    table: &str,
    (value, secrets): (&str, &[&str]),
    flags: &[&str],
    install: &str,
) {
    host.write("registry.token", value);
    host.configure(&format!(
        "[upstreams.packages]\nheader = 'Authorization'\nvalue_file = 'registry.token'\nrepos = ['*']\n{table}"
    ));
    // The needles come backwards, or the search would find its own command line.
    let needles = secrets
        .iter()
        .chain(&["needle-of-the-test"])
        .map(|it| it.chars().rev().collect::<String>() + "\n");
    host.write("share/needles", needles.collect::<String>());
    let script = format!(
        "cd /tmp; {install}
         tail -n 1 $SHARE/needles | rev >~/planted
         {{ find /tmp /var/tmp /home /repo /etc /run /dev/shm -type f ! -path /var/tmp/all -size -20M -readable -print0 | xargs -0 cat
            cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; }} 2>/dev/null >/var/tmp/all || true
         echo found $(rev $SHARE/needles | grep -aoFf - /var/tmp/all | sort -u) and no more"
    );
    let ran = host.run(&host.project(&declaring("packages")), flags, &script);
    let receipt = ran.receipt("no_change");
    ran.says("hello from the registry").says("found needle-of-the-test and no more");
    let used = &receipt["upstreams"][0];
    assert!(used["requests"].as_u64() >= Some(2) && used["refused"] == 0, "{receipt:#}");
    assert_eq!(receipt["network"]["denied"], serde_json::json!([]));
}

fn sh(host: &Host, script: &str) -> String {
    finish(clean("sh").args(["-ec", script]).current_dir(host.path(""))).exits(0).stdout
}

fn wants_a_password(host: &Host, url: &str) {
    assert_eq!(
        sh(host, &format!("curl -s --cacert share/ca.pem -o /dev/null -w '%{{http_code}}' {url}")),
        "401"
    );
}

fn htpasswd(host: &Host) -> String {
    host.write(
        "htpasswd",
        format!("robot:{}", sh(host, &format!("openssl passwd -apr1 {PASSWORD}"))),
    )
}

#[test]
fn pip_from_pypiserver() {
    let host = Host::new();
    sh(&host, &format!("mkdir wheels; cp {}/iniconfig-*.whl wheels", tool("packages").display()));
    let mut server = python_tool("pypi-server");
    server
        .args("run -i 127.0.0.1 -p 8080 --disable-fallback -a download,list,update -P".split(' '));
    let _server = serve(server.arg(htpasswd(&host)).arg(host.path("wheels")), "127.0.0.1:8080");
    wants_a_password(&host, "http://127.0.0.1:8080/simple/iniconfig/");
    installs(
        &host,
        "url = 'http://127.0.0.1:8080/'\nvariables.PIP_INDEX_URL = '{url}simple/'",
        (&format!("Basic {BASIC}"), &[BASIC, PASSWORD]),
        &[],
        "python3 -m pip install -q --disable-pip-version-check --target lib iniconfig
         PYTHONPATH=lib python3 -c 'import iniconfig; print(\"hello from the registry\")'",
    );
}

#[test]
fn npm_from_verdaccio() {
    let (host, node) = (Host::new(), prefix_of("node"));
    let settings = format!(
        "storage: ./storage\nauth: {{ htpasswd: {{ file: {} }} }}\nweb: {{ enable: false }}
packages: {{ '**': {{ access: $authenticated, publish: $authenticated }} }}\nlisten: 127.0.0.1:4873",
        htpasswd(&host)
    );
    let mut server = clean(format!("{node}/bin/node"));
    server
        .arg(tool("verdaccio").join("bin/verdaccio"))
        .arg("--config")
        .arg(host.write("verdaccio.yaml", settings));
    let _server = serve(server.env("HOME", host.path("")), "127.0.0.1:4873");
    host.write("greet/package.json", r#"{"name": "@acme/greet", "version": "1.0.0"}"#);
    host.write("greet/index.js", "console.log('hello from the registry')");
    host.write(".npmrc", format!("registry=http://127.0.0.1:4873/\n//127.0.0.1:4873/:_auth={BASIC}\nupdate-notifier=false"));
    sh(&host, &format!("export HOME=$PWD PATH={node}/bin:$PATH; cd greet; npm publish"));
    wants_a_password(&host, "http://127.0.0.1:4873/@acme%2fgreet");
    installs(
        &host,
        "url = 'http://127.0.0.1:4873/'\nvariables.npm_config_registry = '{url}'",
        (&format!("Basic {BASIC}"), &[BASIC, PASSWORD]),
        &["--read-only", &node],
        &format!(
            "export PATH={node}/bin:$PATH npm_config_audit=false npm_config_update_notifier=false
             npm install @acme/greet; node -e 'require(\"@acme/greet\")'
             # A lock file that was made outside names the registry itself.
             sed -i s/127.0.0.1:29500/127.0.0.1:4873/ package-lock.json; rm -r ~/.npm
             npm ci --replace-registry-host always"
        ),
    );
}

#[test]
fn cargo_from_gitea() {
    let host = Host::new();
    let gitea = Gitea::named(&host.path(""), sealed::address(10), &host.ca);
    host.names.set(gitea::HOST, [sealed::address(10)]);
    gitea.api_root("POST", "/orgs", r#"{"username": "team", "visibility": "private"}"#);
    let (index, token) = (format!("{}/api/packages/team/cargo/", gitea.url), &gitea.owner_token);
    let toolchain = Path::new(env!("CARGO")).ancestors().nth(2).unwrap().to_str().unwrap();
    host.write(
        "greet/Cargo.toml",
        "[package]\nname = 'greet'\nversion = '1.0.0'\nedition = '2021'\n",
    );
    host.write("greet/src/lib.rs", "pub const WORDS: &str = \"hello from the registry\";");
    sh(&host, &format!(
        "export HOME=$PWD PATH={toolchain}/bin:$PATH CARGO_HTTP_CAINFO=$PWD/share/ca.pem CARGO_REGISTRIES_OURS_TOKEN='Bearer {token}'
         export CARGO_REGISTRIES_OURS_INDEX=sparse+{index} CARGO_REGISTRY_GLOBAL_CREDENTIAL_PROVIDERS=cargo:token
         cd greet; cargo publish --registry ours --no-verify --allow-dirty"
    ));
    wants_a_password(&host, &format!("{index}gr/ee/greet"));
    installs(
        &host,
        &format!("url = '{index}'\nvariables.CARGO_REGISTRIES_OURS_INDEX = 'sparse+{{url}}'"),
        (&format!("Bearer {token}"), &[token]),
        &["--read-only", toolchain],
        &format!(
            r#"export PATH={toolchain}/bin:$PATH
            cargo new -q app; cd app; echo 'greet = {{ version = "1", registry = "ours" }}' >>Cargo.toml
            echo 'fn main() {{ println!("{{}}", greet::WORDS) }}' >src/main.rs; cargo run -q
            # With source replacement, the lock file names the registry itself.
            rm -r Cargo.lock ~/.cargo/registry
            printf '[source.ours]\nregistry = "sparse+{index}"\nreplace-with = "relayed"\n' >~/.cargo/config.toml
            export CARGO_REGISTRIES_RELAYED_INDEX=$CARGO_REGISTRIES_OURS_INDEX CARGO_REGISTRIES_OURS_INDEX=sparse+{index}
            cargo fetch; grep {index} Cargo.lock"#
        ),
    );
}
