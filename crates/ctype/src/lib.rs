//! Character classes and case mapping: the part of a locale that POSIX calls `LC_CTYPE`. Collations, the case functions and
//! regular expressions share it.

use unicode_properties::{GeneralCategory, GeneralCategoryGroup, UnicodeGeneralCategory};

/// The part of a collation that classifies characters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Letters {
    /// Only ASCII has letters, as in the C locale.
    Ascii,
    /// Unicode's one-to-one mappings, with POSIX's digits and punctuation.
    #[default]
    Simple,
    /// Unicode's full mappings, in which ß becomes SS.
    Full,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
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

impl Letters {
    pub fn convert(self, case: Case, text: &str) -> String {
        match case {
            Case::Lower => self.lower(text),
            Case::Upper => self.upper(text),
            Case::Title => self.capitalize(text),
            Case::Folded => self.fold(text),
        }
    }

    pub fn is(self, class: Class, c: char) -> bool {
        match class {
            _ if self == Letters::Ascii && !c.is_ascii() => false,
            Class::Alnum => self.is(Class::Alpha, c) || self.is(Class::Digit, c),
            Class::Alpha => c.is_alphabetic(),
            Class::Ascii => c.is_ascii(),
            Class::Blank => matches!(c, ' ' | '\t'),
            Class::Control => c.is_control(),
            Class::Digit if self == Letters::Full => c.general_category() == GeneralCategory::DecimalNumber,
            Class::Digit => c.is_ascii_digit(),
            Class::Graph => self.is(Class::Print, c) && !c.is_whitespace(),
            Class::Lower => c.is_lowercase(),
            Class::Print => !c.is_control() && is_assigned(c),
            Class::Punct => match c.general_category_group() {
                GeneralCategoryGroup::Symbol => self != Letters::Full && !c.is_alphabetic(),
                group => group == GeneralCategoryGroup::Punctuation,
            },
            Class::Space => c.is_whitespace(),
            Class::Upper => c.is_uppercase(),
            Class::Word => c == '_' || self.is(Class::Alnum, c),
            Class::HexDigit => c.is_ascii_hexdigit(),
        }
    }

    pub fn lower_char(self, c: char) -> char {
        if self == Letters::Ascii { c.to_ascii_lowercase() } else { c.to_lowercase().next().unwrap_or(c) }
    }

    pub fn upper_char(self, c: char) -> char {
        let shifted = |by| char::from_u32(c as u32 + by).unwrap_or(c);
        match c {
            _ if self == Letters::Ascii => c.to_ascii_uppercase(),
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
            Letters::Full => text.to_lowercase(),
            _ => text.chars().map(|c| self.lower_char(c)).collect(),
        }
    }

    pub fn upper(self, text: &str) -> String {
        match self {
            _ if text.is_ascii() => text.to_ascii_uppercase(),
            Letters::Full => text.to_uppercase(),
            _ => text.chars().map(|c| self.upper_char(c)).collect(),
        }
    }

    /// A form that is the same for texts that differ only in case.
    pub fn fold(self, text: &str) -> String {
        let mut folded = String::with_capacity(text.len());
        for c in text.chars() {
            match (self, c) {
                (_, 'ı') | (Letters::Simple, 'İ') => folded.push(c),
                (Letters::Full, _) => {
                    folded.extend(c.to_lowercase().flat_map(char::to_uppercase).flat_map(char::to_lowercase));
                }
                _ => folded.push(self.lower_char(self.upper_char(c))),
            }
        }
        folded
    }

    /// Each run of letters and digits starts with a capital.
    pub fn capitalize(self, text: &str) -> String {
        let mut out = String::with_capacity(text.len());
        for word in text.split_inclusive(|c| !self.is(Class::Alnum, c)) {
            let Some(first) = word.chars().next() else { continue };
            match (self, first) {
                (Letters::Full, 'Ǆ'..='ǆ') => out.push('ǅ'),
                (Letters::Full, 'Ǉ'..='ǉ') => out.push('ǈ'),
                (Letters::Full, 'Ǌ'..='ǌ') => out.push('ǋ'),
                (Letters::Full, 'Ǳ'..='ǳ') => out.push('ǲ'),
                (Letters::Full, _) => {
                    let mut capitals = first.to_uppercase();
                    out.extend(capitals.next());
                    out.extend(capitals.flat_map(char::to_lowercase));
                }
                _ => out.push(self.upper_char(first)),
            }
            // The whole word is lowered, since a sigma's form depends on what precedes it.
            let skipped = if self == Letters::Full { first.to_lowercase().len() } else { 1 };
            if word.is_ascii() {
                out.extend(word[1..].chars().map(|c| c.to_ascii_lowercase()));
            } else if word.len() > first.len_utf8() {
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
