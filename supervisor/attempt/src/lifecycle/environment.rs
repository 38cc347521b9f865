//! The baseline's `environment`, with the caller's flags laid over it.

use policy::{Lock, Policy, Workdir};

use crate::Request;
use crate::error::{Result, invalid};

pub(super) struct Environment {
    pub(super) lock: Lock,
    pub(super) setup: Option<String>,
    pub(super) cache_keys: Vec<String>,
    pub(super) workdir: Workdir,
    pub(super) artifacts: Vec<String>,
    /// Present if the tests must pass.
    pub(super) test_command: Option<String>,
}

impl Environment {
    pub(super) fn new(request: &Request, policy: &Policy) -> Result<Self> {
        let declared = policy.declared().clone();
        let asked_keys = Some(request.cache_keys.clone()).filter(|keys| !keys.is_empty());
        let command = policy.test_command().filter(|command| !command.trim().is_empty());
        let no_command = || {
            invalid(format!(
                "the tests are required, but there is no test_command; add one to {}",
                policy::BASELINE_PATH
            ))
        };
        let required = request.require_tests || declared.require_tests;
        let environment = Self {
            artifacts: [declared.artifacts, request.artifacts()?].concat(),
            test_command: required
                .then(|| command.map(Into::into).ok_or_else(no_command))
                .transpose()?,
            lock: request.lock.or(declared.lock).unwrap_or_default(),
            // A `root_setup` is a part of setup, and may be all of it.
            setup: request
                .setup
                .clone()
                .or(declared.setup)
                .or(declared.root_setup.map(|_| String::new())),
            cache_keys: asked_keys.unwrap_or(declared.cache_keys),
            workdir: request.workdir()?.or(declared.workdir).unwrap_or_default(),
        };
        if environment.setup.is_none() && !environment.cache_keys.is_empty() {
            return Err(invalid("a cache key needs a setup command"));
        }
        Ok(environment)
    }
}
