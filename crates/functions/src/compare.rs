pub(crate) static TABLES: &[&[crate::Function]] = &[];
