//! Operators, and the calls of functions, aggregates and window functions.

use base::Result;
use functions::special_forms::{ALL_NULL, NONE_NULL, SPELLED};
use functions::{Body, Function};
use ir::source_form::{Notation, WindowClause};
use ir::{AggregateCall, ColumnId, Expr, ExprKind, FrameBound, FrameExclusion, FrameUnit, WindowCall};
use types::{Type, Value};

use crate::brackets::{OperandSide, Precedence, precedence};
use crate::expr::{TypeLabel, cast_operand, strip_implicit_casts};
use crate::query::Labels;
use crate::{ColumnSource, Deparser, INDENT_STEP};

/// Whether it can stand without brackets where the grammar wants a function: in an index's key, or in FROM.
pub fn looks_like_call(expr: &Expr) -> bool {
    match (&expr.kind, expr.notation) {
        (_, Notation::SessionValue(..) | Notation::Keywords(_)) => true,
        (ExprKind::Call { .. }, Notation::Function(_) | Notation::Standard) => {
            cast_operand(expr).is_none() && precedence(expr) == Precedence::Closed
        }
        (kind, _) => matches!(kind, ExprKind::Coalesce(_) | ExprKind::NullIf { .. } | ExprKind::MinMax { .. }),
    }
}

/// The [template](Writer::template) for a call that was written with keywords.
fn keyword_form(function: &Function, args: &[Expr]) -> Option<&'static str> {
    let is_word = |arg: &Expr| match &arg.kind {
        ExprKind::Const(Value::Text(text)) => {
            !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_')
        }
        _ => false,
    };
    Some(match (function.name, args) {
        ("btrim", [_]) => "TRIM(BOTH FROM {0})",
        ("btrim", [_, _]) => "TRIM(BOTH {1} FROM {0})",
        ("ltrim", [_]) => "TRIM(LEADING FROM {0})",
        ("ltrim", [_, _]) => "TRIM(LEADING {1} FROM {0})",
        ("rtrim", [_]) => "TRIM(TRAILING FROM {0})",
        ("rtrim", [_, _]) => "TRIM(TRAILING {1} FROM {0})",
        ("substring", [_, start]) if start.ty == Type::INT4 => "SUBSTRING({0} FROM {1})",
        ("substring", [_, start, _]) if start.ty == Type::INT4 => "SUBSTRING({0} FROM {1} FOR {2})",
        ("substring", [_, _, _]) => "SUBSTRING({0} SIMILAR {1} ESCAPE {2})",
        ("position", [_, _]) => "POSITION(({1}) IN ({0}))",
        ("overlay", [_, _, _]) => "OVERLAY({0} PLACING {1} FROM {2})",
        ("overlay", [_, _, _, _]) => "OVERLAY({0} PLACING {1} FROM {2} FOR {3})",
        ("timezone", [_]) => "({operand 0} AT LOCAL)",
        ("timezone", [_, _]) => "({operand 1} AT TIME ZONE {operand 0})",
        ("overlaps", [_, _, _, _]) => "(({0}, {1}) OVERLAPS ({2}, {3}))",
        ("extract", [field, _]) if is_word(field) => "EXTRACT({word 0} FROM {1})",
        ("normalize", [_]) => "NORMALIZE({0})",
        ("normalize", [_, form]) if is_word(form) => "NORMALIZE({0}, {word 1})",
        ("is_normalized", [_]) => "({operand 0} IS NORMALIZED)",
        ("is_normalized", [_, form]) if is_word(form) => "({operand 0} IS {word 1} NORMALIZED)",
        ("xmlparse", [_, form]) if is_word(form) => "XMLPARSE({word 1} {0} STRIP WHITESPACE)",
        ("xmlserialize", [_, form]) if is_word(form) => "XMLSERIALIZE({word 1} {0} AS text NO INDENT)",
        ("xml_is_document", [_]) => "({operand 0} IS DOCUMENT)",
        ("pg_collation_for", [_]) => "COLLATION FOR ({0})",
        _ => return None,
    })
}

