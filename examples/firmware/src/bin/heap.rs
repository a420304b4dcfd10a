//! A global heap of 8 KiB that a timer interrupt and the main loop both allocate from. It runs as
//! `packets` does.
#![no_std]
#![no_main]
#![forbid(unsafe_code)]

extern crate alloc;

use alloc::{format, string::String, vec::Vec};
use core::cell::RefCell;

use cortex_m_rt::{entry, exception};
use cortex_m_semihosting::hprintln;
use critical_section::Mutex;
use segpool::{CriticalSectionLock, static_heap};

const BYTES: usize = 8 << 10;

static_heap! {
    #[global_allocator]
    static HEAP: [u8; BYTES], CriticalSectionLock;
}

static LOG: Mutex<RefCell<Vec<String>>> = Mutex::new(RefCell::new(Vec::new()));

#[exception]
fn SysTick() {
    critical_section::with(|section| {
        let mut log = LOG.borrow_ref_mut(section);
        let line = format!("tick {}", log.len());
        log.push(line);
    });
}

#[entry]
fn main() -> ! {
    firmware::start_timer(10_007);
    let mut lines = 0;
    while lines < 500 {
        let scratch = Vec::from_iter(0..lines % 100);
        for (nth, line) in critical_section::with(|section| LOG.take(section))
            .iter()
            .enumerate()
        {
            assert!(*line == format!("tick {nth}"));
            lines += 1;
        }
        assert!(scratch.iter().copied().eq(0..scratch.len()));
    }
    critical_section::with(|section| {
        drop(LOG.take(section));
        HEAP.validate();
        let mut whole = Vec::<u8>::new();
        whole.reserve_exact(BYTES);
        hprintln!(
            "after 500 ticks one vector holds {} bytes",
            HEAP.stats().bytes_in_use
        );
        core::hint::black_box(whole);
        firmware::exit(Ok(()))
    })
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    firmware::fail(info)
}
