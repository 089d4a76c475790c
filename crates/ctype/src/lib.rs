//! Character classes and case mapping: the part of a locale that POSIX calls `LC_CTYPE`. Collations, the case functions and
//! regular expressions share it.

use unicode_properties::{GeneralCategory, GeneralCategoryGroup, UnicodeGeneralCategory};

/// The part of a collation that classifies characters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ctype {
    /// Only ASCII has letters, as in the C locale.
    Ascii,
    /// Unicode's one-to-one mappings, with POSIX's digits and punctuation.
    #[default]
    Simple,
    /// Unicode's full mappings, in which ß becomes SS.
    Full,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CharClass {
    Alnum,
    Alpha,
    Ascii,
    Blank,
    Control,
    Digit,
    Graph,
    Lower,
    Print,
    Punct,
    Space,
    Upper,
    Word,
    HexDigit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Case {
    Lower,
    Upper,
    Title,
    Folded,
}

impl Ctype {
    pub fn convert(self, case: Case, text: &str) -> String {
        match case {
            Case::Lower => self.lower(text),
            Case::Upper => self.upper(text),
            Case::Title => self.capitalize(text),
            Case::Folded => self.fold(text),
        }
    }

    pub fn is(self, class: CharClass, c: char) -> bool {
        match class {
            _ if self == Ctype::Ascii && !c.is_ascii() => false,
            CharClass::Alnum => self.is(CharClass::Alpha, c) || self.is(CharClass::Digit, c),
            CharClass::Alpha => c.is_alphabetic(),
            CharClass::Ascii => c.is_ascii(),
            CharClass::Blank => matches!(c, ' ' | '\t'),
            CharClass::Control => c.is_control(),
            CharClass::Digit if self == Ctype::Full => c.general_category() == GeneralCategory::DecimalNumber,
            CharClass::Digit => c.is_ascii_digit(),
            CharClass::Graph => self.is(CharClass::Print, c) && !c.is_whitespace(),
            CharClass::Lower => c.is_lowercase(),
            CharClass::Print => !c.is_control() && is_assigned(c),
            CharClass::Punct => match c.general_category_group() {
                GeneralCategoryGroup::Symbol => self != Ctype::Full && !c.is_alphabetic(),
                group => group == GeneralCategoryGroup::Punctuation,
            },
            CharClass::Space => c.is_whitespace(),
            CharClass::Upper => c.is_uppercase(),
            CharClass::Word => c == '_' || self.is(CharClass::Alnum, c),
            CharClass::HexDigit => c.is_ascii_hexdigit(),
        }
    }

    #[inline]
    pub fn lower_char(self, c: char) -> char {
        if c.is_ascii() || self == Ctype::Ascii { c.to_ascii_lowercase() } else { c.to_lowercase().next().unwrap_or(c) }
    }

    pub fn upper_char(self, c: char) -> char {
        let shifted = |by| char::from_u32(c as u32 + by).unwrap_or(c);
        match c {
            _ if self == Ctype::Ascii => c.to_ascii_uppercase(),
            // Greek letters with an iota below have a capital of their own, besides the two that they expand to.
            'ᾀ'..='ᾇ' | 'ᾐ'..='ᾗ' | 'ᾠ'..='ᾧ' => shifted(8),
            'ᾳ' | 'ῃ' | 'ῳ' => shifted(9),
            _ if c.to_uppercase().len() > 1 => c,
            _ => c.to_uppercase().next().unwrap_or(c),
        }
    }

    pub fn lower(self, text: &str) -> String {
        match self {
            _ if text.is_ascii() => text.to_ascii_lowercase(),
            Ctype::Full => text.to_lowercase(),
            _ => text.chars().map(|c| self.lower_char(c)).collect(),
        }
    }

    pub fn upper(self, text: &str) -> String {
        match self {
            _ if text.is_ascii() => text.to_ascii_uppercase(),
            Ctype::Full => text.to_uppercase(),
            _ => text.chars().map(|c| self.upper_char(c)).collect(),
        }
    }

    /// A form that is the same for texts that differ only in case.
    pub fn fold(self, text: &str) -> String {
        let mut folded = String::with_capacity(text.len());
        for c in text.chars() {
            match (self, c) {
                (_, 'ı') | (Ctype::Simple, 'İ') => folded.push(c),
                // Cherokee had its capitals first, and so folds to them.
                (_, 'Ꭰ'..='ᏽ' | 'ꭰ'..='ꮿ') => folded.push(self.upper_char(c)),
                (Ctype::Full, _) => {
                    folded.extend(c.to_lowercase().flat_map(char::to_uppercase).flat_map(char::to_lowercase));
                }
                _ => folded.push(self.lower_char(self.upper_char(c))),
            }
        }
        folded
    }

    /// Each run of letters and digits starts with a capital.
    pub fn capitalize(self, text: &str) -> String {
        if text.is_ascii() {
            let (mut bytes, mut is_in_word) = (text.as_bytes().to_vec(), false);
            for byte in &mut bytes {
                *byte = if is_in_word { byte.to_ascii_lowercase() } else { byte.to_ascii_uppercase() };
                is_in_word = byte.is_ascii_alphanumeric();
            }
            return String::from_utf8(bytes).expect("it is still ASCII");
        }
        let mut out = String::with_capacity(text.len());
        for word in text.split_inclusive(|c| !self.is(CharClass::Alnum, c)) {
            let Some(first) = word.chars().next() else { continue };
            match (self, first) {
                (Ctype::Full, 'Ǆ'..='ǆ') => out.push('ǅ'),
                (Ctype::Full, 'Ǉ'..='ǉ') => out.push('ǈ'),
                (Ctype::Full, 'Ǌ'..='ǌ') => out.push('ǋ'),
                (Ctype::Full, 'Ǳ'..='ǳ') => out.push('ǲ'),
                (Ctype::Full, _) => {
                    let mut capitals = first.to_uppercase();
                    out.extend(capitals.next());
                    out.extend(capitals.flat_map(char::to_lowercase));
                }
                _ => out.push(self.upper_char(first)),
            }
            // The whole word is lowered, since a sigma's form depends on what precedes it.
            let skipped = if self == Ctype::Full { first.to_lowercase().len() } else { 1 };
            if word.len() > first.len_utf8() {
                out.extend(self.lower(word).chars().skip(skipped));
            }
        }
        out
    }
}

/// Whether the case of a character neither depends on its neighbours nor affects theirs, in any language.
pub fn has_independent_case(c: char) -> bool {
    use GeneralCategory::{DecimalNumber, LowercaseLetter, OtherLetter, UppercaseLetter};
    let is_greek = matches!(c, '\u{370}'..='\u{3FF}' | '\u{1F00}'..='\u{1FFF}');
    let is_plain = matches!(c.general_category(), DecimalNumber | LowercaseLetter | OtherLetter | UppercaseLetter);
    matches!(c, ' ' | ',' | '\n') || is_plain && !is_greek
}

pub fn is_assigned(c: char) -> bool {
    c.general_category() != GeneralCategory::Unassigned
}
