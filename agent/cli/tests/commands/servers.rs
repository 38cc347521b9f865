//! The tools of MCP servers.

use serde_json::{Value, json};

use crate::rig::{Rig, has};

pub(crate) fn server() -> Value {
    json!({"command": "python3", "args": ["-c", include_str!("server.py")], "env": {"GREETING": "hello"}})
}

#[test]
fn mcp_lists_each_servers_tools_and_names_one_that_fails() {
    let rig = Rig::new(&[]);
    rig.agent(&["mcp"]).exits(0).says("No MCP server");
    rig.configure(json!({"mcp_servers": {"forge": server()}}));
    let listed = "mcp__forge__get_issue  The get_issue tool.\nmcp__forge__close_issue  The close_issue tool.\n";
    assert_eq!(rig.agent(&["mcp"]).exits(0).stdout, listed);
    rig.configure(json!({"mcp_servers": {"forge": server(), "broken": {"command": "absent"}}}));
    rig.agent(&["mcp"]).exits(1).says(listed).says("the MCP server broken ");
    rig.agent(&["run", "A task"]).exits(0).says("the MCP server broken ");
}

#[test]
fn a_servers_tool_asks_until_the_policy_allows_it() {
    let rig = Rig::new(&[]);
    rig.configure(
        json!({"mcp_servers": {"forge": server()}, "policy": {"allow": ["mcp__forge__get_*"]}}),
    );
    let both = || {
        ["mcp__forge__get_issue", "mcp__forge__close_issue"]
            .map(|name| (name, json!({"number": 7})))
    };
    let [allowed, asked] = rig.answers(&[], both());
    assert_eq!(allowed, "get_issue 7 hello");
    has(&asked, "nobody to ask");
    has(&rig.last_request()["tools"].to_string(), "mcp__forge__close_issue");
    assert_eq!(rig.receipt()["tools"]["mcp__forge__get_issue"], 1);
    rig.repo.commit(&[("jern.json", r#"{"policy": {"deny": ["mcp__*"]}}"#)]);
    rig.answers(&["--auto"], both())
        .iter()
        .for_each(|answer| has(answer, "(deny, from jern.json)"));
}
