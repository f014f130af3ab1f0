//! This build's figures beside those of another build of Weir, as a Markdown table.

use std::fmt;

use super::report::{Figure, Spread};

#[derive(Default)]
pub struct BaselineTable {
    rows: Vec<String>,
}

impl BaselineTable {
    /// Adds a row. Its spread is that of the build whose runs differ more, and a ratio that is
    /// nearer to 1 than that is noise.
    pub fn compare(&mut self, measure: &str, this_build: &[f64], baseline: &[f64]) {
        let ours = Spread::of(this_build).expect("this build has run");
        let theirs = Spread::of(baseline).expect("the baseline has run");
        let ratio = Figure(ours.median / theirs.median);
        let percent = 100.0 * f64::max(ours.relative_range(), theirs.relative_range());
        self.rows.push(format!(
            "| {measure} | {ours} | {theirs} | {ratio} | {percent:.0}% |"
        ));
    }
}

impl fmt::Display for BaselineTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| Measure | This build | Baseline | Ratio | Spread |")?;
        writeln!(f, "|---|--:|--:|--:|--:|")?;
        for row in &self.rows {
            writeln!(f, "{row}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_has_the_ratio_of_the_medians_and_the_wider_spread() {
        let mut table = BaselineTable::default();
        table.compare("a", &[11.0, 10.0, 9.0], &[8.0, 6.0, 10.0]);
        assert_eq!(table.rows, ["| a | 10 (9–11) | 8 (6–10) | 1.25 | 50% |"]);
    }
}
