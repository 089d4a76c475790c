//! Builtins that are others under a second name, or for a type whose values are the same.

use types::Type;

use crate::Function;

/// The name and the operator of each alias, and the name of its original.
const LIKE: [(&str, &str, &str); 4] = [
    ("namelike", "~~", "textlike"),
    ("namenlike", "!~~", "textnlike"),
    ("nameiclike", "~~*", "texticlike"),
    ("nameicnlike", "!~~*", "texticnlike"),
];

pub(crate) fn all() -> Vec<Function> {
    let declared = || crate::TABLES.iter().copied().flatten().copied().flatten();
    let original = |name: &str| declared().find(|function| function.name == name).expect("it is declared");
    let of_name =
        |name, operator, model| Function { name, operator, args: &[Type::NAME, Type::TEXT], ..*original(model) };
    let mut aliases = Vec::from_iter(LIKE.map(|(name, symbol, model)| of_name(name, Some(symbol), model)));
    for (name, for_text, for_bytes) in [("like", "textlike", "bytealike"), ("notlike", "textnlike", "byteanlike")] {
        aliases.push(of_name(name, None, for_text));
        aliases.push(Function { name, operator: None, ..*original(for_bytes) });
    }
    aliases
}
