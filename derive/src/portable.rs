//! `#[derive(Portable)]`.

use crate::input::{header, is_generic, read_options, refuse_lifetimes};
use crate::name::Name;
use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::parse::Parse;
use syn::spanned::Spanned;
use syn::{DeriveInput, LitInt, Result, Token, Type, parenthesized, parse_quote};

pub fn derive(item: &DeriveInput) -> Result<TokenStream> {
    refuse_lifetimes(item, "a portable type")?;
    let (mut name, mut version, mut compact, mut earlier) = (None, 1_u32, false, Vec::new());
    read_options(item, "portable", &["name", "version", "from", "compact"], |key, option| {
        match key {
            "name" => name = Some(option.value()?.parse()?),
            "version" => version = option.value()?.parse::<LitInt>()?.base10_parse()?,
            "from" if option.input.peek(Token![=]) => {
                return Err(option.error("write it as `from(Old, Older)`"));
            }
            "from" => {
                let list;
                parenthesized!(list in option.input);
                earlier.extend(list.parse_terminated(Type::parse, Token![,])?);
            }
            _ => compact = true,
        }
        Ok(())
    })?;

    let (portable, derived) =
        (quote!(::waypost::cluster::Portable), quote!(::waypost::cluster::derived));
    let Name { value: name, mut bounds } = Name::new(item, name)?;
    if is_generic(item) {
        bounds.push(parse_quote!(Self: #derived::Serde));
        for old in &earlier {
            bounds.push(parse_quote!(#old: #portable + ::core::convert::Into<Self>));
        }
    }
    let checks = earlier.iter().map(check);
    let header = header(item, &portable, bounds);
    // Otherwise the checks would wait for the first use.
    let own = &item.ident;
    let check_now =
        (!is_generic(item)).then(|| quote!(const _: u32 = <#own as #portable>::VERSION;));
    Ok(quote! {
        #header {
            const NAME: &'static str = #name;
            const VERSION: u32 = { let version = #version; #(#checks)* version };
            const COMPACT: bool = #compact;

            fn earlier<__L: #derived::Layouts<Self>>(layouts: __L) -> __L {
                layouts #(.and::<#earlier>())*
            }
        }
        #check_now
    })
}

/// Under another name or a later version, nothing that was stored or sent would be taken for `old`.
fn check(old: &Type) -> TokenStream {
    let shown = quote!(#old).to_string().replace(' ', "");
    let other_name = format!("`{shown}` must have this type's name; give both the same `name`");
    let not_earlier = format!("`{shown}` must have a lower `version` than this type");
    let (portable, version) = (quote!(::waypost::cluster::Portable), quote!(version));
    quote_spanned! {old.span()=>
        ::core::assert!(
            ::waypost::cluster::derived::is_same(<#old as #portable>::NAME, <Self as #portable>::NAME),
            "{}", #other_name
        );
        ::core::assert!(<#old as #portable>::VERSION < #version, "{}", #not_earlier);
    }
}
