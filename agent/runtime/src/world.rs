//! All that a session can reach. A recording or a web page can stand in for any part.

use agent_tools::{ChangedSet, Effect, Outcome, TOOLS, Totals, Undone};
use policy::RepoPath;
use serde_json::{Value, json};

use crate::attempt::AttemptFolder;
use crate::error::Result;
use crate::trace::Trace;

pub struct World {
    pub model: Box<dyn Model>,
    pub tools: Box<dyn Tools>,
    pub memory: Box<dyn Memory>,
    pub user: Box<dyn User>,
    pub trace: Trace,
    /// Inside an attempt: where the runner looks for the agent's account.
    pub attempt: Option<AttemptFolder>,
}

pub trait Model {
    /// `provider/model`, if one is configured.
    fn name(&self) -> Option<String>;

    /// Request and reply have the form of Anthropic's Messages. The text is shown as it arrives.
    fn call(&mut self, request: &Value, user: &mut dyn User) -> Result<Value>;
}

/// The tools that work on the workspace or on a server. An error is the tool's answer to the model.
pub trait Tools {
    /// All that the model is offered, given the runtime's `own` tools. Each has `name`,
    /// `description` and `input_schema`.
    fn definitions(&self, own: Vec<Value>) -> Vec<Value>;

    /// Whether a trace answers. It then also answers the runtime's reports on the workspace.
    fn is_recorded(&self) -> bool {
        false
    }

    /// What confines the programs that the tools start.
    fn sandbox(&self) -> &str;

    /// Works out what a call would do, and changes nothing. An edit's totals cost time, so they are
    /// counted only for a policy that `has_limits`.
    fn prepare(&mut self, call: &Call, has_limits: bool) -> std::result::Result<Plan, String>;

    /// Carries out the call that was prepared last.
    fn carry_out(&mut self) -> Outcome;

    fn changed_set(&mut self) -> std::result::Result<ChangedSet, String>;

    fn undo(&mut self) -> std::result::Result<Undone, String>;
}

/// Notes that outlast a session.
pub trait Memory {
    fn get(&mut self, key: &str) -> Result<Option<String>>;

    fn set(&mut self, key: &str, value: &str) -> Result<()>;
}

pub trait User {
    fn show(&mut self, output: Output<'_>);

    fn ask(&mut self, question: &Question<'_>) -> Answer;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub name: String,
    pub input: Value,
}

/// What a call would do.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// From the workspace's root, with links resolved.
    pub path: Option<RepoPath>,
    pub command: Option<String>,
    pub diff: Option<String>,
    pub growth: Option<Growth>,
}

/// The totals of the run's change, without an edit and with it.
#[derive(Clone, Copy, Debug)]
pub struct Growth {
    pub before: Totals,
    pub after: Totals,
}

/// Its text may be a model's or a repository's.
#[derive(Clone, Copy, Debug)]
pub enum Output<'a> {
    /// The next piece of a reply.
    Text(&'a str),
    EndOfReply,
    /// From `Console.write-line`.
    Line(&'a str),
    /// A call that is being carried out. A program's calls come before its own result.
    Call {
        subject: &'a str,
        input: &'a Value,
        diff: Option<&'a str>,
    },
    Result {
        content: &'a str,
        is_error: bool,
    },
    /// From the runtime itself.
    Notice(&'a str),
}

#[derive(Clone, Copy, Debug)]
pub struct Question<'a> {
    /// What it is about, such as `shell: make`.
    pub subject: &'a str,
    /// A diff, or whatever else the person must see to decide.
    pub detail: &'a str,
    /// The question itself, such as `Allow?`.
    pub prompt: &'a str,
    /// The tool that [`Answer::Always`] would cover, if that answer is offered.
    pub always: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Yes,
    No,
    Always,
    /// Yes, without a person having looked.
    Automatic,
    NobodyToAsk,
}

/// A user who sees nothing and is not there to ask.
pub struct Nobody;

impl User for Nobody {
    fn show(&mut self, _: Output<'_>) {}

    fn ask(&mut self, _: &Question<'_>) -> Answer {
        Answer::NobodyToAsk
    }
}

/// A reply's input and output tokens, counted as the gateway does: cached input is input.
pub(crate) fn tokens_of(response: &Value) -> (u64, u64) {
    let count = |key| response["usage"][key].as_u64().unwrap_or(0);
    let input = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
    (input.map(count).into_iter().fold(0, u64::saturating_add), count("output_tokens"))
}

/// The tools that write the file at their `path`.
pub(crate) fn edit_tools() -> impl Iterator<Item = &'static str> {
    TOOLS.iter().filter(|tool| tool.effect == Effect::Write).map(|tool| tool.name)
}

/// The definitions of the tools that work on the workspace.
pub(crate) fn workspace_tools() -> impl Iterator<Item = Value> {
    TOOLS.iter().map(|it| define_tool(it.name, it.description, &it.input_schema()))
}

pub(crate) fn define_tool(name: &str, description: &str, schema: &Value) -> Value {
    json!({"name": name, "description": description, "input_schema": schema})
}
