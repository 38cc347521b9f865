//! The settings and the policy of a run, from the user's files, the repository's and a baseline.

mod credentials;
mod file;
mod recorded;
mod settings;
mod trust;
mod writable;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use policy::{BASELINE_PATH, JERN_JSON_PATH};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use self::credentials::read_credentials;
pub use self::credentials::save_key;
use self::file::{COMMANDS_PART, File, GRANTS_PART};
pub(crate) use self::settings::Budget;
pub use self::settings::{Effort, Settings};
pub use self::trust::Grant;
use self::trust::Trust;
use self::writable::{own_files, real, writable_paths};
use crate::document::{Document, Object, without_comments};
use crate::error::{Error, Result};
use crate::folder::Folder;
use crate::records::FOLDER;
use crate::rules::{Layer, Policy, Script, rules_of};
use crate::source::Source;
use crate::world::{Nobody, Output, User};

/// Where the configuration comes from.
#[derive(Clone, Debug, Default)]
pub struct Places {
    /// The workspace, as an absolute path.
    pub root: PathBuf,
    /// What `~` stands for.
    pub home: Option<PathBuf>,
    /// `~/.config/jern`.
    pub user: Option<PathBuf>,
    /// The file given to `--policy-baseline`.
    pub baseline: Option<PathBuf>,
    /// The digests given to `--policy-trust`, in lowercase hex.
    pub pins: Vec<String>,
    /// The runner's folder, inside an attempt. It stands in for `user` and `baseline`.
    pub attempt: Option<PathBuf>,
    /// For a run that is repeated on other machines: of the user's own settings, only those that
    /// choose and reach a model count.
    pub is_portable: bool,
    /// For a run in which the grants can do no harm, or are its own: none needs trust.
    pub trusts_all: bool,
}

pub struct Configuration {
    pub places: Places,
    pub settings: Settings,
    pub policy: Policy,
    /// All that needed trust, whether it got it or not.
    pub grants: Vec<Grant>,
    /// Keys by the name of their variable. The environment wins.
    pub credentials: BTreeMap<String, String>,
    /// Where programs may write besides the usual places.
    pub(crate) writable: Vec<PathBuf>,
    /// `.jern/skills.ikr`.
    pub(crate) skills: Option<Source>,
    /// `jern.json` as it is written.
    workspace: Object,
    /// In a replay: what [`Self::for_source`] gave when the run was recorded.
    recorded: Option<Value>,
}

impl Configuration {
    /// Every file is checked before `user` is asked to trust any.
    pub fn load(mut places: Places, user: &mut dyn User) -> Result<Self> {
        let is_attempt = places.attempt.is_some();
        if let Some(folder) = &places.attempt {
            places.baseline = Some(folder.join("baseline.json"));
            (places.user, places.pins) = (None, Vec::new());
        }
        let mut warnings = Vec::new();
        let [mut own, workspace, baseline] = read_files(&places, &mut warnings)?;
        let writable = writable_paths([own.as_ref(), workspace.as_ref()], &places, &mut warnings)?;
        if let Some(file) = own.as_mut().filter(|_| places.is_portable) {
            file.settings = file.settings.of_models();
            file.rules = rules_of(json!({})).map_err(Error::Failed)?;
        }
        let credentials = read_credentials(places.user.as_deref(), &mut warnings)?;
        let script = match is_attempt {
            true => None,
            false => Source::within(&places.root, FOLDER, Script::FILE)?,
        };
        let skills = Source::within(&places.root, FOLDER, "skills.ikr")?;
        let mut trust = Trust::open(&places)?;
        warnings.iter().for_each(|warning| user.show(Output::Notice(warning)));
        // In an attempt the checkout is never trusted, so there is nothing to advise.
        let user = if is_attempt { &mut Nobody } else { user };

        let (mut settings, mut layers) = (Settings::default(), Vec::new());
        let servers = own.iter().flat_map(|file| file.settings.mcp_servers.keys());
        let runner = runner_layer(&places, servers.filter(|_| is_attempt))?;
        let object = workspace.as_ref().map(|file| file.document.object.clone());
        let test_command = workspace.as_ref().and_then(|file| file.settings.test_command.clone());
        let files = [
            ("config.json", own, None),
            (JERN_JSON_PATH, workspace, Some(places.root.join(JERN_JSON_PATH))),
            (Layer::BASELINE, baseline, places.baseline.clone().filter(|_| !is_attempt)),
        ];
        for (source, file, path) in files {
            let Some(mut file) = file else { continue };
            let trusted = match path {
                None => vec![GRANTS_PART, COMMANDS_PART],
                Some(path) => {
                    let is_pinned = trust.is_pinned(&file.digest(&file.document.object)?);
                    trust.settle(file.grants(&path, is_pinned)?, user)?
                }
            };
            if !trusted.contains(&COMMANDS_PART) {
                file.settings.drop_commands();
            }
            if !file.rules.stated().is_empty() {
                let digest = file.digest(file.rules.stated())?;
                let has_grants = trusted.contains(&GRANTS_PART);
                layers.push(Layer { source, rules: file.rules, digest, has_grants });
            }
            settings.merge(file.settings);
        }
        // A denial names the first layer that makes it, and a baseline is the hardest to change.
        layers.reverse();
        layers.push(runner);
        let script = script.map(|it| trusted_script(it, &places.root, &mut trust, user));
        let policy = Policy::new(layers, script.transpose()?.flatten(), is_attempt);
        if settings.test_command.is_none() {
            settings.test_command = test_command.filter(|line| policy.lets_shell_run(line));
        }
        let (grants, workspace) = (trust.seen, object.unwrap_or_default());
        Ok(Self {
            places,
            settings,
            policy,
            grants,
            credentials,
            writable,
            skills,
            workspace,
            recorded: None,
        })
    }

