//! Says in words what the chain does to a table.

use std::fmt::Write;
use std::sync::Arc;

use weir_model::{Field, Table, json};
use weir_sandbox::Allow;

use crate::chain::{Blueprint, TableChain};

/// A line for each step that hides or removes something.
pub fn hiding<'a>(
    blueprint: &'a Blueprint,
    chain: &'a TableChain,
) -> impl Iterator<Item = String> + 'a {
    chain.links.iter().filter_map(|link| {
        let effect = &link.bound.effect;
        let hidden = effect
            .writes
            .iter()
            .flatten()
            .filter(|write| write.hides)
            .map(|write| write.field.name());
        let names: Vec<_> = hidden
            .chain(effect.drops().map(|field| field.name()))
            .collect();
        let (step, table) = (
            &blueprint.steps[link.step].settings.name,
            &chain.input.table.name,
        );
        (!names.is_empty()).then(|| format!("step {step} hides {} in {table}", names.join(", ")))
    })
}

pub fn column_list(tables: &[Arc<Table>]) -> String {
    // A JSON string is a TOML string too.
    let literal = |name: &str| json::quoted(&name.replace('\\', "\\\\").replace('*', "\\*"));
    tables
        .iter()
        .fold("[source.columns]\n".into(), |text, table| {
            let columns: Vec<_> = table
                .columns
                .iter()
                .map(|column| literal(&column.name))
                .collect();
            format!(
                "{text}{} = [{}]\n",
                literal(&table.name),
                columns.join(", ")
            )
        })
}

/// The table's topic and key, and for each column the steps that see and change it.
pub fn table(blueprint: &Blueprint, chain: &TableChain) -> String {
    let output = chain.output();
    let name_of = |index: usize| {
        blueprint.steps[chain.links[index].step]
            .settings
            .name
            .as_str()
    };
    let steps_that = |test: &dyn Fn(usize) -> bool| {
        (0..chain.links.len())
            .filter(|&index| test(index))
            .map(name_of)
            .collect::<Vec<_>>()
            .join(", ")
    };
    let setters = |part| {
        steps_that(&|index| {
            let link = &chain.links[index];
            link.bound.effect.sets.contains(&part)
                || (part == Allow::Topic
                    && link.condition.is_some()
                    && link.bound.effect.topic.is_some())
        })
    };
    let unless = |steps: String| {
        if steps.is_empty() {
            steps
        } else {
            format!(", unless set by {steps}")
        }
    };
    let key: Vec<_> = output
        .table_in_key
        .then_some("__table")
        .into_iter()
        .chain(output.key.iter().map(|field| field.name()))
        .collect();

    let mut text = format!("{}\n", chain.input.table.name);
    let _ = writeln!(
        text,
        "  topic: {}{}",
        output.topic,
        unless(if output.topic_varies {
            setters(Allow::Topic)
        } else {
            String::new()
        })
    );
    let _ = writeln!(
        text,
        "  key:   {}{}",
        key.join(", "),
        unless(setters(Allow::Key))
    );
    for (what, steps) in [
        ("partition set by", setters(Allow::Partition)),
        ("headers set by", setters(Allow::Headers)),
        ("value replaced by", setters(Allow::Body)),
        (
            "events may be discarded by",
            steps_that(&|index| chain.links[index].bound.effect.discards),
        ),
        (
            "more columns may be added by",
            steps_that(&|index| chain.links[index].bound.effect.writes.is_none()),
        ),
    ] {
        if !steps.is_empty() {
            let _ = writeln!(text, "  {what} {steps}");
        }
    }

    let added = chain.links.iter().flat_map(|link| {
        let effect = &link.bound.effect;
        let moved = effect
            .renames
            .iter()
            .filter(|(from, to)| from.slot != to.slot)
            .map(|(_, to)| to);
        effect
            .writes
            .iter()
            .flatten()
            .filter(|write| write.adds)
            .map(|write| &write.field)
            .chain(moved)
    });
    let mut rows =
        vec![["column", "kind", "seen by", "changed by", "goes out as"].map(String::from)];
    for field in chain.input.fields.iter().chain(added) {
        let sees = |index: usize| {
            let effect = &chain.links[index].bound.effect;
            effect.reads.iter().any(|read| read.slot == field.slot)
                || (effect.reads_key && chain.shape_before(index).is_key(field.slot))
        };
        let changes: Vec<_> = (0..chain.links.len())
            .filter_map(|index| {
                Some(format!(
                    "{} ({})",
                    name_of(index),
                    change(blueprint, chain, index, field)?
                ))
            })
            .collect();
        let leaves = output
            .fields
            .iter()
            .find(|last| last.slot == field.slot)
            .map(|last| format!("{} {}", last.name(), last.column.kind));
        rows.push([
            field.name().into(),
            field.column.kind.clone(),
            steps_that(&sees),
            changes.join(", "),
            leaves.unwrap_or_default(),
        ]);
    }
    let widths: [usize; 5] = std::array::from_fn(|index| {
        rows.iter()
            .map(|row| row[index].chars().count())
            .max()
            .unwrap_or(0)
    });
    for row in rows {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{:width$}", if cell.is_empty() { "-" } else { cell }));
        let _ = writeln!(
            text,
            "  {}",
            cells.collect::<Vec<_>>().join("  ").trim_end()
        );
    }
    text
}

fn change(
    blueprint: &Blueprint,
    chain: &TableChain,
    index: usize,
    field: &Field,
) -> Option<String> {
    let link = &chain.links[index];
    let effect = &link.bound.effect;
    let write = effect
        .writes
        .iter()
        .flatten()
        .find(|write| write.field.slot == field.slot);
    let is_granted = |visible: &Arc<Field>| {
        visible.slot == field.slot
            && blueprint.steps[link.step]
                .config
                .grant
                .covers(&chain.input.table.name, visible.name())
    };
    let what = if effect
        .removes
        .iter()
        .any(|removed| removed.slot == field.slot)
    {
        "removes".into()
    } else if let Some(write) = write {
        let verb = if write.adds {
            "adds"
        } else if write.hides {
            "hides"
        } else {
            "changes"
        };
        write
            .paths
            .iter()
            .fold(verb.to_owned(), |text, path| format!("{text} /{path}"))
    } else if effect
        .renames
        .iter()
        .any(|(from, to)| from.slot == field.slot || to.slot == field.slot)
    {
        "renames".into()
    } else if effect.writes.is_none() && chain.shape_before(index).fields.iter().any(is_granted) {
        "may change".into()
    } else {
        return None;
    };
    Some(if link.condition.is_some() {
        what + ", in some events"
    } else {
        what
    })
}
