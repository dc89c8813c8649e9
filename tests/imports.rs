//! The shape of the source: imports point one way, each part keeps to itself, and names are unique.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use syn::visit::{self, Visit};
use syn::{Item, ItemMod, ItemUse, Type, UseTree, Visibility};

/// Each may import only from its own row and those above it. The modules under a `*` may not import
/// each other.
const LAYERS: &[&[&str]] = &[
    &["sync", "id", "throttle"],
    &["error"],
    &["config", "stats", "wire"],
    &["protocol::store"],
    &["protocol::data"],
    &["protocol::directory", "protocol::link", "protocol::transport"],
    &["protocol::env"],
    &["protocol::parts", "protocol::parts::*"],
    &["protocol::shard"],
    &["protocol"],
    &["hub"],
    &["api"],
    &["gate"],
    &["cluster"],
    &["durable"],
    &["inspect"],
    &["driver"],
    &["runtime"],
    &["simulation"],
    &["testkit"],
];
const MAX_FILES_OF_A_TYPE: usize = 10;

/// A path from the crate's root.
type Name = Vec<String>;

/// Each module that has a file.
struct Crate(BTreeMap<Name, Reader>);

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
            let mut reader = Reader { module: module.clone(), ..Reader::default() };
            reader.visit_file(&syn::parse_file(&source(&module)).unwrap());
            unread.append(&mut reader.children);
            files.insert(module, reader);
        }
        Self(files)
    }

    /// The file that defines `path`, or re-exports it. The root's re-exports are followed.
    fn file_of(&self, path: &[String]) -> Option<Name> {
        let mut prefixes = (1..=path.len()).rev().map(|len| &path[..len]);
        prefixes.find(|prefix| self.0.contains_key(*prefix)).map(<[_]>::to_vec).or_else(|| {
            let is_export = |export: &&Name| export.len() > 1 && export.last() == path.first();
            self.file_of(self.0[&Name::new()].paths.iter().find(is_export)?)
        })
    }

    fn imports(&self) -> BTreeSet<(Name, Name)> {
        let all =
            self.0.iter().flat_map(|(from, file)| file.paths.iter().map(move |to| (from, to)));
        let all = all.filter_map(|(from, to)| Some((from.clone(), self.file_of(to)?)));
        all.filter(|(from, to)| from != to).collect()
    }

    fn against(&self, layers: &[&[&str]]) -> Vec<String> {
        // The row of the longest entry that fits, and the module that a `*` stands for.
        let layer = |file: &Name| {
            let entries = layers.iter().enumerate().flat_map(|(row, all)| {
                all.iter().map(move |entry| (row, entry.split("::").collect::<Vec<_>>()))
            });
            let fits = |(_, entry): &(usize, Vec<&str>)| {
                entry.len() <= file.len()
                    && entry.iter().zip(file).all(|(a, b)| *a == "*" || a == b)
            };
            let found = entries.filter(fits).max_by_key(|(_, entry)| entry.len());
            let (row, entry) = found.unwrap_or_else(|| panic!("{file:?} is in no layer"));
            (row, entry.ends_with(&["*"]).then(|| file[entry.len() - 1].clone()))
        };
        let is_wrong = |from, to| match (layer(from), layer(to)) {
            ((_, Some(part)), (_, Some(other))) => part != other,
            ((from, _), (to, _)) => from < to,
        };
        let imports = self.imports();
        imports
            .iter()
            .filter(|(from, to)| !from.is_empty() && is_wrong(from, to))
            .map(describe)
            .collect()
    }

    /// The names that more than `most` files have in that list of theirs, with those files.
    fn shared(
        &self,
        list: fn(&Reader) -> &BTreeSet<String>,
        most: usize,
    ) -> BTreeMap<&str, Vec<String>> {
        let mut files = BTreeMap::<&str, Vec<String>>::new();
        for (module, file) in &self.0 {
            list(file)
                .iter()
                .for_each(|name| files.entry(name).or_default().push(module.join("::")));
        }
        files.retain(|_, files| files.len() > most);
        files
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

#[derive(Default)]
struct Reader {
    module: Name,
    /// Those that its code names.
    paths: Vec<Name>,
    children: Vec<Name>,
    /// The structs and enums that it defines, those with a field that is not private, and those that it gives methods.
    types: BTreeSet<String>,
    open_types: BTreeSet<String>,
    implemented: BTreeSet<String>,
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
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Enum(item) => drop(self.types.insert(item.ident.to_string())),
            Item::Struct(item) => {
                let is_open =
                    item.fields.iter().any(|field| !matches!(field.vis, Visibility::Inherited));
                self.open_types.extend(is_open.then(|| item.ident.to_string()));
                self.types.insert(item.ident.to_string());
            }
            Item::Impl(item) if let (None, Type::Path(of)) = (&item.trait_, &*item.self_ty) => {
                self.implemented.extend(of.path.segments.last().map(|name| name.ident.to_string()));
            }
            _ => {}
        }
        visit::visit_item(self, item);
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        self.note_tree(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.note(&path.segments.iter().map(|s| s.ident.to_string()).collect::<Name>());
        }
        visit::visit_path(self, path);
    }

    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_item_mod(&mut self, item: &ItemMod) {
        let mut conditions = item.attrs.iter().filter_map(|attr| attr.meta.require_list().ok());
        let has_test = |text: String| text.split(['(', ')', ',', ' ']).any(|word| word == "test");
        if conditions.any(|c| c.path.is_ident("cfg") && has_test(c.tokens.to_string())) {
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
fn each_part_has_one_table_whose_fields_are_private() {
    let library = Crate::read("src/lib.rs");
    let parts = library.0.iter().filter(|(module, _)| module.len() == 3 && module[1] == "parts");
    let checked = parts.map(|(module, file)| {
        let table = file.types.iter().find(|name| name.eq_ignore_ascii_case(&module[2]));
        assert!(table.is_some_and(|table| !file.open_types.contains(table)), "{module:?}");
    });
    assert!(checked.count() >= 8);
}

#[test]
fn no_type_has_its_methods_in_many_files() {
    let library = Crate::read("src/lib.rs");
    assert_eq!(library.shared(|file| &file.implemented, MAX_FILES_OF_A_TYPE), BTreeMap::new());
    assert!(library.shared(|file| &file.implemented, 1).contains_key("Core"));
}

#[test]
fn no_name_stands_for_two_types() {
    assert_eq!(Crate::read("src/lib.rs").shared(|file| &file.types, 1), BTreeMap::new());
}

#[test]
fn an_import_from_one_part_to_another_is_found() {
    let code = Crate::parse(|module| {
        match &*module.join("::") {
            "" => "mod parts; mod shard;",
            "parts" => "mod one; mod two;",
            "parts::one" => "mod inner; use inner::Own;",
            "parts::one::inner" => "use super::Table; fn f(other: super::super::two::Table) {}",
            "shard" => "use crate::parts::{one::Table, two::Table as Other};",
            _ => "",
        }
        .into()
    });
    let found = code.against(&[&["parts", "parts::*"], &["shard"]]);
    assert_eq!(found, ["parts::one::inner imports parts::two"]);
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
