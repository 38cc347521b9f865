//! What a model provider, an MCP server or a web site answers.
#![no_main]

runnerd_fuzz::target!(accepts);

fn accepts(input: &[u8]) -> bool {
    let whole = agent_models::read_for_fuzzing(input, usize::MAX);
    let split = agent_models::read_for_fuzzing(input, 1 + input.len() % 7);
    for (whole, split) in whole.iter().zip(&split).filter_map(|(a, b)| a.as_ref().zip(b.as_ref())) {
        assert_eq!(whole["usage"], split["usage"]);
        assert!(whole["content"].is_array() && whole["stop_reason"].is_string());
    }

    let answer = agent_mcp::read_for_fuzzing(input);
    for tool in answer.iter().flat_map(|(tools, _)| tools) {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        assert!(tool.qualified_name.starts_with("mcp__server__"));
        assert!(tool.qualified_name.len() <= 64 && tool.qualified_name.chars().all(is_plain));
    }

    let page = broker::page_for_fuzzing(input);
    whole.iter().any(Option::is_some) || answer.is_some() || !page.is_empty()
}
