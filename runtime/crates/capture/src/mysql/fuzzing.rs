//! The parsers, as the targets in `fuzz/` drive them. Besides not panicking, a parser must write
//! valid JSON for all that it accepts.

use std::sync::Arc;

use weir_model::{BinlogPosition, Column, Rows, Table, json};

use super::binlog::event::Event;
use super::binlog::payload::Payload;
use super::binlog::rows::{Plan, Planned, RowEvent};
use super::binlog::spool::Spool;
use super::binlog::statement::classify;
use super::binlog::table_map::{self, TableMap};
use super::binlog::tracker::Tracker;
use super::bytes::Reader;
use super::gtid::GtidSet;
use super::plans::refine;
use super::values::{Charset, Form, diff};

/// A byte of choices, a table map after its length, and a row event. Then the same bytes as any event.
pub fn rows(input: &[u8]) {
    let _ = read_rows(Reader(input));
    let _ = (table_map::head(input), Event::parse(input, false));
    let mut body = Spool::default();
    if let Some(mut payload) = body.push(input).ok().and_then(|()| Payload::open(body)) {
        while let Ok(true) = payload.next(&mut Vec::new()) {}
    }
    let (mut input, Ok(mut tracker)) = (
        Reader(input),
        Tracker::new(&BinlogPosition::default(), &"".into()),
    ) else {
        return;
    };
    while let (Some(kind), Some(body)) = (input.byte(), input.prefixed(1)) {
        let event = Event {
            kind,
            time: 0,
            server: 0,
            end: body.len() as u32,
            is_artificial: false,
            body,
        };
        tracker.pass(&event);
        let _ = (tracker.accept(&event), tracker.position());
    }
}

fn read_rows(mut input: Reader<'_>) -> Option<()> {
    let choices = usize::from(input.byte()?);
    let (map, mut columns) = (
        TableMap::parse(input.prefixed(1)?, choices & 8 == 0)?,
        Vec::new(),
    );
    for (slot, column) in map.columns.iter().enumerate() {
        let charset = [
            None,
            Some(Charset::Utf8),
            Some(Charset::Utf16 { big_endian: true }),
            Some(Charset::Utf32),
        ]
        .into_iter()
        .nth(choices >> 4 & 3)?;
        let hint = [
            Form::Uuid,
            Form::Inet4,
            Form::Inet6,
            Form::JsonText(Charset::Utf8.into()),
        ]
        .into_iter()
        .nth(choices >> 6);
        let form = refine(column, charset.map(Arc::new), hint.as_ref())?;
        columns.push(Planned {
            storage: column.storage,
            form,
            is_compressed: column.is_compressed,
            slot: Some(slot),
        });
    }
    let table = Table {
        columns: vec![Column::untyped(""); columns.len()],
        key: map.key,
        ..Table::default()
    };
    let (mut rows, plan) = (
        Rows::new(columns.len()),
        Plan {
            table: Arc::new(table),
            columns,
        },
    );
    let mut event = RowEvent::parse(
        [23, 24, 25, 30, 31, 39, 166, 170][choices & 7],
        input.0,
        &plan,
    )?;
    while !event.is_done() {
        let Ok((data, old)) = event.next(&mut rows, &mut String::new()) else {
            continue;
        };
        for row in [data, old].into_iter().flatten() {
            (0..plan.columns.len())
                .filter_map(|slot| rows.get(row, slot))
                .for_each(check);
        }
    }
    Some(())
}

/// A binary document, and the same bytes as edits of a fixed one.
pub fn documents(input: &[u8]) {
    let mut text = String::new();
    if Form::Json
        .write_stored(&mut text, input, &mut String::new())
        .is_some()
    {
        check(&text);
    }
    diff::apply(r#"{"a":[1,{"b":null},[2]],"é":"x","b c":{}}"#, input)
        .inspect(|edited| check(edited));
}

pub fn statements(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    classify(&text, "db");
    GtidSet::parse(&text).inspect(|set| _ = (set.encode(), set.to_string()));
}

fn check(value: &str) {
    assert_eq!(json::compact(value).as_deref(), Ok(value));
}
