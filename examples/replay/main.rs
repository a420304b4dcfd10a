//! Runs a real program's allocations through a pool, as runs of 16-byte chunks, once with
//! each family of calls.
//!
//! ```text
//! cargo run --release --example replay [TRACE]
//! ```
//!
//! `examples/traces/from_valgrind.py` makes a trace of any program.

mod families;
mod high_water;
mod trace;

use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::ptr::NonNull;
use std::time::{Duration, Instant};

use clap::{Arg, Command, value_parser};
use families::{Family, Ordered, Plain};
use high_water::{Held, HighWater};
use segpool::{Pool, PoolConfig, UserAllocator};
use trace::Event;

const CHUNK: usize = 16;
const TIMED_PASSES: usize = 5;
const BUNDLED: &[u8] = include_bytes!("../traces/sqlite.trace");

/// Replays `events` on an empty `pool`. It calls `visit` with each run just after allocating it
/// and just before freeing it, and returns the runs that are never freed.
fn replay<F: Family>(
    pool: &mut Pool<impl UserAllocator>,
    events: &[(usize, Event)],
    mut visit: impl FnMut(Event, NonNull<u8>) -> Result<(), String>,
) -> Result<Vec<(Event, NonNull<u8>)>, String> {
    let mut runs: Vec<Option<(Event, NonNull<u8>)>> = Vec::with_capacity(events.len());
    for &(line, event) in events {
        let on_line = |cause: String| format!("line {line}: {cause}");
        match event {
            Event::Allocate { id, bytes } => {
                let run: Option<NonNull<u8>> = F::malloc(pool, bytes.div_ceil(CHUNK));
                let run: NonNull<u8> =
                    run.ok_or_else(|| on_line(format!("no memory for {bytes} bytes")))?;
                visit(event, run).map_err(on_line)?;
                runs.push(Some((Event::Free { id, bytes }, run)));
            }
            Event::Free { id, bytes } => {
                let (_, run) = runs[id].take().expect("the parser allows only live ids");
                visit(event, run).map_err(on_line)?;
                // SAFETY: the run has this length and has just been struck off.
                unsafe { F::free(pool, run, bytes.div_ceil(CHUNK)) };
            }
        }
    }
    Ok(runs.into_iter().flatten().collect())
}

/// Fills a new run with a byte of its own, and checks that a run about to be freed still has it.
///
/// # Safety
/// `run` is the live run that `event` speaks of, and went through here when it was allocated.
unsafe fn fill_or_check(event: Event, run: NonNull<u8>) -> Result<(), String> {
    let tag = |id: usize| (id % 255) as u8 + 1;
    match event {
        // SAFETY: the caller's promise.
        Event::Allocate { id, bytes } => unsafe { run.write_bytes(tag(id), bytes) },
        Event::Free { id, bytes } => {
            // SAFETY: the caller's promise.
            let contents: &[u8] = unsafe { std::slice::from_raw_parts(run.as_ptr(), bytes) };
            if contents.iter().any(|&byte| byte != tag(id)) {
                return Err(format!("the contents of id {id} were overwritten"));
            }
        }
    }
    Ok(())
}

/// The most bytes live at once, and the number of events it takes to get there.
fn peak(events: &[(usize, Event)]) -> (usize, usize) {
    let (mut live, mut peak): (usize, (usize, usize)) = (0, (0, 0));
    for (count, &(_, event)) in (1..).zip(events) {
        match event {
            Event::Allocate { bytes, .. } => live += bytes,
            Event::Free { bytes, .. } => live -= bytes,
        }
        if live > peak.0 {
            peak = (live, count);
        }
    }
    peak
}

