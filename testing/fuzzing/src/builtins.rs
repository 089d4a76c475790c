//! The target that calls builtins with odd arguments: functions, operators, aggregates and casts.
//!
//! The input is a series of choices, which make up well-typed calls. The builtins come from the registry, so a new one is
//! covered without a word here.

use std::sync::LazyLock;

use functions::{Body, Function};
use types::{Type, oid};

use crate::client::{BUILTINS_STARTUP, converse, query, start_server};
use crate::values::{self, CONCRETE, RANGES};

const MAX_CALLS: usize = 16;
/// A choice from this one up takes a value's text from the input, so that a fuzzer can find texts of its own.
const RAW_TEXT: u8 = 248;
const COLLATIONS: [&str; 4] = ["nocase", "\"C\"", "\"tr-x-icu\"", "pg_unicode_fast"];
const MODIFIERS: [&str; 5] = ["(1)", "(0)", "(7)", "(3, -2)", "(1000, 1000)"];
const TIME_ZONES: [&str; 4] = ["UTC", "America/New_York", "Pacific/Kiritimati", "<-15:59>+15:59"];

/// The builtins that SQL can call, in an order that does not depend on how they were registered.
pub fn all_builtins() -> &'static [&'static Function] {
    static ALL: LazyLock<Vec<&Function>> = LazyLock::new(|| {
        start_server();
        let is_callable = |function: &&Function| !function.args.contains(&Type::INTERNAL);
        let mut all = Vec::from_iter(functions::all().chain(listing::derived_functions()).filter(is_callable));
        all.sort_by_key(|function| (function.name, Vec::from_iter(function.args.iter().map(|ty| ty.oid))));
        all
    });
    &ALL
}

/// A query that calls a builtin, on the rows of `source`.
pub fn call_of(function: &Function, args: &[String], source: &str) -> String {
    let name = format!("\"{}\"", function.name);
    let call = match (function.body, args) {
        (Body::Window(_), _) => format!("{name}({}) OVER ()", args.join(", ")),
        (Body::Aggregate(_), []) => format!("{name}(*)"),
        // `rank` and its kin take the same values on both sides.
        (Body::OrderedSet(_), _) if function.variadic => {
            format!("{name}({0}) WITHIN GROUP (ORDER BY {0})", args.join(", "))
        }
        (Body::OrderedSet(_), [direct @ .., last]) => {
            format!("{name}({}) WITHIN GROUP (ORDER BY {last})", direct.join(", "))
        }
        (_, [fixed @ .., last]) if function.variadic && function.args.last() != Some(&Type::ANY) => {
            format!("{name}({}VARIADIC {last})", String::from_iter(fixed.iter().map(|arg| format!("{arg}, "))))
        }
        _ => format!("{name}({})", args.join(", ")),
    };
    format!("SELECT {call} {source}")
}

/// What the polymorphic types of one call stand for.
pub struct Binding {
    pub element: &'static str,
    pub range: [&'static str; 3],
}

impl Binding {
    /// The name in `pg_type` of an argument's type.
    pub fn type_of(&self, function: &Function, declared: Type) -> String {
        let takes_range = function.args.iter().any(|ty| ty.def().is_polymorphic() && ty.def().name.ends_with("range"));
        let [range, subtype, multirange] = self.range;
        let element = if takes_range { subtype } else { self.element };
        match declared.oid {
            oid::ANYARRAY | oid::ANYCOMPATIBLEARRAY => format!("_{element}"),
            oid::ANYRANGE | oid::ANYCOMPATIBLERANGE => range.into(),
            oid::ANYMULTIRANGE | oid::ANYCOMPATIBLEMULTIRANGE => multirange.into(),
            oid::ANYENUM => "mood".into(),
            oid::RECORD => "pair".into(),
            _ if declared.oid == oid::ANY || declared.def().is_polymorphic() => element.into(),
            _ => declared.def().name.into(),
        }
    }
}

/// An ordinary value of the type of this name, as SQL.
pub fn ordinary_value(name: &str) -> String {
    Choices(&[]).value(name)
}

/// Reads choices off the input. Past its end, each is the first.
struct Choices<'a>(&'a [u8]);

