//! Rewrites a body that ET would read and prost does not. ET replaces invalid UTF-8 in a string, and
//! skips a field that has another wire type than its schema says.
//!
//! prost does not expose a message's schema, so each field is tried against it alone.

use super::fields::{self, Malformed, Value};

/// Each field costs a decode or more, so these bound what one frame can cost.
const MAX_FIELDS: usize = 4096;
const MAX_DEPTH: usize = 8;

/// Valid text, and neither a message nor packed numbers.
const ONLY_TEXT: &[u8] = "é".as_bytes();
/// A message with one field of the highest number, and neither text nor packed numbers.
const ONLY_MESSAGE: &[u8] = b"\xfd\xff\xff\xff\x0f\x80\x80\x80\x80";

/// `decodes` says whether prost takes a body.
#[cold]
pub fn repair(body: &[u8], decodes: fn(&[u8]) -> bool) -> Result<Vec<u8>, Malformed> {
    Repairer { decodes, path: Vec::new(), fields_left: MAX_FIELDS }.repair(body)
}

struct Repairer {
    decodes: fn(&[u8]) -> bool,
    /// The numbers of the fields that lead to the present message.
    path: Vec<u32>,
    fields_left: usize,
}

impl Repairer {
    fn repair(&mut self, body: &[u8]) -> Result<Vec<u8>, Malformed> {
        let mut repaired = Vec::with_capacity(body.len());
        for field in fields::of(body) {
            let field = field?;
            self.fields_left = self.fields_left.checked_sub(1).ok_or(Malformed)?;
            if self.fits(&body[field.span.clone()]) {
                repaired.extend_from_slice(&body[field.span]);
            } else if let Value::Delimited(content) = field.value
                && self.fits(&delimited(field.number, &[]))
            {
                let content = self.repair_content(field.number, content)?;
                fields::put_delimited(&mut repaired, field.number, &content);
            }
        }
        Ok(repaired)
    }

    fn repair_content(&mut self, number: u32, content: &[u8]) -> Result<Vec<u8>, Malformed> {
        if self.fits(&delimited(number, ONLY_TEXT)) {
            Ok(String::from_utf8_lossy(content).into_owned().into_bytes())
        } else if self.path.len() < MAX_DEPTH && self.fits(&delimited(number, ONLY_MESSAGE)) {
            self.path.push(number);
            let repaired = self.repair(content);
            self.path.pop();
            repaired
        } else {
            Err(Malformed)
        }
    }

    fn fits(&self, field: &[u8]) -> bool {
        let nested = self.path.iter().rfold(field.to_vec(), |inner, &at| delimited(at, &inner));
        (self.decodes)(&nested)
    }
}

fn delimited(number: u32, content: &[u8]) -> Vec<u8> {
    let mut field = Vec::new();
    fields::put_delimited(&mut field, number, content);
    field
}
