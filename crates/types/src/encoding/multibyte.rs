//! The East Asian encodings, in which a character takes one to four bytes.
//!
//! `encoding_rs` has their tables as web browsers read them. PostgreSQL follows other editions, so each encoding here says how
//! it differs. The tables for both directions are made from that when the encoding is first used.
//!
//! A *code* is a character's bytes as a big-endian number: `0x82A0` is あ in SJIS.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::OnceLock;

use encoding_rs as tables;

/// Which sequences of bytes are well formed.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    ShiftJis,
    EucJp,
    /// Two bytes from 0xA1 up.
    Euc,
    /// A byte from 0x80 up, and any other.
    Pairs,
    Gb18030,
}

/// How an encoding differs from the one in `encoding_rs` that is its base.
#[derive(Debug)]
pub(super) struct Edition {
    form: Form,
    base: &'static tables::Encoding,
    /// The codes that only the base has.
    unassigned: &'static [RangeInclusive<u32>],
    /// The codes that mean something else than in the base: a code, and the characters from it on.
    amended: &'static [(u32, &'static str)],
    /// The codes that users may define, which stand for the private use area from its start.
    private: &'static [RangeInclusive<u32>],
    /// How characters are written that have several codes, or that borrow the code of another: each from a code on.
    written: &'static [(u32, &'static str)],
}

#[derive(Debug)]
pub(super) struct Multibyte {
    edition: &'static Edition,
    tables: OnceLock<Tables>,
}

/// Zero stands for none in both.
#[derive(Debug)]
struct Tables {
    /// By [`slot`].
    characters: Vec<u16>,
    /// By code point. Only GB18030 goes beyond the first plane, and does so by arithmetic.
    codes: Vec<u32>,
}

const fn like(base: &'static tables::Encoding, form: Form) -> Edition {
    Edition { form, base, unassigned: &[], amended: &[], private: &[], written: &[] }
}

#[rustfmt::skip]
pub(super) static SJIS: Edition = Edition {
    written: &[
        (0x5C, "¥"), (0x7E, "‾"), (0x8160, "〜‖"), (0x817C, "−"), (0x8191, "¢£"), (0x81CA, "¬"), (0xFA4A, "ⅠⅡⅢⅣⅤⅥⅦⅧⅨⅩ"),
        (0xFA58, "㈱№℡"),
    ],
    ..like(&tables::SHIFT_JIS_INIT, Form::ShiftJis)
};

#[rustfmt::skip]
pub(super) static EUC_JP: Edition = Edition {
    unassigned: &[0xF9A1..=0xFCFE, 0x8FA2B7..=0x8FA2B7],
    amended: &[
        (0x8FA2C3, "￤"), (0x8FF3F3, "ⅰⅱⅲⅳⅴⅵⅶⅷⅸⅹⅠⅡ"),
        (0x8FF4A1, "ⅢⅣⅤⅥⅦⅧⅨⅩ＇＂㈱№℡炻仼僴凬匇匤\u{FA0E}咊坙\u{FA0F}\u{FA10}增寬峵嵓\u{FA11}德悅愠"),
        (0x8FF4C1, "敎昻晥\u{FA12}\u{F929}栁\u{FA13}\u{FA14}橫櫢淸淲瀨\u{FA15}\u{FA16}甁皂皞\u{FA17}礰\u{FA18}"),
        (0x8FF4D6, "\u{FA19}\u{FA1A}\u{FA1B}竧\u{FA1C}\u{FA1D}綠緖\u{FA1E}荢\u{FA1F}薰\u{FA20}\u{FA21}蠇\u{FA22}"),
        (0x8FF4E6, "譿賴赶\u{FA23}\u{FA24}\u{FA25}郞\u{FA26}鄕\u{FA27}\u{FA28}閒\u{F9DC}\u{FA29}霻靍靑\u{FA2A}"),
        (0x8FF4F8, "\u{FA2B}\u{FA2C}馞髙魲\u{FA2D}黑"),
    ],
    written: &[(0x8FA2C3, "¦")],
    ..like(&tables::EUC_JP_INIT, Form::EucJp)
};

pub(super) static EUC_KR: Edition = Edition { amended: &[(0xA2E8, "㉾")], ..like(&tables::EUC_KR_INIT, Form::Euc) };

pub(super) static UHC: Edition = Edition {
    amended: &[(0xA2E8, "㉾")],
    private: &[0xC9A1..=0xC9FE, 0xFEA1..=0xFEFE],
    ..like(&tables::EUC_KR_INIT, Form::Pairs)
};

pub(super) static EUC_CN: Edition = Edition {
    unassigned: &[0xA2A1..=0xA2AA, 0xA2E3..=0xA2E3, 0xA6D9..=0xA6F5, 0xA8BB..=0xA8C0],
    amended: &[(0xA1A4, "・"), (0xA1AA, "―")],
    ..like(&tables::GBK_INIT, Form::Euc)
};

