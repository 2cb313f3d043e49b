//! What a C library and Rust's `std` would otherwise bring: the entry point, a heap, and a few functions that
//! compiled code calls.
#![allow(unsafe_code, reason = "this is the program's foundation")]

use crate::sys;
use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::{CStr, c_char};
use linked_list_allocator::LockedHeap;

/// Only the pages that are touched take memory.
const HEAP_SIZE: usize = 256 << 20;
const PANIC_CODE: u8 = 125;
const WORD: usize = size_of::<u128>();

static mut HEAP_SPACE: [u8; HEAP_SIZE] = [0; HEAP_SIZE];

#[global_allocator]
static HEAP: LockedHeap = LockedHeap::empty();

/// Makes `main`, which takes the arguments and the environment and gives the exit code, the program's start.
macro_rules! entry_point {
    ($main:path) => {
        #[allow(unsafe_code, reason = "the kernel starts the program here")]
        const _: () = {
            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn _start() -> ! {
                #[cfg(target_arch = "x86_64")]
        core::arch::naked_asm!("mov rdi, rsp", "call {}", sym with_stack);
                #[cfg(target_arch = "aarch64")]
        core::arch::naked_asm!("mov x0, sp", "bl {}", sym with_stack);
            }

            unsafe extern "C" fn with_stack(stack: *const *const core::ffi::c_char) -> ! {
                // SAFETY: this runs once, with the stack as the kernel left it.
                unsafe { $crate::runtime::start(stack, $main) }
            }
        };
    };
}

pub(crate) use entry_point;

/// # Safety
/// Call it once. `stack` has a count, the arguments, a null, the variables and a null.
pub unsafe fn start(stack: *const *const c_char, main: fn(Vec<CString>, Vec<CString>) -> u8) -> ! {
    // SAFETY: nothing else uses the heap's space, and the caller vouches for the stack.
    unsafe {
        HEAP.lock().init((&raw mut HEAP_SPACE).cast(), HEAP_SIZE);
        let arguments = read_list(stack.add(1));
        let environment = read_list(stack.add(arguments.len() + 2));
        sys::exit(main(arguments, environment))
    }
}

unsafe fn read_list(first: *const *const c_char) -> Vec<CString> {
    // SAFETY: the list ends with a null, and has C strings up to there.
    let items = (0..).map(|position| unsafe { *first.add(position) }).take_while(|item| !item.is_null());
    items.map(|item| unsafe { CStr::from_ptr(item) }.into()).collect()
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    sys::complain("it hit a bug of its own; run the job with --agent off");
    sys::exit(PANIC_CODE)
}

// Rust's `alloc` is compiled for unwinding and names these two, which a program that aborts never calls.

#[unsafe(no_mangle)]
extern "C" fn rust_eh_personality() {}

#[unsafe(no_mangle)]
extern "C" fn _Unwind_Resume() -> ! {
    sys::exit(PANIC_CODE)
}

/// Rust's atomics for arm64 name this, in a constructor that nothing here runs. Without it they work on any processor.
#[cfg(target_arch = "aarch64")]
#[unsafe(no_mangle)]
extern "C" fn getauxval(_kind: usize) -> usize {
    0
}

// These have C's contracts. The volatile accesses keep the compiler from turning a loop into a call to itself.

#[unsafe(no_mangle)]
unsafe extern "C" fn memcpy(to: *mut u8, from: *const u8, length: usize) -> *mut u8 {
    let whole_words = length - length % WORD;
    unsafe {
        for offset in (0..whole_words).step_by(WORD) {
            let word = core::hint::black_box(from.add(offset)).cast::<u128>().read_unaligned();
            to.add(offset).cast::<u128>().write_unaligned(word);
        }
        for offset in whole_words..length {
            to.add(offset).write(from.add(offset).read_volatile());
        }
    }
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memmove(to: *mut u8, from: *const u8, length: usize) -> *mut u8 {
    let overlap = to.addr().abs_diff(from.addr()) < length;
    if !overlap {
        return unsafe { memcpy(to, from, length) };
    }
    for step in 0..length {
        let offset = if to.addr() < from.addr() { step } else { length - 1 - step };
        unsafe { to.add(offset).write(from.add(offset).read_volatile()) };
    }
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memset(to: *mut u8, byte: i32, length: usize) -> *mut u8 {
    for offset in 0..length {
        unsafe { to.add(offset).write_volatile(byte as u8) };
    }
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(one: *const u8, other: *const u8, length: usize) -> i32 {
    let byte = |start: *const u8, offset| i32::from(unsafe { start.add(offset).read_volatile() });
    (0..length).map(|offset| byte(one, offset) - byte(other, offset)).find(|difference| *difference != 0).unwrap_or(0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bcmp(one: *const u8, other: *const u8, length: usize) -> i32 {
    unsafe { memcmp(one, other, length) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn strlen(text: *const u8) -> usize {
    (0..).take_while(|offset| unsafe { text.add(*offset).read_volatile() } != 0).count()
}
