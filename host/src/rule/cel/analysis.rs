//! One pass over a parsed expression: checks its names, notes what it reads, and adds the meter.

use std::collections::BTreeSet;

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators};

use super::{library, lint, meter};
use crate::object::Extent;

pub const MAX_DEPTH: u16 = 32;

/// The fields that a metadata watch delivers.
pub const HEAD: [&str; 3] = ["apiVersion", "kind", "metadata"];

const MANAGED_FIELDS: &str = "managedFields";

const TYPES: [&str; 11] =
    ["bool", "bytes", "double", "int", "list", "map", "null_type", "optional", "string", "type", "uint"];

#[derive(Default)]
pub struct Analysis<'a> {
    known: &'a [&'a str],
    pub named: BTreeSet<String>,
    /// Those of the comprehensions around the node.
    variables: Vec<String>,
    pub extent: Extent,
    pub mistake: Option<String>,
    pub unknown_field: Option<String>,
    pub warning: Option<String>,
    /// How many calls of `format` are around the node. Its list of values may mix types.
    formats: usize,
}

impl<'a> Analysis<'a> {
    /// `known` are the variables that it may name.
    pub fn of(tree: &mut IdedExpr, known: &'a [&'a str]) -> Result<Self, String> {
        let mut analysis = Self { known, ..Self::default() };
        analysis.visit(tree, 0).map(|()| analysis)
    }

    fn visit(&mut self, node: &mut IdedExpr, depth: u16) -> Result<(), String> {
        if depth > MAX_DEPTH {
            return Err(format!("is nested more than {MAX_DEPTH} levels deep, which is the limit"));
        }
        let depth = depth + 1;
        self.mistake = self.mistake.take().or_else(|| lint::mistake(&node.expr));
        self.unknown_field = self.unknown_field.take().or_else(|| lint::unknown_metadata(&node.expr));
        self.warning = self.warning.take().or_else(|| lint::other_meaning(&node.expr));
        if self.formats == 0 {
            self.warning = self.warning.take().or_else(|| lint::mixed_literal(&node.expr));
        }
        match &mut node.expr {
            Expr::Select(select) if is_metadata(&select.operand) && select.field != MANAGED_FIELDS => {
                self.name("object")?
            }
            Expr::Call(call) if is_lookup_in_the_outline(call) => self.name("object")?,
            Expr::Select(select) if is_object(&select.operand) && HEAD.contains(&select.field.as_str()) => {
                if select.field == "metadata" {
                    self.extent = self.extent.max(Extent::Metadata);
                }
                self.name("object")?
            }
            Expr::Select(select) => self.visit(&mut select.operand, depth)?,
            Expr::Ident(name) if name == "object" => {
                self.extent = Extent::Whole;
                self.name(name)?;
            }
            Expr::Ident(name) if TYPES.contains(&name.as_str()) || self.variables.contains(name) => {}
            Expr::Ident(name) => self.name(name)?,
            Expr::Call(call) => {
                library::resolve(call, |name| self.is_defined(name))?;
                let is_format = usize::from(call.func_name == library::FORMAT);
                self.formats += is_format;
                for operand in call.target.as_deref_mut().into_iter().chain(&mut call.args) {
                    self.visit(operand, depth)?;
                }
                self.formats -= is_format;
                library::prepare_operand(call);
            }
            Expr::Comprehension(each) => {
                self.visit(&mut each.iter_range, depth)?;
                let outer = self.variables.len();
                self.variables
                    .extend([each.iter_var.clone(), each.accu_var.clone()].into_iter().chain(each.iter_var2.clone()));
                for part in [&mut each.accu_init, &mut each.loop_cond, &mut each.loop_step, &mut each.result] {
                    self.visit(part, depth)?;
                }
                self.variables.truncate(outer);
            }
            Expr::List(list) => list.elements.iter_mut().try_for_each(|element| self.visit(element, depth))?,
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                        self.visit(&mut entry.key, depth)?;
                        self.visit(&mut entry.value, depth)?;
                    }
                }
            }
            Expr::Literal(_) => {}
            Expr::Struct(_) | Expr::Unspecified => {
                return Err("builds a message type, which is not supported".to_owned());
            }
        }
        meter::charge_operands(&mut node.expr);
        Ok(())
    }

    fn is_defined(&self, name: &str) -> bool {
        self.known.contains(&name) || self.variables.iter().any(|variable| variable == name)
    }

    fn name(&mut self, name: &str) -> Result<(), String> {
        match self.known {
            known if known.contains(&name) => {
                self.named.insert(name.to_owned());
                Ok(())
            }
            [only] => Err(format!("names `{name}`, but the only variable is `{only}`")),
            known => Err(format!("names `{name}`, but the variables are `{}`", known.join("`, `"))),
        }
    }
}

/// The fields of one as plain as `object.metadata.name`.
pub fn path_of(node: &IdedExpr) -> Option<Vec<String>> {
    match &node.expr {
        Expr::Select(select) if !select.test => Some([path_of(&select.operand)?, vec![select.field.clone()]].concat()),
        _ => is_object(node).then(Vec::new),
    }
}

fn is_object(node: &IdedExpr) -> bool {
    matches!(&node.expr, Expr::Ident(name) if name == "object")
}

fn is_metadata(node: &IdedExpr) -> bool {
    matches!(&node.expr, Expr::Select(select) if !select.test && select.field == "metadata" && is_object(&select.operand))
}

/// As in `object.metadata.?labels`.
fn is_lookup_in_the_outline(call: &CallExpr) -> bool {
    let [metadata, IdedExpr { expr: Expr::Literal(LiteralValue::String(field)), .. }] = &call.args[..] else {
        return false;
    };
    call.func_name == operators::OPT_SELECT && is_metadata(metadata) && field.inner() != MANAGED_FIELDS
}
