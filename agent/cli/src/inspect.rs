//! The commands that only show something: `receipt`, `policy` and `mcp`.

use std::io::BufReader;

use agent_runtime::live::{Provider, Workspace};
use agent_runtime::{Configuration, Error, Receipt, Result};
use evidence::{terminal_json, terminal_line};
use serde_json::Value;

use crate::args;
use crate::console::{Console, notice, print};
use crate::context::{Context, receipt_of};

const BASELINE: &str = ".jern/baseline.json";
const BUILT_IN: &str = "\
built-in
  allow             tools that only read, run_tests, kernel_eval, the memory
  ask               edits, shell, MCP tools
";

pub(crate) fn receipt(context: &Context, args: &args::Receipt) -> Result<()> {
    let show = |receipt: Receipt| match (args.md, args.json) {
        (true, _) => receipt.to_markdown(),
        (_, true) => terminal_json(&format!("{:#}\n", serde_json::json!(receipt))),
        _ => receipt.to_text(),
    };
    let mut receipts = Vec::new();
    for path in &args.traces {
        receipts.push(show(receipt_of(path, &path.display().to_string())?));
    }
    if receipts.is_empty() {
        let (name, file) = context.records().newest_trace()?;
        receipts.push(show(Receipt::of_trace(BufReader::new(file), &name)?));
    }
    print(&receipts.join("\n"))
}

pub(crate) fn policy(context: &Context, shows_compiled: bool) -> Result<()> {
    let configuration = context.configure(&mut Console::mute())?;
    if shows_compiled {
        return print(&configuration.policy.compiled());
    }
    let layers: String = configuration.policy.layers().iter().map(layer).collect();
    let places = &context.places;
    let is_unused = places.baseline.is_none() && places.root.join(BASELINE).exists();
    if is_unused {
        notice(&format!(
            "{BASELINE} is not in force here; to apply it, name it in --policy-baseline"
        ));
    }
    print(&format!("{layers}{BUILT_IN}{}", grants(&configuration)))
}

fn layer(layer: &Value) -> String {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), terminal_line);
    let mut shown = format!("{}  sha256 {}\n", text(&layer["source"]), text(&layer["digest"]));
    for (rule, value) in layer["rules"].as_object().into_iter().flatten() {
        let entries = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let entries = entries.iter().map(text).collect::<Vec<_>>().join(", ");
        let is_dropped = layer["grants"] == false && (rule.ends_with("allow") || value == "allow");
        let note = if is_dropped { "  (not trusted: left out)" } else { "" };
        shown += &format!("  {rule:<17} {entries}{note}\n");
    }
    if layer["rules"].is_null() {
        shown += "  decides in place of the built-in rules\n";
    }
    shown
}

fn grants(configuration: &Configuration) -> String {
    let rows = configuration.grants.iter().map(|grant| {
        let status = if grant.is_trusted { "trusted" } else { "not trusted" };
        let (part, file, digest) = (grant.part, terminal_line(&grant.file), &grant.digest);
        format!("  {status:<11}  {digest}  the {part} of {file}\n")
    });
    let rows: String = rows.collect();
    if rows.is_empty() { rows } else { format!("\ntrust\n{rows}") }
}

pub(crate) fn mcp(context: &Context) -> Result<()> {
    let mut console = context.console()?;
    let configuration = context.configure(&mut console)?;
    let interrupt = &context.signals.interrupt;
    let provider = Provider::new(&configuration, interrupt.clone());
    let mut workspace =
        Workspace::open(&configuration, &provider, interrupt.clone(), &mut console)?;
    let problems = workspace.connect(&configuration)?;
    let row = |(name, description): (&str, &str)| {
        format!(
            "{name}  {}\n",
            terminal_line(description.trim().lines().next().unwrap_or_default())
        )
    };
    let rows: String = workspace.served().map(row).collect();
    match (rows.is_empty(), problems.is_empty()) {
        (true, true) => {
            print("No MCP server offers a tool. \"mcp_servers\" in jern.json names servers.\n")
        }
        (_, true) => print(&rows),
        (_, false) => print(&rows).and(Err(Error::Failed(problems.join("\n")))),
    }
}
