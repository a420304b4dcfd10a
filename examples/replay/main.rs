//! Runs a real program's allocations through a pool, as runs of 16-byte chunks.
//!
//! ```text
//! cargo run --release --example replay [TRACE]
//! ```
//!
//! `examples/traces/from_valgrind.py` makes a trace of any program.

mod trace;

use std::process::ExitCode;
use std::ptr::NonNull;
use std::time::{Duration, Instant};

use segpool::{Pool, Stats};
use trace::Event;

const CHUNK: usize = 16;
const BUNDLED: &[u8] = include_bytes!("../traces/sqlite.trace");

/// Replays `events` on an empty `pool`. It calls `visit` with each run just after allocating it
/// and just before freeing it, and returns the runs that are never freed.
fn replay(
    pool: &mut Pool,
    events: &[(usize, Event)],
    mut visit: impl FnMut(Event, NonNull<u8>) -> Result<(), String>,
) -> Result<Vec<(Event, NonNull<u8>)>, String> {
    let mut runs: Vec<Option<(Event, NonNull<u8>)>> = Vec::with_capacity(events.len());
    for &(line, event) in events {
        let on_line = |cause: String| format!("line {line}: {cause}");
        match event {
            Event::Allocate { id, bytes } => {
                let run: Option<NonNull<u8>> = pool.ordered_malloc_n(bytes.div_ceil(CHUNK));
                let run: NonNull<u8> =
                    run.ok_or_else(|| on_line(format!("no memory for {bytes} bytes")))?;
                visit(event, run).map_err(on_line)?;
                runs.push(Some((Event::Free { id, bytes }, run)));
            }
            Event::Free { id, bytes } => {
                let (_, run) = runs[id].take().expect("the parser allows only live ids");
                visit(event, run).map_err(on_line)?;
                // SAFETY: the run has this length and has just been struck off.
                unsafe { pool.ordered_free_n(run, bytes.div_ceil(CHUNK)) };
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

fn report(file: &[u8]) -> Result<String, String> {
    let events: Vec<(usize, Event)> = trace::parse(file)?;
    let mut pool: Pool = Pool::new(CHUNK);
    // SAFETY: `replay` passes live runs, and those it returns are still live.
    let check = |event: Event, run: NonNull<u8>| unsafe { fill_or_check(event, run) };
    for (event, run) in replay(&mut pool, &events, check)? {
        check(event, run)?;
    }
    let stats: Stats = pool.stats();
    let (peak_live, events_to_peak) = peak(&events);

    let mut at_peak: Pool = Pool::new(CHUNK);
    replay(&mut at_peak, &events[..events_to_peak], |_, _| Ok(()))?;

    pool.reset();
    let started: Instant = Instant::now();
    replay(&mut pool, &events, |_, _| Ok(()))?;
    let elapsed: Duration = started.elapsed();

    Ok(format!(
        "operations  {}, contents intact\n\
         time        {:.1} ns an operation (a second pass, without the checks)\n\
         peak live   {peak_live} bytes\n\
         held        {} bytes in {} blocks, {:.2} times peak live\n\n\
         The pool at the peak:\n{}",
        events.len(),
        elapsed.as_secs_f64() * 1e9 / events.len() as f64,
        stats.bytes_held,
        stats.blocks,
        stats.bytes_held as f64 / peak_live as f64,
        at_peak.occupancy(),
    ))
}

fn main() -> ExitCode {
    let paths: Vec<std::path::PathBuf> = std::env::args_os().skip(1).map(Into::into).collect();
    let (name, outcome): (String, Result<String, String>) = match &paths[..] {
        [] => ("sqlite.trace (bundled)".into(), report(BUNDLED)),
        [path] => {
            let file = std::fs::read(path).map_err(|error| error.to_string());
            (
                path.display().to_string(),
                file.and_then(|file| report(&file)),
            )
        }
        _ => ("usage".into(), Err("replay [TRACE]".into())),
    };
    match outcome {
        Ok(text) => {
            println!("trace       {name}\n{text}");
            ExitCode::SUCCESS
        }
        Err(cause) => {
            eprintln!("{name}: {cause}");
            ExitCode::FAILURE
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
        let cases: [(&[u8], &str); 9] = [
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
}
