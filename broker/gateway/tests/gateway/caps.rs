use std::time::Duration;

use http_body_util::BodyExt;
use runnerd_gateway::{Cap, Caps, Report};
use serde_json::json;

use crate::rig::*;

#[tokio::test]
async fn the_reply_that_crosses_a_cap_is_delivered_and_the_next_call_is_refused() {
    let none = Caps::default();
    // Each call costs 15.
    for (caps, calls, cap) in [
        (Caps { token_cap: Some(31), ..none }, 3, Cap::TokenCap),
        (Caps { token_cap: Some(30), ..none }, 2, Cap::TokenCap),
        (Caps { token_cap: Some(100), spent: 90, ..none }, 1, Cap::TokenCap),
        (Caps { token_cap: Some(100), spent: 100, ..none }, 0, Cap::TokenCap),
        (Caps { tokens: Some(20), spent: 90, ..none }, 2, Cap::BudgetTokens),
        (Caps { llm_calls: Some(2), ..none }, 2, Cap::BudgetCalls),
    ] {
        let mut rig = Rig::with(|_| {}, caps).await;
        for _ in 0..calls {
            rig.forwarded(MESSAGES, simple()).await;
        }
        assert_eq!(rig.reported().len(), calls);
        for path in [MESSAGES, CHAT] {
            let (status, message) = rig.refused(path, simple()).await;
            assert!(status == 402 && message.contains(&cap.to_string()), "{message}");
        }
        assert_eq!(rig.reported(), [Report::CapReached(cap)]);
    }
}

#[tokio::test]
async fn a_call_that_the_provider_turns_away_is_not_a_turn() {
    let rig = Rig::with(|_| {}, Caps { llm_calls: Some(1), ..Caps::default() }).await;
    let reply = rig.post(MESSAGES, simple());
    let asked = rig.asked().await;
    assert_eq!(rig.refused(MESSAGES, simple()).await.0, 402, "a call in flight counts");
    asked.reply(529, JSON, "{}").await;
    text(reply.await.unwrap()).await;
    rig.forwarded(MESSAGES, simple()).await;
}

#[tokio::test]
async fn usage_counts_before_its_stream_has_closed() {
    let rig = Rig::with(|_| {}, Caps { token_cap: Some(50), ..Caps::default() }).await;
    let reply = rig.post(RESPONSES, streamed());
    let mut asked = rig.asked().await;
    asked.start(200, STREAM).await;
    let usage = json!({ "input_tokens": 49, "output_tokens": 1 });
    asked
        .write(events(&[json!({ "type": "response.completed", "response": { "usage": usage } })]))
        .await;
    soon(reply.await.unwrap().into_body().frame()).await.unwrap().unwrap();
    assert_eq!(rig.refused(RESPONSES, simple()).await.0, 402);
}

#[tokio::test]
async fn a_ninth_call_waits_its_turn() {
    let rig = Rig::new().await;
    let _replies: Vec<_> = (0..9).map(|_| rig.post(CHAT, simple())).collect();
    let mut asked = Vec::new();
    for _ in 0..8 {
        asked.push(rig.asked().await);
    }
    assert!(rig.is_quiet().await);
    asked.remove(0).reply(200, JSON, usage(1, 1)).await;
    assert_eq!(rig.asked().await.body, simple().to_string());
}

#[tokio::test]
async fn settling_waits_for_a_prompt_call_and_estimates_a_late_one() {
    let mut rig = Rig::new().await;
    let _replies = [rig.post(MESSAGES, simple()), rig.post(MESSAGES, simple())];
    let (prompt, _late) = (rig.asked().await, rig.asked().await);
    tokio::join!(rig.gateway.settle(Duration::from_secs(1)), prompt.reply(200, JSON, usage(70, 7)));
    let [Report::Call(prompt), Report::Call(late)] = &rig.reported()[..] else {
        panic!("two calls")
    };
    assert_eq!((prompt.input_tokens, prompt.estimated), (70, false));
    assert_eq!((late.input_tokens, late.estimated, late.status), (4, true, 504));
    assert_eq!(rig.refused(MESSAGES, simple()).await.0, 410);
    soon(rig.gateway.settle(Duration::from_secs(600))).await;
    assert_eq!(rig.reported(), []);
}

#[tokio::test]
async fn nothing_is_spent_once_nobody_records_it() {
    let mut rig = Rig::new().await;
    rig.forwarded(CHAT, simple()).await;
    rig.reports.close();
    assert_eq!(rig.refused(CHAT, simple()).await.0, 410);
}
