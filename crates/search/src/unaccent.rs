//! `unaccent`: spells Latin and Greek letters without their marks, and punctuation and some symbols in ASCII.
//!
//! Most of that is Unicode's compatibility decomposition (NFKD) with the accents left out: `ǆ` is `d`, `z` and a caron, and so
//! becomes `dz`. The rest is in a table. The answers are PostgreSQL 18's for every character, and they are stored, so a change
//! needs a new [version](types::versions::STEMMER).

use std::sync::LazyLock;

use foldhash::HashMap;
use unicode_normalization::char::decompose_compatible;

/// The first and the last code point of each range that is decomposed. Other scripts need their marks, and a letter such as
/// `ᵊ` has no plain one to become.
#[rustfmt::skip]
const DECOMPOSED: &[(u32, u32)] = &[
    (0xAA, 0xAA), (0xB5, 0xB5), (0xBA, 0x1E1), (0x1E6, 0x1ED), (0x1F0, 0x1FB), (0x200, 0x2B0), (0x2B2, 0x2B3),
    (0x2B7, 0x2B8), (0x2E1, 0x2E3), (0x300, 0x362), (0x386, 0x386), (0x388, 0x3D2), (0x3D5, 0x3F9), (0x401, 0x401),
    (0x451, 0x451), (0x1D2C, 0x1D2C), (0x1D2E, 0x1D31), (0x1D33, 0x1D3C), (0x1D3E, 0x1D43), (0x1D47, 0x1D49),
    (0x1D4D, 0x1D50), (0x1D52, 0x1D52), (0x1D56, 0x1D58), (0x1D5B, 0x1D5B), (0x1D5D, 0x1D6A), (0x1D9C, 0x1D9C),
    (0x1DA0, 0x1DA0), (0x1DBB, 0x1DBB), (0x1DBF, 0x1E99), (0x1EA0, 0x1FBC), (0x1FBE, 0x1FBE), (0x1FC2, 0x1FCC),
    (0x1FD0, 0x1FDB), (0x1FE0, 0x1FEC), (0x1FF2, 0x1FFC), (0x2011, 0x2011), (0x2024, 0x2026), (0x203C, 0x203C),
    (0x2047, 0x2049), (0x2071, 0x2071), (0x207F, 0x207F), (0x2090, 0x2093), (0x2095, 0x209C), (0x20DD, 0x2106),
    (0x2109, 0x210E), (0x2110, 0x211D), (0x2121, 0x2121), (0x2124, 0x2134), (0x2139, 0x213F), (0x2145, 0x217F),
    (0x2189, 0x2189), (0x2474, 0x24B5), (0x2A74, 0x2A76), (0x2C7C, 0x2C7D), (0x3371, 0x3377), (0x337A, 0x337A),
    (0x3380, 0x3381), (0x3383, 0x338B), (0x338E, 0x3394), (0x3399, 0x339A), (0x339C, 0x339E), (0x33A7, 0x33A7),
    (0x33A9, 0x33AE), (0x33B0, 0x33B1), (0x33B3, 0x33B5), (0x33B7, 0x33BB), (0x33BD, 0x33BF), (0x33C2, 0x33DF),
    (0xA7F2, 0xA7F4), (0xFB00, 0xFB06), (0xFE10, 0xFE16), (0xFE19, 0xFE32), (0xFE35, 0xFE3A), (0xFE3D, 0xFE40),
    (0xFE47, 0xFE48), (0xFE50, 0xFE6B), (0xFF01, 0xFF61), (0xFF64, 0xFF64), (0x107A5, 0x107A5), (0x1D400, 0x1D6A3),
    (0x1D6A8, 0x1D6B8), (0x1D6BA, 0x1D6C0), (0x1D6C2, 0x1D6DA), (0x1D6E2, 0x1D6F2), (0x1D6F4, 0x1D6FA),
    (0x1D6FC, 0x1D714), (0x1D71C, 0x1D72C), (0x1D72E, 0x1D734), (0x1D736, 0x1D74E), (0x1D756, 0x1D766),
    (0x1D768, 0x1D76E), (0x1D770, 0x1D788), (0x1D790, 0x1D7A0), (0x1D7A2, 0x1D7A8), (0x1D7AA, 0x1D7C2),
    (0x1F100, 0x1F129),
];

