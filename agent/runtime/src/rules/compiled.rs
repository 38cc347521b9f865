//! Rules in JSON, written out as the Kernel source that would decide alike.

use agent_kernel::Value as Kernel;
use policy::PACKS;
use serde_json::Value;

use super::layer::Layer;
use crate::world::edit_tools;

const MEMORY_TOOL: &str =
    "  (define name (if (equal? op \"remember\") \"memory_write\" \"memory_read\"))\n";

/// Clauses of a `cond`, in the order in which they are tried.
#[derive(Default)]
struct Clauses {
    restrictions: String,
    grants: String,
}

pub(super) fn source(layers: &[Layer]) -> String {
    let (mut tools, mut memory, mut notes) =
        (Clauses::default(), Clauses::default(), String::new());
    let mut memory_asks = String::new();
    for layer in layers {
        let clause = |test: String, rule: &str, verdict: Option<&str>| {
            let denial = quote(&layer.reason("denied".into(), rule));
            format!(
                "    ; {rule}, from {}\n    ({test} {})\n",
                layer.source,
                verdict.unwrap_or(&denial)
            )
        };
        for (rule, value) in layer.rules.stated() {
            let any = |test: fn(&str) -> String| {
                let entries = value.as_array().into_iter().flatten().filter_map(Value::as_str);
                format!("(or? {})", entries.map(test).collect::<Vec<_>>().join(" "))
            };
            let allow = |test| clause(test, rule, Some(":allow"));
            match (rule.as_str(), value.as_str()) {
                ("deny", _) => {
                    tools.restrictions += &clause(any(is_named), rule, None);
                    memory.restrictions += &clause(any(is_named), rule, None);
                }
                ("edits_within", _) => {
                    let inside = any(|entry| format!("(path-within? call {})", quote(entry)));
                    tools.restrictions +=
                        &clause(format!("(and? edits? (not? {inside}))"), rule, None);
                }
                ("protected_paths", _) => {
                    let inside = any(|entry| format!("(path-protected? call {})", quote(entry)));
                    tools.restrictions += &clause(format!("(and? edits? {inside})"), rule, None);
                }
                ("allow" | "shell_allow", _) | ("memory", Some("allow")) if !layer.has_grants => {
                    notes += &format!("; Left out as not trusted: {rule}, from {}\n", layer.source);
                }
                ("allow", _) => tools.grants += &allow(any(is_named)),
                ("shell_allow", _) => {
                    tools.grants +=
                        &allow(any(|entry| format!("(command-is? call {})", quote(entry))));
                }
                ("memory", Some("allow")) => memory.grants += &allow("#t".into()),
                ("memory", Some("ask")) => {
                    memory_asks += &clause("(not? (string? base))".into(), rule, Some(":ask"));
                }
                ("memory", _) => memory.restrictions += &clause("#t".into(), rule, None),
                _ => {
                    notes += &format!(
                        "; Counted by the runtime: {rule} {value}, from {}\n",
                        layer.source
                    )
                }
            }
        }
    }
    memory.restrictions += &memory_asks;
    let edits = edit_tools().map(quote).collect::<Vec<_>>().join(" ");
    let call = format!(
        "  (define name (plist-get call :name))\n  (define edits? (member? name (list {edits})))\n"
    );
    format!(
        "; The rules that JSON states. runnerd applies them itself, around the base rules.\n\
         {notes}\n{}\n{}",
        hook("tool-policy", "call", &call, &tools),
        hook("memory-policy", "op key", MEMORY_TOOL, &memory),
    )
}

fn hook(name: &str, parameters: &str, definitions: &str, clauses: &Clauses) -> String {
    let Clauses { restrictions, grants } = clauses;
    format!(
        "(define base-{name} {name})\n(define ({name} {parameters})\n{definitions}  \
         (define base (base-{name} {parameters}))\n  (cond\n{restrictions}    \
         ((not? (eqv? base :ask)) base)\n{grants}    (#t :ask)))\n"
    )
}

fn is_named(entry: &str) -> String {
    if let Some((_, tools)) = PACKS.into_iter().find(|(name, _)| *name == entry) {
        let tools: Vec<_> = tools.iter().copied().map(quote).collect();
        return format!("(member? name (list {}))", tools.join(" "));
    }
    match entry.strip_suffix('*') {
        Some(start) => format!("(string-prefix? name {})", quote(start)),
        None => format!("(equal? name {})", quote(entry)),
    }
}

fn quote(text: &str) -> String {
    Kernel::from(text).show(usize::MAX)
}
