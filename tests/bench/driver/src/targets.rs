//! Holds the medians against what Epilogue aims for. A ratio is taken in each round.

use crate::contender::Contender::{self, *};
use crate::results::{Results, figure, median, percentile, summary};
use crate::workloads::{P50, P99, PEAK, backlog, bucket, call, held, memory, owners, reload, restart, single, teams};

#[derive(Clone, Copy)]
enum Bound {
    AtLeast(f64),
    AtMost(f64),
}
use Bound::{AtLeast, AtMost};

struct Table<'a> {
    results: &'a Results,
    rows: String,
}

/// Markdown, with a row for each target that was measured.
pub fn table(results: &Results) -> String {
    let mut table = Table { results, rows: String::new() };
    table.speed();
    table.memory();
    table.disturbances();
    table.teams();
    format!("\n| Case | Measure | Found | Target | |\n|---|---|---|---|---|\n{}", table.rows)
}

impl Table<'_> {
    fn speed(&mut self) {
        for objects in [backlog::FEW, backlog::MANY] {
            for case in [false, true].map(|calls_backend| backlog::case(objects, calls_backend)) {
                for (peer, least) in [(Floor, 0.95), (Kopf, 2.0), (ControllerRuntime, 0.8)] {
                    self.against(&case, backlog::RATE, peer, AtLeast(least));
                }
                self.against(&case, backlog::CPU, Floor, AtMost(1.75));
                self.against(&case, backlog::CPU, ControllerRuntime, AtMost(1.0));
                self.requests(&case, Epilogue, 2.0);

                self.pair(&case, backlog::RATE, [EpilogueWatch, ControllerRuntime], AtLeast(0.95));
                self.pair(&case, backlog::CPU, [EpilogueWatch, ControllerRuntime], AtMost(0.8));
                if objects == backlog::FEW {
                    self.pair(&case, backlog::CPU_WITH_START, [EpilogueWatch, ControllerRuntime], AtMost(0.8));
                }
                self.requests(&case, EpilogueWatch, 1.2);
            }
        }
        self.requests(backlog::PROTECT, Epilogue, 1.0);
        self.against(single::CASE, P50, ControllerRuntime, AtMost(1.5));
        self.against(single::CASE, P99, ControllerRuntime, AtMost(1.5));
        self.against(&bucket::case(bucket::MANY), bucket::SECONDS, Boto3, AtMost(1.5));
        self.relative((owners::NAMED, backlog::RATE), (owners::PLAIN, backlog::RATE), "that with no id", AtLeast(0.7));
        self.alone(call::CASE, call::POOLED, AtMost(100.0));
        self.alone(call::CASE, call::UNPOOLED, AtMost(100.0));
    }

    fn memory(&mut self) {
        self.alone(memory::IDLE, memory::RESIDENT, AtMost(60.0));
        for case in [restart::protected_case, restart::unprotected_case] {
            let (few, many) = (case(restart::FEW), case(restart::MANY));
            self.alone(&many, PEAK, AtMost(100.0));
            self.against(&many, PEAK, ControllerRuntime, AtMost(1.0 / 3.0));
            self.never(&many, restart::WRITES);
            self.never(&many, restart::ADDS_AHEAD);
            for measure in [PEAK, restart::SECONDS] {
                self.relative((&many, measure), (&few, measure), "that of 10000", AtMost(10.0));
            }
        }
        self.alone(restart::HUGE_CASE, PEAK, AtMost(100.0));
        for case in &memory::SIZES[1..] {
            self.relative((case, PEAK), (memory::SIZES[0], PEAK), "that of small ones", AtMost(1.5));
        }
        let (few, many) = (bucket::case(bucket::FEW), bucket::case(bucket::MANY));
        self.relative((&many, PEAK), (&few, PEAK), "that of 10000", AtMost(1.2));
        let [(_, warm), .., (_, end)] = reload::SOAK_MARKS;
        self.relative((reload::SOAK, end), (reload::SOAK, warm), "that after a tenth", AtMost(1.05));
    }

    fn teams(&mut self) {
        for (measure, most) in [
            (PEAK, 150.0),
            (teams::WATCHES, 1.0),
            (teams::PLUGINS, 1.0),
            (teams::SLOWEST_READY, 2.0),
            (teams::LISTS, 1.0),
        ] {
            self.alone(teams::MANY, measure, AtMost(most));
        }
        for case in teams::NEIGHBOURS {
            for measure in [P50, P99] {
                self.relative((case, measure), (teams::CALM, measure), "that beside a harmless one", AtMost(2.0));
            }
        }
    }

    fn disturbances(&mut self) {
        for case in reload::PLUGINS.map(reload::case) {
            self.alone(&case, reload::SECONDS, AtMost(1.0));
            self.relative((&case, P99), (&case, reload::STEADY_P99), "that with no change", AtMost(2.0));
        }
        for case in [held::DURING, held::AFTER] {
            self.relative((case, P99), (held::BEFORE, P99), "that before", AtMost(2.0));
        }
        // The host's limits, and a tenth for their jitter.
        self.alone(held::AFTER, held::STATUS_WRITES, AtMost(55.0));
        self.alone(held::AFTER, held::EVENTS, AtMost(5.5));
    }

    /// To two places, since the ledger's heartbeat adds thousandths.
    fn requests(&mut self, case: &str, contender: Contender, most: f64) {
        let rounded = |samples: &[f64]| samples.iter().map(|found| (found * 100.0).round() / 100.0).collect();
        let found = self.results.samples(case, backlog::REQUESTS, contender).map(rounded);
        self.row(case, &format!("{} of {contender}", backlog::REQUESTS), found, AtMost(most));
    }

    /// In any round.
    fn never(&mut self, case: &str, measure: &str) {
        let most = self.results.samples(case, measure, Epilogue).map(|samples| vec![percentile(samples, 1.0)]);
        self.row(case, measure, most, AtMost(0.0));
    }

    fn alone(&mut self, case: &str, measure: &str, bound: Bound) {
        self.row(case, measure, self.results.samples(case, measure, Epilogue).map(Vec::from), bound);
    }

    fn against(&mut self, case: &str, measure: &str, peer: Contender, bound: Bound) {
        self.pair(case, measure, [Epilogue, peer], bound);
    }

    fn pair(&mut self, case: &str, measure: &str, [ours, peer]: [Contender; 2], bound: Bound) {
        let ratios = self.results.ratios((case, measure, ours), (case, measure, peer));
        self.row(case, &format!("{measure} of {ours} ÷ {peer}"), ratios, bound);
    }

    fn relative(&mut self, subject: (&str, &str), base: (&str, &str), base_name: &str, bound: Bound) {
        let ratios = self.results.ratios((subject.0, subject.1, Epilogue), (base.0, base.1, Epilogue));
        self.row(subject.0, &format!("{} ÷ {base_name}", subject.1), ratios, bound);
    }

    fn row(&mut self, case: &str, measure: &str, found: Option<Vec<f64>>, bound: Bound) {
        let Some(found) = found else { return };
        let (sign, limit, is_met) = match bound {
            AtLeast(limit) => ("≥", limit, median(&found) >= limit),
            AtMost(limit) => ("≤", limit, median(&found) <= limit),
        };
        let verdict = if is_met { "met" } else { "MISSED" };
        self.rows += &format!("| {case} | {measure} | {} | {sign} {} | {verdict} |\n", summary(&found), figure(limit));
    }
}
