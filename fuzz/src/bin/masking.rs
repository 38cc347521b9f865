//! A credential is masked in a stream, however that is split.
#![no_main]

use evidence::{Credentials, Masker};
use runnerd_fuzz::pieces;

runnerd_fuzz::target!(accepts);

thread_local!(static CREDENTIALS: Credentials = {
    let mut credentials = Credentials::default();
    credentials.add("first", "dummy-abab-abab").unwrap();
    credentials.add("second", "abab/dummy\"key").unwrap();
    credentials
});

fn accepts(input: &[u8]) -> bool {
    CREDENTIALS.with(|credentials| {
        let mut masker = Masker::new(credentials.clone());
        let mut masked: Vec<_> = pieces(input).flat_map(|piece| masker.push(piece)).collect();
        masked.extend(masker.finish());
        assert_eq!(credentials.find(&masked), None);
        if serde_json::from_slice::<serde_json::Value>(input).is_ok() {
            serde_json::from_slice::<serde_json::Value>(&credentials.mask_json(input)).unwrap();
        }
        masked != input
    })
}
