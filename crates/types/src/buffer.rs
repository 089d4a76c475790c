//! Strings that are cheap to clone, and that keep their allocation when they are overwritten.
//!
//! Up to 14 bytes are held inline (the small-string optimization). Longer strings are reference-counted and copied on write.

use std::fmt;
use std::ops::Deref;

// Without weak references, seeing that a buffer is not shared takes only a load.
use triomphe::Arc;

const INLINE_BYTES: usize = 14;

/// Like [`str::from_utf8`], but quicker for the short ASCII that most text is.
#[inline]
#[allow(unsafe_code)]
pub fn as_text(bytes: &[u8]) -> Option<&str> {
    // SAFETY: ASCII is UTF-8.
    if bytes.is_ascii() { Some(unsafe { str::from_utf8_unchecked(bytes) }) } else { str::from_utf8(bytes).ok() }
}

#[derive(Clone)]
pub struct Bytes(Repr);

#[derive(Clone)]
enum Repr {
    Inline { len: u8, bytes: [u8; INLINE_BYTES] },
    Shared(Arc<Vec<u8>>),
}

impl Bytes {
    /// Becomes `head` followed by `spaces` blanks, in place if nobody shares the buffer.
    #[inline]
    fn assign_padded(&mut self, head: &[u8], spaces: usize) {
        let len = head.len() + spaces;
        match &mut self.0 {
            Repr::Inline { len: own_len, bytes } if len <= INLINE_BYTES => {
                (*own_len, *bytes) = (len as u8, [b' '; INLINE_BYTES]);
                bytes[..head.len()].copy_from_slice(head);
            }
            Repr::Shared(shared) if shared.is_unique() => {
                let buffer = Arc::make_mut(shared);
                buffer.clear();
                buffer.extend_from_slice(head);
                if spaces > 0 {
                    buffer.resize(len, b' ');
                }
            }
            _ => self.replace_padded(head, spaces),
        }
    }

    #[inline(never)]
    fn replace_padded(&mut self, head: &[u8], spaces: usize) {
        *self = match head.len() + spaces {
            ..=INLINE_BYTES => Bytes::default(),
            len => Bytes(Repr::Shared(Arc::new(Vec::with_capacity(len)))),
        };
        self.assign_padded(head, spaces);
    }

    #[inline]
    pub fn assign(&mut self, bytes: &[u8]) {
        self.assign_padded(bytes, 0);
    }

    /// Becomes empty, and lends out its buffer to be filled. That is the old one, if nobody shares it.
    #[inline]
    pub fn refill(&mut self) -> &mut Vec<u8> {
        if !matches!(&self.0, Repr::Shared(shared) if shared.is_unique()) {
            self.0 = Repr::Shared(Arc::default());
        }
        let Repr::Shared(shared) = &mut self.0 else { unreachable!("it has just got a buffer") };
        let buffer = Arc::make_mut(shared);
        buffer.clear();
        buffer
    }

    /// Appends in place if nobody shares the buffer.
    pub(crate) fn append(&mut self, tail: &[u8]) {
        if let Repr::Shared(shared) = &mut self.0
            && let Some(buffer) = Arc::get_mut(shared)
        {
            buffer.extend_from_slice(tail);
        } else {
            *self = crate::cost::offload_if_heavy(self.len(), || [&self[..], tail].concat()).into();
        }
    }
}

impl Default for Bytes {
    #[inline]
    fn default() -> Self {
        Bytes(Repr::Inline { len: 0, bytes: [0; INLINE_BYTES] })
    }
}

impl Deref for Bytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Repr::Inline { len, bytes } => &bytes[..usize::from(*len)],
            Repr::Shared(bytes) => bytes,
        }
    }
}

impl From<&[u8]> for Bytes {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        if bytes.len() > INLINE_BYTES {
            return Bytes(Repr::Shared(Arc::new(bytes.to_vec())));
        }
        // The bytes are gathered in registers, by two reads that may overlap. Copying them into memory piece by piece would
        // stall the processor when the value is next moved.
        let len = bytes.len();
        let word = if let (Some(&head), Some(&tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
            u128::from(u64::from_le_bytes(head)) | u128::from(u64::from_le_bytes(tail)) << (8 * (len - 8))
        } else if let (Some(&head), Some(&tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
            (u64::from(u32::from_le_bytes(head)) | u64::from(u32::from_le_bytes(tail)) << (8 * (len - 4))).into()
        } else {
            bytes.iter().rfold(0u32, |word, &byte| word << 8 | u32::from(byte)).into()
        };
        Bytes(Repr::Inline { len: len as u8, bytes: *word.to_le_bytes().first_chunk().expect("they fit") })
    }
}

impl From<Vec<u8>> for Bytes {
    #[inline]
    fn from(bytes: Vec<u8>) -> Self {
        if bytes.len() <= INLINE_BYTES { Bytes::from(&bytes[..]) } else { Bytes(Repr::Shared(Arc::new(bytes))) }
    }
}

impl PartialEq for Bytes {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "b\"{}\"", self.escape_ascii())
    }
}

/// Invariant: the bytes are UTF-8.
#[derive(Clone, Default, PartialEq)]
pub struct Text(Bytes);

impl Text {
    /// Takes over a buffer that holds text, without copying it.
    pub fn from_utf8(bytes: Vec<u8>) -> base::Result<Text> {
        crate::check_size(bytes.len())?;
        crate::string::validate(&bytes)?;
        Ok(Text(bytes.into()))
    }

    /// Takes over a buffer that was checked when it was stored. `None` if it has been damaged since.
    pub(crate) fn from_stored(bytes: Vec<u8>) -> Option<Text> {
        as_text(&bytes).is_some().then(|| Text(bytes.into()))
    }

    #[inline]
    pub fn assign_padded(&mut self, head: &str, spaces: usize) {
        self.0.assign_padded(head.as_bytes(), spaces);
    }

    pub(crate) fn append(&mut self, tail: &str) {
        self.0.append(tail.as_bytes());
    }

    /// Appends blanks.
    pub fn pad(&mut self, spaces: usize) {
        if let Repr::Shared(shared) = &mut self.0.0
            && let Some(buffer) = Arc::get_mut(shared)
        {
            buffer.resize(buffer.len() + spaces, b' ');
        } else if spaces > 0 {
            let head = std::mem::take(self);
            self.assign_padded(&head, spaces);
        }
    }
}

impl Deref for Text {
    type Target = str;

    #[inline]
    #[allow(unsafe_code)]
    fn deref(&self) -> &str {
        // SAFETY: The field is private to this file, where it is only ever filled from checked bytes, `str`s
        // and ASCII blanks.
        unsafe { str::from_utf8_unchecked(&self.0) }
    }
}

impl From<&str> for Text {
    #[inline]
    fn from(text: &str) -> Self {
        Text(text.as_bytes().into())
    }
}

impl From<String> for Text {
    #[inline]
    fn from(text: String) -> Self {
        Text(text.into_bytes().into())
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&**self, f)
    }
}
