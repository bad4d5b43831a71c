//! One fault at one write of one flow.

use std::fmt;
use std::str::FromStr;

use clap::ValueEnum;

use crate::flows::Flow;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Strike {
    /// The write never reaches the API server.
    KillBefore,
    /// The API server has answered, and the writer never hears of it.
    KillAfter,
    /// The same, but the writer lives, and gets a 502.
    LoseReply,
}

#[derive(Clone)]
pub struct Point {
    pub flow: Flow,
    pub strike: Strike,
    pub write: String,
}

pub fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().unwrap().get_name().to_owned()
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", name(self.flow), name(self.strike), self.write)
    }
}

impl FromStr for Point {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let [flow, strike, write] = text.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            return Err("a point is a flow, a fault and a write, with spaces between them".to_owned());
        };
        Ok(Self {
            flow: Flow::from_str(flow, false)?,
            strike: Strike::from_str(strike, false)?,
            write: write.to_owned(),
        })
    }
}
