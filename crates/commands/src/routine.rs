//! Functions and procedures.

use base::{Result, bail};
use catalog::Object;
use storage::LockMode;
use syntax::ast::ObjectName;

use crate::Host;

pub fn open(_: &mut dyn Host, written: &ObjectName, _: LockMode) -> Result<Object> {
    bail!(UNDEFINED_FUNCTION, "function {} does not exist", written.name)
}
