//! How types and builtins reach the session that runs them.

use base::{Error, Oid, Result};

use crate::datetime::{self, DateOrder, DateStyle, IntervalStyle, Zone};
use crate::{Append, Type, Value};

/// The settings that shape the text of values.
#[derive(Clone, Debug)]
pub struct FormatSettings {
    pub zone: Zone,
    /// Types never use it: text is converted where it enters and leaves the server.
    pub encoding: &'static crate::Encoding,
    pub date_style: DateStyle,
    pub date_order: DateOrder,
    pub interval_style: IntervalStyle,
    pub extra_float_digits: i32,
    /// `bytea_output = escape`
    pub escape_bytea: bool,
}

impl Default for FormatSettings {
    fn default() -> Self {
        FormatSettings {
            zone: Zone::UTC,
            encoding: crate::Encoding::utf8(),
            date_style: DateStyle::Iso,
            date_order: DateOrder::Mdy,
            interval_style: IntervalStyle::Postgres,
            extra_float_digits: 1,
            escape_bytea: false,
        }
    }
}

/// What a `reg*` type names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectKind {
    Function,
    /// A function with the types of its arguments.
    Signature,
    Operator,
    OperatorSignature,
    Relation,
    Type,
    Schema,
    Role,
    Collation,
    SearchConfiguration,
    SearchDictionary,
}

/// The provided methods describe a world without a session, which is all that immutable functions need.
pub trait Env: Send + 'static {
    fn format(&self) -> &FormatSettings;

    fn upcalls(&mut self) -> Result<&mut dyn Upcalls> {
        Err(no_session())
    }

    /// Call this in long loops: it yields to other tasks, and reports cancel requests and time-outs.
    fn yield_point(&self) -> Result<()> {
        Ok(())
    }

    /// Appends a range of the bytes of a value that is stored apart from its row.
    fn read_large_value(
        &self,
        _value: &crate::LargeValueRef,
        _range: std::ops::Range<usize>,
        _out: &mut Vec<u8>,
    ) -> Result<()> {
        Err(no_session())
    }

    /// The planner has computed a constant of this size, which the plan may hold on to.
    fn note_constant(&self, _bytes: usize) {}

    fn sleep(&mut self, _duration: std::time::Duration) -> Result<()> {
        Err(no_session())
    }

    fn transaction_timestamp(&self) -> i64 {
        datetime::clock()
    }

    fn statement_timestamp(&self) -> i64 {
        datetime::clock()
    }

    /// Changes whenever a stable function may give another result for the same arguments and the same snapshot. With
    /// `None`, no such result is kept.
    fn stable_version(&self) -> Option<[i64; 3]> {
        None
    }

    /// The generator that `setseed` seeds.
    fn random(&mut self) -> Option<&mut crate::Random> {
        None
    }

    /// A setting as SHOW prints it.
    fn setting(&self, _name: &str) -> Option<String> {
        None
    }

    /// A setting whose value is a real number.
    fn real_setting(&self, name: &str) -> Option<f64> {
        self.setting(name)?.parse().ok()
    }

    /// Fails if the setting is not for the current role to see.
    fn check_setting_visible(&self, _setting: &str) -> Result<()> {
        Ok(())
    }

    /// Changes a setting, or resets it if the value is `None`.
    fn set_setting(&mut self, _name: &str, _value: Option<&str>, _local: bool) -> Result<()> {
        Err(no_session())
    }

    /// Evaluates the constraints that a domain adds to those of the type that it is over. An error names `wanted`,
    /// which is that domain or one over it.
    fn check_domain(&mut self, _domain: Type, _wanted: Type, _value: &Value) -> Result<()> {
        Err(no_session())
    }

    /// Applies a user's cast by a function, if a type that is not the system's has one.
    fn apply_user_cast(&mut self, _from: Type, _to: Type, _value: &Value) -> Result<Option<Value>> {
        Ok(None)
    }

    /// Sends a notice or a warning to the client.
    fn notice(&mut self, _notice: Error) {}

    fn backend_pid(&self) -> i32 {
        0
    }

    fn database(&self) -> &str {
        ""
    }

    fn user(&self) -> &str {
        ""
    }

    /// The schemas of the search path that exist.
    fn schemas(&self, _with_implicit: bool) -> Vec<String> {
        Vec::new()
    }

    /// Resolves a name as it would be written in SQL. One that names nothing is an error.
    fn object_oid(&self, _kind: ObjectKind, _name: &str) -> Result<Oid> {
        Err(no_session())
    }

    /// Resolves a type's name, with its modifier.
    fn type_named(&self, _name: &str) -> Result<Type> {
        Err(no_session())
    }

    /// Says whether an index key is being computed, and gives what was said before.
    fn replace_keying(&mut self, _is_keying: bool) -> bool {
        false
    }

    /// Comes before the use of a user's text search configuration or dictionary. One that goes into an index key cannot be altered
    /// until the transaction ends.
    fn use_search_definition(&mut self, _oid: Oid) -> Result<()> {
        Ok(())
    }

    /// The mappings of a text search configuration that a user has defined.
    fn search_mappings(&self, _configuration: Oid) -> Option<crate::search::Mappings> {
        None
    }

    /// A text search dictionary that a user has defined.
    fn search_dictionary(&self, _dictionary: Oid) -> Option<&crate::search::DictionaryDefinition> {
        None
    }

    /// The name as it would be written in SQL.
    fn object_name(&self, _kind: ObjectKind, _oid: Oid) -> Option<String> {
        None
    }
}

/// What a set-returning function yields.
pub type Rows = Box<dyn Iterator<Item = Result<Value>> + Send>;

/// Runs code that lies in the crates above the executor, and that needs the session.
pub trait Upcalls {
    fn call_scalar(&mut self, call: Upcall, args: &[&Value]) -> Result<Value>;

    fn call_set(&mut self, call: Upcall, args: &[&Value]) -> Result<Rows>;

    /// Adds a row to an aggregate that a user has defined. Its `state` is `None` until a row has counted.
    ///
    /// If all that the aggregate does is append its argument to a state of some type, says so. The caller can then do that
    /// itself for the rows that follow.
    fn advance_aggregate(
        &mut self,
        call: Upcall,
        state: &mut Option<Value>,
        args: &[&Value],
    ) -> Result<Option<(Append, Type)>>;

    fn finish_aggregate(&mut self, call: Upcall, state: Option<&Value>) -> Result<Value>;

    /// Appends the rows of a system view such as `pg_cursors`, one after another. Those without the `key` may be left out.
    fn scan_view(&mut self, view: Oid, key: Option<&Value>, values: &mut Vec<Value>) -> Result<()>;
}

/// The types are the actual ones, with polymorphism resolved.
#[derive(Clone, Copy)]
pub struct Upcall<'a> {
    pub callee: Callee,
    pub arg_types: &'a [Type],
    pub result_type: Type,
}

#[derive(Clone, Copy)]
pub enum Callee {
    /// A builtin that is declared in `functions` and implemented in a higher crate, by its slot.
    Builtin(usize),
    /// A function or an aggregate that a user has defined.
    Routine(Oid),
}

fn no_session() -> Error {
    Error::internal("this function needs a session")
}

/// Default settings and no session: for folding constants, and for tests.
#[derive(Default)]
pub struct PlainEnv(pub FormatSettings);

impl Env for PlainEnv {
    fn format(&self) -> &FormatSettings {
        &self.0
    }
}
