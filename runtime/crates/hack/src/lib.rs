//! Keeps the dependencies' features the same for `cargo check -p`, while crates are being moved.
