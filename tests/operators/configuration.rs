//! The packaged configuration, and files as people save them.

use std::fs;
use std::path::Path;

use attempt::Config;
use harness::{Host, checkout};

fn load(host: &Host, text: impl AsRef<[u8]>) -> Result<Config, String> {
    Config::load(Some(Path::new(&host.write("other.toml", text)))).map_err(|e| e.to_string())
}

fn packaged(name: &str) -> String {
    fs::read_to_string(checkout().join("packaging").join(name)).unwrap()
}

/// A setting has no space after its `#`, and prose has.
fn uncommented() -> String {
    let line = |line: &str| match line.strip_prefix('#') {
        Some(setting) if !setting.starts_with(' ') => format!("{setting}\n"),
        _ => format!("{line}\n"),
    };
    packaged("config.toml").lines().map(line).collect()
}

#[test]
fn the_packaged_configuration_sets_nothing_and_parses_with_every_line_uncommented() {
    let host = Host::new();
    let describe = |text: &str| format!("{:?}", load(&host, text).unwrap());
    assert_eq!(describe(&packaged("config.toml")), describe(""));

    let (full, default) = (load(&host, uncommented()).unwrap(), Config::default());
    let network = forge::Network { ca_file: None, ..full.network() };
    forge::Forges::new(&full.forges, &network).unwrap();
    assert!(full.fleet.is_some() && full.forges.len() == 1);
    let defaults = |it: &Config| {
        let paths = (&it.state_dir, &it.api.socket);
        format!("{:?}", (paths, &it.limits, &it.commit, it.retention.cache_size))
    };
    assert_eq!(defaults(&full), defaults(&default));
}

#[test]
fn the_unit_waits_longer_than_an_attempt_may_take() {
    let unit = packaged("runnerd.service");
    let stop = unit.lines().find_map(|line| line.strip_prefix("TimeoutStopSec=")).unwrap();
    assert!(humantime::parse_duration(stop).unwrap() > Config::default().limits.timeout);
}

#[test]
fn a_file_saved_on_windows_means_the_same() {
    let host = Host::new();
    let describe = |text: &str| format!("{:?}", load(&host, text).unwrap());
    let saved = format!("\u{feff}{}", uncommented().replace('\n', "\r\n"));
    assert_eq!(describe(&saved), describe(&uncommented()));
}

#[test]
fn a_mistake_is_named_with_the_form_to_write() {
    let host = Host::new();
    for (wrong, words, right) in [
        ("limits.memory = '1,5GiB'", "like \"512MiB\"", "limits.memory = '1.5 gib'"),
        ("limits.memory = 4096", "at least \"16MiB\"", "limits.memory = 4294967296"),
        ("limits.output = -1", "is not a size", "limits.output = 0"),
        ("limits.timeout = 60", "like 90s", "limits.timeout = '60m'"),
        ("retention.evidence_age = '6m'", "\"6months\"", "retention.evidence_age = '6months'"),
        ("egress.allow_ranges = ['10.0.0.1']", "/32", "egress.allow_ranges = ['10.0.0.1/32']"),
        ("limits.pids\u{a0}= 64", "U+00A0", "limits.pids = 64"),
        ("commit.name = “A runner”", "U+201C", "commit.name = 'A “runner”'"),
    ] {
        let error = load(&host, wrong).map(drop).unwrap_err();
        assert!(error.contains(words) && error.contains("other.toml"), "{error}");
        load(&host, right).unwrap();
    }
}

#[test]
fn an_error_quotes_its_line_but_no_password() {
    let host = Host::new();
    for url in ["https://runner:hunter2@proxy.example.test", "runner:hunter2@proxy.example.test"] {
        let error = load(&host, format!("egress.upstream_proxy = '{url}'")).map(drop).unwrap_err();
        assert!(error.contains("*@proxy.example.test") && !error.contains("hunter2"), "{error}");
    }
}
