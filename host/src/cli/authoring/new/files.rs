//! What a new project holds, embedded from the one copy in the repository.

use super::Language;

/// Stands for the project's name in the templates.
const PLACEHOLDER: &str = "my-plugin";

type Files = &'static [(&'static str, &'static str)];

macro_rules! embed {
    ($folder:literal: $($path:literal),+ $(,)?) => {
        &[$(($path, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../", $folder, "/", $path)))),+]
    };
}

const WIT: Files = embed!("wit": "plugin.wit");
const COMMON: Files = embed!("plugins/templates/common": "README.md", "rule.yaml", "cases/record.yaml");

fn template(language: Language) -> Files {
    match language {
        Language::Rust => {
            embed!("plugins/templates/rust": ".gitignore", "Makefile", "README.md", "Cargo.toml.in", "clippy.toml", "src/lib.rs")
        }
        Language::Python => embed!("plugins/templates/python":
            ".gitignore", "Makefile", "README.md", "app.py", "pyproject.toml", "requirements.txt",
            "requirements-lint.txt", "sitecustomize.py",
        ),
        Language::Js => embed!("plugins/templates/js":
            ".gitignore", "Makefile", "README.md", "jsconfig.json", "package.json", "plugin.js", "rolldown.config.js",
        ),
        Language::Ts => embed!("plugins/templates/ts": "plugin.ts", "tsconfig.json"),
        Language::Go => embed!("plugins/templates/go": ".gitignore", "Makefile", "README.md", "go.mod", "main.go"),
    }
}

/// TypeScript is built as JavaScript is, so its template has only the source and the compiler's settings.
fn borrowed(language: Language) -> impl Iterator<Item = &'static (&'static str, &'static str)> {
    let lender = if matches!(language, Language::Ts) { template(Language::Js) } else { &[] };
    lender.iter().filter(|(path, _)| !["plugin.js", "jsconfig.json"].contains(path))
}

fn sdk(language: Language) -> Files {
    match language {
        Language::Rust => embed!("plugins/sdk":
            "Cargo.toml", "README.md", "src/cel.rs", "src/config.rs", "src/error.rs", "src/glue.rs", "src/http.rs",
            "src/inventory.rs", "src/kubernetes.rs", "src/lib.rs", "src/log.rs", "src/needs.rs", "src/outcome.rs", "src/sql.rs", "src/target.rs", "src/tcp.rs",
            "src/system/clock.rs", "src/system/hints.rs", "src/system/mod.rs",
        ),
        Language::Python => embed!("plugins/sdks/python":
            "__init__.py", "_inventory.py", "_outcome.py", "_plugin.py", "_schema.py", "_target.py", "cel.py", "http.py", "kubernetes.py",
            "py.typed", "sql.py", "tcp.py",
            "_compat/__init__.py", "_compat/aws.py", "_compat/clients.py", "_compat/hints.py", "_compat/redirects.py",
            "_compat/wire.py",
        ),
        Language::Js | Language::Ts => {
            embed!("plugins/sdks/js":
                "cel.js", "http.js", "index.js", "kubernetes.js", "outcome.js", "plugin.js", "sql.js", "target.js", "tcp.js",
                "bundler.js", "fetch.js", "timeouts.js",
            )
        }
        Language::Go => embed!("plugins/sdks/go":
            "cel.go", "go.mod", "http.go", "inventory.go", "kubernetes.go", "outcome.go", "plugin.go", "schema.go", "sql.go",
            "target.go", "tcp.go",
            "internal/host/exports_wasip1.go", "internal/host/imports_wasip1.go", "internal/host/memory_wasip1.go",
            "internal/host/native.go", "internal/host/types.go", "nethttp/transport.go",
            "defaults_wasip1.go", "dial.go", "hints.go", "internal/roundtrip/redirect.go", "internal/roundtrip/take.go",
            "internal/roundtrip/transport.go",
        ),
    }
}

/// The file that holds the cleanup.
pub fn source(language: Language) -> &'static str {
    match language {
        Language::Rust => "src/lib.rs",
        Language::Python => "app.py",
        Language::Js => "plugin.js",
        Language::Ts => "plugin.ts",
        Language::Go => "main.go",
    }
}

/// Contents by path.
pub fn project(language: Language, name: &str) -> impl Iterator<Item = (String, String)> {
    let mut files = std::collections::BTreeMap::<String, String>::new();
    for (path, content) in COMMON.iter().chain(borrowed(language)).chain(template(language)) {
        // A language's README follows the common one. `.in` hides a manifest from `cargo install --git`.
        let file = files.entry(path.trim_end_matches(".in").to_owned()).or_default();
        file.push_str(&content.replace(PLACEHOLDER, name).replace("SOURCE_FILE", source(language)));
    }
    // The Rust SDK looks for the contract in ../../wit.
    for (folder, carried) in [("wit", WIT), ("sdk/epilogue", sdk(language))] {
        files.extend(carried.iter().map(|(path, content)| (format!("{folder}/{path}"), (*content).to_owned())));
    }
    files.into_iter()
}
