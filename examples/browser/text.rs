//! What players write. It is checked as it is decoded, so no handler can forget to.

use serde::Deserialize;
use std::ops::Deref;

pub type Name = Text<16>;
pub type Line = Text<200>;

/// From 1 to `MAX` characters on one line.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Text<const MAX: usize>(String);

impl<const MAX: usize> TryFrom<String> for Text<MAX> {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.replace(char::is_control, " ");
        match (1..=MAX).contains(&text.trim().chars().count()) {
            true => Ok(Self(text.trim().into())),
            false => Err(format!("write 1 to {MAX} characters")),
        }
    }
}

impl<const MAX: usize> Deref for Text<MAX> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}
