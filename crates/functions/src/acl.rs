//! The operators of `aclitem`. The functions that look up roles are in `system`.

use base::{Result, bail};
use types::{AclItem, Array};

use crate::{Function, builtins};

pub(crate) static BUILTINS: &[Function] = builtins! {
    immutable "aclitemeq" operator "=" (a: ACLITEM, b: ACLITEM) -> BOOL { a == b }
    immutable "aclcontains" operator "@>" (acl: ACLITEM_ARRAY, item: ACLITEM) -> BOOL {
        let wanted = AclItem::parse(item)?;
        AclItem::list(acl)?.iter().any(|held| held.contains(&wanted))
    }
    // PostgreSQL keeps these two only to refuse them.
    immutable "aclinsert" operator "+" [call] (_acl: ACLITEM_ARRAY, _item: ACLITEM) -> ACLITEM_ARRAY { retired(call.function)? }
    immutable "aclremove" operator "-" [call] (_acl: ACLITEM_ARRAY, _item: ACLITEM) -> ACLITEM_ARRAY { retired(call.function)? }
};

fn retired(function: &Function) -> Result<Array> {
    bail!(FEATURE_NOT_SUPPORTED, "{} is no longer supported", function.name)
}
