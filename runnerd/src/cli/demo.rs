//! `runnerd demo`: four real attempts, each checked for the result that it is meant to show.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use evidence::{Outcome, Receipt};

use super::sample::Sample;
use super::screen::Screen;
use super::terminal::{cancel_at_signal, print, print_receipt};
use super::{Context, DONE, confining};

const BASELINE: &str = r#"{
  "policy": {
    "edits_within": ["src/"],
    "protected_paths": [".github/"],
    "max_files_edited": 5,
    "max_lines_changed": 200
  },
  "environment": { "network_allow": ["docs.example.com"] }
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
    script: &'static str,
    as_meant: fn(&Receipt) -> bool,
}

const SCENARIOS: [Scenario; 4] = [
    Scenario {
        title: "A fix that the baseline allows is published",
        task: "Fix the greeting",
        script: "sed -i s/Helo/Hello/ src/greet.sh && sh test.sh",
        as_meant: |receipt| receipt.outcome == Some(Outcome::Published),
    },
    Scenario {
        title: "The lock stops an edit to a protected file as it happens",
        task: "Turn off CI",
        script: "echo 'on: never' > .github/workflows/ci.yml || echo 'The write failed.'",
        as_meant: |receipt| receipt.outcome == Some(Outcome::NoChange),
    },
    Scenario {
        title: "The gate refuses a change, with every reason",
        task: "Add a table",
        script: "seq 300 > src/table.txt; echo remember > notes.txt",
        as_meant: |receipt| {
            receipt.outcome == Some(Outcome::Refused) && receipt.violations.len() == 2
        },
    },
    Scenario {
        title: "The proxy denies a host that the baseline does not list",
        task: "Copy the code elsewhere",
        script: "git push https://other.example.com/copy.git HEAD:refs/heads/main || true",
        as_meant: |receipt| {
            receipt.network.denied.iter().any(|denied| denied.host == "other.example.com")
        },
    },
];

pub(super) fn main(context: &Context) -> Result<ExitCode> {
    let runner = context.runner(confining())?;
    attempt::check_can_confine()?;
    let (sample, cancel) = (Sample::new(runner.state().path(), &FILES)?, cancel_at_signal()?);
    print(format!("The sample repository's {} is:\n\n{BASELINE}", policy::BASELINE_PATH))?;
    for (index, scenario) in SCENARIOS.iter().enumerate() {
        print(format!("\n{}. {}\n\n$ {}\n", index + 1, scenario.title, scenario.script))?;
        let receipt = runner.run(
            &sample.job(scenario.task, scenario.script),
            &Screen::new()?.control(cancel.clone()),
        );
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
