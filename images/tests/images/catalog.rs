//! Operators' tables, and what is rendered from them.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use runnerd_images::{Password, Service};
use tempfile::TempDir;

use crate::{assert_refused, catalog, scratch, store_in};

const QUEUE: &str = r#"
    ["queue:1"]
    port = 4000
    prefix = "queue"
    programs = ["queued"]
    version = ["queued", "-v"]
    version_contains = "v1."
    env = { SECRET = "{password}", MODE = "test" }
    init = ["queued", "init", "{prefix}/share"]
    start = ["queued", "{port}", '{"a": {port}} ${home} {}']
    ready = ["queued", "ping", "{password}"]
    variables = { QUEUE_URL = "q://:{password}@127.0.0.1:{port}" }
"#;

fn install(folder: &TempDir, program: &str, contents: &str, mode: u32) {
    let path = folder.path().join(program);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, contents).unwrap();
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

fn locate(tables: &str, name: &str, folder: &TempDir) -> runnerd_images::Result<Service> {
    catalog(tables, folder.path()).unwrap().locate(name, &store_in(folder))
}

#[test]
fn tables_override_copy_and_add_to_the_built_in_services() {
    let ports = |tables: &str| {
        let catalog = catalog(tables, Path::new("/")).unwrap();
        catalog.ports().map(|(name, port)| format!("{name}={port}")).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(ports(""), "postgres:16=5432 postgres:17=5432 redis:7=6379");
    assert_eq!(
        ports(&format!("'postgres:16'.port = 5416\n'postgres:18'.like = 'postgres:17'\n{QUEUE}")),
        "postgres:16=5416 postgres:17=5432 postgres:18=5432 queue:1=4000 redis:7=6379"
    );
}

#[test]
fn a_mistake_in_a_table_is_named() {
    for (tables, words) in [
        ("'redis:7'.prefx = '/opt'", "unknown field `prefx`"),
        ("'redis:7' = { prefix = '/opt', image = 'redis' }", "not both"),
        ("'redis:7'.start = []", "`start` is missing or empty"),
        ("'redis:7'.start = ['{pasword}']", "unknown placeholder {pasword}"),
        ("'redis:7'.init = ['echo', '{password}']", "cannot use {password}"),
        ("'redis:7'.port = 80", "1024 or more"),
        ("'redis:7'.programs = ['/usr/bin/redis']", "not the path"),
        ("'redis:7'.variables = { 'A=B' = '' }", "cannot name a variable"),
        ("'redis:8'.prefix = '/opt'", "in [services.\"redis:8\"]: `port` is missing"),
        ("'redis:8'.like = 'redis'", "not one of [\"postgres:16\""),
        ("'../redis'.like = 'redis:7'", "start the name"),
    ] {
        assert_refused(catalog(tables, Path::new("/")), words);
    }
}

#[test]
fn commands_are_rendered_and_only_an_attempts_own_get_the_password() {
    let folder = scratch();
    install(&folder, "queue/bin/queued", "", 0o755);
    let service = locate(QUEUE, "queue:1", &folder).unwrap();
    let (prefix, password) = (folder.path().join("queue"), Password::mint().unwrap());
    let secret = password.expose();
    assert_eq!(service.bind(), Some(prefix.as_path()));

    let start = service.start(&password);
    assert_eq!(start.argv, ["queued", "4000", r#"{"a": 4000} ${home} {}"#]);
    assert_eq!(start.env["SECRET"], secret);
    assert!(start.env["PATH"].starts_with(&format!("{}/bin:/usr/", prefix.display())));
    assert_eq!(service.variables(&password)["QUEUE_URL"], format!("q://:{secret}@127.0.0.1:4000"));
    assert!(!format!("{password:?} {:?}", service.ready(&password)).contains(secret));
    assert_ne!(Password::mint().unwrap().expose(), secret);

    let init = service.init().unwrap();
    assert_eq!(Path::new(&init.argv[2]), prefix.join("share"));
    assert_eq!(init.env.keys().collect::<Vec<_>>(), ["MODE", "PATH"]);
}

#[test]
fn a_service_that_the_host_lacks_says_how_to_provide_it() {
    let folder = scratch();
    let tables = "'redis:7'.prefixes = ['first', 'second']";
    install(&folder, "first/bin/redis-server", "", 0o755);
    install(&folder, "second/bin/redis-server", "", 0o755);
    install(&folder, "second/bin/redis-cli", "", 0o700);
    assert_refused(locate(tables, "redis:7", &folder), "second/bin");
    assert_refused(locate(tables, "redis:7", &folder), "Install Redis 7");
    assert_refused(locate(tables, "redis:6", &folder), "the catalog has only");
    assert_refused(locate("'redis:7'.image = 'cache'", "redis:7", &folder), "no image \"cache\"");

    install(&folder, "second/bin/redis-cli", "", 0o755);
    let service = locate(tables, "redis:7", &folder).unwrap();
    assert_eq!(service.bind(), Some(folder.path().join("second").as_path()));
}

#[test]
fn a_prefix_that_the_host_image_shows_needs_no_bind() {
    let tables = "'redis:7' = { prefix = '/usr', programs = ['env'] }";
    assert_eq!(locate(tables, "redis:7", &scratch()).unwrap().bind(), None);
}

#[test]
fn the_fingerprint_follows_the_programs_and_init_alone() {
    let folder = scratch();
    install(&folder, "queue/bin/queued", "old", 0o755);
    let fingerprint = |tables: &str| locate(tables, "queue:1", &folder).unwrap().fingerprint();
    let first = fingerprint(QUEUE);
    assert_eq!(fingerprint(&QUEUE.replace("ping", "status")), first);
    assert_ne!(fingerprint(&QUEUE.replace("share", "lib")), first);
    assert_ne!(fingerprint(&QUEUE.replace("test", "fast")), first);
    assert_ne!(fingerprint(&QUEUE.replace("v1.", "v2.")), first);
    install(&folder, "queue/bin/queued", "newer", 0o755);
    assert_ne!(fingerprint(QUEUE), first);
}
