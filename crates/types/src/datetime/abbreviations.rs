//! The abbreviations of time zones that input may use, whatever the session's zone.

use Meaning::*;

#[derive(Clone, Copy)]
pub(super) enum Meaning {
    /// Minutes east of Greenwich.
    Standard(i16),
    Summer(i16),
    /// The offset has changed over the years, and follows this zone's history.
    Like(&'static str),
}

/// Sorted by name, for binary search.
#[rustfmt::skip]
pub(super) static ABBREVIATIONS: &[(&str, Meaning)] = &[
    ("acdt", Summer(630)), ("acsst", Summer(630)), ("acst", Standard(570)), ("act", Standard(-300)),
    ("acwst", Standard(525)), ("adt", Summer(-180)), ("aedt", Summer(660)), ("aesst", Summer(660)),
    ("aest", Standard(600)), ("aft", Standard(270)), ("akdt", Summer(-480)), ("akst", Standard(-540)),
    ("almst", Summer(420)), ("almt", Standard(360)), ("amst", Like("Asia/Yerevan")), ("amt", Standard(-240)),
    ("anast", Like("Asia/Anadyr")), ("anat", Like("Asia/Anadyr")), ("arst", Like("America/Argentina/Buenos_Aires")),
    ("art", Like("America/Argentina/Buenos_Aires")), ("ast", Standard(-240)), ("awsst", Summer(540)),
    ("awst", Standard(480)), ("azost", Summer(0)), ("azot", Standard(-60)), ("azst", Like("Asia/Baku")),
    ("azt", Like("Asia/Baku")), ("bdst", Summer(120)), ("bdt", Standard(360)), ("bnt", Standard(480)),
    ("bort", Standard(480)), ("bot", Standard(-240)), ("bra", Standard(-180)), ("brst", Summer(-120)),
    ("brt", Standard(-180)), ("bst", Summer(60)), ("btt", Standard(360)), ("cadt", Summer(630)),
    ("cast", Standard(570)), ("cct", Standard(480)), ("cdt", Summer(-300)), ("cest", Summer(120)),
    ("cet", Standard(60)), ("cetdst", Summer(120)), ("chadt", Summer(825)), ("chast", Standard(765)),
    ("chut", Standard(600)), ("ckt", Like("Pacific/Rarotonga")), ("clst", Summer(-180)),
    ("clt", Like("America/Santiago")), ("cot", Standard(-300)), ("cst", Standard(-360)), ("cxt", Standard(420)),
    ("davt", Like("Antarctica/Davis")), ("ddut", Standard(600)), ("easst", Like("Pacific/Easter")),
    ("east", Like("Pacific/Easter")), ("eat", Standard(180)), ("edt", Summer(-240)), ("eest", Summer(180)),
    ("eet", Standard(120)), ("eetdst", Summer(180)), ("egst", Summer(0)), ("egt", Standard(-60)),
    ("est", Standard(-300)), ("fet", Standard(180)), ("fjst", Summer(780)), ("fjt", Standard(720)),
    ("fkst", Like("Atlantic/Stanley")), ("fkt", Like("Atlantic/Stanley")), ("fnst", Summer(-60)),
    ("fnt", Standard(-120)), ("galt", Standard(-360)), ("gamt", Standard(-540)), ("gest", Like("Asia/Tbilisi")),
    ("get", Like("Asia/Tbilisi")), ("gft", Standard(-180)), ("gilt", Standard(720)), ("gmt", Standard(0)),
    ("gyt", Like("America/Guyana")), ("hkt", Standard(480)), ("hst", Standard(-600)), ("ict", Standard(420)),
    ("idt", Summer(180)), ("iot", Like("Indian/Chagos")), ("irkst", Like("Asia/Irkutsk")),
    ("irkt", Like("Asia/Irkutsk")), ("irt", Standard(210)), ("ist", Standard(120)), ("jayt", Standard(540)),
    ("jst", Standard(540)), ("kdt", Summer(600)), ("kgst", Summer(360)), ("kgt", Like("Asia/Bishkek")),
    ("kost", Like("Pacific/Kosrae")), ("krast", Like("Asia/Krasnoyarsk")), ("krat", Like("Asia/Krasnoyarsk")),
    ("kst", Standard(540)), ("lhdt", Like("Australia/Lord_Howe")), ("lhst", Standard(630)), ("ligt", Standard(600)),
    ("lint", Like("Pacific/Kiritimati")), ("lkt", Like("Asia/Colombo")), ("magst", Like("Asia/Magadan")),
    ("magt", Like("Asia/Magadan")), ("mart", Standard(-570)), ("mawt", Like("Antarctica/Mawson")),
    ("mdt", Summer(-360)), ("mest", Summer(120)), ("mesz", Summer(120)), ("met", Standard(60)),
    ("metdst", Summer(120)), ("mez", Standard(60)), ("mht", Standard(720)), ("mmt", Standard(390)),
    ("mpt", Standard(600)), ("msd", Summer(240)), ("msk", Like("Europe/Moscow")), ("mst", Standard(-420)),
    ("must", Summer(300)), ("mut", Standard(240)), ("mvt", Standard(300)), ("myt", Standard(480)),
    ("ndt", Summer(-150)), ("nft", Standard(-210)), ("novst", Like("Asia/Novosibirsk")),
    ("novt", Like("Asia/Novosibirsk")), ("npt", Standard(345)), ("nst", Standard(-210)),
    ("nut", Like("Pacific/Niue")), ("nzdt", Summer(780)), ("nzst", Standard(720)), ("nzt", Standard(720)),
    ("omsst", Like("Asia/Omsk")), ("omst", Like("Asia/Omsk")), ("pdt", Summer(-420)), ("pet", Standard(-300)),
    ("petst", Like("Asia/Kamchatka")), ("pett", Like("Asia/Kamchatka")), ("pgt", Standard(600)),
    ("pht", Standard(480)), ("pkst", Summer(360)), ("pkt", Standard(300)), ("pmdt", Summer(-120)),
    ("pmst", Standard(-180)), ("pont", Standard(660)), ("pst", Standard(-480)), ("pwt", Standard(540)),
    ("pyst", Summer(-180)), ("pyt", Like("America/Asuncion")), ("ret", Standard(240)), ("sadt", Summer(630)),
    ("sast", Standard(120)), ("sct", Standard(240)), ("sgt", Like("Asia/Singapore")), ("taht", Standard(-600)),
    ("tft", Standard(300)), ("tjt", Standard(300)), ("tkt", Like("Pacific/Fakaofo")), ("tmt", Like("Asia/Ashgabat")),
    ("tot", Standard(780)), ("trut", Standard(600)), ("tvt", Standard(720)), ("uct", Standard(0)),
    ("ulast", Summer(540)), ("ulat", Like("Asia/Ulaanbaatar")), ("ut", Standard(0)), ("utc", Standard(0)),
    ("uyst", Summer(-120)), ("uyt", Standard(-180)), ("uzst", Summer(360)), ("uzt", Standard(300)),
    ("vet", Like("America/Caracas")), ("vlast", Like("Asia/Vladivostok")), ("vlat", Like("Asia/Vladivostok")),
    ("volt", Like("Europe/Volgograd")), ("vut", Standard(660)), ("wadt", Summer(480)), ("wakt", Standard(720)),
    ("wast", Standard(420)), ("wat", Standard(60)), ("wdt", Summer(540)), ("wet", Standard(0)),
    ("wetdst", Summer(60)), ("wft", Standard(720)), ("wgst", Summer(-120)), ("wgt", Standard(-180)),
    ("xjt", Standard(360)), ("yakst", Like("Asia/Yakutsk")), ("yakt", Like("Asia/Yakutsk")), ("yapt", Standard(600)),
    ("yekst", Summer(360)), ("yekt", Like("Asia/Yekaterinburg")), ("z", Standard(0)), ("zulu", Standard(0)),
];
