//! The workspace's tools, and those of the configured MCP servers.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use agent_tools::{ChangedSet, Effect, Options, Outcome, Prepared, Undone};
use serde_json::Value;

use super::model::{Provider, unconfigured};
use crate::attempt::AttemptFolder;
use crate::config::Configuration;
use crate::error::{Error, Result};
use crate::world::{Call, Growth, Output, Plan, Tools, User, define_tool, workspace_tools};

pub struct Workspace {
    files: agent_tools::Workspace,
    sandbox: &'static str,
    servers: Vec<agent_mcp::Client>,
    /// Each with the index of its server.
    served: Vec<(usize, agent_mcp::Tool)>,
    prepared: Option<Pending>,
    interrupt: Arc<AtomicBool>,
    /// A golden session needs each edit's totals, for the limits of a later policy.
    always_counts: bool,
}

enum Pending {
    Own(Box<Prepared>),
    /// An index into `served`, and the input.
    Served(usize, Value),
}

impl Workspace {
    /// No program inherits the variables that hold `provider`'s keys.
    pub fn open(
        configuration: &Configuration,
        provider: &Provider,
        interrupt: Arc<AtomicBool>,
        user: &mut dyn User,
    ) -> Result<Self> {
        let Configuration { places, settings, .. } = configuration;
        let mut options =
            Options { test_command: settings.test_command.clone(), ..Options::default() };
        options.command_timeout =
            settings.limits.shell_timeout().unwrap_or(options.command_timeout);
        options.programs.hidden_variables = provider.key_variables();
        options.programs.writable.extend_from_slice(&configuration.writable);
        if let Some(folder) = &places.attempt {
            let (baseline, left_out) = AttemptFolder::open(folder)?.checkout()?;
            (options.baseline, options.commit_edits, options.programs.confine) =
                (baseline, false, false);
            options.left_out.extend(left_out);
        }
        let files = open(&places.root, options, user)?;
        let sandbox = match (&places.attempt, files.launcher().landlock_is_missing()) {
            (Some(_), _) => "attempt",
            (None, true) => "none",
            (None, false) => "landlock",
        };
        Ok(Self {
            files,
            sandbox,
            servers: Vec::new(),
            served: Vec::new(),
            prepared: None,
            interrupt,
            always_counts: places.is_portable,
        })
    }

    /// Starts each configured server, and returns why any of them offers nothing.
    pub fn connect(&mut self, configuration: &Configuration) -> Result<Vec<String>> {
        let mut problems = Vec::new();
        for (name, server) in &configuration.settings.mcp_servers {
            let spawn = |mut command| self.files.launcher().spawn(&mut command);
            let started =
                agent_mcp::Client::start(name, server, spawn, Default::default(), &self.interrupt);
            match started.and_then(|mut client| Ok((client.tools(&self.interrupt)?, client))) {
                Ok((tools, client)) => {
                    for tool in tools {
                        match self.find(&tool.qualified_name) {
                            None => self.served.push((self.servers.len(), tool)),
                            Some(_) => problems.push(format!(
                                "two servers offer {}; the one of {name} is left out",
                                tool.qualified_name
                            )),
                        }
                    }
                    self.servers.push(client);
                }
                Err(_) if self.interrupt.load(Ordering::Relaxed) => return Err(Error::Interrupted),
                Err(error) => problems.push(error.to_string()),
            }
        }
        Ok(problems)
    }

    /// The name and description of each tool of a server.
    pub fn served(&self) -> impl Iterator<Item = (&str, &str)> {
        self.served
            .iter()
            .map(|(_, tool)| (tool.qualified_name.as_str(), tool.description.as_str()))
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.served.iter().position(|(_, tool)| tool.qualified_name == name)
    }

    fn growth(&self, call: &Prepared) -> std::result::Result<Growth, agent_tools::Error> {
        let before = self.files.changed_set(&self.interrupt)?.totals();
        Ok(Growth { before, after: self.files.totals_with(call, &self.interrupt)? })
    }

    fn call_server(&mut self, index: usize, input: &Value) -> Outcome {
        if let Err(error) = self.files.expect_changes(&self.interrupt) {
            return error.into();
        }
        let (server, tool) = &self.served[index];
        let (content, is_error) =
            match self.servers[*server].call(&tool.name, input, &self.interrupt) {
                Ok(result) => (result.content, result.is_error),
                Err(error) => (error.to_string(), true),
            };
        Outcome { content, is_error, ..Outcome::default() }
    }
}

impl Tools for Workspace {
    fn definitions(&self, own: Vec<Value>) -> Vec<Value> {
        let served = self.served.iter().map(|(_, it)| it);
        let served =
            served.map(|it| define_tool(&it.qualified_name, &it.description, &it.input_schema));
        workspace_tools().chain(served).chain(own).collect()
    }

    fn sandbox(&self) -> &str {
        self.sandbox
    }

    fn prepare(&mut self, call: &Call, has_limits: bool) -> std::result::Result<Plan, String> {
        self.prepared = None;
        if let Some(index) = self.find(&call.name) {
            self.prepared = Some(Pending::Served(index, call.input.clone()));
            return Ok(Plan::default());
        }
        let prepared = self.files.prepare(&call.name, &call.input, &self.interrupt);
        let prepared = prepared.map_err(|error| error.to_string())?;
        let is_counted =
            (has_limits || self.always_counts) && prepared.tool().effect == Effect::Write;
        let growth = is_counted.then(|| self.growth(&prepared)).transpose();
        let plan = Plan {
            path: prepared.path().cloned(),
            command: prepared.command().map(Into::into),
            diff: prepared.diff().map(Into::into),
            growth: growth.map_err(|error| error.to_string())?,
        };
        self.prepared = Some(Pending::Own(prepared.into()));
        Ok(plan)
    }

    fn carry_out(&mut self) -> Outcome {
        match self.prepared.take() {
            Some(Pending::Own(call)) => self.files.execute(*call, &self.interrupt),
            Some(Pending::Served(index, input)) => self.call_server(index, &input),
            None => agent_tools::Error::Failed("no call was prepared".into()).into(),
        }
    }

    fn changed_set(&mut self) -> std::result::Result<ChangedSet, String> {
        self.files.changed_set(&self.interrupt).map_err(|error| error.to_string())
    }

    fn undo(&mut self) -> std::result::Result<Undone, String> {
        self.files.undo().map_err(|error| error.to_string())
    }
}

/// Takes back the agent's latest edit in a workspace. It needs no configuration.
pub fn undo(root: &Path, user: &mut dyn User) -> Result<String> {
    let mut options = Options::default();
    options.programs.hidden_variables = agent_models::Client::new(unconfigured()).key_variables();
    let undone = open(root, options, user)?.undo();
    undone.map(|undone| undone.to_string()).map_err(|error| Error::Failed(error.to_string()))
}

fn open(root: &Path, options: Options, user: &mut dyn User) -> Result<agent_tools::Workspace> {
    let files = agent_tools::Workspace::open(root, options);
    let files = files.map_err(|error| Error::Failed(error.to_string()))?;
    if files.launcher().landlock_is_missing() {
        user.show(Output::Notice(
            "this kernel has no Landlock, so a program that the agent starts can write \
             wherever you can",
        ));
    }
    Ok(files)
}
