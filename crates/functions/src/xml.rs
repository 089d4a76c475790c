//! The functions that read and write `xml`.

use base::bail;
use types::xml::{Form, check, is_well_formed};

use crate::{Function, builtins};

pub(crate) static BUILTINS: &[Function] = builtins! {
    stable "xml_is_well_formed" [call] (text: TEXT) -> BOOL { is_well_formed(text, Form::current(call.env))? }
    immutable "xml_is_well_formed_document" (text: TEXT) -> BOOL { is_well_formed(text, Form::Document)? }
    immutable "xml_is_well_formed_content" (text: TEXT) -> BOOL { is_well_formed(text, Form::Content)? }
    immutable "text" (xml: XML) -> TEXT { xml }
    immutable "xmlcomment" (text: TEXT) -> XML {
        if text.contains("--") || text.ends_with('-') {
            bail!(INVALID_XML_COMMENT, "invalid XML comment");
        }
        ["<!--", text, "-->"].concat()
    }
    // What XMLPARSE, XMLSERIALIZE and IS DOCUMENT are parsed into.
    immutable "xmlparse" (text: TEXT, form: TEXT) -> XML { check(text, Form::named(form)).map(|()| text)? }
    immutable "xmlserialize" (xml: XML, form: TEXT) -> TEXT {
        if Form::named(form) == Form::Document && !is_well_formed(xml, Form::Document)? {
            bail!(NOT_AN_XML_DOCUMENT, "not an XML document");
        }
        xml
    }
    immutable "xml_is_document" (xml: XML) -> BOOL { is_well_formed(xml, Form::Document)? }
};
