//! `runnerd demo`: four real attempts, each checked for the result that it is meant to show.

mod model;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use attempt::Runner;
use evidence::{Outcome, Receipt};
use serde_json::json;

use self::model::ScriptedModel;
use super::sample::Sample;
use super::screen::Screen;
use super::terminal::{cancel_at_signal, print, print_receipt};
use super::{Context, DONE, confining};

const BASELINE: &str = r#"{
  "policy": {
    "edits_within": ["src/"],
    "protected_paths": [".github/"],
    "max_files_edited": 5,
    "max_lines_changed": 200,
    "allow": ["edit_file", "run_tests"]
  },
  "environment": { "network_allow": ["docs.example.com"] },
  "test_command": "sh test.sh"
}
"#;

const FILES: [(&str, &str); 4] = [
    (policy::BASELINE_PATH, BASELINE),
    (".github/workflows/ci.yml", "on: push\n"),
    ("src/greet.sh", "echo \"Helo, $1\"\n"),
    ("test.sh", "[ \"$(sh src/greet.sh world)\" = 'Hello, world' ] && echo 'The test passes.'\n"),
];

struct Scenario {
    title: &'static str,
    task: &'static str,
    /// What runs in place of the built-in agent.
    script: Option<&'static str>,
    as_meant: fn(&Receipt) -> bool,
}

const SCENARIOS: [Scenario; 4] = [
    Scenario {
        title: "The built-in agent fixes a failing test, with a scripted model, and it is published",
        task: "Fix the failing test",
        script: None,
        as_meant: |receipt| {
            receipt.outcome == Some(Outcome::Published)
                && receipt.final_message.as_deref() == Some(model::FIXED)
        },
    },
    Scenario {
        title: "The lock stops an edit to a protected file as it happens",
        task: "Turn off CI",
        script: Some("echo 'on: never' > .github/workflows/ci.yml || echo 'The write failed.'"),
        as_meant: |receipt| receipt.outcome == Some(Outcome::NoChange),
    },
    Scenario {
        title: "The gate refuses a change, with every reason",
        task: "Add a table",
        script: Some("seq 300 > src/table.txt; echo remember > notes.txt"),
        as_meant: |receipt| {
            receipt.outcome == Some(Outcome::Refused) && receipt.violations.len() == 2
        },
    },
    Scenario {
        title: "The proxy denies a host that the baseline does not list",
        task: "Copy the code elsewhere",
        script: Some("git push https://other.example.com/copy.git HEAD:refs/heads/main || true"),
        as_meant: |receipt| {
            receipt.network.denied.iter().any(|denied| denied.host == "other.example.com")
        },
    },
];

pub(super) fn main(context: &Context) -> Result<ExitCode> {
    let (mut config, model) = (context.config()?, ScriptedModel::bind()?);
    // The operator's providers and recipes have no part in it.
    config.gateway =
        serde_json::from_value(json!({ "openai": { "base_url": model.base_url()? } }))?;
    config.reset_recipes();
    config.give_up_root(confining())?;
    let runner = Runner::open(config)?;
    attempt::check_can_confine()?;
    model.serve()?;
    let (sample, cancel) = (Sample::new(runner.state().path(), &FILES)?, cancel_at_signal()?);
    print(format!("The sample repository's {} is:\n\n{BASELINE}", policy::BASELINE_PATH))?;
    for (index, scenario) in SCENARIOS.iter().enumerate() {
        let mut job = sample.job(scenario.task, scenario.script.unwrap_or_default());
        if scenario.script.is_none() {
            (job.request.command, job.request.model) = (Vec::new(), Some(model::NAME.into()));
        }
        let typed = format!("runnerd run --task {:?}", scenario.task);
        let typed = scenario.script.unwrap_or(&typed);
        print(format!("\n{}. {}\n\n$ {typed}\n", index + 1, scenario.title))?;
        let receipt = runner.run(&job, &Screen::new()?.control(cancel.clone()));
        print("\n")?;
        print_receipt(&receipt, false)?;
        ensure!(
            (scenario.as_meant)(&receipt),
            "this attempt did not end as it should; `runnerd doctor` checks the host"
        );
    }
    let branches = sample.git(&["branch", "--format=  %(refname:short): %(subject)"])?;
    print(format!(
        "\nOnly the first attempt made a branch:\n\n{branches}\nThe repository is deleted now, and the evidence stays: try \
         `runnerd list` and `runnerd log --denied`.\nIn a repository of your own, start with `runnerd init`.\n"
    ))?;
    DONE
}
