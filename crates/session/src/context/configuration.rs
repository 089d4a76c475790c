//! The builtins that tell how the server is set up.

use base::{Oid, Result, bail, error};
use catalog::CatalogAccess;
use functions::{Call, Hosted, builtins};
use settings::Settings;
use types::{Record, Value};

use crate::AccessFiles;
use crate::context::Context;

pub(crate) static BUILTINS: &[Hosted<Context>] = builtins! {
    for Context;
    stable "pg_show_all_settings" [call] () -> RECORD [
        "name": TEXT, "setting": TEXT, "unit": TEXT, "category": TEXT, "short_desc": TEXT, "extra_desc": TEXT,
        "context": TEXT, "vartype": TEXT, "source": TEXT, "min_val": TEXT, "max_val": TEXT, "enumvals": TEXT_ARRAY,
        "boot_val": TEXT, "reset_val": TEXT, "sourcefile": TEXT, "sourceline": INT4, "pending_restart": BOOL
    ] rows {
        let mut values = Vec::new();
        call.env.settings.describe(call.env.reads_all_settings(), &mut values);
        records(call, values.chunks(call.function.outputs.len()).map(Vec::from).collect())
    }
    stable "pg_settings_get_flags" (name: TEXT) -> TEXT_ARRAY { settings::flags_of(name) }
    volatile "pg_show_all_file_settings" [call] () -> RECORD [
        "sourcefile": TEXT, "sourceline": INT4, "seqno": INT4, "name": TEXT, "setting": TEXT, "applied": BOOL,
        "error": TEXT
    ] rows {
        listing::require_execute(call.env, call.function)?;
        let (sources, running) = (&call.env.slot.cluster.sources, &call.env.settings.server.settings);
        records(call, runtime::blocking(|| sources.describe_files(running)))
    }
    volatile "pg_hba_file_rules" [call] () -> RECORD [
        "rule_number": INT4, "file_name": TEXT, "line_number": INT4, "type": TEXT, "database": TEXT_ARRAY,
        "user_name": TEXT_ARRAY, "address": TEXT, "netmask": TEXT, "auth_method": TEXT, "options": TEXT_ARRAY,
        "error": TEXT
    ] rows {
        records(call, read_access_files(call, |files, settings| files.rules(settings))?)
    }
    volatile "pg_ident_file_mappings" [call] () -> RECORD [
        "map_number": INT4, "file_name": TEXT, "line_number": INT4, "map_name": TEXT, "sys_name": TEXT,
        "pg_username": TEXT, "error": TEXT
    ] rows {
        records(call, read_access_files(call, |files, settings| files.mappings(settings))?)
    }

    stable "has_parameter_privilege" [call] (_name: TEXT, privileges: TEXT) -> BOOL {
        has_parameter_privilege(call.env, call.env.role(), privileges)?
    }
    stable "has_parameter_privilege" [call] (role: OID, _name: TEXT, privileges: TEXT) -> BOOL {
        has_parameter_privilege(call.env, Oid(role as u32), privileges)?
    }
    stable "has_parameter_privilege" [call] (role: NAME, _name: TEXT, privileges: TEXT) -> BOOL {
        let found = if role == "public" { Some(catalog::PUBLIC) } else { call.env.catalog().role_named(role).map(|it| it.oid) };
        let role = found.ok_or_else(|| error!(UNDEFINED_OBJECT, "role \"{role}\" does not exist"))?;
        has_parameter_privilege(call.env, role, privileges)?
    }
    stable "system_user" [call] () -> TEXT { call.env.system_user.as_deref() }

    stable "pg_numa_available" () -> BOOL { false }
};

type Rows = Vec<Vec<Value>>;

fn records(call: &Call<Context>, rows: Rows) -> impl Iterator<Item = Result<Value>> + use<> {
    let def = call.result_type.def();
    rows.into_iter().map(move |values| Ok(Record { def, values }.into()))
}

fn read_access_files(call: &Call<Context>, read: fn(&dyn AccessFiles, &Settings) -> Result<Rows>) -> Result<Rows> {
    let cx = &*call.env;
    listing::require_execute(cx, call.function)?;
    let (Some(files), settings) = (cx.slot.cluster.access_files.get(), &cx.settings.server.settings) else {
        return Ok(Vec::new());
    };
    runtime::blocking(|| read(&**files, settings))
}

/// No privilege on a setting can be granted, so only a superuser has any.
fn has_parameter_privilege(cx: &Context, role: Oid, privileges: &str) -> Result<bool> {
    for privilege in privileges.split(',').map(str::trim) {
        if !matches!(privilege.to_ascii_uppercase().trim_end_matches(" WITH GRANT OPTION"), "SET" | "ALTER SYSTEM") {
            bail!(INVALID_PARAMETER_VALUE, "unrecognized privilege type: \"{privilege}\"");
        }
    }
    Ok(cx.catalog().is_superuser(role))
}