#[rustfmt::skip]
pub(super) static GBK: Edition = Edition {
    unassigned: &[
        0xA2E3..=0xA2E3, 0xA3A0..=0xA3A0, 0xA6D9..=0xA6DF, 0xA6EC..=0xA6ED, 0xA6F3..=0xA6F3, 0xA8BC..=0xA8BC,
        0xA8BF..=0xA8BF, 0xA989..=0xA995, 0xFE50..=0xFEA0,
    ],
    written: &[(0x80, "€")],
    ..like(&tables::GBK_INIT, Form::Pairs)
};

#[rustfmt::skip]
pub(super) static GB18030: Edition = Edition {
    amended: &[
        (0xA3A0, "\u{E5E5}"), (0xA6D9, "\u{E78D}\u{E78E}\u{E78F}\u{E790}\u{E791}\u{E792}\u{E793}"),
        (0xA6EC, "\u{E794}\u{E795}"), (0xA6F3, "\u{E796}"), (0xA8BC, "\u{E7C7}"),
        (0xFE59, "\u{E81E}"), (0xFE61, "\u{E826}"), (0xFE66, "\u{E82B}\u{E82C}"),
        (0xFE6D, "\u{E832}"), (0xFE7E, "\u{E843}"), (0xFE90, "\u{E854}"), (0xFEA0, "\u{E864}"),
        (0x8135F437, "ḿ"),
    ],
    ..like(&tables::GB18030_INIT, Form::Gb18030)
};

#[rustfmt::skip]
pub(super) static BIG5: Edition = Edition {
    unassigned: &[0x8740..=0xA0FE, 0xA3C0..=0xA3E1, 0xC7FD..=0xC8FE, 0xF9DD..=0xFEFE],
    amended: &[
        (0xA145, "•"), (0xA14E, "､"), (0xA15A, "\u{FFFD}"), (0xA1C2, "‾\u{FFFD}"),
        (0xA1C5, "\u{FFFD}"), (0xA1E3, "∼"), (0xA1F2, "♁☉"), (0xA1FE, "\u{FFFD}"),
        (0xA240, "\u{FFFD}／＼"), (0xA244, "¥"), (0xA246, "¢£"), (0xA2CC, "\u{FFFD}"),
        (0xA2CE, "\u{FFFD}"), (0xC6A1, "ヾゝゞ々ぁあぃいぅうぇえぉおかがきぎくぐけげこごさざしじすずせぜそぞただちぢっつづてでと"),
        (0xC6CD, "どなにぬねのはばぱひびぴふぶぷへべぺほぼぽまみむめもゃやゅゆょよらりるれろゎわゐゑをんァ"), (0xC6F9, "アィイゥウェ"),
        (0xC740, "エォオカガキギクグケゲコゴサザシジスズセゼソゾタダチヂッツヅテデトドナニヌネノハバパヒビ"), (0xC76C, "ピフブプヘベペホボポマミムメモャヤュユ"),
        (0xC7A1, "ョヨラリルレロヮワヰヱヲンヴヵヶДЕЁЖЗИЙКЛМУФХЦЧШЩЪЫЬЭЮЯабвгд"),
        (0xC7CD, "еёжзийклмнопрстуфхцчшщъыьэюя①②③④⑤⑥⑦⑧⑨⑩⑴⑵⑶⑷⑸⑹"), (0xC7F9, "⑺⑻⑼⑽"),
    ],
    ..like(&tables::BIG5_INIT, Form::Pairs)
};

/// How many of GB18030's codes of four bytes lie in the first plane, and the number of the one where the second starts.
const FIRST_PLANE_QUADS: u32 = 39_420;
const SECOND_PLANE_QUAD: u32 = 189_000;
const PLANE: u32 = 1 << 16;

/// GB18030's codes of four bytes are numbers whose digits have the bases 126, 10, 126 and 10.
fn quad_number(code: u32) -> u32 {
    let [a, b, c, d] = (code - 0x8130_8130).to_be_bytes().map(u32::from);
    ((a * 10 + b) * 126 + c) * 10 + d
}

fn quad(number: u32) -> u32 {
    let digits = [number / 12_600, number / 1260 % 10, number / 10 % 126, number % 10];
    0x8130_8130 + u32::from_be_bytes(digits.map(|digit| digit as u8))
}

/// Where a code's character is kept. EUC_JP's codes of three bytes use the room of pairs that end below 0x80.
fn slot(code: u32) -> usize {
    (match code {
        ..PLANE => code,
        PLANE..0x100_0000 => code & 0xFF7F,
        _ => PLANE + quad_number(code),
    }) as usize
}

fn code_of(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0, |code, &byte| code << 8 | u32::from(byte))
}

pub(super) fn put_code(code: u32, out: &mut Vec<u8>) {
    out.extend(code.to_be_bytes().into_iter().skip(code.leading_zeros() as usize / 8));
}

fn each_code(runs: &'static [(u32, &str)]) -> impl Iterator<Item = (u32, char)> {
    runs.iter().flat_map(|&(first, characters)| (first..).zip(characters.chars()))
}

