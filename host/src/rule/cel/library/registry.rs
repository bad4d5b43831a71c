//! Declares Rust closures as CEL functions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use cel::common::functions::Function;
use cel::common::types::{self, Type};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError, Value};

/// One way to call a function.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Form {
    pub is_method: bool,
    /// Without a method's receiver.
    pub arguments: usize,
}

pub type Forms = BTreeMap<&'static str, BTreeSet<Form>>;
pub type Declared = Result<(), DeclarationError>;
pub type Text = Arc<String>;
pub type List = Arc<Vec<Value>>;

impl Form {
    pub fn function(arguments: usize) -> Self {
        Self { is_method: false, arguments }
    }

    pub fn method(arguments: usize) -> Self {
        Self { is_method: true, arguments }
    }

    pub fn spell(self, name: &str) -> String {
        format!("{}{name}({})", if self.is_method { "_." } else { "" }, vec!["_"; self.arguments].join(", "))
    }
}

pub struct Registry {
    pub env: Env,
    /// The interpreter does not tell which functions it has, and a typo must be found at load.
    pub forms: Forms,
}

impl Registry {
    /// Lets expressions call a function that the interpreter has already.
    pub fn allow(&mut self, name: &'static str, form: Form) {
        self.forms.entry(name.trim_start_matches('@')).or_default().insert(form);
    }

    pub fn function(&mut self, name: &'static str, types: Vec<Type>, function: Function) -> Declared {
        self.allow(name, Form::function(types.len()));
        self.env.add_overload(name, &format!("function {types:?}"), types, function)
    }

    pub fn method(&mut self, name: &'static str, mut types: Vec<Type>, function: Function) -> Declared {
        let (id, receiver) = (format!("method {types:?}"), types.remove(0));
        self.allow(name, Form::method(types.len()));
        self.env.add_member_overload(name, &id, receiver, types, function)
    }

    /// For a function that only macros call.
    pub fn hide(&mut self, name: &str) {
        self.forms.remove(name.trim_start_matches('@'));
    }
}

/// A Rust type that a function may take.
pub trait Argument: Sized {
    fn cel_type() -> Type;

    fn from_value(value: Value) -> Option<Self>;
}

macro_rules! plain_arguments {
    ($($type:ty: $variant:ident, $cel_type:ident;)*) => {$(
        impl Argument for $type {
            fn cel_type() -> Type {
                types::$cel_type
            }

            fn from_value(value: Value) -> Option<Self> {
                if let Value::$variant(inner) = value { Some(inner) } else { None }
            }
        }
    )*};
}

plain_arguments! {
    bool: Bool, BOOL_TYPE;
    i64: Int, INT_TYPE;
    Text: String, STRING_TYPE;
    List: List, LIST_TYPE;
}

impl Argument for Value {
    fn cel_type() -> Type {
        types::DYN_TYPE
    }

    fn from_value(value: Value) -> Option<Self> {
        Some(value)
    }
}

pub fn argument<T: Argument>(value: Option<&CowVal<'_, '_>>) -> Result<T, ExecutionError> {
    let value = Value::try_from(value.ok_or(ExecutionError::MissingArgumentOrTarget)?.as_ref())?;
    T::from_value(value).ok_or(ExecutionError::MissingArgumentOrTarget)
}

pub fn run<'b, 'v, T: Into<Value>>(
    name: &str,
    body: impl FnOnce() -> Result<T, String>,
) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let value = body().map_err(|why| ExecutionError::function_error(name.trim_start_matches('@'), why))?;
    Ok(CowVal::Owned(Box::<dyn Val>::try_from(value.into())?))
}

/// Declares each `function` or `method`. A method's first parameter is its receiver, and a body may fail with `?`.
macro_rules! functions {
    ($registry:ident; $($form:ident $name:literal ($($parameter:ident: $type:ty),*) => $body:expr;)*) => {{
        use super::registry::{Argument, argument, run};
        $($registry.$form($name, vec![$(<$type as Argument>::cel_type()),*], |arguments| {
            let mut arguments = arguments.iter();
            $(let $parameter: $type = argument(arguments.next())?;)*
            run($name, || {
                let value = $body;
                Ok(value)
            })
        })?;)*
    }};
}

/// Makes a Rust type a CEL type. In JSON, a value is the text that it displays as.
macro_rules! opaque_type {
    ($type:ty, $name:literal) => {
        impl cel::objects::Opaque for $type {
            fn runtime_type_name(&self) -> &str {
                $name
            }

            fn json(&self) -> Option<serde_json::Value> {
                Some(self.to_string().into())
            }
        }

        impl From<$type> for cel::Value {
            fn from(value: $type) -> Self {
                Self::Opaque(std::sync::Arc::new(value))
            }
        }

        impl super::registry::Argument for $type {
            fn cel_type() -> cel::common::types::Type {
                cel::common::types::Type::new_opaque_type($name)
            }

            fn from_value(value: cel::Value) -> Option<Self> {
                if let cel::Value::Opaque(opaque) = value { opaque.downcast_ref().cloned() } else { None }
            }
        }
    };
}

pub(super) use {functions, opaque_type};

/// The complaint about text that does not parse.
pub fn not_a(what: &str, text: &str) -> String {
    format!("{:?} is not {what}", crate::text::printable(text, 60))
}
