//! Tokens of a GitHub App.

use std::fs;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::mock::*;
use crate::{assert_fails, assert_has, openssl, unix_time};

/// GitHub's checks: RS256 by the app's key, its id, and an end at most ten minutes away.
fn is_the_apps(keys: &Path, jwt: &str) -> Option<()> {
    let (message, signature) = jwt.rsplit_once('.')?;
    let decode = |part| BASE64_URL_SAFE_NO_PAD.decode(part).ok();
    fs::write(keys.join("message"), message).unwrap();
    fs::write(keys.join("signature"), decode(signature)?).unwrap();
    openssl(keys, "dgst -sha256 -prverify pkcs1.pem -signature signature message")?;
    let parse = |part| serde_json::from_slice::<Value>(&decode(part)?).ok();
    let (head, claims) = message.split_once('.')?;
    let (head, claims, now) = (parse(head)?, parse(claims)?, unix_time());
    let is_live =
        claims["iat"].as_u64()? <= now && (now..=now + 600).contains(&claims["exp"].as_u64()?);
    (head["alg"] == "RS256" && claims["iss"] == 42 && is_live).then_some(())
}

/// App 42, installed with no access to checks, statuses or Actions. Its key is in the folder.
fn installed() -> (Github, TempDir) {
    let keys = TempDir::new().unwrap();
    openssl(keys.path(), "genrsa -traditional -out pkcs1.pem 2048").unwrap();
    let folder = keys.path().to_owned();
    let granted = json!({ "contents": "write", "pull_requests": "write", "issues": "read", "workflows": "write" });
    let issues = one_issue(|token| token == "ghs_read");
    let github = Github::start(move |route, request| {
        Some(match route {
            "GET /issues" => issues(route, request)?,
            _ if is_the_apps(&folder, bearer(request)).is_none() => failure(401, "Bad credentials"),
            "GET /installation" => answer(200, json!({ "id": 9, "permissions": granted })),
            "POST /app/installations/9/access_tokens" => {
                let asked = &body(request)["permissions"];
                let is_granted = |(name, level): (&String, &Value)| {
                    granted[name] == *level || granted[name] == "write"
                };
                if !asked.as_object()?.iter().all(is_granted) {
                    return Some(failure(422, "The permissions requested are not granted"));
                }
                answer(201, json!({ "token": format!("ghs_{}", asked["contents"].as_str()?) }))
            }
            _ => return None,
        })
    });
    (github, keys)
}

fn app(id: u64, key: &Path) -> String {
    format!("app = {{ id = {id}, key_file = {key:?} }}")
}

#[test]
fn an_apps_tokens_are_narrowed_to_one_repository_and_one_purpose() {
    let (github, keys) = installed();
    let repository = github.repository_with(&app(42, &keys.path().join("pkcs1.pem")));
    let asked = || {
        let requests = github.origin.requests();
        requests.iter().filter(|request| request.method() == "POST").map(body).collect::<Vec<_>>()
    };
    let narrowed = |permissions| json!({ "repositories": ["project"], "permissions": permissions });
    assert_has(&repository.list_issues().unwrap(), &["#7"]);
    assert_eq!(repository.read_token().unwrap().unwrap().expose(), "ghs_read");
    let read = json!({ "contents": "read", "issues": "read", "pull_requests": "read" });
    assert_eq!(asked(), [narrowed(read)]);

    assert_eq!(repository.write_token().unwrap().expose(), "ghs_write");
    assert_eq!(asked()[1], narrowed(json!({ "contents": "write", "pull_requests": "write" })));
}

#[test]
fn the_key_may_be_saved_in_either_form_and_a_wrong_one_is_named() {
    let (github, keys) = installed();
    let token = |id, key| github.repository_with(&app(id, &keys.path().join(key))).write_token();
    let pkcs8 = String::from_utf8(openssl(keys.path(), "pkey -in pkcs1.pem").unwrap()).unwrap();
    fs::write(keys.path().join("pkcs8.pem"), as_notepad_saves(&pkcs8)).unwrap();
    assert_eq!(token(42, "pkcs8.pem").unwrap().expose(), "ghs_write");

    openssl(keys.path(), "pkey -in pkcs1.pem -pubout -out public.pem").unwrap();
    openssl(keys.path(), "genrsa -out other.pem 2048").unwrap();
    assert_fails(token(42, "public.pem"), &["public.pem is no RSA private key"]);
    assert_fails(token(42, "other.pem"), &["401"]);
    assert_fails(token(43, "pkcs1.pem"), &["401", "is app 43 installed"]);
}

#[test]
fn an_app_follows_a_rename_and_may_post_a_status_if_it_was_granted_that() {
    let github = Github::start(|route, _| {
        let to = format!("https://{HOST}/api/v3/repositories/5/installation");
        Some(match route {
            "GET /installation" => with_header(failure(301, "Moved"), "location", &to),
            "GET /repositories/5/installation" => {
                answer(200, json!({ "id": 9, "permissions": { "statuses": "write" } }))
            }
            _ => answer(201, json!({ "token": "ghs_write" })),
        })
    });
    openssl(github.folder.path(), "genrsa -out app.pem 2048").unwrap();
    let repository = github.repository_with(&app(42, "app.pem".as_ref()));
    repository.post_status(&repository.write_token().unwrap(), ["work", SHA], "Passed").unwrap();
    let requests = github.origin.requests();
    let permissions = json!({ "contents": "write", "pull_requests": "write", "statuses": "write" });
    assert_eq!(body(&requests[2]), json!({ "repository_ids": [5], "permissions": permissions }));
    assert_eq!(github.routes()[3], format!("POST /statuses/{SHA}"));
    assert_eq!(
        body(&requests[3]),
        json!({ "state": "success", "context": "runnerd/gate", "description": "Passed" })
    );
}
