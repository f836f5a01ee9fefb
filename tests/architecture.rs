//! The shape of the source, as docs/architecture.md describes it: imports point one way, there are
//! no circles, the kernel is pure, and what crosses a file is documented.

#![expect(
    clippy::unwrap_used,
    reason = "a helper that fails is a test that fails"
)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

/// A module may import only those after it.
const LAYERS: [&str; 22] = [
    "cli",
    "web",
    "tui",
    "app",
    "actors",
    "projections",
    "prompts",
    "agents",
    "forge",
    "checks",
    "workspace",
    "exec",
    "config",
    "kernel",
    "protocol",
    "log",
    "events",
    "trace",
    "error",
    "faults",
    "text",
    "pattern",
];

/// The path of a module or an item, from the crate's root.
type ItemPath = Vec<String>;

/// The product's source files by module, without their tests.
static SOURCES: LazyLock<BTreeMap<ItemPath, String>> = LazyLock::new(|| {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut sources = BTreeMap::new();
    for entry in ignore::Walk::new(&root) {
        let file = entry.unwrap().into_path();
        let relative = file.strip_prefix(&root).unwrap().to_str().unwrap();
        let Some(name) = relative.strip_suffix(".rs") else {
            continue;
        };
        let module: ItemPath = name
            .split('/')
            .filter(|part| *part != "mod")
            .map(String::from)
            .collect();
        if module
            .iter()
            .any(|part| ["lib", "main", "tests", "testing", "golden"].contains(&&**part))
        {
            continue;
        }
        let text = fs::read_to_string(&file).unwrap();
        let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        sources.insert(module, product.to_owned());
    }
    sources
});

/// One name that a `use` brings in.
struct Import {
    name: String,
    target: ItemPath,
    is_reexport: bool,
}

/// The source is formatted with one `use` for each module, so braces do not nest.
fn imports(module: &ItemPath) -> Vec<Import> {
    static USE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^ *(pub\S* )?use ([\w:]+)(?:\{([^}]*)\}|(\*))?( as \w+)?;").unwrap()
    });
    let mut imports = Vec::new();
    for found in USE.captures_iter(&SOURCES[module]) {
        let names = found
            .get(3)
            .or(found.get(4))
            .map_or("", |names| names.as_str());
        for name in names
            .split(',')
            .map(|name| name.split_whitespace().next().unwrap_or(""))
        {
            if name.is_empty() && !names.is_empty() {
                continue;
            }
            if let Some(target) = absolute(module, &format!("{}{name}", &found[2])) {
                let name = target.last().unwrap().clone();
                let is_reexport = found.get(1).is_some();
                imports.push(Import {
                    name,
                    target,
                    is_reexport,
                });
            }
        }
    }
    imports
}

/// `None` for a path into another crate.
fn absolute(module: &ItemPath, written: &str) -> Option<ItemPath> {
    let mut path = module.clone();
    for (position, part) in written.split("::").enumerate() {
        match part {
            "crate" => path.clear(),
            "super" => path.truncate(path.len() - 1),
            "self" => {}
            _ => {
                path.push(part.to_owned());
                if position == 0 && !SOURCES.contains_key(&path) {
                    return None;
                }
            }
        }
    }
    Some(path)
}

/// The file that defines an item, through any re-exports.
fn home_of(item: &[String]) -> ItemPath {
    let lengths = (1..=item.len()).rev();
    let module = lengths
        .map(|length| item[..length].to_vec())
        .find(|path| SOURCES.contains_key(path));
    let module = module.unwrap_or_else(|| panic!("no module holds {item:?}"));
    let Some(name) = item.get(module.len()) else {
        return module;
    };
    let definition =
        Regex::new(&format!(r"pub (\w+ )+{}\b|^    {0},$", regex::escape(name))).unwrap();
    for import in imports(&module)
        .into_iter()
        .filter(|import| import.is_reexport)
    {
        let source = import.target[..import.target.len() - 1].to_vec();
        if import.name == *name && source != module {
            return home_of(&import.target);
        }
        if import.name == "*" && definition.is_match(&SOURCES[&source]) {
            return source;
        }
    }
    module
}

