//! Records as JSON Lines on standard output.

use std::io::Write;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parking_lot::Mutex;
use weir_model::{Encoded, Error, Record, Records, Result, json};

use crate::{Receipt, Target};

#[derive(Default)]
pub struct StdoutTarget {
    lines: Mutex<String>,
}

impl StdoutTarget {
    /// What a checkpoint knows this target by.
    pub const IDENTITY: &str = "standard output";

    /// Appends the line for one of `records`.
    pub fn write_line(out: &mut String, records: &Records, record: &Record<'_>) {
        write_line(out, &records.text, record);
    }
}

impl Target for StdoutTarget {
    fn prepare(&self, _: &[Arc<str>]) -> Result<()> {
        Ok(())
    }

    fn send(&self, records: &Records, receipt: Receipt) -> Result<()> {
        let mut lines = self.lines.lock();
        lines.clear();
        records
            .iter()
            .for_each(|record| Self::write_line(&mut lines, records, &record));
        let mut out = std::io::stdout().lock();
        let written = out.write_all(lines.as_bytes()).and_then(|()| out.flush());
        written
            .map_err(|error| Error::fatal(format!("cannot write to standard output: {error}")))?;
        receipt.sign();
        Ok(())
    }

    fn trouble(&self) -> Option<Error> {
        None
    }

    fn close(&self) {}
}

fn write_line(out: &mut String, text: &str, record: &Record<'_>) {
    let write = |out: &mut String, encoded: &Encoded| match encoded {
        Encoded::Json(range) => out.push_str(&text[range.clone()]),
        Encoded::Bytes(bytes) => write_bytes(out, Some(bytes)),
        Encoded::Null => write_bytes(out, None),
    };
    out.push_str("{\"topic\":");
    json::write_string(out, record.topic);
    if let Some(partition) = record.spans.partition {
        out.push_str(&format!(",\"partition\":{partition}"));
    }
    out.push_str(",\"key\":");
    write(out, &record.spans.key);
    out.push_str(",\"headers\":{");
    for (index, (name, value)) in record.headers().enumerate() {
        if index > 0 {
            out.push(',');
        }
        json::write_string(out, name);
        out.push(':');
        write_bytes(out, value);
    }
    out.push_str("},\"value\":");
    write(out, &record.spans.value);
    out.push_str("}\n");
}

/// A string if the bytes are UTF-8, and otherwise `{"base64": ...}`.
pub fn write_bytes(out: &mut String, bytes: Option<&[u8]>) {
    match bytes.map(|bytes| str::from_utf8(bytes).map_err(|_| bytes)) {
        None => out.push_str("null"),
        Some(Ok(text)) => json::write_string(out, text),
        Some(Err(bytes)) => {
            out.push_str("{\"base64\":\"");
            STANDARD.encode_string(bytes, out);
            out.push_str("\"}");
        }
    }
}
