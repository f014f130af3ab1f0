//! Pieces of seeded random values.

use fastrand::Rng;

pub fn pick(random: &mut Rng, choices: &[&str]) -> String {
    choices[random.usize(..choices.len())].to_owned()
}

pub fn many(
    random: &mut Rng,
    count: std::ops::Range<usize>,
    between: &str,
    one: impl Fn(&mut Rng) -> String,
) -> String {
    (0..random.usize(count))
        .map(|_| one(random))
        .collect::<Vec<_>>()
        .join(between)
}
