//! `#[derive(Json)]` and `#[derive(Proto)]`. Both hand the work to the wrapper of the same name.

use crate::input::{header, read_options};
use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DataStruct, DeriveInput, Error, Fields, Result, WherePredicate, parse_quote};

pub fn json(item: &DeriveInput) -> Result<TokenStream> {
    let gate = quote!(::waypost::gate);
    // With `for`, a bound that does not hold leaves its trait out instead of being an error.
    let decode = decode(
        item,
        parse_quote!(for<'__a> #gate::Json<Self>: #gate::Decode),
        quote!(<#gate::Json<Self> as #gate::Decode>::decode(payload).map(|json| json.0)),
    );
    let encode = encode(
        item,
        parse_quote!(for<'__a> #gate::Json<&'__a Self>: #gate::Encode),
        quote!(#gate::Encode::encode(&#gate::Json(self), out)),
    );
    Ok(quote!(#decode #encode))
}

pub fn proto(item: &DeriveInput) -> Result<TokenStream> {
    let mut is_transparent = false;
    read_options(item, "proto", &["transparent"], |_, _| {
        is_transparent = true;
        Ok(())
    })?;
    let (message, made, inner) = match &item.data {
        _ if !is_transparent => (quote!(Self), quote!(proto.0), quote!(self)),
        Data::Struct(DataStruct { fields: Fields::Unnamed(fields), .. })
            if fields.unnamed.len() == 1 =>
        {
            let message = &fields.unnamed[0].ty;
            (quote!(#message), quote!(Self(proto.0)), quote!(&self.0))
        }
        _ => {
            let text = "`transparent` needs a tuple struct with one field";
            return Err(Error::new_spanned(&item.ident, text));
        }
    };
    let gate = quote!(::waypost::gate);
    let decode = decode(
        item,
        parse_quote!(#message: #gate::prost::Message + ::core::default::Default),
        quote!(<#gate::Proto<#message> as #gate::Decode>::decode(payload).map(|proto| #made)),
    );
    let encode = encode(
        item,
        parse_quote!(#message: #gate::prost::Message),
        quote!(#gate::Proto::<#message>::write(#inner, out)),
    );
    Ok(quote!(#decode #encode))
}

fn decode(item: &DeriveInput, bound: WherePredicate, body: TokenStream) -> TokenStream {
    let header = header(item, quote!(::waypost::gate::Decode), [bound]);
    quote!(#header {
        #[inline]
        fn decode(
            payload: ::waypost::gate::Bytes,
        ) -> ::core::result::Result<Self, ::waypost::gate::Refusal> {
            #body
        }
    })
}

fn encode(item: &DeriveInput, bound: WherePredicate, body: TokenStream) -> TokenStream {
    let header = header(item, quote!(::waypost::gate::Encode), [bound]);
    quote!(#header {
        #[inline]
        fn encode(&self, out: &mut ::std::vec::Vec<u8>) {
            #body
        }
    })
}
