//! A provider's reply, as the gateway meters it.

use gateway::meter_for_fuzzing;

use crate::engine::fuzz;

const SAMPLES: [&str; 5] = [
    concat!(
        "event: message_start\r\n",
        r#"data: {"type":"message_start","message":{"usage":{"input_tokens":9,"cache_read_input_tokens":4}}}"#,
        "\r\n\r\n",
        r#"data: {"type":"content_block_delta","delta":{"type":"text_delta","text":"Hello"}}"#,
        "\r\n\r\n",
        r#"data: {"type":"message_delta","usage":{"output_tokens":2,"iterations":[{"type":"compaction","input_tokens":7}]}}"#,
        "\r\n\r\n",
    ),
    concat!(
        r#"data: {"choices":[{"delta":{"content":"Hello"}}]}"#,
        "\n\n: a comment\n",
        r#"data: {"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":2,"prompt_tokens_details":{"cached_tokens":4}}}"#,
        "\n\ndata: [DONE]\n\n",
    ),
    r#"data: {"type":"response.completed","response":{"error":null,"usage":{"input_tokens":9,"output_tokens":2}}}"#,
    r#"{"usage":{"input_tokens":9,"cache_creation_input_tokens":3,"output_tokens":2}}"#,
    r#"{"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":2}}"#,
];

#[test]
fn no_reply_is_free_and_its_charge_does_not_depend_on_how_it_arrives() {
    fuzz("usage streams", &SAMPLES.map(Into::into), |input| {
        let whole = meter_for_fuzzing(input, usize::MAX);
        assert_eq!(meter_for_fuzzing(input, 1 + input.len() % 7), whole);
        assert!(whole.iter().all(|(input, output, _)| (*input, *output) != (0, 0)));
        whole.iter().any(|(_, _, estimated)| !estimated)
    });
}
