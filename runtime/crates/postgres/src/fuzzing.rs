//! The parsers, as the targets in `fuzz/` drive them. Besides not panicking, a parser must write
//! valid JSON for all that it accepts, and the stream's position must never go back.

use std::sync::LazyLock;

use serde_json::json;
use weir_model::{Batch, Lsn, Operation, Origin, json};

use super::catalog::{Described, Identity};
use super::decoder::{Decoder, Keyless, Step, Target};
use super::layout::{Image, Layout, Layouts, Sent};
use super::message::{DataRow, Relation, column_origins};
use super::types::Types;
use super::wire::Fault;
use crate::Admission;

/// A type's id is its place here, and each `SCALARS.len()` further on is an array of the one before.
const SCALARS: [&str; 12] = [
    "json",
    "bool",
    "int8",
    "float8",
    "numeric",
    "money",
    "bytea",
    "date",
    "time",
    "timetz",
    "timestamptz",
    "text",
];
const TYPE_COUNT: usize = 3 * SCALARS.len();

static TYPES: LazyLock<Types> = LazyLock::new(|| {
    let entry = |oid: usize| {
        let (name, element) = (SCALARS.get(oid), oid.checked_sub(SCALARS.len()));
        (
            oid.to_string(),
            json!({"oid": oid, "built_in": name, "element": element, "modifier": -1, "delimiter": ","}),
        )
    };
    serde_json::from_value((0..TYPE_COUNT).map(entry).collect()).expect("the types are well-formed")
});

/// Messages of a replication stream, each after a byte that gives its length.
pub fn stream(mut input: &[u8]) {
    let mut decoder = Decoder::new((Lsn(0), 0));
    while let Some((&length, rest)) = input.split_first()
        && let Some((message, rest)) = rest.split_at_checked(length.into())
    {
        let before = decoder.reached();
        match decoder.accept(message) {
            Ok(Step::Relation(relation)) => {
                let (layout, keyless) = (layout_of(&relation), Keyless::PassOver { warned: false });
                decoder.targets.insert(
                    relation.oid,
                    Target {
                        name: relation.name,
                        layout,
                        has_old_key: true,
                        keyless,
                    },
                );
            }
            Ok(_) => assert!(decoder.reached() >= before),
            Err(_) => break,
        }
        input = rest;
    }
    check(&decoder.batch);
}

/// A byte that picks a type, then bytes that are read as a value of it, and as each message of a query's answer.
pub fn values(input: &[u8]) {
    static LAYOUTS: LazyLock<Vec<Layout>> = LazyLock::new(|| {
        let layout = |oid| {
            layout(
                vec![Sent {
                    name: "value",
                    type_oid: oid,
                    modifier: -1,
                }],
                &[],
                &Identity(None),
            )
        };
        (0..TYPE_COUNT as u32).filter_map(layout).collect()
    });
    let Some((&choice, bytes)) = input.split_first() else {
        return;
    };
    let (layout, mut batch) = (&LAYOUTS[usize::from(choice) % TYPE_COUNT], Batch::default());
    let as_row = [
        &1_u16.to_be_bytes()[..],
        &(bytes.len() as u32).to_be_bytes(),
        bytes,
    ]
    .concat();
    for row in [bytes, &as_row]
        .into_iter()
        .filter_map(|body| DataRow::parse(body).ok())
    {
        let _ = (row.texts(), row.texts_at(&[0]));
        let _ = batch.push(
            &layout.table,
            Operation::Read,
            0,
            Origin::Snapshot,
            |rows| {
                layout
                    .read(row, Image::New { old: None }, rows, &mut String::new())
                    .map(|row| (Some(row), None))
            },
        );
    }
    let _ = (column_origins(bytes), Fault::parse(bytes));
    check(&batch);
}

fn layout_of(relation: &Relation) -> Option<Layout> {
    let columns = relation.columns.iter();
    let key: Vec<_> = columns
        .clone()
        .filter(|column| column.in_identity)
        .map(|column| column.name.clone())
        .collect();
    let sent = columns.map(|c| Sent {
        name: &c.name,
        type_oid: c.type_oid % TYPE_COUNT as u32,
        modifier: c.modifier,
    });
    layout(
        sent.collect(),
        &key,
        &Identity((relation.identity != 'f').then(|| key.clone())),
    )
}

fn layout(sent: Vec<Sent<'_>>, key: &[String], identity: &Identity) -> Option<Layout> {
    Layouts::new(Admission::default())
        .build(&Described::default(), sent, key, identity, &TYPES)
        .ok()?
}

fn check(batch: &Batch) {
    for changes in &batch.changes {
        // JSON columns are only compacted, since the server has checked them.
        let slots = changes
            .table
            .columns
            .iter()
            .enumerate()
            .filter(|(_, column)| !column.kind.contains("json"));
        for row in changes
            .events
            .iter()
            .flat_map(|event| [event.data, event.old])
            .flatten()
        {
            for value in slots
                .clone()
                .filter_map(|(slot, _)| changes.rows.get(row, slot))
            {
                assert_eq!(json::compact(value).as_deref(), Ok(value));
            }
        }
    }
}
