//! Imports point one way: down the library's layers, and never in a circle among loadgen's files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use syn::visit::{self, Visit};
use syn::{ItemMod, ItemUse, UseTree};

/// Each may import only from its own row and those above it.
const LAYERS: &[&[&str]] = &[
    &["sync", "id"],
    &["error"],
    &["config", "stats", "wire"],
    &["protocol"],
    &["hub"],
    &["api"],
    &["gate"],
    &["cluster"],
    &["inspect"],
    &["runtime"],
    &["simulation"],
];

/// A path from the crate's root.
type Name = Vec<String>;

/// For each module that has a file, the paths that its code names.
struct Crate(BTreeMap<Name, Vec<Name>>);

impl Crate {
    fn read(root_file: &str) -> Self {
        let root_file = Path::new(env!("CARGO_MANIFEST_DIR")).join(root_file);
        let root = root_file.parent().unwrap();
        Self::parse(|module| {
            let path = root.join(module.join("/"));
            let files = [path.with_extension("rs"), path.join("mod.rs")];
            let files = if module.is_empty() { std::slice::from_ref(&root_file) } else { &files };
            files.iter().find_map(|file| fs::read_to_string(file).ok()).unwrap()
        })
    }

    fn parse(source: impl Fn(&[String]) -> String) -> Self {
        let (mut files, mut unread) = (BTreeMap::new(), vec![Name::new()]);
        while let Some(module) = unread.pop() {
            let mut reader = Reader { module: module.clone(), paths: vec![], children: vec![] };
            reader.visit_file(&syn::parse_file(&source(&module)).unwrap());
            unread.extend(reader.children);
            files.insert(module, reader.paths);
        }
        Self(files)
    }

    /// The file that defines `path`, or re-exports it. The root's re-exports are followed.
    fn file_of(&self, path: &[String]) -> Option<Name> {
        let mut prefixes = (1..=path.len()).rev().map(|len| &path[..len]);
        prefixes.find(|prefix| self.0.contains_key(*prefix)).map(<[_]>::to_vec).or_else(|| {
            let is_export = |export: &&Name| export.len() > 1 && export.last() == path.first();
            self.file_of(self.0[&Name::new()].iter().find(is_export)?)
        })
    }

    fn imports(&self) -> BTreeSet<(Name, Name)> {
        let all = self.0.iter().flat_map(|(from, paths)| paths.iter().map(move |to| (from, to)));
        let all = all.filter_map(|(from, to)| Some((from.clone(), self.file_of(to)?)));
        all.filter(|(from, to)| from != to).collect()
    }

    fn against(&self, layers: &[&[&str]]) -> Vec<String> {
        let layer = |file: &Name| {
            let row = layers.iter().position(|row| row.contains(&&*file[0]));
            row.unwrap_or_else(|| panic!("{} is in no layer", file[0]))
        };
        let mut imports = self.imports();
        imports.retain(|(from, to)| !from.is_empty() && layer(from) < layer(to));
        imports.iter().map(describe).collect()
    }

    /// What is left after taking away every import that begins or ends a chain.
    fn circles(&self) -> Vec<String> {
        let mut imports = self.imports();
        loop {
            let (importing, imported): (BTreeSet<_>, BTreeSet<_>) = imports.iter().cloned().unzip();
            let before = imports.len();
            imports.retain(|(from, to)| imported.contains(from) && importing.contains(to));
            if imports.len() == before {
                return imports.iter().map(describe).collect();
            }
        }
    }
}

fn describe((from, to): &(Name, Name)) -> String {
    format!("{} imports {}", from.join("::"), to.join("::"))
}

struct Reader {
    module: Name,
    paths: Vec<Name>,
    children: Vec<Name>,
}

impl Reader {
    fn note(&mut self, path: &[String]) {
        let ups = path.iter().take_while(|segment| *segment == "super").count();
        self.paths.push(match &*path[0] {
            "crate" => path[1..].to_vec(),
            "self" => [&self.module, &path[1..]].concat(),
            _ => [&self.module[..self.module.len() - ups], &path[ups..]].concat(),
        });
    }

    fn note_tree(&mut self, prefix: &[String], tree: &UseTree) {
        let with = |ident: &syn::Ident| [prefix, &[ident.to_string()]].concat();
        match tree {
            UseTree::Path(path) => self.note_tree(&with(&path.ident), &path.tree),
            UseTree::Name(name) => self.note(&with(&name.ident)),
            UseTree::Rename(rename) => self.note(&with(&rename.ident)),
            UseTree::Glob(_) => self.note(prefix),
            UseTree::Group(all) => all.items.iter().for_each(|tree| self.note_tree(prefix, tree)),
        }
    }
}

impl Visit<'_> for Reader {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.note_tree(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.note(&path.segments.iter().map(|s| s.ident.to_string()).collect::<Name>());
        }
        visit::visit_path(self, path);
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_item_mod(&mut self, item: &ItemMod) {
        let mut conditions = item.attrs.iter().filter_map(|attr| attr.meta.require_list().ok());
        if conditions.any(|c| c.path.is_ident("cfg") && c.tokens.to_string().contains("test")) {
            return;
        }
        self.module.push(item.ident.to_string());
        self.children.extend(item.content.is_none().then(|| self.module.clone()));
        visit::visit_item_mod(self, item);
        self.module.pop();
    }
}

#[test]
fn no_import_runs_against_the_layers() {
    assert_eq!(Crate::read("src/lib.rs").against(LAYERS), [""; 0]);
}

#[test]
fn no_files_of_loadgen_import_each_other() {
    assert_eq!(Crate::read("loadgen/src/main.rs").circles(), [""; 0]);
}

#[test]
fn a_backward_import_is_found_however_it_is_written() {
    for low in [
        "use crate::high::Thing;",
        "use super::{high::{Thing as Other}};",
        "use crate::high::*;",
        "use crate::Thing;",
        "fn f() -> Vec<crate::Thing> {}",
        "mod inner { fn f() { super::super::high::g() } }",
    ] {
        let code = Crate::parse(|module| match module.first().map(|name| &**name) {
            None => "mod low; mod high; pub use high::Thing;".into(),
            Some("low") => low.into(),
            Some(_) => "use crate::low::Base;".into(),
        });
        assert_eq!(code.against(&[&["low"], &["high"]]), ["low imports high"], "{low}");
        assert_eq!(code.circles(), ["high imports low", "low imports high"], "{low}");
    }
}
