//! What misuse is told. Waypost's own tests have the derives at work.

use crate::{Derive, message, name, payload, portable};

fn assert_refuses(derive: Derive, cases: &[(&str, &str)]) {
    for (item, words) in cases {
        let error = derive(&syn::parse_str(item).unwrap()).expect_err(item).to_string();
        assert!(error.contains(words), "{item}: {error}");
    }
}

#[test]
fn a_wrong_message_is_told_what_to_change() {
    let cases = [
        ("#[message(result = u64)] struct M;", "`#[message]` has `reply`, `weight`"),
        ("#[message(reply = u8)] #[message(reply = u8)] struct M;", "`reply` is given twice"),
        (r#"#[message(reply = "u64")] struct M;"#, "without quotes"),
        ("enum M { #[message(reply = u8)] A }", "belongs on the type"),
        ("struct M(#[message(reply = u8)] u8);", "belongs on the type"),
        ("struct M<'a>(&'a str);", "a message cannot borrow"),
    ];
    assert_refuses(message::derive, &cases);
}

#[test]
fn a_wrong_portable_type_is_told_what_to_change() {
    let cases = [
        (r#"#[portable(name = "")] struct P;"#, "cannot be empty"),
        (r#"#[portable(name = "a\0b")] struct P;"#, "control characters"),
        (r#"#[portable(name = "p<{U}>")] struct P<T>(T);"#, "`U` is no parameter"),
        (r#"#[portable(name = "p<{T>")] struct P<T>(T);"#, "is not closed"),
        ("#[portable(name = purse)] struct P;", "expected string literal"),
        ("#[portable(version = 4294967296)] struct P;", "too large"),
        ("#[portable(from = Old)] struct P;", "`from(Old, Older)`"),
        ("struct P<const N: usize>;", "needs `name"),
        ("struct P<'a>(&'a str);", "cannot borrow"),
    ];
    assert_refuses(portable::derive, &cases);
    assert_refuses(name::derive, &[("#[named(version = 2)] struct A;", "`#[named]` has `name`")]);
}

#[test]
fn only_a_newtype_is_transparent() {
    let cases = [
        ("#[proto(transparent)] struct P(A, B);", "one field"),
        ("#[proto(transparent)] enum P {}", "one field"),
    ];
    assert_refuses(payload::proto, &cases);
}
