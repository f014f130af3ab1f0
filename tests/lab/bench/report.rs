//! The results as one Markdown table.

use std::fmt::{self, Write};

/// On the ratio of Weir's median to its peer's.
#[derive(Clone, Copy)]
pub enum Limit {
    None,
    AtLeast(f64),
    AtMost(f64),
}

#[derive(Default)]
pub struct Table(String);

impl Table {
    pub fn heading(&mut self, title: &str) {
        eprintln!("{title}");
        let _ = writeln!(self.0, "| **{title}** | | | | | |");
    }

    pub fn show(&mut self, measure: &str, weir: &[f64]) {
        let _ = Spread::of(weir).map(|weir| writeln!(self.0, "| {measure} | {weir} | | | | |"));
    }

    /// With no figures for the peer, it shows Weir's alone.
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
        let _ = writeln!(
            self.0,
            "| {measure} | {ours} | {peer} | {theirs} | {} | {limit} |",
            Figure(ratio)
        );
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "| Measure | Weir | Peer | Peer's figure | Ratio | Limit |\n|---|--:|---|--:|--:|---|\n{}",
            self.0
        )
    }
}

/// Shown to three digits.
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

pub struct Spread {
    least: f64,
    pub median: f64,
    greatest: f64,
}

impl Spread {
    pub fn of(values: &[f64]) -> Option<Self> {
        let mut values = values.to_vec();
        values.sort_by(f64::total_cmp);
        let (least, greatest) = (*values.first()?, *values.last()?);
        Some(Self {
            least,
            median: values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]),
            greatest,
        })
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [least, median, greatest] =
            [self.least, self.median, self.greatest].map(|value| Figure(value).to_string());
        if least == greatest {
            write!(f, "{median}")
        } else {
            write!(f, "{median} ({least}–{greatest})")
        }
    }
}

/// An SVG picture with two bars of rows a second for each load: Weir's, and Debezium's.
pub fn chart(loads: &[(&str, [f64; 2])]) -> String {
    let most = loads
        .iter()
        .flat_map(|(_, rates)| *rates)
        .fold(1.0, f64::max);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='720' height='{}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n<text x='10' y='20' font-weight='bold'>Rows a second</text>\n",
        loads.len() * 52 + 36
    );
    for (top, (title, rates)) in (36..).step_by(52).zip(loads) {
        let _ = writeln!(svg, "<text x='10' y='{}'>{title}</text>", top + 24);
        for (y, (rate, (name, colour))) in (top..).step_by(20).zip(
            rates
                .iter()
                .zip([("Weir", "#1769aa"), ("Debezium, warm", "#999")]),
        ) {
            let width = (rate / most * 460.0) as u32;
            let _ = writeln!(
                svg,
                "<rect x='160' y='{y}' width='{width}' height='18' fill='{colour}'/>"
            );
            let _ = writeln!(
                svg,
                "<text x='{}' y='{}'>{} {name}</text>",
                width + 166,
                y + 14,
                Figure(*rate)
            );
        }
    }
    svg + "</svg>\n"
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
            table.0,
            "| a | 2 (1–9) | b | 3 (1–123k) | 0.667 | ≥ 0.9, **missed** |\n| c | 5 | d | 50 | 0.1 | ≤ 0.167 |\n"
        );
    }
}
