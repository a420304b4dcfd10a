//! Replays what `boost::pool` printed for a script, and requires the same line for every step.
//! The format is described in `tests/oracle/boost_oracle.cpp`.

use std::ptr::{self, NonNull};

use segpool::{Pool, PoolConfig};

use crate::model::source::{Event, Placement, Source};

struct Script {
    pool: Option<Pool<Source>>,
    source: Source,
    config: PoolConfig,
    /// The start and chunk count of every block, in the order granted.
    blocks: Vec<(usize, usize)>,
    ids: Vec<Option<NonNull<u8>>>,
}

impl Script {
    fn new(numbers: &[usize], descending: bool) -> Self {
        let config = PoolConfig::new(numbers[0])
            .next_size(numbers[1])
            .max_size(numbers[2]);
        let source = Source::with_arena(
            if descending {
                Placement::Descending
            } else {
                Placement::Ascending
            },
            16 << 20,
        );
        let pool = Some(Pool::with_allocator(config, source.clone()));
        Self {
            pool,
            source,
            config,
            blocks: Vec::new(),
            ids: Vec::new(),
        }
    }

    fn call(&mut self, name: &str, numbers: &[usize]) -> Option<String> {
        let pool = self.pool.as_mut().unwrap();
        match (name, numbers) {
            ("new", _) => return Some(format!("alloc_size={}", pool.alloc_size())),
            ("malloc", []) => self.ids.push(pool.malloc()),
            ("ordered_malloc", []) => self.ids.push(pool.ordered_malloc()),
            ("ordered_malloc", &[n]) => self.ids.push(pool.ordered_malloc_n(n)),
            ("free" | "ordered_free", &[id, ref n @ ..]) => {
                let Some(chunk) = self.ids[id] else {
                    return Some("skip".into());
                };
                // SAFETY: the oracle refuses a script that frees anything but a live allocation.
                unsafe {
                    match (name, n.first()) {
                        ("free", None) => pool.free(chunk),
                        ("free", Some(&n)) => pool.free_n(chunk, n),
                        (_, None) => pool.ordered_free(chunk),
                        (_, Some(&n)) => pool.ordered_free_n(chunk, n),
                    }
                }
            }
            ("is_from", &[id, ref offset @ ..]) => {
                let address = self.ids[id]
                    .map_or(0, |chunk| chunk.addr().get() + offset.first().unwrap_or(&0));
                return Some(pool.is_from(ptr::without_provenance(address)).to_string());
            }
            ("release_memory", []) => return Some(pool.release_memory().to_string()),
            ("purge_memory", []) => return Some(pool.purge_memory().to_string()),
            ("set_next_size", &[chunks]) => pool.set_next_size(chunks),
            ("set_max_size", &[elements]) => pool.set_max_size(elements),
            ("delete", []) => self.pool = None,
            _ => panic!("unknown operation {name} {numbers:?}"),
        }
        (!name.ends_with("malloc")).then(|| "ok".into())
    }

    /// The words that the oracle should have printed for this call.
    fn outcome(&mut self, name: &str, numbers: &[usize]) -> Vec<String> {
        let result = self.call(name, numbers);
        let mut words: Vec<String> = self
            .source
            .take_events()
            .into_iter()
            .map(|event| self.describe(event))
            .collect();
        words.push(result.unwrap_or_else(|| {
            let place = self
                .ids
                .last()
                .unwrap()
                .map(|chunk| self.locate(chunk.addr().get()));
            let place = place.map_or("null".into(), |(block, chunk)| format!("({block},{chunk})"));
            format!("id{}={place}", self.ids.len() - 1)
        }));
        if let Some(pool) = &self.pool {
            words.extend([
                format!("next={}", pool.next_size()),
                format!("max={}", pool.max_size()),
            ]);
        }
        words
    }

    fn describe(&mut self, event: Event) -> String {
        match event {
            Event::Granted(start, layout) => {
                self.blocks.push((start, self.config.chunks_in(layout)));
                format!(
                    "+{}:{}",
                    self.blocks.len() - 1,
                    self.config.chunks_in(layout)
                )
            }
            Event::Refused(layout) => format!("!{}", self.config.chunks_in(layout)),
            Event::Returned(start) => format!("-{}", self.locate(start).0),
        }
    }

    fn locate(&self, address: usize) -> (usize, usize) {
        let stride = self.config.alloc_size().unwrap();
        let block = self
            .blocks
            .iter()
            .position(|&(start, chunks)| (start..start + chunks * stride).contains(&address))
            .unwrap();
        (block, (address - self.blocks[block].0) / stride)
    }
}

/// Returns the number of operations compared.
fn replay(transcript: &str) -> usize {
    let mut script = None;
    for (index, line) in transcript.lines().enumerate() {
        let (call, printed) = line.split_once(" -> ").unwrap();
        let name = call.split(' ').next().unwrap();
        let numbers: Vec<usize> = call
            .split(' ')
            .filter_map(|word| word.parse().ok())
            .collect();
        if name == "new" {
            script = Some(Script::new(&numbers, call.ends_with("desc")));
        }
        // One call may return its blocks in any order, so the words are compared sorted.
        let mut ours = script.as_mut().unwrap().outcome(name, &numbers);
        let mut boosts: Vec<&str> = printed.split(' ').collect();
        ours.sort();
        boosts.sort();
        assert_eq!(ours, boosts, "line {}: {line}", index + 1);
    }
    transcript.lines().count()
}

#[test]
#[cfg_attr(
    any(miri, not(target_pointer_width = "64")),
    ignore = "long, and recorded on 64 bits"
)]
fn recorded_scripts_match_boost() {
    assert!(replay(include_str!("../oracle/unordered.txt")) > 1000);
    assert!(replay(include_str!("../oracle/ordered.txt")) > 1000);
}

#[test]
#[ignore = "needs Boost; .ci/oracle runs it"]
fn live_scripts_match_boost() {
    let path =
        std::env::var("SEGPOOL_TRANSCRIPT").expect("SEGPOOL_TRANSCRIPT names the oracle's output");
    let operations = replay(&std::fs::read_to_string(path).unwrap());
    println!("{operations} operations match Boost");
    assert!(operations >= 200_000);
}
