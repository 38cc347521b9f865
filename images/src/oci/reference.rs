//! `[REGISTRY/]REPOSITORY[:TAG][@DIGEST]`, as container tools read it.
//!
//! oci-spec 0.10's `Reference` would add 17 crates to save about 20 lines. It takes tags that are not
//! ASCII and digests that are not SHA-256, and reaches Docker Hub by another host name.

use url::Url;

use crate::digest::Digest;
use crate::error::{Result, refuse};

const DEFAULT_REGISTRY: &str = "docker.io";
const DEFAULT_REGISTRY_API: &str = "registry-1.docker.io";

#[derive(Debug, PartialEq)]
pub(crate) struct Reference {
    /// A host, perhaps with a port.
    registry: String,
    pub(super) repository: String,
    pub(super) tag: String,
    /// If given, it decides and the tag does not.
    pub(super) digest: Option<Digest>,
}

impl Reference {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        if text.contains("://") {
            refuse!("a reference is not a URL; write it like registry.example.com/team/app:1");
        }
        let (rest, digest) = match text.split_once('@') {
            Some((rest, digest)) => (rest, Some(Digest::try_from(digest.to_owned())?)),
            None => (text, None),
        };
        let (registry, rest) = match registry_of(rest) {
            Some(host) => (host, &rest[host.len() + 1..]),
            None => (DEFAULT_REGISTRY, rest),
        };
        let (repository, tag) = rest.split_once(':').unwrap_or((rest, "latest"));
        let is_part = |part| is_word(part, "._-") && *part == part.to_ascii_lowercase();
        if !(is_word(registry, ".-:") && repository.split('/').all(is_part) && is_word(tag, "._-"))
        {
            refuse!("write it like registry.example.com/team/app:1, the repository in lowercase");
        }
        let (registry, repository) = match registry {
            DEFAULT_REGISTRY if repository.contains('/') => {
                (DEFAULT_REGISTRY_API, repository.into())
            }
            DEFAULT_REGISTRY => (DEFAULT_REGISTRY_API, format!("library/{repository}")),
            _ => (registry, repository.into()),
        };
        Ok(Self { registry: registry.into(), repository, tag: tag.into(), digest })
    }

    /// The address beneath which the repository's manifests and blobs are.
    pub(super) fn url(&self, plain_http: bool) -> Result<Url> {
        let scheme = if plain_http { "http" } else { "https" };
        match Url::parse(&format!("{scheme}://{}/v2/{}/", self.registry, self.repository)) {
            Ok(url) => Ok(url),
            Err(cause) => refuse!("{:?} is not a registry's address: {cause}", self.registry),
        }
    }
}

/// The host, perhaps with a port, that a reference starts with. A short one names none.
pub fn registry_of(reference: &str) -> Option<&str> {
    let (host, _) = reference.split_once('/')?;
    (host == "localhost" || host.contains(['.', ':'])).then_some(host)
}

/// A stored image's name as a container engine completes it, if it is a reference at all.
pub fn whole_reference(name: &str) -> Option<String> {
    let Reference { registry, repository, tag, .. } = Reference::parse(name).ok()?;
    let registry = if registry == DEFAULT_REGISTRY_API { DEFAULT_REGISTRY } else { &registry };
    Some(format!("{registry}/{repository}:{tag}"))
}

fn is_word(text: &str, punctuation: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(text: &str) -> Result<String> {
        let reference = Reference::parse(text)?;
        Ok(format!("{} {}", reference.url(false)?, reference.tag))
    }

    #[test]
    fn short_forms_are_completed() {
        let default = format!("https://{DEFAULT_REGISTRY_API}/v2");
        assert_eq!(address("python").unwrap(), format!("{default}/library/python/ latest"));
        assert_eq!(address("team/app:1.2").unwrap(), format!("{default}/team/app/ 1.2"));
        assert_eq!(address("localhost/app").unwrap(), "https://localhost/v2/app/ latest");
        assert_eq!(
            address("example.test:81/a/b:RC").unwrap(),
            "https://example.test:81/v2/a/b/ RC"
        );
    }

    #[test]
    fn what_would_change_the_url_is_refused() {
        for text in [
            "",
            "https://example.test/app",
            "example.test/",
            "example.test/App",
            "example.test/../app",
            "example.test/app:..",
            "example.test/app:1?x",
            "example.test/app@sha256:12",
            "example.test:99999/app",
            "example.test#.other/app",
        ] {
            assert!(address(text).is_err(), "{text}");
        }
    }
}
