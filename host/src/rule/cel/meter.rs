//! A cost limit for CEL, which the interpreter lacks.
//!
//! Every value that is looped over, copied or passed to a function first goes through a function
//! of ours, which charges for its size and fails once the budget is spent.

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators};
use cel::common::types::{CelBytes, CelInt, CelMap, CelOptional, CelString};
use cel::common::value::{CowVal, Val};
use cel::{Context, ExecutionError, FunctionContext};

use self::CostModel::{Length, Linear, Pairs, Quadratic, Regex, Search};
use super::library::{self, budget};

/// Each use of a regular expression compiles it.
const REGEX_COST: u64 = 200;

/// No expression can spell this name.
const CHARGE: &str = "@charge";

#[derive(Clone, Copy)]
enum CostModel {
    Linear,
    /// The result, or the work, can be as large as the product of the operands.
    Quadratic,
    /// Linear for a list, and quadratic for text.
    Search,
    /// Each element may be compared with each other one, which is cheap and builds nothing.
    Pairs,
    Regex,
    /// A number that says how long the result is.
    Length,
}

const COST_MODELS: [CostModel; 6] = [Linear, Quadratic, Search, Pairs, Regex, Length];

impl CostModel {
    fn cost(self, value: &dyn Val) -> u64 {
        let size = size(value);
        match self {
            Linear => size,
            Search if value.as_iterable().is_some() => size,
            Quadratic | Search => size.saturating_mul(size).saturating_mul(8),
            Pairs => size + size.saturating_mul(size) / 16,
            Regex => size + REGEX_COST,
            Length => value.downcast_ref::<CelInt>().map_or(size, |length| length.inner().unsigned_abs()),
        }
    }
}

/// Routes the direct operands of `expr` through the meter.
pub fn charge_operands(expr: &mut Expr) {
    match expr {
        Expr::Call(call) => {
            let (model, free_operands) = match call.func_name.trim_start_matches('@') {
                // These only pass values on, and the interpreter knows loops by their shape.
                operators::CONDITIONAL | operators::LOGICAL_AND | operators::LOGICAL_OR => return,
                operators::ADD if is_accumulator(call.args.first()) => return,
                operators::OPT_SELECT => return,
                // A look-up costs the same in a map of any size.
                operators::INDEX | operators::OPT_INDEX => (Linear, 1),
                // `optional.of(x)`: the target is a namespace.
                "of" | "ofNonZeroValue" | "none" => (Linear, 1),
                "replace" | "join" => (Quadratic, 0),
                "indexOf" | "lastIndexOf" => (Search, 0),
                "distinct" | "sets.contains" | "sets.equivalent" | "sets.intersects" => (Pairs, 0),
                "matches" | "find" | "findAll" => (Regex, 0),
                "lists.range" => (Length, 0),
                _ => (Linear, 0),
            };
            for operand in call.target.as_deref_mut().into_iter().chain(&mut call.args).skip(free_operands) {
                charge(operand, model);
            }
        }
        Expr::Comprehension(each) => charge(&mut each.iter_range, Linear),
        Expr::List(list) => list.elements.iter_mut().for_each(|element| charge(element, Linear)),
        Expr::Map(map) => {
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    charge(&mut entry.key, Linear);
                    charge(&mut entry.value, Linear);
                }
            }
        }
        _ => {}
    }
}

fn is_accumulator(operand: Option<&IdedExpr>) -> bool {
    matches!(operand, Some(IdedExpr { expr: Expr::Ident(name), .. }) if name.starts_with('@'))
}

fn charge(operand: &mut IdedExpr, model: CostModel) {
    let inner = std::mem::take(operand);
    let id = inner.id;
    let model = IdedExpr { id, expr: Expr::Literal(LiteralValue::Int((model as i64).into())) };
    let call = CallExpr { func_name: CHARGE.to_owned(), target: None, args: vec![inner, model] };
    *operand = IdedExpr { id, expr: Expr::Call(call) };
}

type Function =
    Box<dyn for<'c, 'v> Fn(&mut FunctionContext<'c, 'v>) -> Result<CowVal<'c, 'v>, ExecutionError> + Send + Sync>;

pub fn install(context: &mut Context<'_, '_>) -> Result<(), String> {
    let charge: Function = Box::new(|call| {
        let model =
            call.args.pop().and_then(|index| COST_MODELS.get(*index.downcast_ref::<CelInt>()?.inner() as usize));
        let (model, value) = model.zip(call.args.pop()).ok_or(ExecutionError::MissingArgumentOrTarget)?;
        // Working out a cost takes time too.
        let paid = budget::check().and_then(|()| budget::spend(model.cost(value.as_ref())));
        paid.map(|()| value).map_err(|why| ExecutionError::function_error("meter", why))
    });
    context.add_function(CHARGE, charge).map_err(|error| error.to_string())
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
        library::text_length(value) as u64 / 64
    };
    1 + contents
}
