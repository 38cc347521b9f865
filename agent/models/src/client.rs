//! One call, with its retries.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use serde_json::Value;
use tokio::runtime::Runtime;
use tokio::time::sleep;

use crate::config::Config;
use crate::connection::Pool;
use crate::error::Error;
use crate::failure::{Failure, Kind};
use crate::model::{self, Format, Model};
use crate::reply::{Event, OnEvent, Reply};
use crate::request::Request;
use crate::{anthropic, openai, response};

/// A signal handler can set a flag, but cannot wake a task.
const CANCEL_POLL: Duration = Duration::from_millis(10);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// A provider that asks for a longer wait is not called again.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);
const MAX_CONNECT_RETRIES: u32 = 2;
const MAX_MESSAGE_CHARS: usize = 600;

/// Calls models, and keeps its connection between calls. Making one does no I/O.
pub struct Client {
    config: Config,
    pool: Pool,
    /// The models that have refused a budget for thinking.
    adaptive: Mutex<BTreeSet<String>>,
    runtime: OnceLock<Runtime>,
}

impl Client {
    pub fn new(config: Config) -> Self {
        Self { config, pool: Pool::default(), adaptive: Mutex::default(), runtime: OnceLock::new() }
    }

    /// The model that `provider/model` or an alias names. A missing key is an error here.
    pub fn model(&self, name: &str) -> Result<Model, Error> {
        Model::named(name, &self.config)
    }

    /// The name to use when neither `--model` nor `default_model` gives one.
    pub fn default_model(&self) -> Result<String, Error> {
        model::default_name(&self.config)
    }

    /// The variables that may hold a provider's key, which the agent's programs need not inherit.
    pub fn key_variables(&self) -> Vec<String> {
        model::key_variables(&self.config)
    }