impl Multibyte {
    pub const fn new(edition: &'static Edition) -> Multibyte {
        Multibyte { edition, tables: OnceLock::new() }
    }

    /// Whether a later byte of a character can look like ASCII.
    pub fn embeds_ascii(&self) -> bool {
        !matches!(self.edition.form, Form::EucJp | Form::Euc)
    }

    /// The length of the character that `bytes` start with, as far as its start tells.
    pub fn char_len(&self, bytes: &[u8]) -> usize {
        match (self.edition.form, bytes) {
            (_, [0..0x80, ..]) | (Form::ShiftJis, [0xA1..=0xDF, ..]) => 1,
            (Form::EucJp, [0x8F, ..]) => 3,
            (Form::Gb18030, [_, b'0'..=b'9', ..]) => 4,
            _ => 2,
        }
    }

    /// Whether the bytes are one character, though perhaps one that is not assigned.
    pub fn is_well_formed(&self, bytes: &[u8]) -> bool {
        match (self.edition.form, bytes) {
            (_, [1..0x80]) => true,
            (Form::ShiftJis, _) => {
                matches!(bytes, [0xA1..=0xDF] | [0x81..=0x9F | 0xE0..=0xFC, 0x40..=0x7E | 0x80..=0xFC])
            }
            (Form::EucJp, [0x8E, 0xA1..=0xDF] | [0x8F, 0xA1..=0xFE, 0xA1..=0xFE]) => true,
            (Form::EucJp | Form::Euc, _) => matches!(bytes, [0xA1..=0xFE, 0xA1..=0xFE]),
            // PostgreSQL keeps this one pair as a mark for text that is not valid.
            (Form::Pairs, _) => matches!(bytes, [0x80..=0xFF, 1..=0xFF]) && bytes != [0x8D, b' '],
            (Form::Gb18030, [0x81..=0xFE, 0x40..=0x7E | 0x80..=0xFE]) => true,
            (Form::Gb18030, _) => matches!(bytes, [0x81..=0xFE, b'0'..=b'9', 0x81..=0xFE, b'0'..=b'9']),
        }
    }

    /// What a well-formed character outside ASCII stands for.
    pub fn character(&self, bytes: &[u8]) -> Option<char> {
        let code = code_of(bytes);
        if bytes.len() == 4 && quad_number(code) >= FIRST_PLANE_QUADS {
            return char::from_u32(PLANE + quad_number(code).checked_sub(SECOND_PLANE_QUAD)?);
        }
        char::from_u32(self.tables().characters[slot(code)].into()).filter(|&c| c != '\0')
    }

    /// The code of a character outside ASCII.
    pub fn code(&self, c: char) -> Option<u32> {
        match u32::from(c).checked_sub(PLANE) {
            Some(beyond) => (self.edition.form == Form::Gb18030).then(|| quad(SECOND_PLANE_QUAD + beyond)),
            None => Some(self.tables().codes[c as usize]).filter(|&code| code != 0),
        }
    }

    /// What a code stands for by the base. Only GB18030 takes the private use area from there.
    fn base_character(&self, code: u32) -> Option<char> {
        let mut bytes = Vec::new();
        put_code(code, &mut bytes);
        if !self.is_well_formed(&bytes) || self.edition.unassigned.iter().any(|range| range.contains(&code)) {
            return None;
        }
        let text = self.edition.base.decode_without_bom_handling_and_without_replacement(&bytes)?;
        let is_kept = |c: &char| self.edition.form == Form::Gb18030 || !('\u{E000}'..='\u{F8FF}').contains(c);
        text.parse().ok().filter(is_kept)
    }

    fn tables(&self) -> &Tables {
        self.tables.get_or_init(|| {
            let mut all = Vec::from_iter((0x80..=0xFF).chain(0x8000..PLANE));
            match self.edition.form {
                Form::EucJp => all.extend(0x8F_A1A1..=0x8F_FEFE),
                Form::Gb18030 => all.extend((0..FIRST_PLANE_QUADS).map(quad)),
                _ => {}
            }
            let mut meanings =
                BTreeMap::from_iter(all.into_iter().filter_map(|it| Some((it, self.base_character(it)?))));
            meanings.extend(
                each_code(self.edition.amended).chain(self.edition.private.iter().cloned().flatten().zip('\u{E000}'..)),
            );

            let mut characters = vec![0; (PLANE + FIRST_PLANE_QUADS) as usize];
            let mut codes = vec![0; PLANE as usize];
            for (code, c) in meanings {
                characters[slot(code)] = u16::try_from(c).expect("the tables hold only the first plane");
                // Of several codes the lowest is written, unless the base prefers another.
                if codes[c as usize] == 0 || code == code_of(&self.edition.base.encode(c.encode_utf8(&mut [0; 4])).0) {
                    codes[c as usize] = code;
                }
            }
            for (code, c) in each_code(self.edition.written) {
                codes[c as usize] = code;
            }
            Tables { characters, codes }
        })
    }
}
