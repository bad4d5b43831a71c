//! A cost limit for CEL, which the interpreter lacks.
//!
//! Every value that is looped over, copied or passed to a function first goes through a function
//! of ours, which charges for its size and fails once the budget is spent.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, operators};
use cel::common::types::{CelBytes, CelMap, CelOptional, CelString};
use cel::common::value::{CowVal, Val};
use cel::{Context, ExecutionError, FunctionContext};

/// One unit is one value, or 64 bytes of text.
const BUDGET: u64 = 200_000;
/// Each use of a regular expression compiles it.
const REGEX_COST: u64 = 200;

// No expression can spell these names.
const LINEAR: &str = "@linear";
const QUADRATIC: &str = "@quadratic";
const REGEX: &str = "@regex";

/// Routes the direct operands of `expr` through the meter.
pub fn charge_operands(expr: &mut Expr) {
    match expr {
        Expr::Call(call) => {
            let (tariff, free_operands) = match call.func_name.as_str() {
                // These only pass values on, and the interpreter knows loops by their shape.
                operators::CONDITIONAL | operators::LOGICAL_AND | operators::LOGICAL_OR => return,
                operators::ADD if is_accumulator(call.args.first()) => return,
                operators::OPT_SELECT => return,
                // A look-up costs the same in a map of any size.
                operators::INDEX | operators::OPT_INDEX => (LINEAR, 1),
                // `optional.of(x)`: the target is a namespace.
                "of" | "ofNonZeroValue" | "none" => (LINEAR, 1),
                // The result, or the search, can be as large as the product of the operands.
                "replace" | "join" | "indexOf" | "lastIndexOf" => (QUADRATIC, 0),
                "matches" => (REGEX, 0),
                _ => (LINEAR, 0),
            };
            for operand in call.target.as_deref_mut().into_iter().chain(&mut call.args).skip(free_operands) {
                charge(operand, tariff);
            }
        }
        Expr::Comprehension(each) => charge(&mut each.iter_range, LINEAR),
        Expr::List(list) => list.elements.iter_mut().for_each(|element| charge(element, LINEAR)),
        Expr::Map(map) => {
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    charge(&mut entry.key, LINEAR);
                    charge(&mut entry.value, LINEAR);
                }
            }
        }
        _ => {}
    }
}

fn is_accumulator(operand: Option<&IdedExpr>) -> bool {
    matches!(operand, Some(IdedExpr { expr: Expr::Ident(name), .. }) if name.starts_with('@'))
}

fn charge(operand: &mut IdedExpr, tariff: &str) {
    let inner = std::mem::take(operand);
    *operand = IdedExpr {
        id: inner.id,
        expr: Expr::Call(CallExpr { func_name: tariff.to_owned(), target: None, args: vec![inner] }),
    };
}

/// What one evaluation has spent.
pub struct Meter(Arc<AtomicU64>);

type Function =
    Box<dyn for<'c, 'v> Fn(&mut FunctionContext<'c, 'v>) -> Result<CowVal<'c, 'v>, ExecutionError> + Send + Sync>;

impl Meter {
    pub fn install(context: &mut Context<'_, '_>) -> Result<Self, String> {
        let meter = Self(Arc::default());
        let mut add =
            |name, tariff| context.add_function(name, meter.function(tariff)).map_err(|error| error.to_string());
        add(LINEAR, |size| size)?;
        add(QUADRATIC, |size| size.saturating_mul(size).saturating_mul(8))?;
        add(REGEX, |size| size + REGEX_COST)?;
        Ok(meter)
    }

    /// `||` and `exists` swallow errors, so only this tells whether the limit was hit.
    pub fn check(&self) -> Result<(), String> {
        if self.0.load(Relaxed) > BUDGET { Err(format!("it is over the CEL cost limit of {BUDGET}")) } else { Ok(()) }
    }

    fn function(&self, tariff: fn(u64) -> u64) -> Function {
        let spent = self.0.clone();
        Box::new(move |call| {
            let value = call.args.pop().ok_or(ExecutionError::MissingArgumentOrTarget)?;
            if spent.load(Relaxed) <= BUDGET {
                spent.fetch_add(tariff(size(value.as_ref())).min(BUDGET + 1), Relaxed);
            }
            if spent.load(Relaxed) > BUDGET {
                Err(ExecutionError::function_error("meter", "over budget"))
            } else {
                Ok(value)
            }
        })
    }
}

fn size(value: &dyn Val) -> u64 {
    let contents = if let Some(text) = value.downcast_ref::<CelString>() {
        text.inner().len() as u64 / 64
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        bytes.inner().len() as u64 / 64
    } else if let Some(optional) = value.downcast_ref::<CelOptional>() {
        optional.option().map_or(0, size)
    } else if let Some(iterable) = value.as_iterable() {
        let map = value.downcast_ref::<CelMap>().and_then(|_| value.as_indexer());
        let entry_size = |key| map.and_then(|map| map.get(key).ok()).map_or(0, |value| size(value.as_ref()));
        let mut items = iterable.iter();
        std::iter::from_fn(|| items.next()).map(|item| size(item) + entry_size(item)).sum()
    } else {
        0
    };
    1 + contents
}
