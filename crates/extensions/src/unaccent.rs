//! `unaccent`: removes diacritics, by Unicode decomposition and a table of the letters that do not decompose.

use base::{Result, bail};
use functions::{Function, builtins};
use unicode_normalization::char::{decompose_canonical, decompose_compatible};

/// The order matters: `ts_lexize` calls the first overload.
pub(crate) static BUILTINS: &[Function] = builtins! {
    stable "unaccent" (dictionary: REGDICTIONARY, text: TEXT) -> TEXT {
        if dictionary != i64::from(search::UNACCENT.0) {
            bail!(FEATURE_NOT_SUPPORTED, "unaccent() is supported only with the dictionary \"unaccent\"");
        }
        unaccented(text)?
    }
    stable "unaccent" (text: TEXT) -> TEXT { unaccented(text)? }
};

/// What Unicode does not take apart. Each is the characters, a blank, and what they become.
const SPELLINGS: &[&str] = &[
    "Æ AE",
    "æ ae",
    "Œ OE",
    "œ oe",
    "ß ss",
    "ẞ SS",
    "Þ TH",
    "þ th",
    "ÐĐƉƊ D",
    "ðđɖɗ d",
    "Ø O",
    "ø o",
    "ŁĿȽ L",
    "łŀƚ l",
    "Ħ H",
    "ħ h",
    "ıɨ i",
    "Ɨ I",
    "ĸ q",
    "Ŋ N",
    "ŋ n",
    "ŦƬƮ T",
    "ŧƭƫ t",
    "ƁɃ B",
    "ƀɓ b",
    "ƇȻ C",
    "ƈȼ c",
    "Ƒ F",
    "ƒ f",
    "ƓǤ G",
    "ǥɠɡ g",
    "Ƙ K",
    "ƙ k",
    "ƵȤ Z",
    "ƶȥ z",
    "Ɛ E",
    "ɛ e",
    "Ё Е",
    "ё е",
    "ŉ 'n",
    "‘’‛′ʹʻʼʽˈ '",
    "‚ ,",
    "“”‟″ \"",
    "„ ,,",
    "‐‑‒–—―−\u{AD} -",
    "« <<",
    "» >>",
    "‹ <",
    "› >",
    "¡ !",
    "¿ ?",
    "© (C)",
    "® (R)",
    "± +/-",
    "× *",
    "÷⁄ /",
];

fn is_accent(c: char) -> bool {
    matches!(c, '\u{300}'..='\u{362}' | '\u{20DD}'..='\u{20E0}' | '\u{20E2}'..='\u{20E4}')
}

fn spell(c: char, plain: &mut String) {
    let mut spellings = SPELLINGS.iter().filter_map(|entry| entry.split_once(' '));
    if !c.is_ascii()
        && let Some((_, spelling)) = spellings.find(|(letters, _)| letters.contains(c))
    {
        plain.push_str(spelling);
    } else if !is_accent(c) {
        plain.push(c);
    }
}

/// Latin and Greek letters lose their marks. Other scripts need theirs.
fn unaccented(text: &str) -> Result<String> {
    let mut plain = String::with_capacity(text.len());
    for c in text.chars() {
        runtime::yield_point()?;
        types::check_size(plain.len())?;
        match c {
            '¼'..='¾' | '⅐'..='⅞' => {
                plain.push(' ');
                decompose_compatible(c, |part| spell(part, &mut plain));
            }
            'Ĳ' | 'ĳ' | 'ſ' | 'Ǆ'..='ǌ' | 'Ǳ'..='ǳ' | '…' | 'Ⅰ'..='ⅿ' | 'ﬀ'..='ﬆ' | '！'..='～' => {
                decompose_compatible(c, |part| spell(part, &mut plain))
            }
            'À'..='ɏ' | 'Ά'..='ώ' | 'Ḁ'..='ῼ' => decompose_canonical(c, |part| spell(part, &mut plain)),
            _ => spell(c, &mut plain),
        }
    }
    Ok(plain)
}
