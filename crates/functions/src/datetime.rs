pub(crate) static BUILTINS: &[crate::Function] = &[];
