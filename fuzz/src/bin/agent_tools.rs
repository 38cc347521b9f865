//! A model's patch and command line. A granted line is no longer granted with a command after it.
#![no_main]

use agent_tools::{patch_for_fuzzing, shell_allow_grants};

runnerd_fuzz::target!(accepts);

fn accepts(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let is_granted = shell_allow_grants("cargo test", &text);
    for next in [";x", "\nx", "&&x", "|x", " $(x)", " `x`", ">x"] {
        assert!(
            !is_granted || !shell_allow_grants("cargo test", &format!("{text}{next}")),
            "{next:?}"
        );
    }
    let (file, patch) = text.split_once("\n====\n").unwrap_or(("", &text));
    let patched = [Some(file), None].map(|file| patch_for_fuzzing(patch, file));
    is_granted || patched.iter().any(Option::is_some)
}
