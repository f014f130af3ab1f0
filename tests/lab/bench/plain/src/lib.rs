//! A mask done the obvious way: one call for each event, which is parsed into a tree and handed
//! back whole.

use std::sync::Mutex;

static BUFFER: Mutex<Vec<u8>> = Mutex::new(Vec::new());

/// Returns where the host is to write an event of this length.
#[unsafe(no_mangle)]
pub extern "C" fn make_room(length: usize) -> *mut u8 {
    let mut buffer = BUFFER.lock().expect("one thread");
    buffer.resize(length, 0);
    buffer.as_mut_ptr()
}

/// Returns the result's address in the upper half, and its length in the lower.
#[unsafe(no_mangle)]
pub extern "C" fn mask() -> u64 {
    let mut buffer = BUFFER.lock().expect("one thread");
    let mut row: serde_json::Value = serde_json::from_slice(&buffer).expect("a row");
    row["email"] = "***".into();
    buffer.clear();
    serde_json::to_writer(&mut *buffer, &row).expect("memory");
    (buffer.as_ptr() as u64) << 32 | buffer.len() as u64
}
