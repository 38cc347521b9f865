//! Fills an agent's environment, and calls into it.

use agent_kernel::{Limits, Value as Kernel};

use super::run::Run;
use super::{effects, own_tools};
use crate::error::{Error, Result};
use crate::rules::define_helpers;
use crate::source::Source;

const PRELUDE: &str = include_str!("../../kernel/prelude.ikr");

impl Run {
    /// The package comes last, so that its definitions win over the workspace's skills.
    pub(super) fn load(&mut self) -> Result<()> {
        let env = self.agent.env.clone();
        effects::TAGS.split(' ').for_each(|tag| env.define_effect(tag));
        define_helpers(&env);
        env.define("jern/workspace-config", Kernel::from_json(&self.configuration.for_source()));
        let tools = self.world.tools.definitions(own_tools::definitions());
        for name in tools.iter().filter_map(|tool| tool["name"].as_str()) {
            env.define(name, tool_procedure(name));
        }
        let newest_first = Kernel::list(tools.iter().rev().map(Kernel::from_json));
        env.define("*tools-box*", Kernel::vector([newest_first]));
        self.evaluate(&Source { name: "prelude.ikr".into(), text: PRELUDE.into() })?;
        let (skills, package) = (self.configuration.skills.clone(), self.agent.package.clone());
        skills.iter().chain([&package.main]).try_for_each(|source| self.evaluate(source).map(drop))
    }

    pub(super) fn evaluate(&mut self, Source { name, text }: &Source) -> Result<Kernel> {
        let env = self.agent.env.clone();
        Ok(self.interpreter(Limits::default()).load(self, &env, name, text)?)
    }

    /// The agent's final text.
    pub(super) fn run_task(&mut self, task: &str) -> Result<String> {
        Ok(match self.enter("run-agent", vec![task.into()])? {
            answer if answer.is_null() || answer == Kernel::Inert => String::new(),
            answer => answer.as_str().map_or_else(|| answer.to_string(), Into::into),
        })
    }

    pub(super) fn enter(&mut self, name: &str, args: Vec<Kernel>) -> Result<Kernel> {
        let procedure = self.agent.env.lookup(name).ok_or_else(|| {
            Error::Invalid(format!("{} does not define {name}", self.agent.package.main.name))
        })?;
        Ok(self.interpreter(Limits::default()).call(self, &procedure, args)?)
    }
}

/// `(read_file INPUT)`, which is short for `(call-tool "read_file" INPUT)`.
fn tool_procedure(name: &str) -> Kernel {
    let tool = Kernel::from(name);
    Kernel::native(name, move |host, args| {
        let input = args.first().cloned().unwrap_or(Kernel::Nil);
        host.perform("jern/tool-call", Kernel::plist([("name", tool.clone()), ("input", input)]))
    })
}
