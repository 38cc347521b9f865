//! Names, addresses and keys.

use runnerd_agent_models::{Client, Config, Provider};

use crate::rig::*;

fn resolve(config: &Config, name: &str) -> String {
    match Client::new(config.clone()).model(name) {
        Ok(model) => format!("{model:?}"),
        Err(error) => error.to_string(),
    }
}

fn provider(base_url: &str, variable: Option<&str>) -> Provider {
    Provider { base_url: base_url.into(), api_key_env: variable.map(Into::into) }
}

#[test]
fn every_built_in_provider_has_an_address_and_only_the_local_ones_need_no_key() {
    for (name, address) in [
        ("anthropic", "https://api.anthropic.com/v1/messages"),
        ("openai", "https://api.openai.com/v1/chat/completions"),
        ("openrouter", "https://openrouter.ai/api/v1/chat/completions"),
        ("deepseek", "https://api.deepseek.com/v1/chat/completions"),
        ("groq", "https://api.groq.com/openai/v1/chat/completions"),
        ("mistral", "https://api.mistral.ai/v1/chat/completions"),
        ("xai", "https://api.x.ai/v1/chat/completions"),
        ("gemini", "https://generativelanguage.googleapis.com/v1beta/openai/chat/completions"),
    ] {
        let (model, variable) = (format!("{name}/a/b"), format!("{}_API_KEY", name.to_uppercase()));
        assert_eq!(resolve(&config(&[(&variable, KEY)]), &model), format!("{model} at {address}"));
        let missing = resolve(&config(&[(&variable, "")]), &model);
        assert!(missing.ends_with(&format!("needs a key; set {variable}")), "{missing}");
    }
    for (model, port) in [("ollama/qwen3", 11434), ("lmstudio/m", 1234)] {
        let expected = format!("{model} at http://localhost:{port}/v1/chat/completions");
        assert_eq!(resolve(&config(&[]), model), expected);
    }
}

#[test]
fn an_alias_stands_for_a_model_and_a_wrong_name_says_what_would_do() {
    let mut config = config(&[]);
    config.aliases =
        [("fast", "ollama/qwen3"), ("loop", "loop")].map(|(a, b)| (a.into(), b.into())).into();
    assert!(resolve(&config, "fast").starts_with("ollama/qwen3 at "));
    for name in ["qwen3", "loop", "", "ollama/", "/x", "ollama/a\x1b[2J"] {
        let error = resolve(&config, name);
        assert!(error.contains("write provider/model") && !error.contains('\x1b'), "{error}");
    }
    assert!(resolve(&config, "nobody/m").contains("use one of: anthropic, deepseek, "));
}

#[test]
fn a_custom_provider_gets_the_key_that_it_names_and_the_environment_beats_the_credentials() {
    let rig = Rig::new([chat_says("Hi")]);
    let url = format!("http://{}/llm/", rig.origin.address());
    let mut config = config(&[("OPEN_API_KEY", "unrelated"), ("OPENAI_API_KEY", "openai")]);
    config.providers.insert("corp".into(), provider(&url, Some("CORP_KEY")));
    config.providers.insert("open".into(), provider(&url, None));
    config.providers.insert("openai".into(), provider(&url, None));
    assert!(resolve(&config, "corp/m").ends_with("set CORP_KEY"));
    let key_sent = |config: &Config, model| {
        call(&Client::new(config.clone()), model, &hello()).reply();
        let request = rig.origin.requests().pop().unwrap();
        assert_eq!(request.uri(), "/llm/chat/completions");
        request.headers().get("authorization").map(|key| key.to_str().unwrap().to_owned())
    };
    config.credentials.insert("CORP_KEY".into(), "saved\r\n".into());
    assert_eq!(key_sent(&config, "corp/m").unwrap(), "Bearer saved");
    config.environment.insert("CORP_KEY".into(), "set".into());
    assert_eq!(key_sent(&config, "corp/m").unwrap(), "Bearer set");
    assert_eq!(key_sent(&config, "openai/m").unwrap(), "Bearer openai");
    assert_eq!(key_sent(&config, "open/m"), None);
    let variables = Client::new(config).key_variables();
    assert!(["CORP_KEY", "XAI_API_KEY"].iter().all(|name| variables.contains(&name.to_string())));
}

#[test]
fn variables_make_a_provider_only_when_the_runner_lists_it() {
    let mut config = config(&[("MY_LLM_BASE_URL", "http://127.0.0.1:9/providers/my-llm/v1")]);
    assert!(resolve(&config, "my-llm/m").starts_with("there is no provider"));
    config.environment.insert("RUNNERD_PROVIDERS".into(), "groq,my-llm".into());
    assert!(resolve(&config, "my-llm/m").ends_with(":9/providers/my-llm/v1/chat/completions"));
}

#[test]
fn a_malformed_address_or_key_is_named_and_not_quoted() {
    for (url, variable, why) in [
        ("secret.example.com", None, "is not a URL"),
        ("ftp://secret.example.com", None, "is not http or https"),
        ("https://me:secret@example.com", None, "holds a user name or password"),
        ("https://example.com/?key=secret", None, "has a query"),
        ("https://example.com", Some("sk-secret"), "not the name of a variable"),
        ("https://example.com", Some("TWO_LINES"), "check TWO_LINES"),
    ] {
        let mut config = config(&[("TWO_LINES", "secret\r\nx-more: secret")]);
        config.providers.insert("corp".into(), provider(url, variable));
        let error = resolve(&config, "corp/m");
        assert!(
            error.contains(why) && error.contains("corp") && !error.contains("secret"),
            "{error}"
        );
    }
}

#[test]
fn the_default_model_follows_the_key_that_is_set() {
    let default = |variables| Client::new(config(variables)).default_model();
    let both = [("OPENAI_API_KEY", KEY), ("ANTHROPIC_API_KEY", KEY)];
    assert_eq!(default(&both).unwrap(), "anthropic/claude-opus-5");
    assert_eq!(default(&both[..1]).unwrap(), "openai/gpt-5.2");
    assert!(default(&[]).unwrap_err().to_string().contains("--model"));
}
