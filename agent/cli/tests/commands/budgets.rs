//! The cap on model calls and tokens.

use serde_json::json;

use crate::model::{Reply, call, calls};
use crate::rig::{Rig, program};

fn steps(count: usize) -> impl Iterator<Item = Reply> {
    (0..count).map(|_| call("list_dir", json!({})))
}

#[test]
fn the_call_past_the_budget_is_not_made_even_under_auto() {
    let rig = Rig::new(&[]);
    let ran = rig.replies(steps(5)).agent(&["run", "--auto", "--budget", "3", "A task"]).exits(1);
    ran.says("the budget is spent: 3 of 3 model calls").says("budget 3/3");
    assert_eq!(rig.model().requests.len(), 3);
    assert_eq!(rig.events("budget-denied").len(), 1);
}

#[test]
fn a_budget_of_tokens_counts_what_the_provider_reports() {
    let rig = Rig::with(json!({"budget": {"tokens": 1000}}));
    let ran = rig.replies(steps(5)).agent(&["run", "A task"]).exits(1);
    let usage = &rig.events("llm-response")[0]["response"]["usage"];
    let used = usage["input_tokens"].as_u64().unwrap() + 1000 + 10;
    ran.says(&format!("the budget is spent: {used} of 1000 tokens"));
    assert_eq!(rig.model().requests.len(), 1);
}

#[test]
fn a_person_can_grant_another_round() {
    let rig = Rig::new(&[]);
    let mut terminal = rig.replies(steps(9)).terminal(&["run", "--budget", "2", "A task"]);
    terminal.shows("Grant as much again?").types("y\n").shows("Grant as much again?").types("n\n");
    terminal.wait().exits(1).says("budget 4/2 · extended 1 time");
    assert_eq!(rig.model().requests.len(), 4);
}

#[test]
fn programs_and_subagents_spend_the_same_budget_and_cannot_catch_its_end() {
    let rig = Rig::new(&[]);
    let code = "(define (again) (try (spawn-agent \"More\") (lambda (problem) 0)) (again)) (again)";
    rig.replies([calls([program(code)])]).agent(&["run", "--budget", "3", "A task"]).exits(1);
    assert_eq!(rig.model().requests.len(), 3);
}
