//! Which of the project's scripts a gate takes its verdict from.
//!
//! A script whose output the gate inspects is the thing under test, and is not among them.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use super::conventions::{file_name, is_listed};
use super::shell;
use super::shell::{Body, Command, Input, Pipeline};

/// The files that `make` reads, in the order in which it looks for them.
pub const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];
const JUSTFILES: [&str; 2] = ["justfile", "Justfile"];

/// Words that come before the real program.
const WRAPPERS: &str =
    "env exec time timeout nice nohup command npx uv poetry pipenv bundle run xvfb-run";
const SHELLS: &str = "sh bash dash zsh";
const INTERPRETERS: &str =
    "python pypy node deno bun tsx ts-node ruby perl php lua Rscript bats pytest source";
/// Filters that show output and do not judge it.
const DISPLAYS: &str = "tee cat head tail";

/// The scripts that a shell line executes, as far as the line itself shows.
#[derive(Clone, Debug, Default)]
pub struct Executed {
    files: BTreeSet<String>,
    /// Names under `scripts` in package.json.
    pub package_scripts: BTreeSet<String>,
    /// Lines that did not parse, without their quotes. Any file that they name may be executed.
    unparsed: Vec<String>,
}

impl Executed {
    pub fn by(line: &str) -> Self {
        let mut executed = Self::default();
        executed.read_line(line, Path::new(""));
        executed
    }

    pub fn into_files(self) -> BTreeSet<String> {
        self.files
    }

    pub fn includes(&self, path: &str) -> bool {
        self.files.contains(path) || self.unparsed.iter().any(|line| may_execute(line, path))
    }

    fn read_line(&mut self, line: &str, folder: &Path) {
        if let Some(pipelines) = shell::parse(line) {
            self.read_pipelines(&pipelines, line, &mut folder.to_owned());
            return;
        }
        let bare = line.replace("\\\n", "").replace(['"', '\'', '\\'], "");
        let words =
            bare.split(|letter: char| letter.is_whitespace() || ";&|()<>`".contains(letter));
        self.package_scripts.extend(words.map(str::to_owned));
        self.unparsed.push(bare);
    }

    /// `folder` is the working folder, which `cd` changes.
    fn read_pipelines(&mut self, pipelines: &[Pipeline], line: &str, folder: &mut PathBuf) {
        for pipeline in pipelines {
            let Some(judge) = pipeline.iter().rfind(|command| !is_display(command)) else {
                continue;
            };
            let output = judge.output.as_deref();
            if output.is_some_and(|file| shell::count_mentions(line, file) > 1) {
                // Another command inspects what this one wrote.
                continue;
            }
            match &judge.body {
                Body::Group(inner) if pipeline.len() == 1 => {
                    self.read_pipelines(inner, line, folder)
                }
                // Each member of a longer pipeline runs in a subshell.
                Body::Group(inner) | Body::Subshell(inner) => {
                    self.read_pipelines(inner, line, &mut folder.clone());
                }
                Body::Words(words) => {
                    let input = pipeline
                        .iter()
                        .rev()
                        .find_map(|command| command.input.as_ref());
                    self.read_words(words, input, folder);
                }
            }
        }
    }

    fn read_words(&mut self, words: &[String], input: Option<&Input>, folder: &mut PathBuf) {
        let words = words.iter().map(String::as_str);
        let words: Vec<_> = words.skip_while(|word| precedes_program(word)).collect();
        let [program, ref args @ ..] = words[..] else {
            return;
        };
        // `python3.12` is `python`.
        let name = file_name(program)
            .trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
        match name {
            "cd" => folder.extend(args.last()),
            "make" | "gmake" => {
                let folder = folder.join(option_value(args, "-C").unwrap_or_default());
                match option_value(args, "-f") {
                    Some(makefile) => self.add(&folder, [makefile]),
                    None => self.add(&folder, MAKEFILES),
                }
            }
            "just" => self.add(folder, JUSTFILES),
            "npm" | "pnpm" | "yarn" => {
                let script = operands(args).find(|&word| word != "run");
                self.package_scripts.extend(script.map(str::to_owned));
            }
            _ if is_listed(SHELLS, name) => self.read_shell(args, input, folder),
            _ if program == "." || is_listed(INTERPRETERS, name) => {
                self.read_interpreter(args, folder)
            }
            _ if program.contains('/') => self.add(folder, [program]),
            _ => {}
        }
    }

