//! What the whole programs parse.

use std::fs;
use std::path::{Path, PathBuf};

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
pub fn json() -> String {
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

fn rust_files(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(folder) => (folder.flatten().flat_map(|entry| rust_files(entry.path()))).collect(),
        Err(_) if path.extension() == Some("rs".as_ref()) => vec![path],
        Err(_) => Vec::new(),
    }
}

/// The library's source files, with a NUL between each two.
pub fn rust() -> String {
    let mut paths = rust_files(Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    paths.sort();
    let read = |path| fs::read_to_string(path).expect("a source file");
    paths.iter().map(read).collect::<Vec<_>>().join("\0")
}
