//! `runtime read`: a topic as rows.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::{Message, Timestamp};
use weir_formats::{Misfit, Unframer};
use weir_kafka::{Place, Polled, Reader};
use weir_model::{Error, Result, json, time};
use weir_pipeline::{Flags, Reading};
use weir_publish::write_bytes;

use crate::commands::Context;
use crate::table::Table;

const WAIT: Duration = Duration::from_millis(100);

#[derive(Args)]
pub struct ReadArgs {
    topic: String,
    /// The brokers
    #[arg(long, value_name = "HOST:PORT,...")]
    kafka: Option<String>,
    /// Sets a key of [kafka], or starting_offset, ending_offset, timeout, retries or output.registry
    #[arg(long, value_name = "[SECTION.]KEY=VALUE")]
    opt: Vec<String>,
    /// Connect as this pipeline file does; ./pipeline.toml if there is one
    #[arg(long, value_name = "FILE")]
    pipeline: Option<PathBuf>,
    /// Where to start in each partition: earliest, latest, an offset or a time
    #[arg(long, value_name = "PLACE")]
    from: Option<Place>,
    /// The first record not to show; latest by default
    #[arg(long, value_name = "PLACE")]
    to: Option<Place>,
    /// Only this partition
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(0..))]
    partition: Option<i32>,
    /// Only these columns, in this order
    #[arg(
        long,
        value_name = "COLUMN,...",
        value_delimiter = ',',
        ignore_case = true
    )]
    columns: Vec<Column>,
    /// Stop after this many records
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    /// Wait for new records
    #[arg(long, conflicts_with = "to")]
    follow: bool,
    /// A table on a terminal, and JSON Lines elsewhere, by default
    #[arg(long, ignore_case = true)]
    format: Option<Layout>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Layout {
    Table,
    Jsonl,
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "snake_case")]
enum Column {
    Topic,
    Partition,
    Offset,
    Timestamp,
    TimestampType,
    Headers,
    Key,
    Value,
}

pub fn run(context: &Context, args: ReadArgs) -> Result<()> {
    let file = args.pipeline.or_else(crate::args::usual_file);
    let flags = Flags {
        file,
        kafka: args.kafka,
        opts: args.opt,
        ..Flags::default()
    };
    let Reading {
        mut consumer,
        registry,
    } = Reading::load(&flags, &context.secrets)?;
    (consumer.selection.topics, consumer.partition) = (vec![args.topic], args.partition);
    consumer.start = args.from.unwrap_or(consumer.start);
    consumer.end = args.to.or(consumer.end).filter(|_| !args.follow);
    weir_kafka::identify(&consumer.connection, &consumer.client_config())?;
    let (mut reader, mut unframer) = (Reader::open(&consumer, None)?, Unframer::new(registry));

    let columns = if args.columns.is_empty() {
        Column::value_variants()
    } else {
        &args.columns
    };
    let names: Vec<_> = columns
        .iter()
        .filter_map(|column| Some(column.to_possible_value()?.get_name().to_owned()))
        .collect();
    let is_table = args
        .format
        .map_or(io::stdout().is_terminal(), |layout| layout == Layout::Table);
    let mut out = Printer {
        out: BufWriter::new(io::stdout().lock()),
        table: is_table.then(|| Table::new(&names)),
        names,
    };
    let mut left = args.limit.unwrap_or(u64::MAX);
    let mut written = Ok(());
    while left > 0 && written.is_ok() {
        let cells = |_: &_, message: &BorrowedMessage<'_>| -> Result<Vec<_>> {
            columns
                .iter()
                .map(|column| cell(*column, message, &mut unframer))
                .collect()
        };
        written = match reader.poll(WAIT, cells)? {
            Polled::Record(cells) => {
                left -= 1;
                out.add(cells?)
            }
            Polled::Done => break,
            Polled::Idle if args.follow => out.flush(),
            _ => Ok(()),
        };
    }
    match written.and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Error::fatal(format!(
            "cannot write to standard output: {error}"
        ))),
        _ => Ok(()),
    }
}

struct Printer<W> {
    out: W,
    names: Vec<String>,
    table: Option<Table>,
}

impl<W: Write> Printer<W> {
    fn add(&mut self, cells: Vec<String>) -> io::Result<()> {
        match &mut self.table {
            Some(table) => table.add(cells.iter().map(|cell| json::unquoted(cell)), &mut self.out),
            None => {
                let members: Vec<_> = self
                    .names
                    .iter()
                    .zip(cells)
                    .map(|(name, cell)| format!("\"{name}\":{cell}"))
                    .collect();
                writeln!(self.out, "{{{}}}", members.join(","))
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.table
            .iter_mut()
            .try_for_each(|table| table.flush(&mut self.out))?;
        self.out.flush()
    }
}

/// As JSON.
fn cell(column: Column, message: &BorrowedMessage<'_>, unframer: &mut Unframer) -> Result<String> {
    let mut out = String::new();
    match (column, message.timestamp()) {
        (Column::Topic, _) => json::write_string(&mut out, message.topic()),
        (Column::Partition, _) => out = message.partition().to_string(),
        (Column::Offset, _) => out = message.offset().to_string(),
        (Column::Timestamp | Column::TimestampType, Timestamp::NotAvailable) => out += "null",
        (Column::TimestampType, Timestamp::CreateTime(_)) => out += "\"CreateTime\"",
        (Column::TimestampType, Timestamp::LogAppendTime(_)) => out += "\"LogAppendTime\"",
        (Column::Timestamp, Timestamp::CreateTime(millis) | Timestamp::LogAppendTime(millis)) => {
            time::write(&mut out, millis.saturating_mul(1000));
            out = json::quoted(&out);
        }
        (Column::Headers, _) => {
            // A list, since a name can come twice.
            for header in message.headers().into_iter().flat_map(Headers::iter) {
                out += &format!(
                    "{}{{\"name\":{},\"value\":",
                    if out.is_empty() { "" } else { "," },
                    json::quoted(header.key)
                );
                write_bytes(&mut out, header.value);
                out.push('}');
            }
            out = format!("[{out}]");
        }
        (Column::Key, _) => write_content(&mut out, message.key(), unframer)?,
        (Column::Value, _) => write_content(&mut out, message.payload(), unframer)?,
    }
    Ok(out)
}

fn write_content(out: &mut String, bytes: Option<&[u8]>, unframer: &mut Unframer) -> Result<()> {
    let json = match bytes {
        Some(framed @ [0, ..]) => match unframer.open(framed) {
            Err(Misfit::Schema(error)) if error.class == weir_model::Class::Environment => {
                return Err(error);
            }
            opened => opened
                .ok()
                .flatten()
                .map(|document| document.json.into_owned()),
        },
        _ => bytes.and_then(|bytes| json::compact(str::from_utf8(bytes).ok()?).ok()),
    };
    match json {
        Some(json) => out.push_str(&json),
        None => write_bytes(out, bytes),
    }
    Ok(())
}