/// Replays `events` with every byte checked, then times them.
fn measure<F: Family>(events: &[(usize, Event)]) -> Result<(Duration, Held), String> {
    let mut pool = Pool::with_allocator(PoolConfig::new(CHUNK), HighWater::default());
    // SAFETY: `replay` passes live runs, and those it returns are still live.
    let check = |event: Event, run: NonNull<u8>| unsafe { fill_or_check(event, run) };
    for (event, run) in replay::<F>(&mut pool, events, check)? {
        check(event, run)?;
    }
    let held = pool.allocator().most;

    let mut fastest = Duration::MAX;
    for _ in 0..TIMED_PASSES {
        pool.reset();
        let started = Instant::now();
        replay::<F>(&mut pool, events, |_, _| Ok(()))?;
        fastest = fastest.min(started.elapsed());
    }
    Ok((fastest, held))
}

fn report(file: &[u8]) -> Result<String, String> {
    let events: Vec<(usize, Event)> = trace::parse(file)?;
    let families = [
        (Plain::TITLE, measure::<Plain>(&events)?),
        (Ordered::TITLE, measure::<Ordered>(&events)?),
    ];
    let (peak_live, events_to_peak) = peak(&events);
    let [plain, ordered] = families.map(|(title, (time, Held { bytes, blocks }))| {
        format!(
            "{title}\n\
             time        {:.1} ns an operation (the best of {TIMED_PASSES} more passes, unchecked)\n\
             held        {bytes} bytes in {blocks} blocks at most, {:.2} times peak live",
            time.as_secs_f64() * 1e9 / events.len() as f64,
            bytes as f64 / peak_live as f64,
        )
    });

    let mut at_peak: Pool = Pool::new(CHUNK);
    replay::<Ordered>(&mut at_peak, &events[..events_to_peak], |_, _| Ok(()))?;

    Ok(format!(
        "operations  {}, contents intact\n\
         peak live   {peak_live} bytes\n\n\
         {plain}\n\n\
         {ordered}\n\n\
         The ordered pool at the peak:\n{}",
        events.len(),
        at_peak.occupancy(),
    ))
}

fn command_line() -> Command {
    let trace = Arg::new("TRACE")
        .help("The trace to replay [default: SQLite's, which is built in]")
        .value_parser(value_parser!(PathBuf))
        .allow_hyphen_values(true);
    Command::new("replay")
        .about("Replays a program's allocations as plain and as ordered runs; prints time and memory.")
        .arg(trace)
        .after_help(
            "A trace has one event a line: `+N` allocates N bytes and takes the next id (0, 1, ...),\n\
             `-I` frees id I, and `#` starts a comment. examples/traces has some, and\n\
             from_valgrind.py there makes one of your own program.",
        )
}

fn run(path: Option<&PathBuf>) -> Result<(), String> {
    let (name, outcome) = match path {
        None => ("sqlite.trace (bundled)".into(), report(BUNDLED)),
        Some(path) => {
            let file = std::fs::read(path).map_err(|error| error.to_string());
            (
                path.display().to_string(),
                file.and_then(|file| report(&file)),
            )
        }
    };
    let text = outcome.map_err(|cause| format!("{name}: {cause}"))?;
    match writeln!(io::stdout(), "trace       {name}\n{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(format!("stdout: {error}")),
        _ => Ok(()),
    }
}