impl Deparser<'_> {
    pub(crate) fn call(&mut self, whole: &Expr, function: &'static Function, mut args: &[Expr]) -> Result<()> {
        if let Notation::Function(written) | Notation::Keywords(written) = whole.notation {
            args = &args[..args.len().min(written.into())];
        }
        match (whole.notation, function.operator, args) {
            (Notation::Keywords(_), ..) if let Some(form) = keyword_form(function, args) => self.template(form, args),
            (_, _, [template, parts @ ..]) if std::ptr::eq(function, SPELLED) => {
                self.template(template.as_const().map_or("", Value::as_str), parts)
            }
            (_, _, [row]) if std::ptr::eq(function, ALL_NULL) => self.postfix(row, " IS NULL"),
            (_, _, [row]) if std::ptr::eq(function, NONE_NULL) => self.postfix(row, " IS NOT NULL"),
            (Notation::Standard, Some(symbol), [left, right]) => {
                // PostgreSQL matches a pattern against a `name` as it is.
                let is_match = symbol.trim_start_matches('!').starts_with('~');
                let left = if is_match && strip_implicit_casts(left).ty == Type::NAME {
                    strip_implicit_casts(left)
                } else {
                    left
                };
                self.infix(left, &format!(" {} ", self.names.of_operator(function)), right, precedence(whole))
            }
            (Notation::Standard, Some(_), [operand]) => self.operation(|writer| {
                writer.put(&format!("{} ", writer.names.of_operator(function)));
                writer.operand(operand, OperandSide::Right(Precedence::Operator))
            }),
            _ => {
                self.put(&format!("{}(", self.names.of_function(function)));
                self.arguments(function, args)?;
                self.put(")");
                Ok(())
            }
        }
    }

    /// The binder has gathered variadic arguments into an array, unless they may be of any type.
    fn arguments(&mut self, function: &Function, args: &[Expr]) -> Result<()> {
        let gathers =
            function.variadic && function.args.last() != Some(&Type::ANY) && args.len() == function.args.len();
        self.separated(args.iter().enumerate(), ", ", |writer, (position, arg)| {
            writer.put_if(gathers && position + 1 == args.len(), "VARIADIC ");
            writer.typed(arg)
        })
    }

    /// Writes a text in which `{1}` stands for the second of the `parts`. Other markers have a word before their number:
    ///
    /// | Marker | Stands for |
    /// | --- | --- |
    /// | `shown` | The part with its implicit casts |
    /// | `operand` | The part, in brackets if it is an operation |
    /// | `bare` | The part, without its type if it is a constant |
    /// | `query` | The query of a part that is a subquery, indented |
    /// | `type` | The part's type |
    /// | `name`, `word` | The text of a constant part, as an identifier or as it is |
    /// | `line` | A new line, indented by that number more |
    /// | `open`, `close` | The brackets of an operation |
    pub(crate) fn template(&mut self, template: &str, parts: &[Expr]) -> Result<()> {
        let mut rest = template;
        while let Some((text, marked)) = rest.split_once('{') {
            self.put(text);
            let marker;
            (marker, rest) = marked.split_once('}').expect("a marker is closed");
            let (word, number) = marker.split_once(' ').unwrap_or(("", marker));
            let number: usize = number.parse().expect("a marker has a number");
            match word {
                "line" if self.style.has_lines => self.line(self.indent + number, 0),
                "line" => self.put(" "),
                "open" => self.put_if(!self.style.is_pretty, "("),
                "close" => self.put_if(!self.style.is_pretty, ")"),
                _ => self.template_part(word, &parts[number])?,
            }
        }
        self.put(rest);
        Ok(())
    }

    fn template_part(&mut self, word: &str, part: &Expr) -> Result<()> {
        match (word, &part.kind) {
            ("shown", _) => self.typed(part)?,
            ("operand", _) => self.operand(strip_implicit_casts(part), OperandSide::Left(Precedence::Closed))?,
            ("bare", ExprKind::Const(value)) => self.constant(value, part.ty, TypeLabel::Never)?,
            ("query", ExprKind::Subquery(subquery)) => {
                self.indent += INDENT_STEP;
                self.query(&subquery.query, Labels::Own)?;
                self.indent -= INDENT_STEP;
            }
            ("type", _) => self.type_name(part.ty),
            ("name", ExprKind::Const(value)) => self.name(value.as_str()),
            ("word", ExprKind::Const(value)) => self.put(value.as_str()),
            _ => self.expr(part)?,
        }
        Ok(())
    }

    /// JSON_OBJECTAGG or JSON_ARRAYAGG, whose result is in the column `id`.
    pub(crate) fn json_aggregate(&mut self, id: ColumnId, returning: Type) -> Result<()> {
        match self.meanings.get(&id).cloned() {
            Some(ColumnSource::Aggregate(call)) => self.aggregate(&call, Some(returning)),
            Some(ColumnSource::Window(call, window)) => self.window_call(&call, window.as_deref(), Some(returning)),
            _ => self.typed(&self.columns.read(id)),
        }
    }

    /// Writes an aggregate's call. With `json`, it is one of SQL/JSON's, and returns that type.
    pub(crate) fn aggregate(&mut self, call: &AggregateCall, json: Option<Type>) -> Result<()> {
        let is_ordered_set = matches!(call.aggregate.body, Body::OrderedSet(_));
        let direct = &call.args[..call.args.len() - if is_ordered_set { call.order_by.len() } else { 0 }];
        self.open_call(call.aggregate, call.distinct, direct, json.is_some())?;
        self.put_if(is_ordered_set, ") WITHIN GROUP (");
        if !call.order_by.is_empty() {
            self.put_if(!is_ordered_set, " ");
            self.sort_keys(&call.order_by)?;
        }
        self.close_call(call.aggregate, json, call.filter.as_ref())
    }

    pub(crate) fn window_call(
        &mut self,
        call: &WindowCall,
        window: Option<&WindowClause>,
        json: Option<Type>,
    ) -> Result<()> {
        self.open_call(call.function, false, &call.args, json.is_some())?;
        self.close_call(call.function, json, call.filter.as_ref())?;
        self.put(" OVER ");
        match window {
            Some(WindowClause { name: Some(name), .. }) => self.name(name),
            Some(window) => self.window(window)?,
            None => self.put("(?)"),
        }
        Ok(())
    }

    /// The name and the arguments of an aggregate or a window function.
    fn open_call(&mut self, function: &Function, is_distinct: bool, args: &[Expr], is_json: bool) -> Result<()> {
        if is_json {
            self.put(if args.len() == 2 { "JSON_OBJECTAGG(" } else { "JSON_ARRAYAGG(" });
            return self.separated(args, " : ", Self::json_argument);
        }
        self.put(&format!("{}(", self.names.of_function(function)));
        self.put_if(is_distinct, "DISTINCT ");
        self.put_if(args.is_empty() && matches!(function.body, Body::Aggregate(_)), "*");
        self.arguments(function, args)
    }

    /// FORMAT JSON has become a cast, and on bytes a decoding before that.
    fn json_argument(&mut self, arg: &Expr) -> Result<()> {
        let converted = if arg.ty == Type::JSON { cast_operand(arg) } else { None };
        match converted {
            Some(Expr { kind: ExprKind::Call { function, args }, notation: Notation::Standard, .. })
                if function.name == "convert_from" =>
            {
                self.template("{0} FORMAT JSON", args)
            }
            Some(text) if text.ty == Type::TEXT => self.template("{0} FORMAT JSON", std::slice::from_ref(text)),
            _ => self.typed(arg),
        }
    }

    fn close_call(&mut self, function: &Function, json: Option<Type>, filter: Option<&Expr>) -> Result<()> {
        if let Some(returning) = json {
            // The clauses chose among functions such as `json_object_agg_unique_strict`.
            let [is_object, is_unique, is_strict] =
                ["_object", "_unique", "_strict"].map(|part| function.name.contains(part));
            self.put_if(is_object && is_strict, " ABSENT ON NULL");
            self.put_if(!is_object && !is_strict, " NULL ON NULL");
            self.put_if(is_unique, " WITH UNIQUE KEYS");
            self.put(" RETURNING ");
            self.type_name(returning);
        }
        self.put(")");
        filter.map_or(Ok(()), |filter| self.template(" FILTER (WHERE {0})", std::slice::from_ref(filter)))
    }

    pub(crate) fn window(
        &mut self,
        WindowClause { base, own, has_frame, has_between, .. }: &WindowClause,
    ) -> Result<()> {
        let mut clauses = Vec::from_iter(base.as_deref().map(|base| syntax::quote_identifier(base).into_owned()));
        if !own.partition_by.is_empty() {
            clauses.push(self.text_of(|writer| {
                writer.put("PARTITION BY ");
                writer.separated(&own.partition_by, ", ", Self::key)
            })?);
        }
        if !own.order_by.is_empty() {
            clauses.push(self.text_of(|writer| writer.sort_keys(&own.order_by))?);
        }
        if *has_frame {
            let unit = match own.frame.unit {
                FrameUnit::Range => "RANGE",
                FrameUnit::Rows => "ROWS",
                FrameUnit::Groups => "GROUPS",
            };
            let start = self.frame_bound(&own.frame.start, "PRECEDING")?;
            let end = self.frame_bound(&own.frame.end, "FOLLOWING")?;
            clauses.push(if *has_between {
                format!("{unit} BETWEEN {start} AND {end}")
            } else {
                format!("{unit} {start}")
            });
            clauses.extend(match own.frame.exclusion {
                FrameExclusion::NoOthers => None,
                FrameExclusion::CurrentRow => Some("EXCLUDE CURRENT ROW".to_owned()),
                FrameExclusion::Group => Some("EXCLUDE GROUP".to_owned()),
                FrameExclusion::Ties => Some("EXCLUDE TIES".to_owned()),
            });
        }
        self.put(&format!("({})", clauses.join(" ")));
        Ok(())
    }

    fn frame_bound(&mut self, bound: &FrameBound, side: &str) -> Result<String> {
        Ok(match bound {
            FrameBound::Unbounded => format!("UNBOUNDED {side}"),
            FrameBound::CurrentRow => "CURRENT ROW".to_owned(),
            FrameBound::Offset { preceding, amount, .. } => {
                format!("{} {}", self.expression(amount)?, if *preceding { "PRECEDING" } else { "FOLLOWING" })
            }
        })
    }
}