    /// `jern/workspace-config`: `jern.json` with the settings in force, and nothing that may hold a
    /// key.
    pub(crate) fn for_source(&self) -> Value {
        if let Some(recorded) = &self.recorded {
            return recorded.clone();
        }
        let mut shown = self.workspace.clone();
        let Settings { test_command, thinking_tokens, reasoning_effort, limits, .. } =
            &self.settings;
        let in_force = [
            ("test_command", json!(test_command)),
            ("thinking_tokens", json!(thinking_tokens)),
            ("reasoning_effort", json!(reasoning_effort)),
            ("context_tokens", json!(limits.context_tokens)),
            ("mcp_servers", Value::Null),
            ("providers", Value::Null),
        ];
        shown.extend(in_force.map(|(key, value)| (key.to_owned(), value)));
        shown.retain(|_, value| !value.is_null());
        without_comments(&shown)
    }
}

/// The user's `config.json`, `jern.json` and the baseline.
fn read_files(places: &Places, warnings: &mut Vec<String>) -> Result<[Option<File>; 3]> {
    let at =
        |folder: Option<&PathBuf>, name| folder.map_or(Ok(None), |it| Document::at(&it.join(name)));
    let own = at(places.attempt.as_ref().or(places.user.as_ref()), "config.json")?;
    let workspace = match at(places.attempt.as_ref(), JERN_JSON_PATH)? {
        Some(pinned) => Some(Document { name: JERN_JSON_PATH.into(), ..pinned }),
        None => Document::within(&Folder::root(&places.root)?, JERN_JSON_PATH)?,
    };
    let baseline = places.baseline.as_ref().map(|path| {
        let missing = format!("cannot read the baseline {}: there is no such file", path.display());
        Document::at(path)?.ok_or(Error::Invalid(missing))
    });
    Ok([
        own.map(|it| File::of_settings(it, warnings)).transpose()?,
        workspace.map(|it| File::of_settings(it, warnings)).transpose()?,
        baseline.transpose()?.map(|it| File::of_baseline(it, warnings)).transpose()?,
    ])
}

/// The rules that no file can lift: the agent edits neither its baseline nor its own records. It
/// may call the tools of `servers`.
fn runner_layer<'a>(places: &Places, servers: impl Iterator<Item = &'a String>) -> Result<Layer> {
    let records = ["memory.json", "sessions/", "trace-"].map(|name| format!("{FOLDER}/{name}"));
    let mut protected: Vec<_> = [BASELINE_PATH.to_owned()].into_iter().chain(records).collect();
    for path in own_files(places).chain(places.baseline.as_deref().map(real)) {
        let inside = path.strip_prefix(&places.root).ok().and_then(Path::to_str);
        protected.extend(inside.filter(|path| !path.is_empty()).map(String::from));
    }
    let allow: Vec<_> = servers.map(|name| format!("mcp__{name}__*")).collect();
    Layer::runner(json!({"protected_paths": protected, "allow": allow}))
}

fn trusted_script(
    source: Source,
    root: &Path,
    trust: &mut Trust<'_>,
    user: &mut dyn User,
) -> Result<Option<Script>> {
    let (text, digest) = text_and_digest(&source);
    let grant = Grant {
        file: source.name.clone(),
        part: "rules",
        digest: digest.clone(),
        text: text.clone(),
        is_trusted: false,
        identity: root.join(&source.name).display().to_string(),
    };
    if trust.settle(vec![grant], user)?.is_empty() {
        return Ok(None);
    }
    user.show(Output::Notice(&format!("the rules of {} are in force", source.name)));
    Script::load(&Source { text, ..source }, digest).map(Some)
}

/// Saving a file with other line ends or a byte order mark is no change.
fn text_and_digest(Source { text, .. }: &Source) -> (String, String) {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text).replace("\r\n", "\n");
    let digest = hex::encode(Sha256::digest(&text));
    (text, digest)
}
