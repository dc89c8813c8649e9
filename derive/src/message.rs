//! `#[derive(Message)]`.

use crate::input::{header, is_generic, read_options, refuse_lifetimes};
use proc_macro2::TokenStream;
use quote::quote;
use syn::{DeriveInput, ExprPath, Result, Type, parse_quote};

pub fn derive(item: &DeriveInput) -> Result<TokenStream> {
    refuse_lifetimes(item, "a message")?;
    let (mut reply, mut weight): (Type, Option<ExprPath>) = (parse_quote!(()), None);
    read_options(item, "message", &["reply", "weight"], |key, option| {
        let value = option.value()?;
        if value.peek(syn::LitStr) {
            return Err(value.error(format!("write the `{key}` without quotes")));
        }
        match key {
            "reply" => reply = value.parse()?,
            _ => weight = Some(value.parse()?),
        }
        Ok(())
    })?;

    let sendable = quote!(::core::marker::Send + 'static);
    let bounds = [parse_quote!(Self: #sendable), parse_quote!(#reply: #sendable)];
    let header =
        header(item, quote!(::waypost::Message), bounds.into_iter().filter(|_| is_generic(item)));
    let weight = weight.map(|weight| quote!(fn weight(&self) -> usize { #weight(self) }));
    Ok(quote!(#header { type Reply = #reply; #weight }))
}
