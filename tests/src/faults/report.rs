//! What a run of the suite did, as a Markdown table.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::Fault;
use super::audit::Totals;

#[derive(Default)]
struct Row {
    struck: usize,
    in_snapshot: usize,
    repeats: u64,
    slowest_recovery: Option<Duration>,
}

pub struct Report {
    seed: u64,
    rows: BTreeMap<Fault, Row>,
    end: Option<(Totals, Duration)>,
}

impl Report {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            seed,
            rows: BTreeMap::new(),
            end: None,
        }
    }

    pub(super) fn count(
        &mut self,
        fault: Fault,
        in_snapshot: bool,
        repeats: u64,
        recovery: Option<Duration>,
    ) {
        let row = self.rows.entry(fault).or_default();
        row.struck += 1;
        row.in_snapshot += usize::from(in_snapshot);
        row.repeats += repeats;
        row.slowest_recovery = row.slowest_recovery.max(recovery);
    }

    pub(super) fn close(self, totals: Totals, time: Duration) -> Self {
        Self {
            end: Some((totals, time)),
            ..self
        }
    }

    pub fn fault_count(&self) -> usize {
        self.rows.values().map(|row| row.struck).sum()
    }

    /// How many faults struck while the checkpoint held an unfinished snapshot.
    pub fn in_snapshot(&self) -> usize {
        self.rows.values().map(|row| row.in_snapshot).sum()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "| Fault                  | Struck | During a snapshot | Records repeated | Slowest recovery |"
        )?;
        writeln!(
            f,
            "|------------------------|-------:|------------------:|-----------------:|-----------------:|"
        )?;
        for (
            fault,
            Row {
                struck,
                in_snapshot,
                repeats,
                slowest_recovery,
            },
        ) in &self.rows
        {
            let recovery = slowest_recovery
                .map(|time| format!("{:.1} s", time.as_secs_f64()))
                .unwrap_or_default();
            writeln!(
                f,
                "| {fault:<22} | {struck:>6} | {in_snapshot:>17} | {repeats:>16} | {recovery:>16} |"
            )?;
        }
        let Some((
            Totals {
                changes,
                rows,
                records,
                reads,
                repeats,
            },
            time,
        )) = &self.end
        else {
            return Ok(());
        };
        write!(
            f,
            "\nSeed {}: {} faults in {} s. The topic holds {records} records: {reads} from snapshots, {changes} distinct \
             changes, {repeats} repeats.\nNo committed change is missing, and the merged records equal all {rows} rows.",
            self.seed,
            self.fault_count(),
            time.as_secs()
        )
    }
}
