//! Samples by case, measure and contender, and their medians, spreads and ratios.

use std::collections::BTreeMap;

use crate::contender::Contender;

/// A case, a measure and a contender.
pub type Series<'a> = (&'a str, &'a str, Contender);

#[derive(Default)]
pub struct Results {
    rows: Vec<Row>,
    printed: usize,
}

struct Row {
    case: String,
    measure: &'static str,
    /// One for each round.
    samples: BTreeMap<Contender, Vec<f64>>,
}

impl Results {
    pub fn add(&mut self, case: &str, contender: Contender, measured: &[(&'static str, f64)]) {
        let said: Vec<_> = measured.iter().map(|(measure, value)| format!("{measure} {}", figure(*value))).collect();
        eprintln!("{case}; {contender}: {}", said.join(", "));
        for &(measure, value) in measured {
            let known = self.rows.iter().position(|row| row.case == case && row.measure == measure);
            let index = known.unwrap_or_else(|| {
                self.rows.push(Row { case: case.to_owned(), measure, samples: BTreeMap::new() });
                self.rows.len() - 1
            });
            self.rows[index].samples.entry(contender).or_default().push(value);
        }
    }

    pub fn samples(&self, case: &str, measure: &str, contender: Contender) -> Option<&[f64]> {
        let row = self.rows.iter().find(|row| row.case == case && row.measure == measure)?;
        row.samples.get(&contender).map(Vec::as_slice)
    }

    /// One for each round that both ran in, since the rounds differ more than the contenders do.
    pub fn ratios(&self, ours: Series<'_>, theirs: Series<'_>) -> Option<Vec<f64>> {
        let [ours, theirs] = [ours, theirs].map(|(case, measure, contender)| self.samples(case, measure, contender));
        Some(ours?.iter().zip(theirs?).map(|(ours, theirs)| ours / theirs).collect())
    }

    /// Markdown for the cases that have not been printed yet.
    pub fn new_tables(&mut self) -> String {
        let rows = &self.rows[std::mem::replace(&mut self.printed, self.rows.len())..];
        rows.chunk_by(|a, b| a.case == b.case).map(table).collect()
    }
}

fn table(rows: &[Row]) -> String {
    let contenders: Vec<_> = rows[0].samples.keys().collect();
    let line = |first: &str, cells: Vec<String>| format!("| {first} | {} |\n", cells.join(" | "));
    let mut text = format!("\n{}: median (least to most)\n\n", rows[0].case);
    text += &line("", contenders.iter().map(ToString::to_string).collect());
    text += &line("---", vec!["---".to_owned(); contenders.len()]);
    for row in rows {
        let cell =
            |contender: &&Contender| row.samples.get(contender).map(|samples| summary(samples)).unwrap_or_default();
        text += &line(row.measure, contenders.iter().map(cell).collect());
    }
    text
}

pub fn summary(samples: &[f64]) -> String {
    let [least, middle, most] = spread(samples).map(figure);
    format!("{middle} ({least} to {most})")
}

pub fn median(samples: &[f64]) -> f64 {
    percentile(samples, 0.5)
}

/// The least, the median and the most.
pub fn spread(samples: &[f64]) -> [f64; 3] {
    [0.0, 0.5, 1.0].map(|share| percentile(samples, share))
}

/// Interpolates between the two nearest samples.
pub fn percentile(samples: &[f64], share: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let place = share * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
    below + (above - below) * place.fract()
}

pub fn figure(value: f64) -> String {
    match value {
        0.0 => "0".to_owned(),
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ => format!("{value:.0}"),
    }
}
