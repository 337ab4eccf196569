//! Imports go downwards through the core's layers, and no files of any crate import each other in a cycle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, UseTree};

/// From the top.
const LAYERS: [&str; 7] = ["answers", "sim", "ops", "kube", "policy", "state", "api"];

/// What one file declares and mentions outside its tests. Paths are as they are written.
#[derive(Default)]
struct Module {
    children: Vec<String>,
    /// The path behind each name that a `use` brings in.
    imported: BTreeMap<String, Vec<String>>,
    paths: Vec<Vec<String>>,
}

impl Module {
    fn add_use(&mut self, mut path: Vec<String>, tree: &UseTree) {
        let (last, name) = match tree {
            UseTree::Path(it) => {
                path.push(it.ident.to_string());
                return self.add_use(path, &it.tree);
            }
            UseTree::Group(it) => return it.items.iter().for_each(|item| self.add_use(path.clone(), item)),
            UseTree::Name(it) if it.ident == "self" => ("self".to_owned(), path[path.len() - 1].clone()),
            UseTree::Name(it) => (it.ident.to_string(), it.ident.to_string()),
            UseTree::Rename(it) => (it.ident.to_string(), it.rename.to_string()),
            UseTree::Glob(_) => ("*".to_owned(), "*".to_owned()),
        };
        path.push(last);
        self.paths.push(path.clone());
        // `use name;` only makes a macro of this file visible.
        if path[0] != name || self.children.contains(&name) {
            self.imported.insert(name, path);
        }
    }

    /// The body of a macro is not parsed, so its paths are picked out of its tokens.
    fn add_tokens(&mut self, tokens: TokenStream) {
        let mut colons = 0;
        for token in tokens {
            match &token {
                TokenTree::Group(group) => self.add_tokens(group.stream()),
                TokenTree::Ident(name) => match self.paths.last_mut() {
                    Some(path) if colons == 2 => path.push(name.to_string()),
                    _ => self.paths.push(vec![name.to_string()]),
                },
                TokenTree::Punct(_) | TokenTree::Literal(_) => {}
            }
            colons = if token.to_string() == ":" { colons + 1 } else { 0 };
        }
    }
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|it| it.path().is_ident("cfg") && it.parse_args::<syn::Ident>().is_ok_and(|it| it == "test"))
}

/// Visits these sorts of item unless they are only for tests.
macro_rules! outside_tests {
    ($($visit:ident: $item:ident),*) => {$(
        fn $visit(&mut self, item: &syn::$item) {
            if !is_for_tests(&item.attrs) {
                visit::$visit(self, item);
            }
        }
    )*};
}

impl Visit<'_> for Module {
    outside_tests!(visit_item_fn: ItemFn, visit_item_impl: ItemImpl, visit_impl_item_fn: ImplItemFn);

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        if !is_for_tests(&item.attrs) {
            assert!(item.content.is_none(), "module {} needs a file of its own", item.ident);
            self.children.push(item.ident.to_string());
        }
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        if !is_for_tests(&item.attrs) {
            self.add_use(Vec::new(), &item.tree);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.add_tokens(call.tokens.clone());
    }
}

/// The modules of a crate, by names such as `crate::api::kind`.
type Modules = BTreeMap<String, Module>;

/// For each module, the others that define something that it mentions.
type Imports = BTreeMap<String, BTreeSet<String>>;

fn imports(source_of: impl Fn(&str) -> String) -> Imports {
    let mut modules = Modules::new();
    let mut unread = vec!["crate".to_owned()];
    while let Some(name) = unread.pop() {
        let mut module = Module::default();
        module.visit_file(&syn::parse_file(&source_of(&name)).unwrap());
        unread.extend(module.children.iter().map(|child| format!("{name}::{child}")));
        modules.insert(name, module);
    }
    let imported_by = |name: &String| {
        let homes = modules[name].paths.iter().filter_map(|path| home_of(&modules, name, path));
        homes.filter(|home| home != name).collect()
    };
    modules.keys().map(|name| (name.clone(), imported_by(name))).collect()
}