fn main() -> ExitCode {
    match run(command_line().get_matches().get_one("TRACE")) {
        Ok(()) => ExitCode::SUCCESS,
        Err(cause) => {
            // With stderr closed too, the status is all that is left to tell.
            _ = writeln!(io::stderr(), "{cause}");
            ExitCode::FAILURE
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// This file has not changed since the first release recorded it.
    #[test]
    fn a_version_1_trace_opens_whole() {
        let events = trace::parse(include_bytes!("../traces/sqlite.trace")).unwrap();
        let sizes = Vec::from_iter(events.iter().filter_map(|(_, event)| match event {
            Event::Allocate { bytes, .. } => Some(*bytes),
            Event::Free { .. } => None,
        }));
        let found = (events.len(), sizes.len(), sizes.iter().sum::<usize>());
        assert_eq!(found, (101400, 50700, 26771613));
    }

    #[test]
    fn a_trace_reads_the_same_however_it_was_saved() {
        let events = |file: &[u8]| {
            Vec::from_iter(
                trace::parse(file)
                    .unwrap()
                    .into_iter()
                    .map(|(_, event)| event),
            )
        };
        let clean = [
            Event::Allocate { id: 0, bytes: 24 },
            Event::Free { id: 0, bytes: 24 },
        ];
        for file in [
            &b"+24\n-0\n"[..],
            b"\xEF\xBB\xBF+24\r\n-0",
            b"# caf\xE9\n\n +24\t# note\n-0 \n\n",
        ] {
            assert_eq!(events(file), clean);
        }
    }

    #[test]
    fn a_malformed_trace_is_refused_with_its_line() {
        let cases: [(&[u8], &str); 11] = [
            (b"+1\n\n24\n", "line 3: expected"),
            (b"++1", "line 1: expected"),
            (b"+1\n-1", "line 2: id 1 is not allocated"),
            (b"+1\n-0\n-0", "line 3: id 0 is already freed"),
            (
                b"+999999999999999999999",
                "line 1: 999999999999999999999 is too large",
            ),
            (b"\xFF\xFE+\x001\x00", "line 1: this is not UTF-8"),
            (
                b"# title\r+1\r",
                "line 1: lines end in a bare carriage return",
            ),
            (b"==7== Memcheck", "line 1: this is a Valgrind log"),
            (b"--7-- free(0x0)", "line 1: this is a Valgrind log"),
            (b"# nothing\n", "no events"),
            (
                &format!("+1\n+{}", usize::MAX).into_bytes(),
                "line 2: no memory",
            ),
        ];
        for (file, start) in cases {
            let cause = report(file).unwrap_err();
            assert!(cause.starts_with(start), "{cause}");
        }
    }

    #[test]
    fn the_peak_is_of_live_bytes() {
        assert!(
            report(b"+100\n+50\n-0\n+60\n")
                .unwrap()
                .contains("peak live   150 bytes")
        );
    }

    #[test]
    fn memory_is_the_most_that_each_family_held() {
        // Plain runs give the first block back before they take the second.
        let events = trace::parse(b"+160000\n-0\n+1600000\n").unwrap();
        let (_, plain) = measure::<Plain>(&events).unwrap();
        let (_, ordered) = measure::<Ordered>(&events).unwrap();
        assert_eq!((plain.blocks, ordered.blocks), (1, 2));
        assert!((1_600_000..1_700_000).contains(&plain.bytes));
        assert!(ordered.bytes >= 1_760_000);
    }

    #[test]
    fn runs_that_overlap_are_noticed() {
        struct Careless;
        impl Family for Careless {
            const TITLE: &str = "hands out the first run every time";
            fn malloc(pool: &mut Pool<impl UserAllocator>, chunks: usize) -> Option<NonNull<u8>> {
                pool.ordered_malloc_n(chunks)?;
                pool.blocks().next().map(|block| block.begin())
            }
            unsafe fn free(_: &mut Pool<impl UserAllocator>, _: NonNull<u8>, _: usize) {}
        }
        let events = trace::parse(b"+16\n+16\n-0\n").unwrap();
        let cause = measure::<Careless>(&events).err().unwrap();
        assert_eq!(cause, "line 3: the contents of id 0 were overwritten");
    }

    #[test]
    #[cfg(unix)]
    fn any_path_names_a_trace() {
        use std::{ffi::OsStr, os::unix::ffi::OsStrExt};
        for path in [&b"caf\xE9.trace"[..], b"-1.trace", b"help"].map(OsStr::from_bytes) {
            let matches = command_line().try_get_matches_from(["replay".as_ref(), path]);
            assert_eq!(matches.unwrap().get_one::<PathBuf>("TRACE").unwrap(), path);
        }
    }
}
