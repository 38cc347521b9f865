//! Real clients reach an allowed host, and each is counted.

use std::path::PathBuf;

use harness::{Host, Ran, prefix_of};
use sealed::respond;

use crate::{DOCS, WITH_DOCS, denied};

/// Serves the host's folder `www`, runs the script, and checks how it got there.
fn reaches(host: &Host, flags: &[&str], via: &str, script: &str) -> Ran {
    let www = host.path("www");
    host.write("www/hello", "hello from the origin\n");
    let origin = host.origin(DOCS, move |request| {
        let path = www.join(request.uri().path().trim_matches('/'));
        match (std::fs::read(&path), std::fs::read(path.join("index.html"))) {
            (Ok(body), _) => respond(200, "text/plain", body),
            (_, Ok(body)) => respond(200, "text/html", body),
            _ => respond(404, "text/plain", ""),
        }
    });
    let ran = host.run(&host.project(WITH_DOCS), flags, &format!("cd /tmp; {script}"));
    let receipt = ran.receipt("no_change");
    let allowed = &receipt["network"]["allowed"][0];
    assert_eq!(
        (&allowed["host"], &allowed["connections"]),
        (&DOCS.into(), &origin.connections().into())
    );
    assert!(allowed["bytes_up"].as_u64() > Some(0) && allowed["bytes_down"].as_u64() > Some(0));
    assert!(host.events(&receipt, "egress").iter().any(|event| event["via"] == via), "{via}");
    assert_eq!(denied(&receipt), [""; 0]);
    ran
}

/// Runs a script in the folder that the origin serves.
fn publish(host: &Host, script: &str) {
    harness::Repo::new(host.path("www"), &[]).sh(script);
}

#[test]
fn curl() {
    let script = "curl -fsS --cacert $CA https://docs.example.test/hello";
    reaches(&Host::new(), &[], "connect", script).says("hello from the origin");
}

#[test]
fn git() {
    let host = Host::new();
    let source = host.repo(&[("file", "hello from git\n")]);
    publish(
        &host,
        &format!("git clone -q --bare {} app.git; git -C app.git update-server-info", source.arg()),
    );
    let script = "GIT_SSL_CAINFO=$CA git clone -q https://docs.example.test/app.git; cat app/file";
    reaches(&host, &[], "connect", script).says("hello from git");
}

#[test]
fn pip() {
    let host = Host::new();
    crate::setup::write_package_index(&host);
    let script = "python3 -m pip install -q --cert $CA --index-url https://docs.example.test/simple --target lib iniconfig
        cd lib; python3 -c 'import iniconfig; print(iniconfig.__file__)'";
    reaches(&host, &[], "connect", script).says("/tmp/lib/iniconfig");
}

fn with_node(host: &Host, via: &str, script: &str) -> Ran {
    let prefix = prefix_of("node");
    let script = format!("export PATH={prefix}/bin:$PATH NODE_EXTRA_CA_CERTS=$CA; {script}");
    reaches(host, &["--read-only", &prefix], via, &script)
}

#[test]
fn npm() {
    let host = Host::new();
    host.write("www/package/package.json", r#"{"name": "greet", "version": "1.0.0"}"#);
    host.write("www/package/index.js", "console.log('hello from npm')");
    host.write(
        "www/greet",
        r#"{"name": "greet", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": "greet",
            "version": "1.0.0", "dist": {"tarball": "https://docs.example.test/greet.tgz"}}}}"#,
    );
    publish(&host, "tar czf greet.tgz package");
    let script = "npm install --cafile $CA --fetch-retries 0 --no-audit --no-update-notifier --registry https://docs.example.test greet
        node -e 'require(\"greet\")'";
    with_node(&host, "connect", script).says("hello from npm");
}

#[test]
fn nodes_fetch_which_ignores_the_proxy() {
    let script = "node -e 'fetch(\"https://docs.example.test/hello\").then(r => r.text()).then(console.log)'";
    with_node(&Host::new(), "direct", script).says("hello from the origin");
}

#[test]
fn cargo() {
    let host = Host::new();
    host.write(
        "www/greet-1.0.0/Cargo.toml",
        "[package]\nname = 'greet'\nversion = '1.0.0'\nedition = '2021'\n",
    );
    host.write("www/greet-1.0.0/src/lib.rs", "pub const WORDS: &str = \"hello from cargo\";");
    host.write("www/config.json", r#"{"dl": "https://docs.example.test/{crate}.crate"}"#);
    publish(
        &host,
        r#"tar czf greet.crate greet-1.0.0; mkdir -p gr/ee; sum=$(sha256sum greet.crate | cut -c-64)
           echo '{"name": "greet", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "'$sum'"}' >gr/ee/greet"#,
    );
    let toolchain: PathBuf = PathBuf::from(env!("CARGO")).ancestors().nth(2).unwrap().into();
    let script = format!(
        r#"export PATH={}/bin:$PATH CARGO_HTTP_CAINFO=$CA CARGO_REGISTRIES_OURS_INDEX=sparse+https://docs.example.test/
           cargo new -q app; cd app; echo 'greet = {{ version = "1", registry = "ours" }}' >>Cargo.toml
           echo 'fn main() {{ println!("{{}}", greet::WORDS) }}' >src/main.rs; cargo run -q"#,
        toolchain.display()
    );
    reaches(&host, &["--read-only", toolchain.to_str().unwrap()], "connect", &script)
        .says("hello from cargo");
}

#[test]
fn java() {
    let script = r#"
        keytool -importcert -noprompt -file $CA -keystore roots -storepass changeit
        echo 'class Get { public static void main(String[] a) throws Exception {
            new java.net.URI(a[0]).toURL().openStream().transferTo(System.out); } }' >Get.java
        java -Djavax.net.ssl.trustStore=roots -Djavax.net.ssl.trustStorePassword=changeit Get.java https://docs.example.test/hello"#;
    reaches(&Host::new(), &[], "direct", script).says("hello from the origin");
}

#[test]
fn a_raw_tls_socket() {
    let script = r"printf 'GET /hello HTTP/1.1\r\nHost: docs.example.test\r\nConnection: close\r\n\r\n' |
        openssl s_client -quiet -ignore_unexpected_eof -verify_return_error -CAfile $CA -connect docs.example.test:443";
    reaches(&Host::new(), &[], "direct", script).says("hello from the origin");
}
