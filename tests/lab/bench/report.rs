//! The results as one Markdown table.

use std::fmt;

/// A goal for the ratio of Weir's median to its peer's.
#[derive(Clone, Copy)]
pub enum Limit {
    None,
    AtLeast(f64),
    AtMost(f64),
}

#[derive(Default)]
pub struct Table {
    rows: String,
}

impl Table {
    pub fn heading(&mut self, title: &str) {
        eprintln!("{title}");
        self.rows += &format!("| **{title}** | | | | | |\n");
    }

    /// Adds a row with Weir's figures alone.
    pub fn show(&mut self, measure: &str, weir: &[f64]) {
        if let Some(weir) = Spread::of(weir) {
            self.rows += &format!("| {measure} | {weir} | | | | |\n");
        }
    }

    /// Adds a row with both programs' figures. With none for the peer, it shows Weir's alone.
    pub fn compare(
        &mut self,
        measure: &str,
        weir: &[f64],
        peer: &str,
        theirs: &[f64],
        limit: Limit,
    ) {
        let Some((ours, theirs)) = Spread::of(weir).zip(Spread::of(theirs)) else {
            return self.show(measure, weir);
        };
        let ratio = ours.median / theirs.median;
        let verdict = |is_met| if is_met { "" } else { ", **missed**" };
        let limit = match limit {
            Limit::None => String::new(),
            Limit::AtLeast(least) => format!("≥ {}{}", Figure(least), verdict(ratio >= least)),
            Limit::AtMost(most) => format!("≤ {}{}", Figure(most), verdict(ratio <= most)),
        };
        let ratio = Figure(ratio);
        self.rows += &format!("| {measure} | {ours} | {peer} | {theirs} | {ratio} | {limit} |\n");
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "| Measure | Weir | Peer | Peer's figure | Ratio | Limit |"
        )?;
        writeln!(f, "|---|--:|---|--:|--:|---|")?;
        f.write_str(&self.rows)
    }
}

/// A number that is shown to three digits.
pub struct Figure(pub f64);

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rounded: f64 = format!("{:.2e}", self.0).parse().unwrap_or_default();
        if rounded >= 1e4 {
            write!(f, "{}k", rounded / 1e3)
        } else {
            write!(f, "{rounded}")
        }
    }
}

/// The median of several runs' figures, and their extremes.
pub struct Spread {
    least: f64,
    pub median: f64,
    greatest: f64,
}

impl Spread {
    pub fn of(values: &[f64]) -> Option<Self> {
        let mut values = values.to_vec();
        values.sort_by(f64::total_cmp);
        let least = *values.first()?;
        let greatest = *values.last()?;
        // With an odd number of values, these two are the same.
        let lower_middle = values[(values.len() - 1) / 2];
        let upper_middle = values[values.len() / 2];
        Some(Self {
            least,
            median: lower_middle.midpoint(upper_middle),
            greatest,
        })
    }

    /// Returns the distance between the extremes, as a share of the median.
    pub fn relative_range(&self) -> f64 {
        (self.greatest - self.least) / self.median
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let least = Figure(self.least).to_string();
        let median = Figure(self.median);
        let greatest = Figure(self.greatest).to_string();
        if least == greatest {
            write!(f, "{median}")
        } else {
            write!(f, "{median} ({least}–{greatest})")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_shows_medians_between_their_extremes_and_says_what_is_missed() {
        let mut table = Table::default();
        table.compare(
            "a",
            &[9.0, 1.0, 2.0],
            "b",
            &[4.0, 1.0, 2.0, 123_456.0],
            Limit::AtLeast(0.9),
        );
        table.compare("c", &[5.0], "d", &[50.0], Limit::AtMost(1.0 / 6.0));
        assert_eq!(
            table.rows,
            "| a | 2 (1–9) | b | 3 (1–123k) | 0.667 | ≥ 0.9, **missed** |\n\
             | c | 5 | d | 50 | 0.1 | ≤ 0.167 |\n"
        );
    }
}
