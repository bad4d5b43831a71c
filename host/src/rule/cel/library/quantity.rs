//! Quantities, such as `500m` and `1.5Gi`.

use std::cmp::Ordering;
use std::fmt;

use num_bigint::{BigInt, Sign};

use super::registry::{Declared, Registry, Text, functions, not_a, opaque_type};

/// Bounds the length and the exponent, and with them the time that arithmetic takes.
const MAX_DIGITS: usize = 400;
/// Smaller parts are rounded away from zero.
const NANO: i32 = -9;

/// `digits` times ten to the power of `exponent`.
#[derive(Debug, Clone, Eq)]
struct Quantity {
    digits: BigInt,
    exponent: i32,
    /// Whether Kubernetes would hold it in 64 bits. It calls no other an integer, even `1.5Gi`.
    is_compact: bool,
}

opaque_type!(Quantity, "kubernetes.Quantity");

pub fn declare(registry: &mut Registry) -> Declared {
    functions! { registry;
        function "quantity"(text: Text) => Quantity::parse(&text).ok_or_else(|| not_a("a quantity", &text))?;
        function "isQuantity"(text: Text) => Quantity::parse(&text).is_some();
        // Kubernetes documents the method, and has the function.
        function "sign"(quantity: Quantity) => quantity.compare(&0.into()) as i64;
        method "sign"(quantity: Quantity) => quantity.compare(&0.into()) as i64;
        method "isInteger"(quantity: Quantity) => quantity.as_integer().is_some();
        method "asInteger"(quantity: Quantity) => quantity.as_integer().ok_or("it is not an integer; use asApproximateFloat()")?;
        method "asApproximateFloat"(quantity: Quantity) => quantity.as_float();
        method "add"(a: Quantity, b: Quantity) => a.plus(b);
        method "add"(a: Quantity, b: i64) => a.plus(b.into());
        method "sub"(a: Quantity, b: Quantity) => a.plus(b.negated());
        method "sub"(a: Quantity, b: i64) => a.plus(Quantity::from(b).negated());
        method "compareTo"(a: Quantity, b: Quantity) => a.compare(&b) as i64;
        method "isGreaterThan"(a: Quantity, b: Quantity) => a.compare(&b).is_gt();
        method "isLessThan"(a: Quantity, b: Quantity) => a.compare(&b).is_lt();
    }
    Ok(())
}

impl Quantity {
    fn parse(text: &str) -> Option<Self> {
        if text.is_empty() || text.len() > MAX_DIGITS {
            return None;
        }
        let (whole, rest) = leading_digits(text.strip_prefix(['+', '-']).unwrap_or(text));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), leading_digits);
        let (bits, exponent) = multiplier(suffix)?;
        let digits = format!("0{whole}{fraction}").parse::<BigInt>().ok()? << bits;
        let exponent = exponent - fraction.len() as i32;
        let length = whole.trim_start_matches('0').len().max(1) + fraction.len();
        let is_compact = match bits {
            0 => length <= 18 && exponent >= NANO,
            _ => fraction.is_empty() && length + bits * 3 / 10 <= 14,
        };
        let mut quantity = Self { digits, exponent, is_compact };
        if !is_compact {
            if whole.is_empty() && fraction.is_empty() {
                return None;
            }
            quantity = Self { digits: quantity.digits_at(NANO), exponent: NANO, is_compact };
            if bits > 0 && quantity.compare(&i64::MAX.into()).is_gt() {
                quantity = Self { is_compact, ..i64::MAX.into() };
            }
        }
        Some(if text.starts_with('-') { quantity.negated() } else { quantity })
    }

    /// The digits for another exponent, rounded up if it is a larger one.
    fn digits_at(&self, exponent: i32) -> BigInt {
        let factor = BigInt::from(10).pow(self.exponent.abs_diff(exponent));
        if exponent <= self.exponent { &self.digits * factor } else { (&self.digits + &factor - 1) / factor }
    }

    fn compare(&self, other: &Self) -> Ordering {
        let exponent = self.exponent.min(other.exponent);
        self.digits_at(exponent).cmp(&other.digits_at(exponent))
    }

    fn negated(self) -> Self {
        Self { digits: -self.digits, ..self }
    }

    fn plus(self, other: Self) -> Self {
        let are_compact = self.is_compact && other.is_compact;
        match (self.digits.sign(), other.digits.sign()) {
            (_, Sign::NoSign) if are_compact => return self,
            (Sign::NoSign, _) if are_compact => return other,
            _ => {}
        }
        let exponent = self.exponent.min(other.exponent);
        let (a, b) = (self.digits_at(exponent), other.digits_at(exponent));
        let digits = &a + &b;
        let is_compact = are_compact && [&a, &b, &digits].into_iter().all(|digits| i64::try_from(digits).is_ok());
        Self { digits, exponent, is_compact }
    }

    fn as_integer(&self) -> Option<i64> {
        (self.is_compact && self.exponent >= 0).then(|| i64::try_from(self.digits_at(0)).ok())?
    }

    /// In two steps, as in Kubernetes, so that both round alike.
    fn as_float(&self) -> f64 {
        let float = |text: String| text.parse::<f64>().unwrap_or(f64::NAN);
        let power = float(format!("1e{}", self.exponent.abs()));
        float(self.digits.to_string()) * if self.exponent < 0 { 1.0 / power } else { power }
    }
}

fn leading_digits(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()))
}

/// The powers of two and of ten that a suffix stands for.
fn multiplier(suffix: &str) -> Option<(usize, i32)> {
    let place = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix);
    if let Some(place) = place(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        return Some((10 * (place + 1), 0));
    }
    if let Some(place) = place(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        return Some((0, NANO + 3 * place as i32));
    }
    let exponent = suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?;
    (exponent.unsigned_abs() as usize <= MAX_DIGITS).then_some((0, exponent))
}

impl From<i64> for Quantity {
    fn from(number: i64) -> Self {
        Self { digits: number.into(), exponent: 0, is_compact: true }
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.compare(other).is_eq()
    }
}

/// A plain decimal number, which Kubernetes reads as the same quantity.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places = self.exponent.min(0).unsigned_abs() as usize;
        let digits = format!("{:01$}", self.digits_at(self.exponent.min(0)).magnitude(), places + 1);
        let (whole, fraction) = digits.split_at(digits.len() - places);
        let (sign, fraction) =
            (if self.digits.sign() == Sign::Minus { "-" } else { "" }, fraction.trim_end_matches('0'));
        write!(f, "{sign}{whole}{}{fraction}", if fraction.is_empty() { "" } else { "." })
    }
}
