//! The forge client against a real Gitea and a mock of GitHub, and the webhook, in the sealed network.

mod app;
mod gitea;
mod github;
mod mock;
mod pulls;
mod settings;
mod webhook;

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::Path;
use std::process::Command;

use runnerd_forge::{ForgeConfig, Forges, Network, Proposal, Result};
use serde::Deserialize;

const PROPOSAL: Proposal =
    Proposal { branch: "runnerd/one", base: None, title: "Fix the greeting", body: "A receipt" };

/// The forges of a configuration file in `folder`.
fn forges(text: &str, folder: &Path, network: &Network) -> Result<Forges> {
    #[derive(Deserialize)]
    struct Config {
        forges: BTreeMap<String, ForgeConfig>,
    }
    let mut tables = toml::from_str::<Config>(text).unwrap().forges;
    tables.values_mut().for_each(|table| table.resolve_paths(folder));
    Forges::new(&tables, network)
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

/// Returns the whole message.
#[track_caller]
fn assert_fails<T: Debug>(result: Result<T>, parts: &[&str]) -> String {
    let message = result.unwrap_err().to_string();
    assert_has(&message, parts);
    message
}

/// Runs openssl in `folder`. It checks our signatures with code that did not make them.
fn openssl(folder: &Path, arguments: &str) -> Option<Vec<u8>> {
    let mut openssl = Command::new("openssl");
    let output = openssl.current_dir(folder).args(arguments.split(' ')).output();
    let output = output.expect("run openssl (is it installed?)");
    output.status.success().then_some(output.stdout)
}

fn unix_time() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_secs()
}
