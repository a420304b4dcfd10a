//! glibc as the global allocator.

use std::alloc::System;
use std::ffi::c_int;

#[global_allocator]
static HEAP: System = System;

unsafe extern "C" {
    safe fn malloc_trim(pad: usize) -> c_int;
}

pub fn trim() {
    malloc_trim(0);
}
