//! Bedrock, Vertex and Azure get from the gateway what they get from their makers' SDKs.

use harness::{Host, finish, tool};

use crate::{OPEN, python_tool, script};

/// `clouds.py` is the cloud, the SDK that calls it directly, the agent, and the judge.
fn compare(case: &str, vendor: &str, table: &str) {
    let (host, clouds) = (Host::new(), script("clouds.py"));
    host.configure(&format!("[gateway.{vendor}]\nkey_file = 'key'\n{table}"));
    let python = tool("company");
    let inside = format!("{}/bin/python $SHARE/clouds.py agent {case}", python.display());
    host.write("share/clouds.py", std::fs::read(&clouds).unwrap());
    let attempt =
        host.attempt(&host.project(OPEN), &["--read-only", python.to_str().unwrap()], &inside);
    let mut judge = python_tool("python");
    judge.args([&clouds, "judge", case]).arg(attempt.get_program()).args(attempt.get_args());
    finish(judge.current_dir(host.path("")).env("HOME", host.path(""))).exits(0).says("the same");
}

const BEDROCK: &str = "cloud = 'bedrock'\nregion = 'eu-west-1'\nbase_url = 'http://127.0.0.1:8099'
    model_ids.claude = 'arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.claude-v1:0'";
const AZURE: &str =
    "cloud = 'azure'\nbase_url = 'http://127.0.0.1:8099/openai/v1/'\nmodel_ids.gpt = 'deployed'";

#[test]
fn bedrock_with_a_signature() {
    compare("bedrock", "anthropic", BEDROCK);
}

#[test]
fn bedrock_with_an_api_key() {
    compare("bedrock-key", "anthropic", BEDROCK);
}

#[test]
fn vertex_with_a_service_account() {
    let table = "cloud = 'vertex'\nregion = 'europe-west1'\nproject = 'shop'
        base_url = 'http://127.0.0.1:8099/v1'\nmodel_ids.claude = 'claude@20260101'";
    compare("vertex", "anthropic", table);
}

#[test]
fn azure_with_a_dated_api() {
    compare("azure-dated", "openai", &format!("{AZURE}\napi_version = '2025-04-01-preview'"));
}

#[test]
fn azure_with_the_v1_api() {
    compare("azure", "openai", AZURE);
}

#[test]
fn a_mistake_in_the_table_or_the_key_file_is_named() {
    let host = Host::new();
    let repo = host.project(OPEN);
    let profile = "[a]\naws_access_key_id = A\naws_secret_access_key = hunter2-hunter2\n";
    for (table, key, words) in [
        ("anthropic]\ncloud = 'bedrock'", "", "bedrock needs region"),
        ("anthropic]\ncloud = 'bedrock'\nregion = 'a/b'", "", "each one word"),
        (
            "anthropic]\ncloud = 'bedrock'\nregion = 'r'",
            "aws_secret_access_key=hunter2",
            "aws_access_key_id",
        ),
        ("anthropic]\nregion = 'us-east-1'", "", "need `cloud`"),
        ("openai]\ncloud = 'vertex'", "", "[gateway.anthropic]"),
        ("openai]\ncloud = 'azure'", "", "azure needs base_url"),
        ("anthropic]\ncloud = 'bedrock'\nregion = 'r'", &profile.repeat(2), "several profiles"),
        (
            "anthropic]\ncloud = 'vertex'\nregion = 'r'\nproject = 'p'",
            profile,
            "a service account's key",
        ),
    ] {
        host.write(
            "config.toml",
            format!("state_dir = 'state'\n[gateway.{table}\nkey_file = 'key'"),
        );
        host.write("key", key);
        let ran = host.run(&repo, &[], "true");
        assert!(!ran.says(words).stdout.contains("hunter2") && ran.status == Some(2));
    }
}
