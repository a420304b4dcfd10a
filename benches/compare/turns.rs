//! The one loop that every table's samples come from, and the two ways to sum them up.

/// Each contestant's samples, one from each turn. They take turns so that drift, or a noisy moment,
/// does not fall on one alone.
pub fn in_turns<C, S>(
    turns: usize,
    contestants: &mut [C],
    mut sample: impl FnMut(&mut C) -> S,
) -> Vec<Vec<S>> {
    let mut samples: Vec<Vec<S>> = contestants.iter().map(|_| Vec::new()).collect();
    for _ in 0..turns {
        for (contestant, samples) in contestants.iter_mut().zip(&mut samples) {
            samples.push(sample(contestant));
        }
    }
    samples
}

pub fn median<T: PartialOrd + Copy>(mut values: Vec<T>) -> Option<T> {
    values.sort_by(|a, b| a.partial_cmp(b).expect("numbers"));
    values.get(values.len() / 2).copied()
}

/// For samples that each time the same calls: each call's best time, which leaves out interruptions.
pub fn best_of_each(samples: &[impl AsRef<[f64]>]) -> Vec<f64> {
    let best = |call: usize| {
        let times = samples.iter().map(|sample| sample.as_ref()[call]);
        times.fold(f64::INFINITY, f64::min)
    };
    (0..samples[0].as_ref().len()).map(best).collect()
}
