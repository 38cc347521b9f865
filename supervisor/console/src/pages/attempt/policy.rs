//! The policy that an attempt ran under.

use evidence::{PolicyInForce, StatedRule};
use maud::{Markup, html};

use super::LogSummary;
use crate::parts::*;

pub(in crate::pages) fn rules(summary: &LogSummary) -> Markup {
    let Some(logged) = &summary.policy else {
        return empty(if summary.is_whole() {
            "The attempt has loaded no policy."
        } else {
            "The policy is unknown."
        });
    };
    html! {
        dl.facts {
            dt { "Source" }
            dd {
                (logged.source)
                @if let Some(commit) = &summary.receipt.policy.commit { span.muted { " at " } (short(commit)) }
            }
            dt { "Digest" } dd { (short(&logged.digest)) }
        }
        dl.rules {
            @for rule in &summary.rules.rules { (rule_row(rule, logged)) }
            (list("egress.setup_allow", &logged.setup_hosts))
            (list("egress.allow_ranges", &logged.allow_ranges))
        }
    }
}

fn rule_row(rule: &StatedRule, logged: &PolicyInForce) -> Markup {
    let values = rule.value.as_array().map_or(std::slice::from_ref(&rule.value), Vec::as_slice);
    html! {
        div {
            dt {
                (rule.key)
                @if rule.source != logged.source { span.tag { (rule.source) } }
                @if !rule.enforced { span.tag title="Only the agent's own runtime applies it" { "left to the agent" } }
            }
            dd.chips { @for value in values {
                code { (line(&value.as_str().map_or_else(|| value.to_string(), str::to_owned))) }
            } }
        }
    }
}

fn list(key: &str, values: &[String]) -> Markup {
    html! {
        @if !values.is_empty() {
            div { dt { (key) } dd.chips { @for value in values { code { (line(value)) } } } }
        }
    }
}
