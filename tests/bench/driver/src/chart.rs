//! The chart in `docs/performance.md`: bars for medians, whiskers from the least to the most.

use crate::contender::Contender;
use crate::results::{Results, figure, percentile, spread};
use crate::workloads::{PEAK, backlog, restart};

const LABEL_WIDTH: f64 = 230.0;
const BAR_WIDTH: f64 = 420.0;
const ROW: f64 = 22.0;

/// `None` unless all its cases were measured.
pub fn svg(results: &Results) -> Option<String> {
    let panels = [
        (backlog::case(backlog::MANY, true), backlog::RATE, "more is better"),
        (backlog::case(backlog::MANY, true), backlog::CPU, "less is better"),
        (restart::protected_case(restart::MANY), PEAK, "less is better"),
    ];
    let (mut shapes, mut y) = (String::new(), 8.0);
    for (case, measure, direction) in panels {
        let contenders = <Contender as clap::ValueEnum>::value_variants().iter();
        let bars: Vec<_> = contenders
            .filter_map(|&contender| Some((contender, results.samples(&case, measure, contender)?)))
            .collect();
        let scale = BAR_WIDTH / bars.iter().map(|(_, samples)| percentile(samples, 1.0)).reduce(f64::max)?;
        y += ROW;
        shapes +=
            &format!("<text x='12' y='{y}'><tspan font-weight='bold'>{measure}</tspan>, {direction}. {case}</text>\n");
        for (contender, samples) in bars {
            y += ROW;
            shapes += &bar(contender, samples, scale, y);
        }
        y += ROW / 2.0;
    }
    Some(format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 720 {y}' font-family='sans-serif' font-size='13'>\n\
         <rect width='720' height='{y}' fill='white'/>\n{shapes}</svg>\n"
    ))
}

fn bar(contender: Contender, samples: &[f64], scale: f64, y: f64) -> String {
    let [least, median, most] = spread(samples);
    let x = |value: f64| (LABEL_WIDTH + value * scale).round();
    let colour =
        if matches!(contender, Contender::Epilogue | Contender::EpilogueWatch) { "#2a6fdb" } else { "#b4bac3" };
    format!(
        "<text x='{}' y='{y}' text-anchor='end'>{contender}</text>\
         <rect x='{LABEL_WIDTH}' y='{}' width='{}' height='16' fill='{colour}'/>\
         <path d='M{} {}H{}' stroke='black'/><text x='{}' y='{y}'>{}</text>\n",
        LABEL_WIDTH - 8.0,
        y - 12.0,
        x(median) - LABEL_WIDTH,
        x(least),
        y - 4.0,
        x(most),
        x(most) + 6.0,
        figure(median),
    )
}
