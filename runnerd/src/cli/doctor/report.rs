//! What the checks found, printed as they end, or as JSON at the end.

use std::fmt::Display;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use crate::cli::terminal::{inert, print, print_json};

pub(super) enum Finding {
    Ok(String),
    /// Worth knowing, and no failure.
    Note(String),
    Failed {
        problem: String,
        fix: String,
    },
    /// An earlier failure is in the way.
    Skipped,
}

pub(super) fn failure(problem: impl Display, fix: impl Display) -> Finding {
    Finding::Failed { problem: problem.to_string(), fix: fix.to_string() }
}

#[derive(Serialize)]
struct Check {
    name: String,
    status: &'static str,
    detail: String,
    fix: Option<String>,
}

pub(super) struct Report {
    json: bool,
    checks: Vec<Check>,
}

impl Report {
    pub(super) fn new(json: bool) -> Self {
        Self { json, checks: Vec::new() }
    }

    pub(super) fn add(&mut self, name: &str, finding: Finding) {
        let (status, detail, fix) = match finding {
            Finding::Ok(detail) => ("ok", detail, None),
            Finding::Note(detail) => ("note", detail, None),
            Finding::Failed { problem, fix } => ("failed", problem, Some(fix)),
            Finding::Skipped => {
                ("skipped", "not run until the failures above are mended".into(), None)
            }
        };
        if !self.json {
            let indent = format!("\n{:29}", "");
            let fix = fix.as_ref().map(|fix| format!("\nFix: {fix}")).unwrap_or_default();
            let text = (detail.clone() + &fix).replace('\n', &indent);
            // The exit status must tell of a failure even if nobody reads this.
            let _ = print(inert(&format!("{status:8}{name:20} {text}\n")));
        }
        self.checks.push(Check { name: name.into(), status, detail, fix });
    }

    fn failures(&self) -> usize {
        self.checks.iter().filter(|check| check.fix.is_some()).count()
    }

    pub(super) fn is_fit(&self) -> bool {
        self.failures() == 0
    }

    pub(super) fn finish(self) -> Result<ExitCode> {
        let printed = match (self.json, self.failures()) {
            (true, _) => print_json(
                &serde_json::json!({ "schema": 1, "ok": self.is_fit(), "checks": self.checks }),
            ),
            (false, 0) => print("\nThis host is fit to run attempts.\n").map_err(Into::into),
            (false, failed) => print(format!("\nFailed checks: {failed}.\n")).map_err(Into::into),
        };
        if self.is_fit() { printed.map(|()| ExitCode::SUCCESS) } else { Ok(ExitCode::FAILURE) }
    }
}
