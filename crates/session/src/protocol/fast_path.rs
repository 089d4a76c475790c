//! The fast-path call: a function by its OID, outside any statement. It runs as `SELECT f($1, ..)` does, with that one's checks
//! of privileges and its cached plan.

use base::{Oid, Result, bail};
use types::{Env, Type, Value};

use crate::context::Context;
use crate::plans::{ExecutionState, PlanHandle};
use crate::protocol::extended::read_arguments;
use crate::{Column, Session};

const FIND_FUNCTION: &str = "SELECT n.nspname, p.proname, p.proargtypes, p.provariadic, p.prokind, p.proretset \
    FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n ON n.oid OPERATOR(pg_catalog.=) p.pronamespace \
    WHERE p.oid OPERATOR(pg_catalog.=) $1";

impl Session {
    /// Each argument is its bytes, or `None` for NULL, and whether they are binary. The result is `None` for NULL.
    pub fn call_function<'a>(
        &mut self,
        function: Oid,
        arguments: impl ExactSizeIterator<Item = (Option<&'a [u8]>, bool)>,
        is_result_binary: bool,
    ) -> Result<Option<Vec<u8>>> {
        self.cx.begin_statement();
        self.cx.transaction.require_healthy()?;
        let (text, types) = self.query_calling(function)?;
        if let (given, wanted) = (arguments.len(), types.len())
            && given != wanted
        {
            bail!(
                PROTOCOL_VIOLATION,
                "function call message contains {given} arguments but function requires {wanted}"
            );
        }
        self.cx.show_running(&text);
        self.cx.log_statement(&text);
        let (row, column) =
            self.query_row(&text, &types, |cx, types, slots| read_arguments("", arguments, types, cx, slots))?;
        let (encoding, mut bytes) = (self.cx.format().encoding, Vec::new());
        let result = row.first().filter(|value| !value.is_null());
        match result {
            Some(value) if is_result_binary => encoding.send(column.def, value, &mut bytes)?,
            Some(value) => {
                column.def.print(value, &self.cx, &mut bytes).and_then(|()| encoding.encode_tail(0, &mut bytes))?
            }
            None => {}
        }
        self.cx.output_needs_durability = true;
        self.sync()?;
        Ok(result.map(|_| bytes))
    }

    /// Its text, and the types of its parameters.
    fn query_calling(&mut self, function: Oid) -> Result<(String, Vec<Oid>)> {
        let (row, _) = self.query_row(FIND_FUNCTION, &[Type::OID.oid], |_, _, slots| {
            slots[0] = function.into();
            Ok(())
        })?;
        let [schema, name, types, variadic, kind, returns_set] = &row[..] else {
            bail!(UNDEFINED_FUNCTION, "function with OID {function} does not exist");
        };
        if kind.as_int() != i64::from(b'f') || returns_set.as_bool() {
            bail!(FEATURE_NOT_SUPPORTED, "cannot call function \"{}\" via fastpath interface", name.as_str());
        }
        let types = Vec::from_iter(types.as_array().items.iter().map(|oid| Oid(oid.as_int() as u32)));
        let mut parameters = Vec::from_iter((1..=types.len()).map(|number| format!("${number}")));
        if let Some(last) = parameters.last_mut().filter(|_| variadic.as_int() != 0) {
            last.insert_str(0, "VARIADIC ");
        }
        let [schema, name] = [schema, name].map(|word| syntax::quote_identifier(word.as_str()));
        Ok((format!("SELECT {schema}.{name}({})", parameters.join(", ")), types))
    }

    /// Gives a query's row, which is empty if there is none, and its first column. The client's statements and portals stay.
    fn query_row(
        &mut self,
        text: &str,
        types: &[Oid],
        fill: impl FnOnce(&mut Context, &[Type], &mut [Value]) -> Result<()>,
    ) -> Result<(Vec<Value>, Column)> {
        let (statement, _) = self.find_or_prepare(text, types).map_err(base::Error::without_offset)?;
        let (cx, mut rows) = (&mut self.cx, Vec::<Vec<Value>>::new());
        let mut handle = statement.handle(cx)?;
        let (planned, ExecutionState { arguments, .. }) = handle.state()?;
        arguments.resize(types.len(), Value::Null);
        fill(cx, &planned.plan.parameters, arguments)?;
        handle.start(cx, |cx| statement.plan_again(cx))?;
        let outcome = PlanHandle::run(&mut handle, cx, &mut rows, None);
        let column = handle.planned.columns.as_deref().expect("it is a query")[0].clone();
        handle.finish(cx);
        statement.keep(handle);
        outcome.map(|_| (rows.pop().unwrap_or_default(), column))
    }
}
