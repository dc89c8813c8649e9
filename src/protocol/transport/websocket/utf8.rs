//! Checks a text that comes in pieces, which may cut a character.

/// The start of the last character, if it was cut.
#[derive(Clone, Copy, Default)]
pub struct Utf8Check {
    cut: [u8; 4],
    len: u8,
}

impl Utf8Check {
    /// Whether the text is still valid with `piece`.
    pub fn accepts(&mut self, mut piece: &[u8], is_last: bool) -> bool {
        while let (1.., [next, rest @ ..]) = (self.len, piece) {
            self.cut[usize::from(self.len)] = *next;
            (self.len, piece) = (self.len + 1, rest);
            match str::from_utf8(&self.cut[..self.len.into()]) {
                Ok(_) => self.len = 0,
                Err(error) if error.error_len().is_some() => return false,
                Err(_) => {}
            }
        }
        if let Err(error) = str::from_utf8(piece) {
            let cut = &piece[error.valid_up_to()..];
            if error.error_len().is_some() {
                return false;
            }
            self.cut[..cut.len()].copy_from_slice(cut);
            self.len = cut.len() as u8;
        }
        !is_last || self.len == 0
    }
}
