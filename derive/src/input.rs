//! What all derives do with their input: read its options, and begin an `impl` for it.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::meta::ParseNestedMeta;
use syn::{Attribute, Data, DeriveInput, Error, Result, WherePredicate};

/// Gives `take` each option in the item's attributes of that name. It gets only those of `known`, once each.
pub fn read_options(
    item: &DeriveInput,
    attribute: &str,
    known: &[&'static str],
    mut take: impl FnMut(&str, ParseNestedMeta) -> Result<()>,
) -> Result<()> {
    let is_ours = |it: &&Attribute| it.path().is_ident(attribute);
    if let Some(inner) = inner_attributes(item).into_iter().find(is_ours) {
        let text = format!("`#[{attribute}]` belongs on the type, not on a field or a variant");
        return Err(Error::new_spanned(inner, text));
    }
    let mut seen = Vec::new();
    item.attrs.iter().filter(is_ours).try_for_each(|options| {
        options.parse_nested_meta(|option| {
            let Some(&key) = known.iter().find(|key| option.path.is_ident(key)) else {
                let text = format!("unknown option; `#[{attribute}]` has `{}`", known.join("`, `"));
                return Err(option.error(text));
            };
            if seen.contains(&key) {
                return Err(option.error(format!("`{key}` is given twice")));
            }
            seen.push(key);
            take(key, option)
        })
    })
}

fn inner_attributes(item: &DeriveInput) -> Vec<&Attribute> {
    match &item.data {
        Data::Struct(data) => data.fields.iter().flat_map(|field| &field.attrs).collect(),
        Data::Union(data) => data.fields.named.iter().flat_map(|field| &field.attrs).collect(),
        Data::Enum(data) => {
            let fields = data.variants.iter().flat_map(|variant| &variant.fields);
            let own = data.variants.iter().flat_map(|variant| &variant.attrs);
            own.chain(fields.flat_map(|field| &field.attrs)).collect()
        }
    }
}

/// For a type whose values outlive their maker. `role` says what it is.
pub fn refuse_lifetimes(item: &DeriveInput, role: &str) -> Result<()> {
    item.generics.lifetimes().next().map_or(Ok(()), |lifetime| {
        Err(Error::new_spanned(lifetime, format!("{role} cannot borrow; let it own its data")))
    })
}

pub fn is_generic(item: &DeriveInput) -> bool {
    !item.generics.params.is_empty()
}

/// All of an `impl` of that trait before its braces, with the item's own bounds and these.
pub fn header(
    item: &DeriveInput,
    of: impl ToTokens,
    bounds: impl IntoIterator<Item = WherePredicate>,
) -> TokenStream {
    let (name, mut generics) = (&item.ident, item.generics.clone());
    generics.make_where_clause().predicates.extend(bounds);
    let (parameters, arguments, bounds) = generics.split_for_impl();
    quote!(#[automatically_derived] impl #parameters #of for #name #arguments #bounds)
}
