//! Holds a transform to its plan.

use super::record::columns;
use crate::{Error, Operation, Parts, Result, Table, wit};

pub(super) fn check_plan(plan: &wit::Plan, table: &Table) -> Result<()> {
    let writes = || plan.writes.iter().flatten();
    require(
        plan.per_event || writes().next().is_none(),
        "the plan writes columns but skips `apply`",
    )?;
    for write in writes().filter(|write| table.key.contains(&write.column.name)) {
        let name = &write.column.name;
        require(
            write.keeps_distinct,
            &format!("the plan changes key column `{name}` in a way that could merge rows"),
        )?;
    }
    let renamed = plan.renames.iter().map(|(from, _)| from);
    for name in plan
        .key
        .iter()
        .chain(&plan.keeps)
        .flatten()
        .chain(&plan.removes)
        .chain(renamed)
    {
        let exists =
            table.column(name).is_some() || writes().any(|write| write.column.name == *name);
        require(
            exists,
            &format!("the plan names column `{name}`, which the table does not have"),
        )?;
    }
    for name in plan.key.as_ref().unwrap_or(&table.key) {
        let stays = !plan.removes.contains(name)
            && plan.keeps.as_ref().is_none_or(|kept| kept.contains(name));
        require(stays, &format!("the plan removes key column `{name}`"))?;
    }
    Ok(())
}

pub(super) fn check_outcome(
    plan: &wit::Plan,
    operation: Operation,
    outcome: &wit::Outcome,
) -> Result<()> {
    match outcome {
        wit::Outcome::Fail(_) => return Ok(()),
        wit::Outcome::Discard => {
            return require(plan.discards, "the plan does not allow a discard");
        }
        wit::Outcome::Keep => {}
        wit::Outcome::Edit(patch) => check_patch(plan, patch)?,
        wit::Outcome::Split(patches) => {
            require(plan.splits, "the plan does not allow a split")?;
            patches
                .iter()
                .try_for_each(|patch| check_patch(plan, patch))?;
        }
    }
    let appends = matches!(operation, Operation::Insert | Operation::Read);
    require(
        appends || !plan.append_only,
        "the plan is append-only, but an event other than an insert or read got past",
    )
}

fn check_patch(plan: &wit::Plan, patch: &wit::Patch) -> Result<()> {
    let parts = [
        (patch.key.is_some(), Parts::KEY, "key"),
        (patch.topic.is_some(), Parts::TOPIC, "topic"),
        (patch.partition.is_some(), Parts::PARTITION, "partition"),
        (patch.headers.is_some(), Parts::HEADERS, "headers"),
        (patch.body.is_some(), Parts::BODY, "body"),
    ];
    for (set, part, name) in parts {
        require(
            !set || plan.writes_parts.contains(part),
            &format!("the plan does not write the {name}"),
        )?;
    }
    let write_of = |name: &str| {
        let Some(writes) = &plan.writes else {
            return Ok(None);
        };
        let write = writes.iter().find(|write| write.column.name == name);
        write
            .map(Some)
            .ok_or_else(|| Error::new(format!("the plan does not write column `{name}`")))
    };
    for image in [&patch.data, &patch.old_data].into_iter().flatten() {
        for (name, value) in columns(image)? {
            let fits = write_of(&name)?.is_none_or(|write| write.column.nullable)
                || value.into_string() != "null";
            require(
                fits,
                &format!("the plan says that column `{name}` is never null"),
            )?;
        }
    }
    patch
        .remove
        .iter()
        .flatten()
        .try_for_each(|name| write_of(name).map(drop))
}

fn require(holds: bool, otherwise: &str) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(Error::new(otherwise))
    }
}
