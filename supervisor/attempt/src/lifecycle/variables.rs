//! The variables of each phase, and the file by which setup adds to the agent's.

use std::collections::BTreeMap;

use evidence::Phase;
use git::FileRead;
use monitor_client::Place;
use policy::RUNNERS_VARIABLES;

use super::Attempt;
use super::plan::{HISTORY_FILE, Plan, TASK_FILE};
use crate::binary::COMMANDS;
use crate::error::{Context, Result, failed};
use crate::places::{ARTIFACTS, HOME};
use crate::request::check_variable;
use crate::rootfs::{self};

/// `$RUNNERD_ENV`. It lies in the home, so that a snapshot keeps it.
const EXPORTS: &str = ".runnerd-env";
const MAX_EXPORTS_BYTES: u64 = 256 << 10;

pub(super) type Variables = BTreeMap<String, String>;

impl Attempt<'_> {
    pub(super) fn setup_variables(&self, plan: &Plan) -> Variables {
        let exports = [("RUNNERD_ENV".into(), format!("{HOME}/{EXPORTS}"))].into();
        self.variables(plan, Phase::Setup, &[&exports])
    }

    pub(super) fn agent_variables(&self, plan: &Plan, exported: &Variables) -> Variables {
        let history = [("RUNNERD_HISTORY_FILE".into(), HISTORY_FILE.into())].into();
        let replayed = self.job.replay.iter().flat_map(|replay| replay.agent_env.clone()).collect();
        self.variables(
            plan,
            Phase::Agent,
            &[exported, &history, &plan.model_env, &plan.launch.env, &replayed],
        )
    }

    pub(super) fn test_variables(&self, plan: &Plan, exported: &Variables) -> Variables {
        self.variables(plan, Phase::Tests, &[exported])
    }

    /// Built from nothing. A later source overrides an earlier one.
    pub(super) fn variables(&self, plan: &Plan, phase: Phase, more: &[&Variables]) -> Variables {
        let request = &self.job.request;
        let mcp = format!("http://{}{}", broker::MCP_ADDRESS, broker::MCP_PATH);
        let ours = [
            ("PWD", plan.pinned.environment.workdir.as_str()),
            ("JERN_SANDBOX", "external"),
            ("RUNNERD_TASK", &plan.task),
            ("RUNNERD_TASK_FILE", TASK_FILE),
            ("RUNNERD_ARTIFACTS", ARTIFACTS),
            ("RUNNERD_MCP_URL", &mcp),
        ];
        let mut env = rootfs::variables(&plan.image);
        env.extend(ours.map(|(name, value)| (name.into(), value.into())));
        env.extend(self.runner.config().sandbox.env.clone());
        env.extend(plan.service_env.clone());
        env.extend(plan.upstreams.variables(phase));
        for (name, value) in plan.pinned.policy.declared().env.clone() {
            match value {
                Some(value) => env.insert(name, value),
                None => env.remove(&name),
            };
        }
        let asked = [&request.env, &request.secrets];
        env.extend(more.iter().copied().chain(asked).flat_map(Clone::clone));
        let path = env.entry("PATH".into()).or_insert_with(|| COMMANDS.into());
        if !path.split(':').any(|folder| folder == COMMANDS) {
            *path = format!("{COMMANDS}:{path}");
        }
        env
    }
}

/// What setup wrote to `$RUNNERD_ENV` in this home. No error quotes a line, which may hold a secret.
pub(super) fn exported(home: Place<'_>) -> Result<Variables> {
    let wrong = |why: &str| failed(format!("setup's $RUNNERD_ENV {why}"));
    let read = jail::view::read(home, EXPORTS.as_bytes(), MAX_EXPORTS_BYTES);
    let text = match read.context("read setup's $RUNNERD_ENV")? {
        FileRead::Absent => return Ok(Variables::new()),
        FileRead::NotRegular => return Err(wrong("is not a regular file; append lines to it")),
        FileRead::TooLarge { size } => {
            return Err(wrong(&format!("has {size} bytes; the limit is {MAX_EXPORTS_BYTES}")));
        }
        FileRead::Bytes(bytes) => String::from_utf8(bytes).map_err(|_| wrong("is not UTF-8"))?,
    };
    let mut variables = Variables::new();
    for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        let line = line.trim_start();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let pair = line.split_once('=').filter(|(name, value)| check_variable(name, value).is_ok());
        let (name, value) = pair.ok_or_else(|| {
            wrong(&format!(
                "has a mistake in line {number}; write NAME=VALUE, with no `export`, no space \
                 before the `=`, and a value of one line and at most 64 KiB"
            ))
        })?;
        // `env >$RUNNERD_ENV` would hand one attempt's task to the next.
        if !name.starts_with(RUNNERS_VARIABLES) {
            variables.insert(name.into(), value.into());
        }
    }
    Ok(variables)
}