    /// A shell takes its commands from an argument, from its input or from a script.
    fn read_shell(&mut self, args: &[&str], input: Option<&Input>, folder: &Path) {
        let is_dash_c =
            |arg: &&str| arg.starts_with('-') && !arg.starts_with("--") && arg.ends_with('c');
        let names_a_file = |arg: &&str| arg.contains(['.', '/']);
        let mut before_script = args.iter().copied().take_while(|arg| !names_a_file(arg));
        if let Some(at) = before_script.position(|arg| is_dash_c(&arg)) {
            let line = operands(&args[at..]).next().unwrap_or_default();
            self.read_line(line, folder);
            return;
        }
        if !args.iter().any(names_a_file) {
            match input {
                Some(Input::Text(commands)) => self.read_line(commands, folder),
                Some(Input::File(script)) if operands(args).next().is_none() => {
                    self.add(folder, [script.as_str()]);
                }
                Some(Input::File(_)) | None => {}
            }
        }
        self.read_interpreter(args, folder);
    }

    fn read_interpreter(&mut self, args: &[&str], folder: &Path) {
        // The script comes first, but an option's value may precede it.
        let is_script = |arg: &&str| match *arg {
            "-m" | "-c" => true,
            _ => !arg.starts_with('-') && arg.contains(['.', '/']),
        };
        let script = args.iter().copied().find(is_script);
        match script.or_else(|| operands(args).next()) {
            Some("-m") => {
                let module = option_value(args, "-m").unwrap_or_default();
                let file = module.replace('.', "/") + ".py";
                self.add(folder, [file.as_str()]);
            }
            Some("-c") | None => {}
            Some(script) => self.add(folder, [script]),
        }
    }

    fn add<'a>(&mut self, folder: &Path, files: impl IntoIterator<Item = &'a str>) {
        for file in files {
            self.files.extend(in_project(&folder.join(file)));
        }
    }
}

/// Whether a line that did not parse could execute the file, from whichever folder.
fn may_execute(line: &str, path: &str) -> bool {
    let name = file_name(path);
    if MAKEFILES.contains(&name) && line.contains("make") {
        return true;
    }
    if JUSTFILES.contains(&name) && line.contains("just") {
        return true;
    }
    // A Python module is named without its extension.
    let name = name.strip_suffix(".py").unwrap_or(name);
    line.match_indices(name).any(|(at, _)| {
        !line[..at].ends_with(char::is_alphanumeric)
            && !line[at + name.len()..].starts_with(char::is_alphanumeric)
    })
}

/// The path without `.` and `..`. `None` if it leads out of the project.
fn in_project(path: &Path) -> Option<String> {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => normal.push(name),
            Component::CurDir => {}
            Component::ParentDir if normal.pop() => {}
            _ => return None,
        }
    }
    Some(normal.to_string_lossy().into_owned())
}

fn is_display(command: &Command) -> bool {
    matches!(&command.body, Body::Words(words)
        if words.first().is_some_and(|program| is_listed(DISPLAYS, program)))
}

/// A wrapper such as `timeout`, or its option, duration or assignment.
fn precedes_program(word: &str) -> bool {
    let is_option_or_number =
        word.starts_with(|letter: char| letter == '-' || letter.is_ascii_digit());
    is_listed(WRAPPERS, word) || word.contains('=') || (is_option_or_number && !word.contains('/'))
}

fn option_value<'a>(args: &[&'a str], option: &str) -> Option<&'a str> {
    let at = args.iter().position(|&arg| arg == option)?;
    args.get(at + 1).copied()
}

