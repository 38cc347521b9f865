//! A call that has been checked and has not happened yet.

use std::sync::atomic::AtomicBool;

use policy::RepoPath;
use serde_json::Value;

use crate::answer::clip;
use crate::catalog::{Kind, Tool};
use crate::edit::{Change, Edit};
use crate::error::{Result, fail};
use crate::files::Root;
use crate::options::Options;
use crate::shell::Script;
use crate::text::LineRange;
use crate::{browse, git_tools, limits, symbols};

#[derive(Debug)]
pub struct Prepared {
    tool: &'static Tool,
    /// Empty for the whole workspace.
    pub(crate) path: RepoPath,
    pub(crate) action: Action,
}

#[derive(Debug)]
pub(crate) enum Action {
    Browse(browse::Request),
    Symbols(symbols::Request),
    Git(git_tools::Request),
    Edit(Edit),
    Run(Script),
}

impl Prepared {
    pub fn tool(&self) -> &'static Tool {
        self.tool
    }

    /// The file or folder that the call names, from the workspace's root and with links resolved.
    /// Every edit has one.
    pub fn path(&self) -> Option<&RepoPath> {
        Some(&self.path).filter(|path| !path.as_bytes().is_empty())
    }

    /// An edit as a unified diff.
    pub fn diff(&self) -> Option<&str> {
        match &self.action {
            Action::Edit(edit) => Some(&edit.diff),
            _ => None,
        }
    }

    /// The line that `shell` or `run_tests` would run.
    pub fn command(&self) -> Option<&str> {
        match &self.action {
            Action::Run(script) => Some(&script.line),
            _ => None,
        }
    }

    pub(crate) fn new(
        name: &str,
        input: &Value,
        root: &Root,
        options: &Options,
        cancel: &AtomicBool,
    ) -> Result<Self> {
        let Some(tool) = Tool::named(name) else {
            fail!("there is no tool named {:?}", clip(name, 100));
        };
        validate(tool, input)?;
        let text = |key: &str| input[key].as_str().unwrap_or_default();
        let given = |key: &str| Some(text(key).to_owned()).filter(|text| !text.is_empty());
        let filled = |key: &str| match given(key) {
            Some(text) => Ok(text),
            None => fail!("{name}: `{key}` is empty"),
        };
        let flag = |key: &str| input[key] == true;
        let range = || LineRange::new(input["start"].as_u64(), input["end"].as_u64());
        let path = root.resolve(text("path"))?;
        let edit = |change| Edit::prepare(root, &path, change, cancel).map(Action::Edit);
        let action = match name {
            "read_file" => Action::Browse(browse::Request::Read(range()?)),
            "list_dir" => Action::Browse(browse::Request::List),
            "file_tree" => Action::Browse(browse::Request::Tree),
            "grep" => Action::Browse(browse::Request::grep(&filled("pattern")?)?),
            "symbols" => Action::Symbols(symbols::Request::Search(text("query").into())),
            "outline" => Action::Symbols(symbols::Request::Outline),
            "read_symbol" => Action::Symbols(symbols::Request::Read(filled("name")?)),
            "references" => Action::Symbols(symbols::Request::References(filled("name")?)),
            "edit_file" => {
                edit(Change::Replace { old: text("old_string"), new: text("new_string") })?
            }
            "edit_symbol" => {
                edit(Change::Symbol { name: text("name"), source: text("new_source") })?
            }
            "apply_patch" => edit(Change::Patch(text("patch")))?,
            "write_file" => edit(Change::Whole(text("content")))?,
            "shell" => Action::Run(Script::shell(filled("command")?)?),
            "run_tests" => {
                let command = options.test_command.as_deref();
                Action::Run(Script::tests(command, given("filter"), root, &path)?)
            }
            "git_status" => Action::Git(git_tools::Request::Status),
            "git_diff" => {
                Action::Git(git_tools::Request::diff(given("ref"), flag("staged"), flag("stat"))?)
            }
            "git_log" => Action::Git(git_tools::Request::Log(input["count"].as_u64())),
            "git_blame" => Action::Git(git_tools::Request::Blame(range()?)),
            _ => fail!("{name} is not a tool of the workspace"),
        };
        Ok(Self { tool, path, action })
    }
}

/// Checks the input against the tool's schema. A null stands for an input that was left out.
fn validate(tool: &Tool, input: &Value) -> Result<()> {
    let name = tool.name;
    if !input.is_object() && !input.is_null() {
        fail!("{name}: the input must be a JSON object");
    }
    let known = || tool.inputs.iter().map(|input| input.name);
    let mut keys = input.as_object().into_iter().flat_map(|fields| fields.keys());
    if let Some(key) = keys.find(|key| !known().any(|known| known == *key)) {
        let known = known().collect::<Vec<_>>().join(", ");
        fail!("{name} has no input {:?}; it takes [{known}]", clip(key, 100));
    }
    for field in tool.inputs {
        let key = field.name;
        match (field.kind, &input[key]) {
            (_, Value::Null) if field.required => fail!("{name}: `{key}` is missing"),
            (Kind::Text, Value::String(text)) if text.len() as u64 > limits::FILE_BYTES => {
                fail!("{name}: `{key}` is over {} MiB", limits::FILE_BYTES >> 20)
            }
            (_, Value::Null) | (Kind::Text, Value::String(_)) | (Kind::Flag, Value::Bool(_)) => {}
            (Kind::Number, number) if number.as_u64().is_some_and(|number| number > 0) => {}
            (Kind::Text, _) => fail!("{name}: `{key}` must be a string"),
            (Kind::Number, _) => fail!("{name}: `{key}` must be a whole number, 1 or more"),
            (Kind::Flag, _) => fail!("{name}: `{key}` must be true or false"),
        }
    }
    Ok(())
}
