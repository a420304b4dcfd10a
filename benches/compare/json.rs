//! What the whole program parses.

use crate::random::Random;

fn words(random: &mut Random, most: u32) -> String {
    let word = |random: &mut Random| -> String {
        (0..2 + random.below(9))
            .map(|_| char::from(b'a' + random.below(26) as u8))
            .collect()
    };
    let words: Vec<String> = (0..=random.below(most)).map(|_| word(random)).collect();
    words.join(" ")
}

fn list(random: &mut Random, most: u32, item: fn(&mut Random) -> String) -> String {
    let items: Vec<String> = (0..random.below(most + 1)).map(|_| item(random)).collect();
    items.join(",")
}

/// About 10 MB of JSON in the manner of a web API: records of numbers, short and long strings,
/// arrays and nested objects.
pub fn document() -> String {
    let random: &mut Random = &mut Random::new();
    let tag = |random: &mut Random| format!("{:?}", words(random, 1));
    let item = |random: &mut Random| {
        let (name, cents) = (words(random, 3), random.below(100_000));
        format!(
            r#"{{"name":"{name}","price":{}}}"#,
            f64::from(cents) / 100.0
        )
    };
    let record = |id: u32| {
        format!(
            r#"{{"id":{id},"active":{},"name":"{}","note":"{}","tags":[{}],"address":{{"street":"{}","city":"{}","zip":{}}},"items":[{}]}}"#,
            random.below(2) == 0,
            words(random, 3),
            words(random, 24),
            list(random, 6, tag),
            words(random, 3),
            words(random, 1),
            random.below(100_000),
            list(random, 4, item),
        )
    };
    format!(
        "[{}]",
        (0..30_000).map(record).collect::<Vec<_>>().join(",")
    )
}
