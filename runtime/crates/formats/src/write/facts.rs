//! What Debezium's envelope says about an event, besides its rows.

use weir_model::{Error, Event, Operation, Origin, Result, time};

use crate::typed::{Kind, Null, Schema, Value};
use crate::{Home, Output};

const SNAPSHOT_STATES: &str =
    "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental";
/// The envelope's members after `before` and `after`.
const OUTER: [&str; 6] = ["source", "transaction", "op", "ts_ms", "ts_us", "ts_ns"];

pub struct Facts {
    home: Home,
    server: String,
    is_rehearsed: bool,
    /// The two parts of the table's name.
    namespace: String,
    table: String,
}

/// One that the `row` format adds.
pub struct Added {
    pub name: String,
    pub schema: Schema,
    /// Its place among the outer members, and in `source`.
    path: (usize, Option<usize>),
}

impl Added {
    pub fn pick<'a>(&self, facts: &[Value<'a>]) -> Value<'a> {
        match (&facts[self.path.0], self.path.1) {
            (Value::List(source), Some(index)) => source[index].clone(),
            (fact, _) => fact.clone(),
        }
    }
}

impl Facts {
    pub fn new(home: &Home, output: &Output, table: &str) -> Self {
        let (namespace, table) = table.split_once('.').unwrap_or(("", table));
        Self {
            home: home.clone(),
            server: output.server_name.clone(),
            is_rehearsed: output.is_rehearsed,
            namespace: namespace.into(),
            table: table.into(),
        }
    }