    /// Sends `request` and waits for the whole reply. It must not be called from async code.
    ///
    /// The request is an object with `messages`, oldest first, and optionally `system`, `tools`,
    /// `tool_choice`, `max_tokens`, `temperature`, `top_p`, `stop_sequences` and these three:
    ///
    /// - `thinking`: `{"type": "enabled", "budget_tokens": N}`. The client adds N to `max_tokens`.
    /// - `reasoning_effort`: `"low"`, `"medium"` or `"high"`.
    /// - `cache_control`: `{"type": "ephemeral"}`, on a block or a tool. On the request itself, it
    ///   marks the system prompt and the end of the conversation.
    ///
    /// A provider gets only those that its format has. A null is the same as no value.
    ///
    /// The reply has `role`, `model`, `content`, `stop_reason` and `usage`. The usage always has
    /// `input_tokens` and `output_tokens`. Cached input is apart from `input_tokens`, in
    /// `cache_read_input_tokens` and `cache_creation_input_tokens`, where there was any.
    ///
    /// Setting `cancel` ends the call within 20 ms. The client never clears it.
    pub fn call(
        &self,
        model: &Model,
        request: &Value,
        cancel: &AtomicBool,
        on_event: &mut dyn FnMut(Event<'_>),
    ) -> Result<Value, Error> {
        let request = Request::parse(request)?;
        let total = self.config.limits.total;
        let runtime = self.runtime().map_err(|failure| error(model, &failure))?;
        runtime.block_on(async {
            let result = tokio::select! {
                biased;
                () = cancelled(cancel) => Err(Error::Cancelled),
                () = sleep(total) => {
                    Err(error(model, &Failure::lasting(format!("it took over {total:?}"))))
                }
                reply = self.retry(model, &request, on_event) => {
                    reply.map_err(|failure| error(model, &failure))
                }
            };
            // A dropped connection closes in its own task. Until then the provider goes on writing.
            tokio::task::yield_now().await;
            result
        })
    }

    fn runtime(&self) -> Result<&Runtime, Failure> {
        if let Some(runtime) = self.runtime.get() {
            return Ok(runtime);
        }
        let built = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let built =
            built.map_err(|cause| Failure::caused(Kind::Lasting, "cannot start", &cause))?;
        Ok(self.runtime.get_or_init(|| built))
    }

    async fn retry(
        &self,
        model: &Model,
        request: &Request,
        on_event: OnEvent<'_>,
    ) -> Result<Value, Failure> {
        let (mut body, mut retries) = (self.body(model, request), 0);
        loop {
            let mut failure = match self.exchange(model, &body, on_event).await {
                Ok(reply) => return Ok(reply.canonical(&model.provider, &model.id, body.len())),
                Err(failure) => failure,
            };
            // Anthropic's newer models refuse a budget, and no name tells which those are.
            if failure.status == Some(400)
                && failure.message.contains("thinking.type.adaptive")
                && self.adaptive.lock().is_ok_and(|mut known| known.insert(model.to_string()))
            {
                body = self.body(model, request);
                continue;
            }
            let Some(wait) = self.wait(&failure, retries) else {
                if retries > 0 {
                    failure.message = format!("after {} tries, {}", retries + 1, failure.message);
                }
                return Err(failure);
            };
            on_event(Event::Retry { wait, cause: &clean(&failure.message, model) });
            sleep(wait).await;
            retries += 1;
        }
    }

    fn body(&self, model: &Model, request: &Request) -> Bytes {
        let is_adaptive = self.adaptive.lock().is_ok_and(|all| all.contains(&model.to_string()));
        let body = match model.format {
            Format::Anthropic => anthropic::write(request, &model.id, is_adaptive),
            Format::OpenAi => openai::write(request, &model.provider, &model.id),
        };
        serde_json::to_vec(&body).expect("a JSON value can be written").into()
    }

    async fn exchange(
        &self,
        model: &Model,
        body: &Bytes,
        on_event: OnEvent<'_>,
    ) -> Result<Reply, Failure> {
        let silence = self.config.limits.silence;
        let sending = self.pool.send(model, body, &self.config);
        let (response, connection) = response::within(silence, sending).await??;
        let reply = response::read(response, model.format, silence, on_event).await?;
        self.pool.keep(connection).await;
        Ok(reply)
    }

    /// The wait before the next try, if there is to be one.
    fn wait(&self, failure: &Failure, retries: u32) -> Option<Duration> {
        let limits = &self.config.limits;
        let allowed = match failure.kind {
            Kind::Transient => limits.retries,
            Kind::Unreachable => limits.retries.min(MAX_CONNECT_RETRIES),
            Kind::Lasting | Kind::ContextFull => 0,
        };
        // Up to a quarter less, so that agents which failed together do not return together.
        let jitter = 1.0 - f64::from(RandomState::new().hash_one(retries) as u8) / 1024.0;
        let backoff = limits.backoff.saturating_mul(2u32.saturating_pow(retries)).min(MAX_BACKOFF);
        let wait = failure.retry_after.unwrap_or(backoff.mul_f64(jitter));
        (retries < allowed && wait <= MAX_RETRY_AFTER).then_some(wait)
    }
}

impl Drop for Client {
    /// A runtime would otherwise wait for the lookup of a name that a cancelled call began.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

async fn cancelled(flag: &AtomicBool) {
    while !flag.load(Ordering::Relaxed) {
        sleep(CANCEL_POLL).await;
    }
}

fn error(model: &Model, failure: &Failure) -> Error {
    let advice = match (failure.status, &model.key_variable, failure.retry_after) {
        (Some(401), Some(variable), _) => format!("; check {variable}"),
        (Some(401), None, _) => "; give the provider an api_key_env".into(),
        (.., Some(wait)) if wait > MAX_RETRY_AFTER => {
            format!("; the provider asks for a wait of {} s", wait.as_secs())
        }
        _ => String::new(),
    };
    let (message, model) = (clean(&failure.message, model) + &advice, model.to_string());
    match failure.kind {
        Kind::ContextFull => Error::ContextFull { model, message },
        _ => Error::Provider { model, status: failure.status, message },
    }
}

/// The key goes before the text is cut, or its first half could stay.
fn clean(message: &str, model: &Model) -> String {
    let masked = model.key.as_ref().map(|key| message.replace(key, "[masked]"));
    let kept = masked.as_deref().unwrap_or(message).chars().take(MAX_MESSAGE_CHARS);
    kept.map(|c| if c.is_control() { ' ' } else { c }).collect()
}
