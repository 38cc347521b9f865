//! Decides what of a request reaches the provider. No I/O.
//!
//! An offer that the model can do without, such as a tool or an option, is left out. Whatever would
//! change the request's meaning by its absence is refused.

mod content;
mod gemini;
mod vocabulary;

use crate::json::{Json, Object};
use crate::refusal::{Refusal, quote};
use crate::route::{Api, Route};
use crate::settings::{Feature, Provider};
use vocabulary::Class;

const MAX_MODEL_NAME: usize = 256;
const MAX_NOTICES: usize = 16;

/// A request that may be sent.
#[derive(Default)]
pub(crate) struct Screened {
    pub(crate) body: Vec<u8>,
    pub(crate) model: String,
    pub(crate) stream: bool,
    /// What was left out, and how the operator would allow it.
    pub(crate) notices: Vec<String>,
}

pub(crate) fn screen(
    api: Api,
    route: &Route,
    provider: &Provider,
    body: &[u8],
) -> Result<Screened, Refusal> {
    let unreadable = |cause| Refusal::malformed(format!("cannot read the request's JSON: {cause}"));
    let Json::Object(mut request) = Json::parse(body).map_err(unreadable)? else {
        return Err(Refusal::malformed("the request is not a JSON object"));
    };
    let mut screen = Screen { api, provider, notices: Vec::new(), tools_offered: 0, tools_kept: 0 };
    let (named, streams) = route.in_path.as_ref().map(|(model, it)| (&**model, *it)).unzip();
    let model = screen.model(named.or(request.text("model")))?;
    let stream = match request.get("stream") {
        _ if streams.is_some() => streams == Some(true),
        None => false,
        Some(Json::Bool(stream)) => *stream,
        // A lenient upstream would stream for "true", and report no usage.
        Some(_) => return Err(Refusal::malformed("\"stream\" must be true or false")),
    };
    request = match api {
        Api::Gemini => screen.gemini_fields(request, &model)?,
        _ => screen.fields(request)?,
    };
    // A search made on the agent's behalf, sent on without its one tool, would get an invented answer.
    if screen.tools_offered > 0 && screen.tools_kept == 0 {
        return Err(Refusal::forbidden(format!("no tool remains: {}", screen.notices.join("; "))));
    }
    if stream && api == Api::Chat {
        ask_for_usage(&mut request);
    }
    let body = serde_json::to_vec(&request).map_err(unreadable)?;
    Ok(Screened { body, model, stream, notices: screen.notices })
}

/// The body that a POST to `target` would send on, and the notices, under a provider's defaults.
#[doc(hidden)]
pub fn screen_for_fuzzing(target: &str, body: &[u8]) -> Option<(Vec<u8>, Vec<String>)> {
    let route = Route::of(&http::Request::post(target).body(()).ok()?.into_parts().0).ok()?;
    let screened = screen(route.api?, &route, &Provider::default(), body).ok()?;
    Some((screened.body, screened.notices))
}

struct Screen<'a> {
    api: Api,
    provider: &'a Provider,
    notices: Vec<String>,
    tools_offered: usize,
    tools_kept: usize,
}

impl Screen<'_> {
    fn model(&self, name: Option<&str>) -> Result<String, Refusal> {
        let usable = |name: &&str| name.len() <= MAX_MODEL_NAME && !name.contains(char::is_control);
        let Some(model) = name.filter(usable) else {
            return Err(Refusal::malformed("\"model\" must be the name of a model"));
        };
        let what = format!("the model {}", quote(model));
        if !self.provider.allows_model(model) {
            let allowed = self.provider.models.join(", ");
            return Err(Refusal::forbidden(format!(
                "{what} is not allowed; use one of: {allowed}"
            )));
        }
        if vocabulary::model_searches(model) {
            self.require(Feature::WebSearch, &what)?;
        }
        Ok(model.to_owned())
    }

    fn fields(&mut self, request: Object) -> Result<Object, Refusal> {
        let mut kept = Vec::new();
        for (name, mut value) in request.0 {
            if !self.keeps_field(vocabulary::field(self.api, &name), &name, &value)? {
                continue;
            }
            match name.as_str() {
                "tools" => self.tools(&mut value)?,
                name if vocabulary::holds_content(name) => self.content(&mut value)?,
                _ => {}
            }
            kept.push((name, value));
        }
        Ok(Object(kept))
    }

    fn keeps_field(&mut self, class: Class, name: &str, value: &Json) -> Result<bool, Refusal> {
        let Some(fix) = self.objection(class, name) else { return Ok(true) };
        let what = format!("the field {}", quote(name));
        match class {
            _ if value.is_off() => {}
            Class::Needs(_) => return Err(not_allowed(&what, &fix)),
            _ => self.left_out(&what, &fix),
        }
        Ok(false)
    }

    /// What the operator would have to configure, unless `name` is allowed already.
    fn objection(&self, class: Class, name: &str) -> Option<String> {
        match class {
            Class::Plain => None,
            Class::Needs(feature) if self.provider.allow.contains(&feature) => None,
            Class::Needs(feature) => Some(format!("{feature} to the gateway's allow list")),
            Class::Unknown if self.provider.pass.iter().any(|passed| passed == name) => None,
            Class::Unknown => Some("it to the gateway's pass list".to_owned()),
        }
    }

    fn require(&self, feature: Feature, what: &str) -> Result<(), Refusal> {
        self.objection(Class::Needs(feature), "").map_or(Ok(()), |fix| Err(not_allowed(what, &fix)))
    }

    fn left_out(&mut self, what: &str, fix: &str) {
        if self.notices.len() < MAX_NOTICES {
            self.notices.push(format!("{what} was left out (the operator can add {fix})"));
        }
    }
}

fn not_allowed(what: &str, fix: &str) -> Refusal {
    Refusal::forbidden(format!("{what} is not allowed (the operator can add {fix})"))
}

/// A chat stream reports usage only when asked, and asking is an error when not streaming.
fn ask_for_usage(request: &mut Object) {
    let mut options = match request.remove("stream_options") {
        Some(Json::Object(options)) => options,
        _ => Object::default(),
    };
    // Last, so that it also wins at an upstream that folds the case of keys.
    options.set("include_usage", Json::Bool(true));
    request.set("stream_options", Json::Object(options));
}
