//! Keeps the compiler from removing an allocation. The `programs` crate shares it.

/// Makes the compiler assume that anything may have read or written memory through `pointer`.
/// Unlike `black_box` it costs no store, which matches the C++ side.
#[inline(always)]
pub fn escape<T>(pointer: *const T) {
    // SAFETY: there is no instruction.
    unsafe { std::arch::asm!("/* {0} */", in(reg) pointer, options(nostack, preserves_flags)) };
}