/// Each pair is a file and one that it uses.
static DEPENDENCIES: LazyLock<BTreeSet<(ItemPath, ItemPath)>> = LazyLock::new(|| {
    let inline_path = Regex::new(r"(?m)^[^/\n]*?\b((?:crate|super)(?:::\w+)+)[^;{:\w]").unwrap();
    let mut dependencies = BTreeSet::new();
    for (module, source) in SOURCES.iter() {
        let used = imports(module)
            .into_iter()
            .filter(|import| !import.is_reexport);
        let mut targets: Vec<_> = used.map(|import| import.target).collect();
        targets.extend(
            inline_path
                .captures_iter(source)
                .filter_map(|found| absolute(module, &found[1])),
        );
        for home in targets.iter().map(|target| home_of(target)) {
            if home != *module {
                dependencies.insert((module.clone(), home));
            }
        }
    }
    dependencies
});

/// What remains of a graph once every node that leads to no circle, or comes from none, is gone.
fn circles(mut edges: BTreeSet<(ItemPath, ItemPath)>) -> Vec<String> {
    loop {
        let users: BTreeSet<_> = edges.iter().map(|(user, _)| user.clone()).collect();
        let used: BTreeSet<_> = edges.iter().map(|(_, used)| used.clone()).collect();
        let before = edges.len();
        edges.retain(|(from, to)| used.contains(from) && users.contains(to));
        if edges.len() == before {
            let describe = |(from, to): (ItemPath, ItemPath)| {
                format!("{} -> {}", from.join("::"), to.join("::"))
            };
            return edges.into_iter().map(describe).collect();
        }
    }
}

#[test]
fn imports_point_down_the_layers() {
    let layer = |module: &ItemPath| {
        let found = LAYERS.iter().position(|name| *name == module[0]);
        found.unwrap_or_else(|| panic!("{} is in no layer", module[0]))
    };
    let upward: Vec<_> = DEPENDENCIES
        .iter()
        .filter(|(user, used)| layer(user) > layer(used))
        .collect();
    assert!(
        DEPENDENCIES.len() > SOURCES.len(),
        "the imports were not read"
    );
    assert!(upward.is_empty(), "{upward:#?}");
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    assert_eq!(circles(DEPENDENCIES.clone()), [""; 0]);
}

#[test]
fn no_folders_import_each_other_in_a_circle() {
    let mut between_siblings = BTreeSet::new();
    for (user, used) in DEPENDENCIES.iter() {
        let shared = user
            .iter()
            .zip(used)
            .take_while(|(one, other)| one == other)
            .count();
        if let (Some(user), Some(used)) = (user.get(..=shared), used.get(..=shared)) {
            between_siblings.insert((user.to_vec(), used.to_vec()));
        }
    }
    assert_eq!(circles(between_siblings), [""; 0]);
}

#[test]
fn the_kernel_reads_no_clock_file_or_random_order() {
    let impure =
        Regex::new(r"tokio|std::(fs|process|env|io)|::now\(|rand::|HashMap|HashSet").unwrap();
    for (module, source) in SOURCES.iter().filter(|(module, _)| module[0] == "kernel") {
        assert_eq!(
            impure.find(source).map(|found| found.as_str()),
            None,
            "{module:?}"
        );
    }
}

#[test]
fn every_module_and_every_type_that_leaves_its_file_says_what_it_is() {
    let visible_type = Regex::new(r"^pub\S* (struct|enum|trait|type) ").unwrap();
    let mut undocumented = Vec::new();
    for (module, source) in SOURCES.iter() {
        let name = module.join("::");
        if !source.starts_with("//! ") {
            undocumented.push(name.clone());
        }
        // Format 1's types are frozen copies, and today's of the same names have the documentation.
        if name == "log::v1::types" {
            continue;
        }
        for item in source.split("\n\n") {
            let declaration = item.lines().find(|line| visible_type.is_match(line));
            if let Some(declaration) = declaration.filter(|_| !item.starts_with("/// ")) {
                undocumented.push(format!("{name}: {declaration}"));
            }
        }
    }
    assert_eq!(undocumented, [""; 0]);
}