    fn connector(&self) -> &'static str {
        match self.home {
            Home::Postgres { .. } => "postgresql",
            Home::Mysql => "mysql",
            Home::Elsewhere => "weir",
        }
    }

    pub fn schemas(&self) -> Vec<(&'static str, Schema)> {
        let (text, long) = (|| Schema::of(Kind::String), || Schema::of(Kind::Int(64)));
        let snapshot = text()
            .named("io.debezium.data.Enum")
            .parameter("allowed", SNAPSHOT_STATES);
        let mut source = vec![
            ("version", text()),
            ("connector", text()),
            ("name", text()),
            ("ts_ms", long()),
            (
                "snapshot",
                Schema {
                    null: Null::Last,
                    default: Some("\"false\"".into()),
                    ..snapshot
                },
            ),
            ("db", text()),
            ("sequence", text().optional()),
            ("ts_us", long().optional()),
            ("ts_ns", long().optional()),
        ];
        source.extend(match self.home {
            Home::Postgres { .. } => vec![
                ("schema", text()),
                ("table", text()),
                ("txId", long().optional()),
                ("lsn", long().optional()),
                ("xmin", long().optional()),
                ("origin", text().optional()),
                ("origin_lsn", long().optional()),
            ],
            Home::Mysql => vec![
                ("table", text().optional()),
                ("server_id", long()),
                ("gtid", text().optional()),
                ("file", text()),
                ("pos", long()),
                ("row", Schema::of(Kind::Int(32))),
                ("thread", long().optional()),
                ("query", text().optional()),
            ],
            Home::Elsewhere => vec![("schema", text()), ("table", text())],
        });
        let source = Schema::record("", source).named(&format!(
            "io.debezium.connector.{}.Source",
            self.connector()
        ));
        let block = [
            ("id", text()),
            ("total_order", long()),
            ("data_collection_order", long()),
        ];
        let block = Schema::record("", block).named("event.block").optional();
        OUTER
            .into_iter()
            .zip([
                source,
                block,
                text(),
                long().optional(),
                long().optional(),
                long().optional(),
            ])
            .collect()
    }

    /// In the order of `schemas`.
    pub fn values<'a>(&'a self, event: &'a Event) -> [Value<'a>; 6] {
        let times = |micros: i64| {
            [micros.div_euclid(1000), micros, micros.saturating_mul(1000)].map(Value::Int)
        };
        let ([millis, micros, nanos], [now_millis, now_micros, now_nanos]) = (
            times(event.timestamp),
            times(if self.is_rehearsed {
                event.timestamp
            } else {
                time::now()
            }),
        );
        let database = if let Home::Postgres { database } = &self.home {
            database
        } else {
            &self.namespace
        };
        let sequence = match event.origin {
            Origin::Postgres { commit, at, .. } => {
                Value::text(format!("[\"{}\",\"{}\"]", commit.0, at.0))
            }
            _ => Value::Null,
        };
        let mut source = Vec::with_capacity(17);
        source.extend(
            [
                concat!("weir-", env!("CARGO_PKG_VERSION")),
                self.connector(),
                &self.server,
            ]
            .map(Value::text),
        );
        let snapshot = Value::text(if event.operation == Operation::Read {
            "true"
        } else {
            "false"
        });
        source.extend([
            millis,
            snapshot,
            Value::text(database),
            sequence,
            micros,
            nanos,
        ]);
        source.extend((self.home != Home::Mysql).then(|| Value::text(&self.namespace)));
        source.push(Value::text(&self.table));
        self.add_position(&mut source, &event.origin);
        let op = match event.operation {
            Operation::Insert => "c",
            Operation::Update => "u",
            Operation::Delete => "d",
            Operation::Read => "r",
            Operation::Truncate => "t",
        };
        [
            Value::List(source),
            Value::Null,
            Value::text(op),
            now_millis,
            now_micros,
            now_nanos,
        ]
    }

    fn add_position<'a>(&self, source: &mut Vec<Value<'a>>, origin: &'a Origin) {
        use Value::{Int, Null};
        match (&self.home, origin) {
            (Home::Postgres { .. }, Origin::Postgres { at, xid, .. }) => {
                source.extend([
                    Int((*xid).into()),
                    Int(at.0.cast_signed()),
                    Null,
                    Null,
                    Null,
                ]);
            }
            (Home::Postgres { .. }, _) => source.extend([Null, Null, Null, Null, Null]),
            (
                Home::Mysql,
                Origin::Mysql {
                    transaction,
                    row: (event, row),
                },
            ) => {
                let (place, gtid) = (
                    &transaction.start.place,
                    transaction.gtid.as_deref().map_or(Null, Value::text),
                );
                // Like the event's own offset, this tells it from all others and grows with the log.
                let position = Int(place.offset.cast_signed() + i64::from(*event));
                source.extend([
                    Int(0),
                    gtid,
                    Value::text(&*place.file),
                    position,
                    Int((*row).into()),
                    Null,
                    Null,
                ]);
            }
            (Home::Mysql, _) => {
                source.extend([Int(0), Null, Value::text(""), Int(0), Int(0), Null, Null])
            }
            (Home::Elsewhere, _) => {}
        }
    }

    /// Reads `FACT[:NAME]`, as in the `add.fields` of Debezium's ExtractNewRecordState.
    pub fn added(&self, wanted: &str) -> Result<Added> {
        let (fact, name) = wanted.split_once(':').unwrap_or((wanted, wanted));
        let schemas = self.schemas();
        let inside = schemas[0].1.members();
        let outer = schemas
            .iter()
            .enumerate()
            .skip(2)
            .find(|(_, (known, _))| *known == fact);
        let inner = inside
            .iter()
            .position(|(known, _)| known == fact.trim_start_matches("source."));
        let (path, schema) = match (outer, inner) {
            (Some((index, (_, schema))), _) => ((index, None), schema),
            (None, Some(index)) => ((0, Some(index)), &inside[index].1),
            (None, None) => {
                let known: Vec<_> = inside.iter().map(|(name, _)| name.as_str()).collect();
                return Err(
                    Error::usage(format!("`{fact}` is no fact that can be added")).remedy(format!(
                        "use op, ts_ms, ts_us or ts_ns, or source. and one of {}",
                        known.join(", ")
                    )),
                );
            }
        };
        Ok(Added {
            name: format!("__{}", name.replace('.', "_")),
            schema: schema.clone().optional(),
            path,
        })
    }
}
