//! The languages, and which nodes of each grammar are definitions.

use policy::RepoPath;

pub(super) const SUPPORTED: &str = "Python, JavaScript, TypeScript, C#, Java, Go or Rust";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Language {
    Python,
    JavaScript,
    TypeScript,
    Tsx,
    CSharp,
    Java,
    Go,
    Rust,
}

impl Language {
    pub(super) fn of(path: &RepoPath) -> Option<Self> {
        Some(match bstr::ByteSlice::rsplit_once_str(path.as_bytes(), ".")?.1 {
            b"py" | b"pyi" => Self::Python,
            b"js" | b"jsx" | b"mjs" | b"cjs" => Self::JavaScript,
            b"ts" | b"mts" | b"cts" => Self::TypeScript,
            b"tsx" => Self::Tsx,
            b"cs" => Self::CSharp,
            b"java" => Self::Java,
            b"go" => Self::Go,
            b"rs" => Self::Rust,
            _ => return None,
        })
    }

    pub(super) fn grammar(self) -> tree_sitter::Language {
        let grammar = match self {
            Self::Python => tree_sitter_python::LANGUAGE,
            Self::JavaScript => tree_sitter_javascript::LANGUAGE,
            Self::TypeScript => tree_sitter_typescript::LANGUAGE_TYPESCRIPT,
            Self::Tsx => tree_sitter_typescript::LANGUAGE_TSX,
            Self::CSharp => tree_sitter_c_sharp::LANGUAGE,
            Self::Java => tree_sitter_java::LANGUAGE,
            Self::Go => tree_sitter_go::LANGUAGE,
            Self::Rust => tree_sitter_rust::LANGUAGE,
        };
        grammar.into()
    }

    /// What a kind of node defines, and the field that has its name.
    ///
    /// The grammars agree on the meaning of every kind that they share, but for those with a guard.
    pub(super) fn definition(self, kind: &str) -> Option<(&'static str, &'static str)> {
        let label = match kind {
            "assignment" if self == Self::Python => return Some(("variable", "left")),
            "field_definition" => return Some(("variable", "property")),
            "assignment_expression" if self.is_script() => return Some(("member", "left")),
            "pair" if self.is_script() => return Some(("member", "key")),
            "impl_item" => return Some(("impl", "type")),
            "function_definition"
            | "function_declaration"
            | "generator_function_declaration"
            | "function_signature"
            | "function_item"
            | "function_signature_item"
            | "local_function_statement" => "function",
            "method_definition"
            | "method_declaration"
            | "method_signature"
            | "method_elem"
            | "abstract_method_signature" => "method",
            "constructor_declaration" | "compact_constructor_declaration" => "constructor",
            "class_definition" | "class_declaration" | "abstract_class_declaration" => "class",
            "interface_declaration" | "annotation_type_declaration" => "interface",
            "struct_declaration" | "struct_item" => "struct",
            "enum_declaration" | "enum_item" => "enum",
            "record_declaration" => "record",
            "trait_item" => "trait",
            "type_alias_declaration"
            | "type_spec"
            | "type_alias"
            | "type_item"
            | "union_item"
            | "delegate_declaration" => "type",
            "namespace_declaration" | "file_scoped_namespace_declaration" | "internal_module" => {
                "namespace"
            }
            "mod_item" => "module",
            "macro_definition" => "macro",
            "property_declaration" | "event_declaration" => "property",
            "const_item" | "const_spec" => "constant",
            "variable_declarator" | "public_field_definition" | "static_item" | "var_spec" => {
                "variable"
            }
            _ => return None,
        };
        Some((label, "name"))
    }

    fn is_script(self) -> bool {
        matches!(self, Self::JavaScript | Self::TypeScript | Self::Tsx)
    }
}

/// Variables and constants in such a node are local, and are no symbols.
pub(super) fn holds_code(kind: &str) -> bool {
    matches!(kind, "function_definition" | "statement_block" | "constructor_body" | "for_statement")
}

/// A node that belongs to the one definition in it: `export`, decorators, `const`, a field's type.
pub(super) fn wraps(kind: &str) -> bool {
    matches!(
        kind,
        "decorated_definition"
            | "export_statement"
            | "ambient_declaration"
            | "lexical_declaration"
            | "variable_declaration"
            | "field_declaration"
            | "event_field_declaration"
            | "constant_declaration"
            | "type_declaration"
            | "const_declaration"
            | "var_declaration"
    )
}

/// A node that belongs to the definition after it.
pub(super) fn annotates(kind: &str) -> bool {
    matches!(kind, "attribute_item" | "decorator")
}
