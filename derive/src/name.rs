//! A type's name between nodes and in a store, and `#[derive(Named)]`.

use crate::input::{header, read_options};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{DeriveInput, Error, LitStr, Result, WherePredicate, parse_quote};

pub struct Name {
    /// A constant `&str`.
    pub value: TokenStream,
    /// For the parameters whose names it holds.
    pub bounds: Vec<WherePredicate>,
}

impl Name {
    pub fn new(item: &DeriveInput, given: Option<LitStr>) -> Result<Self> {
        let template = given.map_or_else(|| default(item), Ok)?;
        let (text, fail) = (template.value(), |text: String| Error::new(template.span(), text));
        if text.is_empty() || text.contains(char::is_control) {
            return Err(fail("a name cannot be empty or hold control characters".into()));
        }
        let mut pieces = text.split('{');
        let (mut parts, mut bounds) = (vec![pieces.next().to_token_stream()], Vec::new());
        for piece in pieces {
            let (wanted, rest) =
                piece.split_once('}').ok_or_else(|| fail("a `{` is not closed".into()))?;
            let mut parameters = item.generics.type_params().map(|parameter| &parameter.ident);
            let parameter = parameters.find(|parameter| parameter.unraw() == wanted);
            let parameter = parameter
                .ok_or_else(|| fail(format!("`{wanted}` is no parameter of this type")))?;
            parts.extend([quote!(<#parameter as ::waypost::cluster::Named>::NAME), quote!(#rest)]);
            bounds.push(parse_quote!(#parameter: ::waypost::cluster::Named));
        }
        let joined = quote!(::waypost::cluster::derived::JoinedName);
        let value = match bounds.is_empty() {
            true => quote!(#template),
            false => quote!(#joined::as_str(&const { #joined::new(&[#(#parts),*]) })),
        };
        Ok(Self { value, bounds })
    }
}

/// It leaves out the module, so that a type can move without losing what was stored.
fn default(item: &DeriveInput) -> Result<LitStr> {
    if let Some(constant) = item.generics.const_params().next() {
        let text = "a type with a const parameter needs `name = \"..\"`";
        return Err(Error::new_spanned(constant, text));
    }
    let parameters: Vec<_> =
        item.generics.type_params().map(|it| format!("{{{}}}", it.ident.unraw())).collect();
    let name = match parameters.is_empty() {
        true => item.ident.unraw().to_string(),
        false => format!("{}<{}>", item.ident.unraw(), parameters.join(", ")),
    };
    Ok(LitStr::new(&name, item.ident.span()))
}

pub fn derive(item: &DeriveInput) -> Result<TokenStream> {
    let mut given = None;
    read_options(item, "named", &["name"], |_, option| {
        given = Some(option.value()?.parse()?);
        Ok(())
    })?;
    let Name { value, bounds } = Name::new(item, given)?;
    let header = header(item, quote!(::waypost::cluster::Named), bounds);
    Ok(quote!(#header { const NAME: &'static str = #value; }))
}
