//! Roles, their memberships, and privileges.

mod defaults;
mod membership;
mod owned;
pub mod password;
mod privileges;
mod role;

use base::Result;
use syntax::ast::AccessCommand;

use crate::Host;
pub use defaults::initial_acl;
pub use owned::transfer;
pub use role::{check_name, require_administers};

pub fn run(host: &mut dyn Host, command: &AccessCommand) -> Result<()> {
    match *command {
        AccessCommand::CreateRole(name, options) => role::create(host, name, options),
        AccessCommand::AlterRole(name, options) => role::alter(host, name, options),
        AccessCommand::SetForRole { role, database, change } => role::change_setting(host, role, database, change),
        AccessCommand::DropRole { names, if_exists } => {
            names.iter().try_for_each(|&name| role::drop(host, name, if_exists))
        }
        AccessCommand::Privileges(ref grant, subject) => privileges::run(host, grant, subject),
        AccessCommand::DefaultPrivileges { roles, schemas, kind, ref grant } => {
            defaults::run(host, roles, schemas, kind, grant)
        }
        AccessCommand::Membership(ref grant) => membership::run(host, grant),
        AccessCommand::ReassignOwned(roles, successor) => owned::reassign(host, roles, successor),
        AccessCommand::DropOwned { roles, cascade } => owned::drop(host, roles, cascade),
    }
}
