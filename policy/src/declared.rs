//! The keys of `environment` that shape the workspace: lock, setup, image, variables, place,
//! artifacts and tests.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::json::is_comment;
use crate::paths::is_plain;
use crate::section::{Section, check_entry, show};

/// The kernel takes 128 KiB for one argument or variable.
pub const MAX_TEXT_BYTES: usize = 64 << 10;
const MAX_ENTRIES: usize = 256;

/// What the sandbox takes from the image or makes itself, by its first component.
const SYSTEM_FOLDERS: &str =
    "bin boot dev etc lib lib32 lib64 libx32 proc root run sbin sys usr var";
const RUNNERS_FOLDERS: [&str; 3] = [Workdir::DEFAULT, "/tmp", "/home/agent"];

/// What a repository says that its work needs. A caller's flags override it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Declared {
    pub lock: Option<Lock>,
    /// Runs before `setup`, as the image's root.
    pub root_setup: Option<String>,
    pub setup: Option<String>,
    pub cache_keys: Vec<String>,
    pub image: Option<String>,
    /// A name without a value is unset.
    pub env: BTreeMap<String, Option<String>>,
    pub workdir: Option<Workdir>,
    /// Patterns, in `.gitignore` syntax.
    pub artifacts: Vec<String>,
    pub require_tests: bool,
    /// Whether programs may make sandboxes of their own.
    pub nested_sandboxes: bool,
}

impl Declared {
    pub(crate) fn parse(section: Section<'_>) -> Result<Self, String> {
        let declared = Self {
            lock: section.parsed("lock", str::parse)?,
            root_setup: section.parsed("root_setup", command)?,
            nested_sandboxes: section.flag("nested_sandboxes")?.unwrap_or_default(),
            setup: section.parsed("setup", command)?,
            cache_keys: section.list("cache_keys", cache_key)?.unwrap_or_default(),
            image: section.parsed("image", |name| check_entry(name).map(|()| name.into()))?,
            env: variables(section.section("env")?)?,
            workdir: section.parsed("workdir", str::parse)?,
            artifacts: section.list("artifacts", crate::artifact_pattern)?.unwrap_or_default(),
            require_tests: section.flag("require_tests")?.unwrap_or_default(),
        };
        let counts = [
            ("cache_keys", declared.cache_keys.len()),
            ("env", declared.env.len()),
            ("artifacts", declared.artifacts.len()),
        ];
        for (key, count) in counts {
            if count > MAX_ENTRIES {
                return Err(format!(
                    "environment.{key} has {count} entries; list at most {MAX_ENTRIES}"
                ));
            }
        }
        if declared.setup.is_none()
            && declared.root_setup.is_none()
            && !declared.cache_keys.is_empty()
        {
            return Err("environment.cache_keys keeps the result of setup; add \
                        environment.setup, or remove it"
                .into());
        }
        Ok(declared)
    }
}

fn command(text: &str) -> Result<String, String> {
    if text.trim().is_empty() {
        return Err("is empty; write a shell command, or remove the key".into());
    }
    check_text(text).map(|()| text.into())
}

fn cache_key(written: &str) -> Result<String, String> {
    let path = written.trim_start_matches("./");
    if path.contains('*') || !is_plain(path.as_bytes()) {
        return Err(format!(
            "{written:?} is not one file; write its path from the repository's root, like \
             \"package-lock.json\""
        ));
    }
    Ok(path.into())
}

fn variables(env: Section<'_>) -> Result<BTreeMap<String, Option<String>>, String> {
    let variable = |(name, value): (&String, &Value)| {
        let mistake = |problem| format!("environment.env: {name:?} {problem}");
        check_variable_name(name).map_err(mistake)?;
        if name.starts_with(RUNNERS_VARIABLES) {
            return Err(mistake("is one of runnerd's own variables; choose another name".into()));
        }
        let value = match value {
            Value::Null => None,
            Value::String(text) => Some(literal(name, text).map_err(mistake)?),
            other => {
                let found = show(other);
                return Err(mistake(format!(
                    "must be a string in quotes, or null to unset it, not {found}"
                )));
            }
        };
        Ok((name.clone(), value))
    };
    env.object.into_iter().flatten().filter(|(name, _)| !is_comment(name)).map(variable).collect()
}

/// `"PATH": "bin:$PATH"` would leave the agent without any program.
fn literal(name: &str, value: &str) -> Result<String, String> {
    let is_own = |rest: &str| {
        let end = rest.trim_start_matches('{').strip_prefix(name);
        end.is_some_and(|end| !end.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_'))
    };
    if value.split('$').skip(1).any(is_own) {
        return Err(format!(
            "refers to ${name}, but values are not expanded; have setup run \
             `echo \"{name}=...\" >>$RUNNERD_ENV` instead"
        ));
    }
    check_text(value).map(|()| value.into())
}

/// The start of the names that only runnerd and its caller set.
pub const RUNNERS_VARIABLES: &str = "RUNNERD_";

/// The error completes a sentence that starts with the name.
pub fn check_variable_name(name: &str) -> Result<(), String> {
    let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    if name.is_empty() || name.len() > 256 || !is_word {
        return Err("cannot name a variable; use letters, digits and _".into());
    }
    Ok(())
}

/// Refuses what no program can be given. The error completes a sentence that names the text.
pub fn check_text(text: &str) -> Result<(), String> {
    if text.len() > MAX_TEXT_BYTES {
        Err(format!("has {} bytes; the limit is {MAX_TEXT_BYTES}", text.len()))
    } else if text.contains('\0') {
        Err("holds a NUL byte, which no program can be given".into())
    } else {
        Ok(())
    }
}

/// Whether file ownership stops a forbidden edit at once. The gate judges the change either way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Lock {
    /// The agent owns only the tracked files that it may edit, and not git's settings or hooks.
    #[default]
    Files,
    /// An ordinary checkout.
    None,
}

impl FromStr for Lock {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "files" => Ok(Self::Files),
            "none" => Ok(Self::None),
            _ => Err(format!("{text:?} is no kind of lock; write \"files\" or \"none\"")),
        }
    }
}

impl fmt::Display for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Where the repository is in the sandbox: an absolute path that is neither the system's nor
/// the runner's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workdir(String);

impl Workdir {
    /// It leads to the repository wherever that is.
    pub const DEFAULT: &str = "/repo";

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for Workdir {
    fn default() -> Self {
        Self(Self::DEFAULT.into())
    }
}

impl FromStr for Workdir {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        check_entry(written)?;
        let path = written.strip_suffix('/').unwrap_or(written);
        let refuse =
            |fault: &str| Err(format!("{written:?} {fault}; write one like \"/code/shop\""));
        let Some(rest) = path.strip_prefix('/').filter(|rest| is_plain(rest.as_bytes())) else {
            return refuse("is not an absolute path to a folder, without \".\" or \"..\"");
        };
        let is_within = |inner: &str, outer: &str| std::path::Path::new(inner).starts_with(outer);
        let clash = |own: &&str| is_within(path, own) || is_within(own, path);
        if path.len() > 255 {
            refuse("is over 255 bytes long")
        } else if SYSTEM_FOLDERS.split(' ').any(|folder| is_within(rest, folder)) {
            refuse("is a system path")
        } else if let Some(own) = RUNNERS_FOLDERS.into_iter().find(clash)
            && path != Self::DEFAULT
        {
            refuse(&format!("clashes with the sandbox's own {own}"))
        } else {
            Ok(Self(path.into()))
        }
    }
}
