//! The tools as the model is told of them.

use serde_json::{Map, Value, json};

/// The most that a tool can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Read,
    /// It writes the one file of [`crate::Prepared::path`].
    Write,
    /// It runs [`crate::Prepared::command`].
    Run,
}

#[derive(Debug)]
pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    pub effect: Effect,
    pub(crate) inputs: &'static [Input],
}

#[derive(Debug)]
pub(crate) struct Input {
    pub(crate) name: &'static str,
    pub(crate) kind: Kind,
    pub(crate) required: bool,
    description: &'static str,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Text,
    /// A whole number from 1.
    Number,
    Flag,
}

impl Tool {
    pub fn named(name: &str) -> Option<&'static Self> {
        TOOLS.iter().find(|tool| tool.name == name)
    }

    /// The JSON Schema of its input.
    pub fn input_schema(&self) -> Value {
        let property = |input: &Input| {
            let description = input.description;
            let schema = match input.kind {
                Kind::Text => json!({"type": "string", "description": description}),
                Kind::Number => {
                    json!({"type": "integer", "minimum": 1, "description": description})
                }
                Kind::Flag => json!({"type": "boolean", "description": description}),
            };
            (input.name.to_owned(), schema)
        };
        let properties: Map<_, _> = self.inputs.iter().map(property).collect();
        let required: Vec<_> =
            self.inputs.iter().filter(|input| input.required).map(|input| input.name).collect();
        json!({"type": "object", "properties": properties, "required": required})
    }
}

const fn required(name: &'static str, description: &'static str) -> Input {
    Input { name, kind: Kind::Text, required: true, description }
}

const fn optional(name: &'static str, kind: Kind, description: &'static str) -> Input {
    Input { name, kind, required: false, description }
}

const FILE: Input = required("path", "A file, relative to the workspace");
const FOLDER: Input = optional("path", Kind::Text, "A folder; the workspace by default");
const WITHIN: Input = optional("path", Kind::Text, "Only this file or folder");
const START: Input = optional("start", Kind::Number, "The first line, counted from 1");
const END: Input = optional("end", Kind::Number, "The last line");
const NAME: Input =
    required("name", "Such as `parse`, `Parser.parse`, or `parse:40` for the one at line 40");

pub static TOOLS: [Tool; 18] = [
    Tool {
        name: "read_file",
        description: "Returns a file's text, up to 2000 lines at a time. A note in brackets at the end says what was left out.",
        effect: Effect::Read,
        inputs: &[FILE, START, END],
    },
    Tool {
        name: "list_dir",
        description: "Lists everything in one folder, ignored files too. Folders end in a slash.",
        effect: Effect::Read,
        inputs: &[FOLDER],
    },
    Tool {
        name: "file_tree",
        description: "Shows the files under a folder as an indented tree, as many levels as fit. Skips what .gitignore ignores.",
        effect: Effect::Read,
        inputs: &[FOLDER],
    },
    Tool {
        name: "grep",
        description: "Finds the lines that match a regular expression, as path:line:text. Skips binary files and what .gitignore ignores.",
        effect: Effect::Read,
        inputs: &[
            required("pattern", "In ripgrep's syntax; begin with (?i) to ignore case"),
            WITHIN,
        ],
    },
    Tool {
        name: "symbols",
        description: "Finds where functions, types and constants are defined, in Python, JavaScript, TypeScript, C#, Java, Go and Rust.",
        effect: Effect::Read,
        inputs: &[optional("query", Kind::Text, "Part of a name, in any case"), WITHIN],
    },
    Tool {
        name: "outline",
        description: "Lists the definitions in one source file, with their lines and signatures. Cheaper than reading a long file.",
        effect: Effect::Read,
        inputs: &[FILE],
    },
    Tool {
        name: "read_symbol",
        description: "Returns the source of each definition with this name.",
        effect: Effect::Read,
        inputs: &[NAME, WITHIN],
    },
    Tool {
        name: "references",
        description: "Finds the lines whose code uses a name, leaving out comments and strings. It goes by spelling, not by type.",
        effect: Effect::Read,
        inputs: &[required("name", "An identifier"), WITHIN],
    },
    Tool {
        name: "edit_file",
        description: "Replaces one piece of text in a file. The old text must occur exactly once, so include enough of its surroundings.",
        effect: Effect::Write,
        inputs: &[
            FILE,
            required("old_string", "The text to replace, with its exact indentation"),
            required("new_string", "What takes its place"),
        ],
    },
    Tool {
        name: "edit_symbol",
        description: "Replaces one whole definition: all that read_symbol shows, with decorators, attributes and `export`. Comments above it stay.",
        effect: Effect::Write,
        inputs: &[FILE, NAME, required("new_source", "The complete new definition")],
    },
    Tool {
        name: "apply_patch",
        description: "Applies unified diff hunks to one file. If any hunk does not fit, nothing changes.",
        effect: Effect::Write,
        inputs: &[
            FILE,
            required("patch", "Hunks in order, each under an @@ line, with some context"),
        ],
    },
    Tool {
        name: "write_file",
        description: "Creates a file and its folders, or replaces all of a file's text.",
        effect: Effect::Write,
        inputs: &[FILE, required("content", "The whole text")],
    },
    Tool {
        name: "shell",
        description: "Runs a command line in the workspace and returns its output. Each call is a new shell with no input, and its background processes end with it. A single command without pipes, redirections or `$` is the likeliest to be allowed.",
        effect: Effect::Run,
        inputs: &[required("command", "The command line")],
    },
    Tool {
        name: "run_tests",
        description: "Runs the project's configured test command, and lists failures before the output.",
        effect: Effect::Run,
        inputs: &[optional("filter", Kind::Text, "Only tests whose name matches"), WITHIN],
    },
    Tool {
        name: "git_status",
        description: "Shows the branch, and the files that are staged, modified or untracked.",
        effect: Effect::Read,
        inputs: &[],
    },
    Tool {
        name: "git_diff",
        description: "Shows unstaged changes as a diff. Edits that were committed show only against an earlier ref.",
        effect: Effect::Read,
        inputs: &[
            WITHIN,
            optional(
                "ref",
                Kind::Text,
                "Compare with this commit, or show a range such as main..HEAD",
            ),
            optional("staged", Kind::Flag, "Show what is staged instead"),
            optional("stat", Kind::Flag, "Only the number of changed lines in each file"),
        ],
    },
    Tool {
        name: "git_log",
        description: "Lists the latest commits, with date, author and subject.",
        effect: Effect::Read,
        inputs: &[WITHIN, optional("count", Kind::Number, "How many; 20 by default")],
    },
    Tool {
        name: "git_blame",
        description: "Shows which commit last changed each line of a file.",
        effect: Effect::Read,
        inputs: &[FILE, START, END],
    },
];