fn operands<'a>(args: &[&'a str]) -> impl Iterator<Item = &'a str> {
    args.iter().copied().filter(|arg| !arg.starts_with('-'))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// `expected` is the files, sorted, with spaces between them.
    #[track_caller]
    fn check(line: &str, expected: &str) {
        let executed = Executed::by(line);
        assert_eq!(executed.unparsed, [""; 0]);
        assert_eq!(Vec::from_iter(executed.files).join(" "), expected);
    }

    #[test]
    fn scripts_are_found_behind_wrappers_and_interpreters() {
        check(
            "sh x.sh && ./bin/y --fast; node x.js in.txt",
            "bin/y x.js x.sh",
        );
        check(
            "A=1 timeout 5 env B=2 .venv/bin/python3.12 -W error -u c.py",
            "c.py",
        );
        check("bash -ec 'cd d; python -m a.b'", "d/a/b.py");
        check("bash -o pipefail -c 'sh x.sh | tee log'", "x.sh");
        check("sh x.sh -c y.sh", "x.sh");
        check("make -C d test", "d/GNUmakefile d/Makefile d/makefile");
        check("sh x.sh 2>&1 | tail -5; sh y.sh > log", "x.sh y.sh");
        check("sh < x.sh; sh y.sh < in.txt", "x.sh y.sh");
    }

    #[test]
    fn what_the_gate_inspects_is_left_out() {
        check("python app.py | python check.py", "check.py");
        check("grep -q hello hello.txt && cat score.txt; /bin/true", "");
        check("python app.py | grep -q ok", "");
        check("(cd d && python app.py) | grep -q ok", "");
        check("python app.py >out.txt && diff out.txt want.txt", "");
        check("python app.py >out && test \"$(cat out)\" = 1", "");
        check("python -c 'import app; app.run()'", "");
    }

    #[test]
    fn a_comment_neither_adds_nor_hides_a_script() {
        check("sh x.sh # not; sh y.sh", "x.sh");
        check("# it's the gate\nsh x.sh", "x.sh");
        check("sh x.sh # | grep ok", "x.sh");
        check("sh x.sh > log # see log", "x.sh");
        check("sh a#b.sh", "a#b.sh");
    }

    #[test]
    fn a_here_document_is_commands_only_to_a_shell() {
        check(
            "cat > notes <<EOF\nsh y.sh\nit's text\nEOF\nsh x.sh",
            "x.sh",
        );
        check("sh x.sh <<'EOF'\n./y.sh\nEOF", "x.sh");
        check(
            "bash -eo pipefail <<-EOF\n\tcd d\n\t./x.sh\n\tEOF",
            "d/x.sh pipefail",
        );
        check("cat <<EOF | sh\n./x.sh\nEOF\n", "x.sh");
        check("bash <<< 'sh x.sh'", "x.sh");
    }

    #[test]
    fn a_substitution_is_inspected_output() {
        check("test \"$(sh add.sh 2 3)\" = 5 && [ `./add 1` = 1 ]", "");
        check("test \"$(echo ')'; ./app \"(\")\" = 1 && sh x.sh", "x.sh");
        check("test \"$(echo '(')\" = 1; sh x.sh $((1 + (2)))", "x.sh");
        check("bash -c 'diff <(./app) want && ./x.sh'", "x.sh");
    }

    #[test]
    fn cd_lasts_to_the_end_of_its_shell() {
        check(
            "(cd d && bash -eo pipefail ../e/x.sh) && . ./y.sh || sh check",
            "check e/x.sh y.sh",
        );
        check("{ cd d; ./x.sh; }; ./y.sh", "d/x.sh d/y.sh");
        check("{ cd d; ./x.sh; } | tee log; ./y.sh", "d/x.sh y.sh");
        check("( (cd d; ./x.sh) ); ./y.sh", "d/x.sh y.sh");
    }

    #[test]
    fn every_branch_and_function_is_read() {
        check(
            "if ./a; then ./b; elif ! ./c; then ./d; else ./e; fi",
            "a b c d e",
        );
        check(
            "for n in 1 2; do ./a $n; done; while ./b; do ./c; done",
            "a b c",
        );
        check("cd d; case $X in 1) ./a;; *) ./b;; esac", "d/a d/b");
        check("check() { ./a; }; check", "a");
        check("[[ -e in ]] && ./a &> /dev/null", "a");
    }

    #[test]
    fn quotes_and_escapes_are_removed() {
        check("python 'my check.py'", "my check.py");
        check(r#"sh "it's"\ a.sh"#, "it's a.sh");
        check(r#"sh "a\b;c.sh" && echo '; ./y'"#, r"a\b;c.sh");
        check("sh \\\n  x.\\\nsh", "x.sh");
    }

    #[test]
    fn a_line_that_does_not_parse_protects_all_that_it_names() {
        let executed =
            Executed::by("cd d && sh 'my x.sh' && python -m a.b; make; npm run lint; if (");
        for path in ["d/my x.sh", "d/a/b.py", "d/Makefile"] {
            assert!(executed.includes(path), "{path}");
        }
        assert!(executed.package_scripts.contains("lint"));
        assert!(!executed.includes("src/app.py"));
        assert!(Executed::by("sh -c './x.sh \"'").includes("x.sh"));
    }

    #[test]
    fn lines_that_are_hard_on_the_parser_still_protect() {
        let nested = [
            "$(".repeat(5000),
            "( ".repeat(40),
            "case a in a) ".repeat(40),
        ];
        let malformed = [
            "cat <<''",
            "${<<''\n}",
            "a 99999999999> b",
            "ls ~99999999999999999999999",
        ];
        for rest in nested.iter().map(String::as_str).chain(malformed) {
            let executed = Executed::by(&format!("sh x.sh; {rest}"));
            assert!(executed.includes("x.sh"), "{rest}");
        }
    }

    proptest! {
        #[test]
        fn whatever_follows_it_the_first_script_is_protected(
            rest in r#"(<<|<<-|\$\(|\$\{|EOF|if |case |[a1é \t\n'"`\\$(){}<>|&;#~=\[\]]){0,24}"#
        ) {
            let line = format!("sh x.sh\n{rest}");
            prop_assert!(Executed::by(&line).includes("x.sh"));
        }
    }
}
