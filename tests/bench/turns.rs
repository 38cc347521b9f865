//! Measuring in turns, and one row of the table.

use std::process::Command;
use std::time::Instant;

/// The median of each of a round's figures. One more round comes first, to warm the caches.
pub(crate) fn medians<const N: usize>(
    rounds: usize,
    mut round: impl FnMut() -> [f64; N],
) -> [f64; N] {
    round();
    let all: Vec<_> = (0..rounds).map(|_| round()).collect();
    std::array::from_fn(|figure| {
        let mut values: Vec<_> = all.iter().map(|round| round[figure]).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    })
}

/// Milliseconds from the start of a command to its exit, which must be a success.
pub(crate) fn time(command: &mut Command) -> f64 {
    let start = Instant::now();
    let ran = harness::finish(command);
    let took = start.elapsed();
    ran.exits(0);
    took.as_secs_f64() * 1000.0
}

/// The numbers that stand on lines of their own.
pub(crate) fn figures(text: &str) -> Vec<f64> {
    text.lines().flat_map(str::parse).collect()
}

#[derive(Clone, Copy)]
pub(crate) enum Goal {
    None,
    RatioAtMost(f64),
    RatioAtLeast(f64),
    AtMost(f64),
}

pub(crate) fn row(work: &str, unit: &str, ours: f64, (peer, theirs): (&str, f64), goal: Goal) {
    let show = |value: f64| {
        format!("{value:.*} {unit}", [100.0, 10.0].iter().filter(|step| value < **step).count())
    };
    let ratio = ours / theirs;
    let (goal, met) = match goal {
        Goal::None => (String::new(), None),
        Goal::RatioAtMost(bound) => (format!("≤ {bound}"), Some(ratio <= bound)),
        Goal::RatioAtLeast(bound) => (format!("≥ {bound}"), Some(ratio >= bound)),
        Goal::AtMost(bound) => (format!("≤ {bound} {unit}"), Some(ours <= bound)),
    };
    let met = met.map_or("", |met| if met { "yes" } else { "no" });
    println!(
        "| {work} | {} | {peer}: {} | {ratio:.2} | {goal} | {met} |",
        show(ours),
        show(theirs)
    );
}
