//! A session whose model, tools, memory and user are all stand-ins.

use std::{fs, io};

use agent_runtime::{
    Answer, Call, ChangedSet, Configuration, Memory, Model, Outcome, Output, Package, Places, Plan,
    Question, Result, Session, Start, Tools, Trace, Undone, User, World,
};
use serde_json::{Value, json};
use tempfile::TempDir;

struct StandIn;

impl Model for StandIn {
    fn name(&self) -> Option<String> {
        None
    }

    /// It makes two calls, and then repeats their results.
    fn call(&mut self, request: &Value, _: &mut dyn User) -> Result<Value> {
        let write = |path| json!({"type": "tool_use", "id": path, "name": "write_file", "input": {"path": path}});
        Ok(match request["messages"][2]["content"].as_array() {
            None => json!({"content": [write("src/a"), write("b")]}),
            Some(results) => {
                let text = |result: &Value| json!({"type": "text", "text": result["content"]});
                json!({"content": results.iter().map(text).collect::<Value>()})
            }
        })
    }
}

impl Tools for StandIn {
    fn definitions(&self, own: Vec<Value>) -> Vec<Value> {
        own
    }

    fn sandbox(&self) -> &str {
        "none"
    }

    fn prepare(&mut self, call: &Call, _: bool) -> std::result::Result<Plan, String> {
        Ok(Plan { path: call.input["path"].as_str().map(policy::RepoPath::new), ..Plan::default() })
    }

    fn carry_out(&mut self) -> Outcome {
        Outcome { content: "Recorded. ".into(), ..Outcome::default() }
    }

    fn changed_set(&mut self) -> std::result::Result<ChangedSet, String> {
        Ok(ChangedSet::default())
    }

    fn undo(&mut self) -> std::result::Result<Undone, String> {
        Err("nothing was edited".into())
    }
}

impl Memory for StandIn {
    fn get(&mut self, _: &str) -> Result<Option<String>> {
        Ok(None)
    }

    fn set(&mut self, _: &str, _: &str) -> Result<()> {
        Ok(())
    }
}

impl User for StandIn {
    fn show(&mut self, _: Output<'_>) {}

    fn ask(&mut self, _: &Question<'_>) -> Answer {
        Answer::Yes
    }
}

#[test]
fn the_policy_holds_in_any_world_and_nothing_else_is_touched() {
    let root = TempDir::new().unwrap();
    fs::write(root.path().join("jern.json"), r#"{"policy": {"edits_within": ["src/"]}}"#).unwrap();
    let places = Places { root: root.path().into(), ..Places::default() };
    let world = World {
        model: Box::new(StandIn),
        tools: Box::new(StandIn),
        memory: Box::new(StandIn),
        user: Box::new(StandIn),
        trace: Trace::new(io::sink()),
        attempt: None,
    };
    let start = Start {
        run_id: "1",
        command: "run",
        task: None,
        package: Package::default(),
        approves_all: false,
        interrupt: Default::default(),
    };
    let configuration = Configuration::load(places, &mut StandIn).unwrap();
    let answer = Session::start(configuration, world, start).unwrap().run_task("A task").unwrap();
    assert_eq!(
        answer,
        "Recorded. denied: b: edits are limited to src/ (edits_within, from jern.json)"
    );
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
}
