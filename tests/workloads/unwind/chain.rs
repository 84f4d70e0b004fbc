// As chain.c. It is both a program and a library.

static mut SINK: i64 = 0;

#[inline(always)]
fn leaf(rounds: i64) {
    let mut i = 0;
    while i < rounds {
        unsafe { std::ptr::write_volatile(std::ptr::addr_of_mut!(SINK), i) };
        i += 1;
    }
}

#[inline(never)]
fn inner(rounds: i64) {
    leaf(rounds);
}

#[inline(always)]
fn middle(rounds: i64) {
    inner(rounds);
}

#[no_mangle]
#[inline(never)]
pub extern "C" fn outer(rounds: i64) {
    middle(rounds);
    unsafe { std::ptr::write_volatile(std::ptr::addr_of_mut!(SINK), 0) };
}

extern "C" {
    fn clock() -> i64;
}

pub fn main() {
    let end = unsafe { clock() } + 100_000;
    while unsafe { clock() } < end {
        outer(1_000_000);
    }
}
