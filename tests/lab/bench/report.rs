//! The results as one Markdown table.

use super::measure::{Measurement, Span};
use super::{Contender, Load};

const HEADER: &str = "\
| Load | Program | Rows/s | CPU, µs a row | Peak memory, MB | First record, s | Weir's rate | Weir's CPU | Weir's memory |
|---|---|--:|--:|--:|--:|--:|--:|--:|
";

/// All runs of one program on one load.
pub struct Series {
    pub contender: Contender,
    pub runs: Vec<Measurement>,
}

pub fn table(results: &[(Load, Vec<Series>)]) -> String {
    let mut table = HEADER.to_owned();
    for (load, all) in results {
        let weir = all.iter().find(|series| series.contender == Contender::Weir).map(Figures::whole);
        for series in all {
            let mut add = |part: &str, figures: Figures| {
                let cells = figures.cells(weir.as_ref().filter(|_| series.contender != Contender::Weir));
                table +=
                    &format!("| {} | {}{part} | {} |\n", load.title(), series.contender.title(), cells.join(" | "));
            };
            add("", Figures::whole(series));
            if series.contender == Contender::Debezium {
                add(", warm", Figures::of_spans(series.runs.iter().filter_map(|run| run.warm)));
            }
        }
    }
    table
}

/// One row of the table.
struct Figures {
    rate: Option<Spread>,
    cpu: Option<Spread>,
    memory: Option<Spread>,
    first_record: Option<Spread>,
}

impl Figures {
    fn of_spans(spans: impl Iterator<Item = Span> + Clone) -> Self {
        let rate = Spread::of(spans.clone().map(Span::rows_per_second));
        Self { rate, cpu: Spread::of(spans.map(Span::cpu_micros_per_row)), memory: None, first_record: None }
    }

    fn whole(Series { runs, .. }: &Series) -> Self {
        Self {
            memory: Spread::of(runs.iter().map(|run| run.peak_megabytes)),
            first_record: Spread::of(runs.iter().filter_map(|run| Some(run.first_record?.as_secs_f64()))),
            ..Self::of_spans(runs.iter().map(|run| run.whole))
        }
    }

    fn cells(&self, weir: Option<&Self>) -> [String; 7] {
        let figure = |spread: Option<Spread>, decimals| spread.map(|spread| spread.show(decimals));
        let ratio =
            |pick: fn(&Self) -> Option<Spread>| Some(format!("{:.2}×", pick(weir?)?.median / pick(self)?.median));
        [
            figure(self.rate, 0),
            figure(self.cpu, 1),
            figure(self.memory, 0),
            figure(self.first_record, 2),
            ratio(|figures| figures.rate),
            ratio(|figures| figures.cpu),
            ratio(|figures| figures.memory),
        ]
        .map(Option::unwrap_or_default)
    }
}

#[derive(Clone, Copy)]
struct Spread {
    least: f64,
    median: f64,
    greatest: f64,
}

impl Spread {
    fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut values: Vec<_> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        let (least, greatest) = (*values.first()?, *values.last()?);
        Some(Self { least, median: values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]), greatest })
    }

    fn show(self, decimals: usize) -> String {
        let [least, median, greatest] =
            [self.least, self.median, self.greatest].map(|value| format!("{value:.decimals$}"));
        if least == greatest { median } else { format!("{median} ({least} to {greatest})") }
    }
}

#[cfg(test)]
mod tests {
    use super::Spread;

    #[test]
    fn a_spread_shows_the_median_between_its_extremes() {
        let show = |values: &[f64]| Spread::of(values.iter().copied()).map(|spread| spread.show(0));
        assert_eq!(show(&[9.0, 1.0, 2.0]).unwrap(), "2 (1 to 9)");
        assert_eq!(show(&[4.0, 1.0, 2.0, 9.0]).unwrap(), "3 (1 to 9)");
        assert_eq!(show(&[5.0]).unwrap(), "5");
        assert_eq!(show(&[]), None);
    }
}
