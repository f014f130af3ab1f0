//! Every string that crosses the sandbox's edge is an allocation, and the default allocator would
//! take much of an event's time. This keeps freed small blocks on one list for each size.
//! Blocks are never given back, so memory stays at the most that any batch needed of each size.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr;

const SMALLEST: usize = 16;
const LARGEST: usize = 512;
const ALIGN: usize = 8;
const CLASSES: usize = (LARGEST / SMALLEST).ilog2() as usize + 1;

/// For each power of two, the first free block. A free block starts with the address of the next.
struct FreeLists([Cell<*mut u8>; CLASSES]);

// SAFETY: without the atomics feature a WebAssembly instance has one thread.
#[cfg(target_arch = "wasm32")]
unsafe impl Sync for FreeLists {}

#[cfg(target_arch = "wasm32")]
#[global_allocator]
static ALLOCATOR: FreeLists = FreeLists::new();

impl FreeLists {
    const fn new() -> Self {
        Self([const { Cell::new(ptr::null_mut()) }; CLASSES])
    }
}

#[inline]
fn class(size: usize, align: usize) -> Option<usize> {
    (size <= LARGEST && align <= ALIGN)
        .then(|| (size.max(SMALLEST).next_power_of_two() / SMALLEST).ilog2() as usize)
}

// Inlined at every allocation, these would swell the component, whose size sets its start-up time.
// SAFETY: a block of a class is at least as large and as aligned as any layout of that class, and is
// on a list only between its `dealloc` and its next `alloc`. All other layouts go to `System`.
unsafe impl GlobalAlloc for FreeLists {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some(class) = class(layout.size(), layout.align()) else {
            // SAFETY: the caller's layout is passed on.
            return unsafe { System.alloc(layout) };
        };
        let block = self.0[class].get();
        if block.is_null() {
            // SAFETY: the size is small and not zero, and the alignment is a power of two.
            return unsafe {
                System.alloc(Layout::from_size_align_unchecked(SMALLEST << class, ALIGN))
            };
        }
        // SAFETY: `dealloc` wrote an address at the start of this block.
        self.0[class].set(unsafe { block.cast::<*mut u8>().read() });
        block
    }

    #[inline(never)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match class(layout.size(), layout.align()) {
            // SAFETY: the block is no longer in use, and has the room and alignment for an address.
            Some(class) => unsafe { block.cast::<*mut u8>().write(self.0[class].replace(block)) },
            // SAFETY: `System` gave this block for this layout.
            None => unsafe { System.dealloc(block, layout) },
        }
    }

    #[inline(never)]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        match (
            class(layout.size(), layout.align()),
            class(size, layout.align()),
        ) {
            // SAFETY: `System` gave this block for this layout.
            (None, None) => unsafe { System.realloc(block, layout, size) },
            (from, to) if from == to => block,
            // SAFETY: the caller vouches for the new size, and both blocks hold the bytes copied.
            _ => unsafe {
                let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
                if !moved.is_null() {
                    ptr::copy_nonoverlapping(block, moved, size.min(layout.size()));
                    self.dealloc(block, layout);
                }
                moved
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_keep_their_contents_through_any_order_of_calls() {
        let (lists, mut random) = (FreeLists::new(), fastrand::Rng::with_seed(1));
        let mut live: Vec<(*mut u8, Layout, u8)> = Vec::new();
        for _ in 0..20_000 {
            let (size, fill) = (random.usize(1..2 * LARGEST), random.u8(..));
            // SAFETY: each block is used with the layout that it was last given, and freed once.
            unsafe {
                let (block, align) = if live.len() < 50 {
                    let align = 1 << random.u8(..6);
                    (
                        lists.alloc(Layout::from_size_align(size, align).unwrap()),
                        align,
                    )
                } else {
                    let (block, layout, fill) = live.swap_remove(random.usize(..live.len()));
                    let intact =
                        |block, size| std::slice::from_raw_parts(block, size) == vec![fill; size];
                    assert!(intact(block, layout.size()));
                    if random.bool() {
                        lists.dealloc(block, layout);
                        continue;
                    }
                    let moved = lists.realloc(block, layout, size);
                    assert!(intact(moved, size.min(layout.size())));
                    (moved, layout.align())
                };
                assert_eq!(block.addr() % align, 0);
                block.write_bytes(fill, size);
                live.push((block, Layout::from_size_align(size, align).unwrap(), fill));
            }
        }
    }
}
