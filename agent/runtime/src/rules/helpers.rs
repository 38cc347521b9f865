//! The names with which a rule in Kernel looks at a call.

use agent_kernel::{Env, Error, Result, Value};
use agent_tools::shell_allow_grants;
use policy::RepoPath;
use serde_json::json;

use super::layer::rules_of;

pub(crate) fn define_helpers(env: &Env) {
    for (name, key) in [("call-path", "path"), ("call-command", "command")] {
        let get = move |args: &[Value]| match args {
            [call] => Ok(input(call, key).map_or_else(Value::null, Value::from)),
            _ => Err(Error::new(format!("{name} takes one call"))),
        };
        env.define(name, Value::native(name, move |_, args| get(args)));
    }
    define_test(env, "path-within?", |call, entry| {
        // The model can add a `path` to any call of a server's tool, whatever that tool does.
        let is_served = call.get("name").and_then(Value::as_str).is_some_and(is_served);
        Ok(breaks(call, "edits_within", entry, false)? && !is_served)
    });
    define_test(env, "path-protected?", |call, entry| breaks(call, "protected_paths", entry, true));
    define_test(env, "command-is?", |call, entry| {
        // A server's tool may have an input named `command` too.
        let name = call.get("name").and_then(Value::as_str);
        let line = input(call, "command").filter(|_| matches!(name, Some("shell" | "run_tests")));
        Ok(line.is_some_and(|line| shell_allow_grants(entry, line)))
    });
}

/// Whether the name is that of an MCP server's tool.
pub(crate) fn is_served(tool: &str) -> bool {
    tool.starts_with("mcp__")
}

/// The path without `.` and `..`, unless it starts or ends up outside the workspace.
pub(crate) fn plain_path(written: &str) -> Option<RepoPath> {
    let mut names = Vec::new();
    for name in written.split('/').filter(|name| !matches!(*name, "" | ".")) {
        match name {
            ".." => _ = names.pop()?,
            _ => names.push(name),
        }
    }
    (!written.starts_with('/') && !names.is_empty()).then(|| RepoPath::new(names.join("/")))
}

fn define_test(env: &Env, name: &'static str, test: fn(&Value, &str) -> Result<bool>) {
    let apply = move |args: &[Value]| match (args, args.last().and_then(Value::as_str)) {
        ([call, _], Some(entry)) => test(call, entry).map(Value::from),
        _ => Err(Error::new(format!("{name} takes a call and a string"))),
    };
    env.define(name, Value::native(name, move |_, args| apply(args)));
}

/// Whether the call has a path, and that path's breaking of the rule with this one entry is
/// `wanted`.
fn breaks(call: &Value, rule: &str, entry: &str, wanted: bool) -> Result<bool> {
    let rules = rules_of(json!({rule: [entry]})).map_err(Error::new)?;
    let path = input(call, "path").and_then(plain_path);
    Ok(path.is_some_and(|path| rules.check_path(&path).is_empty() != wanted))
}

fn input<'a>(call: &'a Value, key: &str) -> Option<&'a str> {
    call.get("input")?.get(key)?.as_str()
}