/// The module that defines the item at `path`. What is from another crate counts as `module`'s own.
fn home_of(modules: &Modules, module: &str, path: &[String]) -> Option<String> {
    let (first, rest) = path.split_first()?;
    let imported = modules[module].imported.get(first);
    // A function can have the name of the module that it is re-exported from.
    let is_child = modules[module].children.contains(first) && (imported.is_none() || !rest.is_empty());
    match (first.as_str(), imported) {
        ("crate", _) => home_of(modules, "crate", rest),
        ("super", _) => home_of(modules, module.rsplit_once("::")?.0, rest),
        ("self", _) => home_of(modules, module, rest),
        ("*", _) => panic!("a glob import of {module} hides which files are used"),
        _ if is_child => home_of(modules, &format!("{module}::{first}"), rest),
        (_, Some(original)) => home_of(modules, module, &[original, rest].concat()),
        (_, None) => Some(module.to_owned()),
    }
}

fn crates_folder() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn imports_of_crate(name: &str) -> Imports {
    let sources = crates_folder().join(name).join("src");
    let root = if sources.join("lib.rs").exists() { "lib" } else { "main" };
    imports(|module| {
        let path = sources.join(module.strip_prefix("crate::").unwrap_or(root).replace("::", "/"));
        let file = if path.is_dir() { path.join("mod.rs") } else { path.with_extension("rs") };
        std::fs::read_to_string(file).unwrap()
    })
}

/// The crate's root lies below every layer.
fn depth(module: &str) -> usize {
    let Some(layer) = module.split("::").nth(1) else { return LAYERS.len() };
    LAYERS.iter().position(|known| *known == layer).unwrap_or_else(|| panic!("{layer} is not a layer"))
}

fn upward(imports: &Imports) -> Vec<String> {
    let all = imports.iter().flat_map(|(from, targets)| targets.iter().map(move |to| (from, to)));
    all.filter(|(from, to)| depth(to) < depth(from)).map(|(from, to)| format!("{from} imports {to}")).collect()
}

/// Each group of modules that all reach one another.
fn cycles(imports: &Imports) -> BTreeSet<Vec<&str>> {
    let mut reach = BTreeMap::new();
    for start in imports.keys() {
        let mut reached = BTreeSet::new();
        let mut next = Vec::from_iter(&imports[start]);
        while let Some(module) = next.pop() {
            if reached.insert(module.as_str()) {
                next.extend(&imports[module]);
            }
        }
        reach.insert(start.as_str(), reached);
    }
    let group = |start: &str| Vec::from_iter(reach[start].iter().copied().filter(|it| reach[it].contains(start)));
    reach.keys().map(|start| group(start)).filter(|group| !group.is_empty()).collect()
}

#[test]
fn the_cores_imports_go_downwards() {
    assert_eq!(upward(&imports_of_crate("taintctl-core")), [""; 0]);
}

#[test]
fn no_crate_has_an_import_cycle() {
    let mut found = Vec::new();
    for entry in std::fs::read_dir(crates_folder()).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        for cycle in cycles(&imports_of_crate(&name)) {
            found.push(format!("{name}: {}", cycle.join(", ")));
        }
    }
    assert!(found.is_empty(), "these files import each other:\n{}", found.join("\n"));
}

/// A crate in which `state::fleet` imports `api::node`, which has this source.
fn made_up(node: &str) -> Imports {
    let sources = BTreeMap::from([
        ("crate", "mod api; mod state;"),
        ("crate::api", "mod node; pub use node::Node;"),
        ("crate::api::node", node),
        ("crate::state", "mod fleet; pub use fleet::Fleet;"),
        ("crate::state::fleet", "use crate::api::Node; pub struct Fleet(Node);"),
    ]);
    imports(|module| sources[module].to_owned())
}

#[test]
fn a_wrong_import_is_found_however_it_is_written() {
    for node in [
        "use crate::state::Fleet;",
        "use super::super::{state::{Fleet as Nodes}};",
        "use crate::state::{self}; fn size(fleet: state::Fleet) {}",
        "fn show() { println!(\"{}\", crate::state::Fleet::NAME); }",
    ] {
        let imports = made_up(node);
        assert_eq!(upward(&imports), ["crate::api::node imports crate::state::fleet"], "{node}");
        assert_eq!(cycles(&imports), BTreeSet::from([vec!["crate::api::node", "crate::state::fleet"]]), "{node}");
    }
}

#[test]
fn tests_may_import_anything() {
    let imports = made_up("#[cfg(test)] use crate::state::Fleet; #[cfg(test)] mod tests { use crate::state::Fleet; }");
    assert_eq!(upward(&imports), [""; 0]);
    assert_eq!(cycles(&imports), BTreeSet::new());
}