/// What Unicode does not take apart. Each is the characters, a blank, and what they become.
#[rustfmt::skip]
const SPELLINGS: &[&str] = &[
    "Ⱥᴀ A", "ᶏẚⱥ a", "Ꜳ AA", "ꜳ aa", "Æᴁ AE", "æ ae", "Ꜵ AO", "ꜵ ao", "Ꜷ AU", "ꜷ au", "ꜸꜺ AV", "ꜹꜻ av", "Ꜽ AY",
    "ꜽ ay", "ƁƂɃʙᴃ B", "ƀƃɓᵬᶀ b", "ƇȻᴄꞒ C", "ƈȼɕꞓ c", "₠ CE", "₢ Cr", "ÐĐƉƊƋᴅᴆꝹ D", "ðđƌȡɖɗᵭᶁᶑꝱꝺ d", "ȸ db", "ʣʥ dz",
    "ƐɆᴇ E", "ɇɛᶒᶓⱸ e", "ƑꜰꝻ F", "ƒᵮᶂꝼ f", "₣ Fr.", "ƓǤɢʛꞠ G", "ǥɠɡᶃꞡ g", "ĦʜⱧꞪ H", "ħɦɧⱨ h", "ƕ hv", "ƖƗɪᵻ I",
    "ıɨᶖ i", "Ɉᴊ J", "ȷɉɟʝ j", "ƘᴋⱩꝀꝂꝄꞢ K", "ƙᶄⱪꝁꝃꝅꞣ k", "ĿŁȽʟᴌⱠⱢꝆꝈ L", "ŀłƚȴɫɬɭᶅⱡꝇꝉꝲ l", "₤ L.", "Ỻ LL", "ỻ ll",
    "ʪ ls", "ʫ lz", "ᴍⱮ M", "ɱᵯᶆꝳ m", "ŊƝɴꞐꞤ N", "ŋƞȵɲɳᵰᶇꝴꞑꞥ n", "ØᴏꝊꝌ O", "øⱺꝋꝍ o", "Œɶ OE", "œ oe", "Ƣ OI", "ƣ oi",
    "Ꝏ OO", "ꝏ oo", "Ƥᴘ℘ⱣꝐꝒꝔ P", "ƥᵱᵽᶈꝑꝓꝕ p", "㏗ pH", "₧ Pts", "ꝖꝘ Q", "ĸʠꝗꝙ q", "ȹ qp", "ɌʀⱤꝶꞦ R", "ɍɼɽɾᵲᵳᶉꝵꞧ r",
    "₹ Rs", "℞ Rx", "ⱾꜱꞨ S", "ȿʂᵴᶊẜẝꞩ s", "ẞ SS", "ß ss", "ŦƬƮȾᴛꞆ T", "ŧƫƭȶʈᵵⱦꝷꞇ t", "ÞꝤꝦ TH", "þᵺꝥꝧ th", "₺ TL",
    "ʦ ts", "Ʉᴜᵾ U", "ʉᶙ u", "ᵫ ue", "ƲᴠỼꝞ V", "ʋᶌỽⱱⱴꝟ v", "Ꝡ VY", "ꝡ vy", "ᴡⱲ W", "ⱳ w", "ᶍ x", "ƳɎʏỾ Y", "ƴɏỿ y",
    "ƵȤᴢⱫⱿ Z", "ƶȥɀʐʑᵶᶎⱬ z", "¡ !", "ʺ“”‟″〝〞 \"", "ʹʻʼʽˈ‘’‛′ '", "⦅ ((", "© (C)", "℗ (P)", "® (R)", "⦆ ))", "×⁎ *",
    "˖ +", "± +/-", "‚、 ,", "„ ,,", "\u{AD}˗‐‒–—―− -", "￫ ->", "。 .", "÷⁄∕ /", "〇 0", "ː :", "˂‹〈 <", "￩ <-",
    "«≪《 <<", "˃›〉 >", "»≫》 >>", "¿ ?", "⁅〔〘〚 [", "∖ \\", "⁆〕〙〛 ]", "˄ˆ ^", "ˋ `", "∣ |", "‖∥ ||", "˜ ~",
];

/// What each character becomes that does not stay as it is.
static RULES: LazyLock<HashMap<char, String>> = LazyLock::new(|| {
    let mut rules = HashMap::default();
    for (letters, spelling) in SPELLINGS.iter().filter_map(|entry| entry.split_once(' ')) {
        rules.extend(letters.chars().map(|c| (c, spelling.to_owned())));
    }
    for c in DECOMPOSED.iter().flat_map(|&(first, last)| first..=last).filter_map(char::from_u32) {
        // A blank keeps `1½` from becoming `11/2`.
        let mut plain = String::from(if matches!(c, '¼'..='¾' | '⅐'..='⅟' | '↉') { " " } else { "" });
        decompose_compatible(c, |part| match rules.get(&part) {
            Some(spelling) => plain.push_str(spelling),
            None if is_accent(part) => {}
            None => plain.push(part),
        });
        if plain.chars().ne([c]) {
            rules.entry(c).or_insert(plain);
        }
    }
    rules
});

fn is_accent(c: char) -> bool {
    matches!(c, '\u{300}'..='\u{362}' | '\u{20DD}'..='\u{20E0}' | '\u{20E2}'..='\u{20E4}')
}

/// `None` if nothing in the text changes.
pub(crate) fn unaccented(text: &str) -> Option<String> {
    let (mut plain, mut copied) = (String::new(), 0);
    for (at, c) in text.char_indices().filter(|(_, c)| !c.is_ascii()) {
        if let Some(spelling) = RULES.get(&c) {
            plain.reserve(text.len() - copied);
            plain.extend([&text[copied..at], spelling]);
            copied = at + c.len_utf8();
        }
    }
    (copied > 0).then(|| plain + &text[copied..])
}
