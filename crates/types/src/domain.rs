//! Domains. A value is one of the base type; the constraints are the session's to evaluate.

use base::Result;

use crate::def::IoFunctions;
use crate::{Env, Type, TypeDef, TypeKind, Value};

impl TypeDef {
    /// Checks the constraints of this domain, and of all those within the value. Input alone does not.
    #[inline]
    pub fn check_domains(&'static self, value: &Value, env: &mut dyn Env) -> Result<()> {
        if self.has_domain { self.check_throughout(self.ty(), value, env) } else { Ok(()) }
    }

    fn check_throughout(&'static self, wanted: Type, value: &Value, env: &mut dyn Env) -> Result<()> {
        base::stack::check()?;
        env.yield_point()?;
        match (self.kind, value) {
            (TypeKind::Domain(base), _) => {
                if base.def().has_domain {
                    base.def().check_throughout(wanted, value, env)?;
                }
                env.check_domain(self.ty(), wanted, value)
            }
            (_, Value::Array(array)) => array.items.iter().try_for_each(|item| array.element.check_domains(item, env)),
            (_, Value::Record(record)) => record.fields().try_for_each(|(def, field)| def.check_domains(field, env)),
            (_, Value::Range(range)) => range.values().try_for_each(|end| range.subtype().check_domains(end, env)),
            _ => Ok(()),
        }
    }
}

impl Type {
    /// Reads the text form, and holds the value to the type's modifier and constraints.
    pub fn input(self, text: &str, env: &mut dyn Env) -> Result<Value> {
        let mut value = self.parse(text, env)?;
        self.def().apply_typmod(&mut value, self.typmod, false)?;
        self.def().check_domains(&value, env).map(|()| value)
    }
}

fn read(def: &'static TypeDef, slot: &mut Value, read: impl FnOnce(Type, &mut Value) -> Result<()>) -> Result<()> {
    let base = def.ty().base();
    read(base, slot)?;
    base.def().apply_typmod(slot, base.typmod, false)
}

pub(crate) static IO: IoFunctions = IoFunctions {
    parse: |def, text, env, slot| read(def, slot, |base, slot| base.parse_into(text, env, slot)),
    print: |def, value, env, out| def.base().print(value, env, out),
    receive: |def, bytes, slot| read(def, slot, |base, slot| base.def().receive_into(bytes, slot)),
    send: |def, value, out| def.base().send(value, out),
};
