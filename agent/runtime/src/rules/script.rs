//! Rules as Kernel source. They can compute and nothing else.

use std::path::Path;
use std::time::Duration;

use agent_kernel::{Env, Host, Interpreter, Limits, Value};

use super::decision::{Decision, Verdict};
use super::helpers::define_helpers;
use crate::error::{Error, Result};
use crate::folder::Folder;
use crate::records::FOLDER;
use crate::source::{Source, write_new};

pub(crate) const POLICY_TEMPLATE: &str = include_str!("../../kernel/policy-template.ikr");
const TIME_FOR_A_DECISION: Duration = Duration::from_secs(2);
pub(super) const TOOL_HOOK: &str = "tool-policy";
pub(super) const MEMORY_HOOK: &str = "memory-policy";

pub(crate) struct Script {
    env: Env,
    pub(crate) digest: String,
}

impl Script {
    pub(crate) const FILE: &str = "policy.ikr";
    pub(crate) const SOURCE: &str = ".jern/policy.ikr";

    pub(crate) fn load(source: &Source, digest: String) -> Result<Self> {
        // The built-in hooks are in a parent, so that a file can build on them.
        let built_in = agent_kernel::environment();
        define_helpers(&built_in);
        let tools = Value::native(TOOL_HOOK, |_, args| {
            let name = args.first().and_then(|call| call.get("name")?.as_str());
            Ok(Value::keyword(Verdict::built_in(name.unwrap_or_default()).as_str()))
        });
        built_in.define(TOOL_HOOK, tools);
        built_in
            .define(MEMORY_HOOK, Value::native(MEMORY_HOOK, |_, _| Ok(Value::keyword("allow"))));
        let script = Self { env: built_in.child(), digest };
        let loaded = interpreter().load(&mut NoEffects, &script.env, &source.name, &source.text);
        loaded.map_err(|error| Error::Invalid(error.to_string()))?;
        let hooks = [TOOL_HOOK, MEMORY_HOOK].map(|hook| script.hook(hook));
        if hooks.iter().all(Option::is_none)
            || hooks.iter().flatten().any(|hook| !matches!(hook, Value::Procedure(_)))
        {
            let name = &source.name;
            let problem =
                format!("{name}:1: define {TOOL_HOOK}, {MEMORY_HOOK} or both, as procedures");
            return Err(Error::Invalid(problem));
        }
        Ok(script)
    }

    pub(super) fn write_template(root: &Path) -> Result<String> {
        write_new(&Folder::root(root)?.make_child(FOLDER)?, Self::FILE, POLICY_TEMPLATE)
    }

    /// `None` if the file leaves this hook alone. A rule that fails denies.
    pub(super) fn decide(&self, hook: &str, args: Vec<Value>) -> Option<Decision> {
        let by = Self::SOURCE;
        let verdict = match interpreter().call(&mut NoEffects, &self.hook(hook)?, args) {
            Ok(answer) => match (answer.as_keyword(), answer.as_str()) {
                (Some("allow"), _) => Verdict::Allow,
                (Some("ask"), _) => Verdict::Ask,
                (_, Some(reason)) => Verdict::Deny(format!("{reason} ({hook}, from {by})")),
                _ => Verdict::Deny(format!(
                    "{hook} of {by} answered {}, and not :allow, :ask or a reason",
                    answer.show(200)
                )),
            },
            Err(error) => Verdict::Deny(format!("{hook} failed: {error}")),
        };
        Some(Decision { verdict, by })
    }

    fn hook(&self, name: &str) -> Option<Value> {
        self.env.lookup(name).filter(|_| self.env.names().iter().any(|bound| bound == name))
    }
}

fn interpreter() -> Interpreter {
    let limits = Limits { time: TIME_FOR_A_DECISION, count_host_time: true, ..Limits::default() };
    Interpreter { limits, ..Interpreter::default() }
}

struct NoEffects;

impl Host for NoEffects {
    fn perform(&mut self, tag: &str, _: Value) -> agent_kernel::Result<Value> {
        Err(agent_kernel::Error::new(format!("a policy cannot perform {tag}")))
    }

    fn write_line(&mut self, _: &str) -> agent_kernel::Result<()> {
        Err(agent_kernel::Error::new("a policy cannot write to the console"))
    }
}
