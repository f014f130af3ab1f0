//! `[output]`: how Debezium's envelope writes decimals, times, bytes and missing values.

use super::document::{Document, Section};
use super::settings::Settings;

const DECIMAL_MODES: &[&str] = &["precise", "double", "string"];
const TIME_MODES: &[&str] = &[
    "adaptive",
    "adaptive_time_microseconds",
    "connect",
    "isostring",
    "microseconds",
    "nanoseconds",
];
const BINARY_MODES: &[&str] = &["bytes", "base64", "hex"];

pub fn import(settings: &mut Settings, document: &mut Document) {
    document.set(Section::Output, "format", "debezium");

    let decimal_mode = settings.one_of("decimal.handling.mode", DECIMAL_MODES);
    document.set(Section::Output, "decimal_mode", decimal_mode);
    let time_mode = settings.one_of("time.precision.mode", TIME_MODES);
    document.set(Section::Output, "time_mode", time_mode);
    let binary_mode = settings.one_of("binary.handling.mode", BINARY_MODES);
    document.set(Section::Output, "binary_mode", binary_mode);
    let tombstones = settings.flag("tombstones.on.delete");
    document.set(Section::Output, "tombstones", tombstones);

    if let Some(placeholder) = settings.take("unavailable.value.placeholder") {
        if placeholder.starts_with("hex:") {
            settings.refuse("unavailable.value.placeholder", "it can only be text");
        }
        document.set(Section::Output, "placeholder", placeholder);
    }
}
