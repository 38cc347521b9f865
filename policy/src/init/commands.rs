//! Setup, its cache keys and the test command, from a project's manifests.

use serde_json::Value;

use super::{Choice, Project};

/// The files whose text matters. Of the others, only their presence does.
pub const MANIFESTS: [&str; 3] = ["package.json", "pyproject.toml", "Makefile"];

const REQUIREMENTS: [&str; 5] = [
    "requirements.txt",
    "requirements-dev.txt",
    "requirements-test.txt",
    "dev-requirements.txt",
    "test-requirements.txt",
];
/// The usual names of a Python project's extra or group for testing, the best first.
const TEST_GROUPS: [&str; 4] = ["test", "tests", "testing", "dev"];

#[derive(Default)]
pub(super) struct Commands {
    pub(super) setup: Option<Choice>,
    pub(super) cache_keys: Vec<Choice>,
    pub(super) test: Option<Choice>,
}

/// How the tools of one language are run.
struct Toolchain {
    /// The file that gave it away.
    marker: &'static str,
    setup: Option<String>,
    /// Those that are tracked become cache keys.
    keys: Vec<&'static str>,
    test: Option<String>,
}

/// Every language's setup, and the tests of the first that has any.
pub(super) fn find(project: &Project<'_>) -> Commands {
    let found: Vec<_> =
        simple(project).chain(python(project)).chain(node(project)).chain(make(project)).collect();
    let with_setup: Vec<_> = found.iter().filter(|one| one.setup.is_some()).collect();
    let setup: Vec<_> = with_setup.iter().filter_map(|one| one.setup.as_deref()).collect();
    let markers: Vec<_> = with_setup.iter().map(|one| one.marker).collect();
    let why = format!(
        "from {}; the operator's egress.setup_allow must list the hosts that it needs",
        markers.join(", ")
    );
    let keys = with_setup.iter().flat_map(|one| &one.keys).filter(|key| project.has(key));
    Commands {
        setup: (!setup.is_empty()).then(|| (setup.join(" && "), why)),
        cache_keys: keys
            .map(|&key| (key.into(), "setup runs again when it changes".into()))
            .collect(),
        test: found
            .iter()
            .find_map(|one| Some((one.test.clone()?, format!("from {}", one.marker)))),
    }
}

impl Project<'_> {
    fn has(&self, name: &str) -> bool {
        self.tracked.iter().any(|path| path.as_bytes() == name.as_bytes())
    }

    fn text(&self, name: &str) -> &str {
        let found = self.manifests.iter().find(|(known, _)| *known == name);
        found.map_or("", |(_, text)| text.trim_start_matches('\u{feff}'))
    }
}

/// Those whose marker says it all. Of Maven and Gradle, the first is taken.
fn simple(project: &Project<'_>) -> impl Iterator<Item = Toolchain> {
    let all: [(_, _, &[_], _); 7] = [
        ("Cargo.toml", "cargo fetch", &["Cargo.lock"], "cargo test --offline --workspace"),
        ("go.mod", "go mod download", &["go.sum"], "go test ./..."),
        // `dependency:go-offline` leaves out the plugins that only a test run loads.
        ("pom.xml", "mvn -q -B test -Dmaven.test.failure.ignore", &[], "mvn -q -B -o test"),
        (
            "gradlew",
            "./gradlew --no-daemon testClasses",
            &["build.gradle", "build.gradle.kts"],
            "./gradlew --offline test",
        ),
        (
            "Gemfile",
            "bundle config set path ~/gems && bundle install",
            &["Gemfile.lock"],
            "bundle exec rake test",
        ),
        ("composer.json", "composer install", &["composer.lock"], "vendor/bin/phpunit"),
        ("configure.ac", "autoreconf -i && ./configure", &["Makefile.am"], "make check"),
    ];
    let is_used =
        |marker: &str| project.has(marker) && !(marker == "gradlew" && project.has("pom.xml"));
    all.into_iter().filter(move |(marker, ..)| is_used(marker)).map(
        |(marker, setup, keys, test)| Toolchain {
            marker,
            setup: Some(setup.into()),
            keys: [&[marker], keys].concat(),
            test: Some(test.into()),
        },
    )
}

