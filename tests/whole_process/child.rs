//! Running a test's body in a process of its own.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use crate::heap::Heap;

/// After this a child counts as hanging, and its alarm ends it.
const PATIENCE_SECONDS: u32 = 60;

#[derive(Debug)]
pub struct Ending {
    heap: Heap,
    status: ExitStatus,
    said: String,
}

impl Ending {
    #[track_caller]
    pub fn exits(&self, code: i32, message: &str) {
        let (Self { heap, status, said }, right) = (self, self.status.code() == Some(code));
        assert!(
            right && said.contains(message),
            "{heap:?}, {status}: {said}"
        );
    }

    #[track_caller]
    pub fn aborts(&self, message: &str) {
        let (Self { heap, status, said }, right) =
            (self, self.status.signal() == Some(libc::SIGABRT));
        assert!(
            right && said.contains(message),
            "{heap:?}, {status}: {said}"
        );
    }
}

/// The harness allocates between starting a test and sleeping, and the body may exhaust the heap.
fn wait_for_the_harness() {
    // QEMU makes up `/proc/self/stat`.
    let path = format!("/proc/self/task/{}/stat", std::process::id());
    let main_thread = || std::fs::read_to_string(&path).unwrap();
    // SAFETY: it has no preconditions.
    while unsafe { libc::gettid() } as u32 != std::process::id() && !main_thread().contains(") S ")
    {
        std::thread::yield_now();
    }
}

/// Runs the calling test again in a child for each of `heaps`. There this call runs `body` and exits.
pub fn in_children(heaps: &[Heap], body: impl FnOnce()) -> impl Iterator<Item = Ending> {
    if std::env::var_os("CHILD_HEAP").is_some() {
        // SAFETY: it has no preconditions.
        unsafe { libc::alarm(PATIENCE_SECONDS) };
        wait_for_the_harness();
        body();
        eprintln!("the body returned");
        std::process::exit(0);
    }
    heaps.iter().map(|&heap| {
        let output = crate::this_program::this_program(&[])
            .args([
                std::thread::current().name().unwrap(),
                "--exact",
                "--nocapture",
            ])
            .env("CHILD_HEAP", format!("{heap:?}"))
            .env("RUST_BACKTRACE", "1")
            // The body has a thread of its own, and its blocks should lie where a main thread's would.
            .env("MALLOC_ARENA_MAX", "1")
            .env("ASAN_OPTIONS", "detect_leaks=0:allocator_may_return_null=1")
            .output()
            .unwrap();
        Ending {
            heap,
            status: output.status,
            said: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    })
}

#[track_caller]
pub fn passes_in_children(heaps: &[Heap], body: impl FnOnce()) {
    in_children(heaps, body).for_each(|ending| ending.exits(0, "the body returned"));
}