impl Choices<'_> {
    fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        let high = if options.len() > 256 { self.byte() } else { 0 };
        options[usize::from(u16::from_be_bytes([high, self.byte()])) % options.len()]
    }

    fn one_in(&mut self, n: u8) -> bool {
        self.byte() % n == n - 1
    }

    /// The text of a value of the type of this name.
    fn text(&mut self, name: &str) -> String {
        if let Some(element) = name.strip_prefix('_') {
            let shapes =
                ["{?,?}", "{}", "{?}", "{?,NULL,?}", "{?,?,?}", "{?,?,?,?}", "{?,?,?,?,?,?}", "{{?,?},{?,NULL}}"];
            let bounded = ["[0:1]={?,?}", "[2147483646:2147483646]={?}", "[-2147483648:-2147483648][1:1]={{?}}"];
            let shape = self.pick(&[&shapes[..], &bounded].concat());
            return self
                .fill(shape, |this| format!("\"{}\"", this.text(element).replace('\\', "\\\\").replace('"', "\\\"")));
        } else if let Some([range, ..]) = RANGES.iter().find(|[.., multirange]| *multirange == name) {
            let shape = self.pick(&["{?}", "{}", "{?,?}", "{?,?,?}"]);
            return self.fill(shape, |this| this.text(range));
        }
        let known = values::of(name).unwrap_or_else(|| panic!("no values of type {name} are listed"));
        match self.byte() {
            RAW_TEXT.. => {
                let len = usize::from(self.byte() % 32).min(self.0.len());
                String::from_utf8_lossy(self.0.split_off(..len).unwrap_or_default()).replace('\0', "")
            }
            choice => known[usize::from(choice) % known.len()].to_owned(),
        }
    }

    /// Puts a part in place of each question mark.
    fn fill(&mut self, shape: &str, part: impl Fn(&mut Self) -> String) -> String {
        shape.chars().map(|c| if c == '?' { part(self) } else { c.into() }).collect()
    }

    fn value(&mut self, name: &str) -> String {
        if name == "pg_node_tree" {
            return "(SELECT adbin FROM pg_attrdef LIMIT 1)".into();
        }
        let literal =
            if self.one_in(16) { "NULL".into() } else { format!("'{}'", self.text(name).replace('\'', "''")) };
        let is_text = matches!(name.trim_start_matches('_'), "text" | "bpchar" | "citext");
        if is_text && self.one_in(12) {
            return format!("({literal}::\"{name}\" COLLATE {})", self.pick(&COLLATIONS));
        }
        format!("{literal}::\"{name}\"")
    }

    fn any_type(&mut self) -> String {
        format!("{}{}", if self.one_in(4) { "_" } else { "" }, self.pick(CONCRETE))
    }

    fn argument(&mut self, function: &Function, declared: Type, binding: &Binding) -> String {
        match declared.oid {
            oid::ANY | oid::RECORD if self.one_in(4) => {
                let name = self.any_type();
                format!("ROW({})", self.value(&name))
            }
            oid::ANY => {
                let name = self.any_type();
                self.value(&name)
            }
            _ => self.value(&binding.type_of(function, declared)),
        }
    }

    fn cast(&mut self) -> String {
        let (from, to) = (self.any_type(), self.any_type());
        // Every type can be cast to text and back, and few to one another.
        let (from, to) = self.pick(&[(&*from, &*to), (&from, "text"), ("text", &to), (&from, &from)]);
        let modifier = if self.one_in(3) { self.pick(&MODIFIERS) } else { "" };
        format!("SELECT {}::\"{to}\"{modifier}", self.value(from))
    }

    fn call(&mut self) -> String {
        let function = self.pick(all_builtins());
        let binding = Binding { element: self.pick(CONCRETE), range: self.pick(RANGES) };
        let mut types = function.args.to_vec();
        if function.variadic && types.last() == Some(&Type::ANY) {
            types.resize(types.len() + self.pick(&[0, 1, 2, 3]), Type::ANY);
        }
        types.truncate(types.len() - usize::from(self.byte()) % (function.defaults.len() + 1));
        let mut row = || Vec::from_iter(types.iter().map(|&ty| self.argument(function, ty, &binding)));
        let args = row();
        match (function.body, function.operator, &args[..]) {
            (Body::Aggregate(_) | Body::Window(_), _, [_, ..]) => {
                let columns = Vec::from_iter((1..=args.len()).map(|number| format!("column{number}")));
                let rows = [args.join(", "), row().join(", "), row().join(", ")];
                let window = match function.body {
                    Body::Aggregate(_) => self.pick(&["", "OVER (ROWS 1 PRECEDING)"]),
                    _ => "",
                };
                call_of(function, &columns, &format!("{window} FROM (VALUES ({})) rows", rows.join("), (")))
            }
            (Body::OrderedSet(_), ..) => call_of(function, &args, "FROM generate_series(1, 2)"),
            (_, Some(symbol), [left, right]) if self.one_in(2) => format!("SELECT {left} {symbol} {right}"),
            // Sorting the result puts it through its key form and its row form.
            (Body::Scalar(_), ..) if self.one_in(4) => {
                format!("SELECT DISTINCT * FROM ({}) result", call_of(function, &args, ""))
            }
            _ => call_of(function, &args, "LIMIT 20"),
        }
    }
}

/// The statements that an input stands for.
pub fn statements(input: &[u8]) -> Vec<String> {
    let mut choices = Choices(input);
    let mut statements = vec![format!("SET timezone = '{}'", choices.pick(&TIME_ZONES))];
    while !choices.0.is_empty() && statements.len() <= MAX_CALLS {
        statements.push(if choices.one_in(8) { choices.cast() } else { choices.call() });
    }
    statements
}

pub fn builtins(input: &[u8]) {
    let queries = statements(input).iter().flat_map(|statement| query(statement)).collect();
    converse(&[BUILTINS_STARTUP.to_vec(), queries].concat());
}

/// An input for each builtin, whose first call is of that one.
pub fn samples() -> Vec<Vec<u8>> {
    let mut rng = base::Rng::new(1);
    let sample = |number: u16| {
        let [high, low] = number.to_be_bytes();
        [0, 0, high, low].into_iter().chain((0..40).map(|_| rng.below(RAW_TEXT.into()) as u8)).collect()
    };
    (0..all_builtins().len() as u16).map(sample).collect()
}
