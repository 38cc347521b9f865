//! Long runs: the conversation stays within the model's context, and the trace grows in a line.

use agent_runtime::TraceReader;
use serde_json::{Value, json};

use crate::model::{Reply, call, calls, say};
use crate::rig::{Rig, has, program, text_of};

/// Each step reads 8 KB.
fn reading() -> Rig {
    Rig::new(&[("big.txt", &format!("{}\n", "x".repeat(79)).repeat(100))])
}

fn steps(count: usize) -> impl Iterator<Item = Reply> {
    (0..count).map(|_| call("read_file", json!({"path": "big.txt"})))
}

#[test]
fn a_long_turn_is_shortened_before_the_context_is_full_and_keeps_what_the_user_said() {
    let rig = reading();
    rig.configure(json!({"limits": {"context_tokens": 20_000}}));
    rig.model().context = Some(20_000 * 4);
    rig.replies([say("Yes."), say("Yes.")]).replies(steps(40));
    rig.piped(&[], "The first request\nKeep the tabs\nThe long request\n").exits(0);
    assert_eq!(rig.events("llm-error"), [] as [Value; 0]);
    assert!(rig.events("log").len() > 2);
    let messages = &rig.last_request()["messages"];
    assert!(text_of(&messages[0]["content"]).starts_with("The first request"));
    let note = text_of(&messages[2]["content"]);
    has(&note, "Keep the tabs\nThe long request");
    has(&note, "read_file big.txt\nread_file big.txt");
    assert_eq!(rig.results().last().unwrap().len(), 8000);
}

#[test]
fn a_context_that_is_smaller_than_expected_is_met_by_shortening() {
    let rig = reading();
    rig.model().context = Some(50_000);
    rig.replies(steps(15)).agent(&["run", "A task"]).exits(0).says("Done.");
    assert_eq!(rig.events("llm-error")[0]["context_full"], true);
    rig.model().context = Some(100);
    rig.agent(&["run", "A task"]).exits(1).says("the conversation is too long");
    assert_eq!(rig.receipt()["llm_calls"], 4);
}

#[test]
fn the_trace_grows_with_the_runs_length_and_gives_back_every_request() {
    let rig = reading();
    let aside = || calls([program("(spawn-agent \"Aside\")")]);
    rig.replies(steps(15))
        .replies([aside(), say("Aside."), aside(), say("Aside.")])
        .replies(steps(15));
    rig.agent(&["run", "A task"]).exits(0);
    let trace = rig.trace();
    // Each result is there twice: as it came, and as it was sent.
    assert!(trace.len() < 30 * 8000 * 5 / 2, "{}", trace.len());
    let events = TraceReader::new(trace.as_bytes(), "trace").map(Result::unwrap);
    let recorded: Vec<_> = events.filter(|event| event["event"] == "llm-call").collect();
    let sent = rig.model().requests.clone();
    assert_eq!((recorded.len(), sent.len()), (35, 35));
    let outline = |request: &Value| {
        let messages = request["messages"].as_array().unwrap().iter();
        let ids =
            messages.map(|it| (text_of(&it["content"]), it["content"][0]["tool_use_id"].clone()));
        (
            text_of(&request["system"]),
            request["tools"].as_array().unwrap().len(),
            ids.collect::<Vec<_>>(),
        )
    };
    for (recorded, sent) in recorded.iter().zip(&sent) {
        assert_eq!(outline(&recorded["request"]), outline(sent));
    }
}