fn node(project: &Project<'_>) -> Option<Toolchain> {
    let manifest: Value = serde_json::from_str(project.text("package.json")).ok()?;
    let managers = [
        ("pnpm-lock.yaml", "pnpm", "pnpm install --frozen-lockfile"),
        ("yarn.lock", "yarn", "yarn install --frozen-lockfile"),
        ("package-lock.json", "npm", "npm ci"),
    ];
    let (lock, program, install) = managers
        .into_iter()
        .find(|(lock, ..)| project.has(lock))
        .unwrap_or(("package-lock.json", "npm", "npm install --no-package-lock"));
    let needs = |key: &str| manifest[key].as_object().is_some_and(|all| !all.is_empty());
    // `npm init` writes a script that only fails.
    let script =
        manifest["scripts"]["test"].as_str().filter(|script| !script.contains("no test specified"));
    Some(Toolchain {
        marker: "package.json",
        setup: ["dependencies", "devDependencies"].into_iter().any(needs).then(|| install.into()),
        keys: vec!["package.json", lock],
        test: script.map(|_| format!("{program} test")),
    })
}

fn python(project: &Project<'_>) -> Option<Toolchain> {
    let manifest: toml::Table = project.text("pyproject.toml").parse().unwrap_or_default();
    let is_package = project.has("setup.py")
        || ["project", "build-system"].iter().any(|key| manifest.contains_key(*key));
    let files: Vec<_> = REQUIREMENTS.into_iter().filter(|name| project.has(name)).collect();
    let configured = ["pytest.ini", "conftest.py", "tests/conftest.py"];
    let packaged = ["pyproject.toml", "setup.py"].into_iter().filter(|_| is_package);
    let marker = packaged.chain(files.clone()).chain(configured).find(|name| project.has(name))?;

    let among = |table: Option<&toml::Value>| {
        TEST_GROUPS.into_iter().find(|name| table.is_some_and(|all| all.get(name).is_some()))
    };
    let extra = among(manifest.get("project").and_then(|table| table.get("optional-dependencies")));
    let group =
        among(manifest.get("dependency-groups")).filter(|&group| extra.is_none() || group != "dev");
    let mut wanted: Vec<_> = files.iter().map(|name| format!("-r {name}")).collect();
    wanted.extend(
        is_package.then(|| extra.map_or("-e .".into(), |extra| format!("-e '.[{extra}]'"))),
    );
    wanted.extend(group.map(|group| format!("--group {group}")));
    // `--group` came with pip 25.1.
    let upgrade = if group.is_some() { "~/venv/bin/pip install -q -U pip && " } else { "" };
    Some(Toolchain {
        marker,
        setup: (!wanted.is_empty()).then(|| {
            format!(
                "python3 -m venv ~/venv && {upgrade}~/venv/bin/pip install -q {} pytest && \
                 echo PATH=$HOME/venv/bin:$PATH >>$RUNNERD_ENV",
                wanted.join(" ")
            )
        }),
        keys: [&["pyproject.toml", "setup.py", "setup.cfg"], &files[..]].concat(),
        test: Some("python3 -m pytest -q".into()),
    })
}

/// For a project whose language has no test command of its own.
fn make(project: &Project<'_>) -> Option<Toolchain> {
    let has_target = |target: &&str| {
        project.text("Makefile").lines().any(|line| line.starts_with(&format!("{target}:")))
    };
    let (marker, test) = match ["test", "check"].into_iter().find(has_target) {
        Some(target) => ("Makefile", format!("make {target}")),
        None if project.has("CMakeLists.txt") => (
            "CMakeLists.txt",
            "cmake -B /tmp/build && cmake --build /tmp/build && ctest --test-dir /tmp/build".into(),
        ),
        None if project.has("test.sh") => ("test.sh", "./test.sh".into()),
        None => return None,
    };
    Some(Toolchain { marker, setup: None, keys: Vec::new(), test: Some(test) })
}
