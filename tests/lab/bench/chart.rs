//! An SVG picture with two bars of rows a second for each load: Weir's, and Debezium's.

use std::fmt;

use super::report::{Figure, Spread};

// In pixels.
const HEADING_HEIGHT: usize = 36;
const LOAD_HEIGHT: usize = 52;
const BAR_SPACING: usize = 20;
const BAR_LEFT: usize = 160;
const LONGEST_BAR: f64 = 460.0;

#[derive(Default)]
pub struct Chart {
    loads: Vec<Rates>,
}

struct Rates {
    title: String,
    weir: f64,
    debezium: f64,
}

impl Chart {
    /// Adds a load, with the rate of each run.
    pub fn add(&mut self, title: String, weir: &[f64], debezium: &[f64]) {
        let median = |rates| Spread::of(rates).map_or(0.0, |spread| spread.median);
        self.loads.push(Rates {
            title,
            weir: median(weir),
            debezium: median(debezium),
        });
    }

    fn highest_rate(&self) -> f64 {
        let mut highest = 1.0_f64;
        for load in &self.loads {
            highest = highest.max(load.weir).max(load.debezium);
        }
        highest
    }

    fn write_bar(
        &self,
        f: &mut fmt::Formatter<'_>,
        y: usize,
        rate: f64,
        name: &str,
        colour: &str,
    ) -> fmt::Result {
        let width = (rate / self.highest_rate() * LONGEST_BAR) as usize;
        writeln!(
            f,
            "<rect x='{BAR_LEFT}' y='{y}' width='{width}' height='18' fill='{colour}'/>"
        )?;
        let label_x = BAR_LEFT + width + 6;
        let label_y = y + 14;
        let rate = Figure(rate);
        writeln!(f, "<text x='{label_x}' y='{label_y}'>{rate} {name}</text>")
    }
}

impl fmt::Display for Chart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let height = HEADING_HEIGHT + self.loads.len() * LOAD_HEIGHT;
        writeln!(
            f,
            "<svg xmlns='http://www.w3.org/2000/svg' width='720' height='{height}' \
             font-family='sans-serif' font-size='13'>\n\
             <rect width='100%' height='100%' fill='white'/>\n\
             <text x='10' y='20' font-weight='bold'>Rows a second</text>"
        )?;
        for (index, load) in self.loads.iter().enumerate() {
            let top = HEADING_HEIGHT + index * LOAD_HEIGHT;
            writeln!(f, "<text x='10' y='{}'>{}</text>", top + 24, load.title)?;
            self.write_bar(f, top, load.weir, "Weir", "#1769aa")?;
            self.write_bar(
                f,
                top + BAR_SPACING,
                load.debezium,
                "Debezium, warm",
                "#999",
            )?;
        }
        writeln!(f, "</svg>")
    }
}
