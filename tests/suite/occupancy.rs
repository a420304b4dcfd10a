//! The printed map.

use segpool::{MemoryPool, ObjectPool, Pool, PoolConfig};

use crate::support::{offset, scaled, take, watched};

#[test]
fn the_map_shows_each_block_and_how_full_each_cell_is() {
    let (mut pool, _source) = watched(PoolConfig::new(8).next_size(5));
    let small = take(&mut pool, 5);
    let large = pool.ordered_malloc_n(160).unwrap();
    // SAFETY: disjoint parts of what was taken.
    unsafe {
        for (first, chunks) in [(4, 1), (8, 2), (12, 3), (19, 10), (156, 4)] {
            pool.ordered_free_n(offset(large, first * 8), chunks);
        }
        pool.free(small[4]);
        pool.free(small[1]);
    }
    let expected = [
        " blocks    chunks    in use   longest  # used  + mostly  - partly  . free",
        "      1         5         3         1  #.##.",
        "      1       160       140        10  #++-+..+###############################.",
        "143 of 165 chunks in use; free runs: 7",
        "longest free run: 10; fragmentation: 54.5%",
    ];
    assert_eq!(pool.occupancy().to_string(), expected.join("\n"));
    assert_eq!(take(&mut pool, 2), [small[1], small[4]]);
}

#[test]
fn a_million_chunks_fit_a_terminal() {
    for max_size in [0, 32] {
        let mut pool = Pool::with_sizes(8, 32, max_size);
        let chunks = take(&mut pool, scaled(1_000_000));
        // SAFETY: each is freed once.
        chunks
            .iter()
            .step_by(3)
            .for_each(|&chunk| unsafe { pool.free(chunk) });
        let map = pool.occupancy().to_string();
        assert!(
            map.lines().count() <= 24 && map.lines().all(|line| line.len() <= 80),
            "{map}"
        );
        assert!(map.contains(&format!(
            "{} of {} chunks",
            pool.stats().in_use,
            pool.stats().capacity
        )));
    }
}

#[test]
fn typed_and_empty_pools_have_maps_too() {
    let (objects, slots) = (ObjectPool::new(), MemoryPool::new());
    assert_eq!(objects.occupancy().fragmentation(), 0.0);
    let _held = (objects.construct(1), slots.new_element(1));
    assert_eq!(
        (
            objects.occupancy().longest_free_run(),
            slots.occupancy().free_run_count()
        ),
        (31, 1)
    );
    assert!(format!("{:?}", objects.occupancy()).contains("#..."));
}
