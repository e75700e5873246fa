import os
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from jobyard.model.errors import Refused
from jobyard.model.spec import bash
from jobyard.model.templates import fill
from tests.formats.support import refusal, tasks_of


def output_of(line, value):
    program, [values] = tasks_of(line, shell=True, each=[value])
    return run([fill(word, values) for word in program.argv], program, values)


def run(argv, program, values):
    env = {name: fill(template, values) for name, template in program.variables}
    return subprocess.run(argv, env=env | {b"PATH": os.environb[b"PATH"]}, capture_output=True, check=True).stdout


# Each prints the value between angle brackets.
QUOTINGS = [
    "printf '<%s>' {item}",
    "printf %s '<{item}>'",
    'printf %s "<{item}>"',
    "printf %s $'\\x3c{item}\\x3e'",
    "x=$'it\\'s'; printf '<%s>' {item}",
    "printf '<%s>' \\{item}",
    "printf %s \"$(printf '<%s>' {item})\"",
    'printf %s "$(printf %s "<{item}>")"',
    "printf %s \"`printf %s '<{item}>'`\"",
    'printf %s "`printf %s \\"<{item}>\\"`"',
    "printf %s \"$(case a in a) printf '<%s>' {item};; esac)\"",
    "printf %s \"$( (true); printf '<%s>' {item})\"",
    "printf '<%s>' ${unset:-{item}}",
    'printf %s "<${unset:-{item}}>"',
    "x={item}; printf '<%s>' \"$x\"",
    "x=({item}); printf '<%s>' \"${x[@]}\"",
    "f() { local x={item}; printf '<%s>' \"$x\"; }; f",
    "# it's {item}\nprintf '<%s>' {item}",
    "x=a#'b'; y=${#x}$((1 << 2)); printf '<%s>' {item}",
    "cat <(printf '<%s>' {item})",
    "head -c -1 <<EOF\n<{item}>\nEOF",
    "head -c -1 <<-EOF\n\t<${unset:-{item}}>\n\tEOF",
    ": <<'EOF'\nit's\nEOF\nprintf '<%s>' {item}",
    "head -c -1 <<< '<'{item}'>'",
    "[[ {item} == {item} && 1 -eq 1 ]] && printf '<%s>' {item}",
    'sh -c \'printf "<%s>" "$1"\' sh {item}',
]
nasty_pieces = [*"'\"\\`*$ \t\n;&#!~}", "$(touch x)", "`touch x`", "a[$(touch x)]", "EOF", "-n", "\udcff", "{item}"]
nasty_values = st.lists(st.sampled_from(nasty_pieces), max_size=6).map("".join).map(os.fsencode)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(nasty_values)
@example(b"it's")
@example(b'a"b')
@example(b"*")
@example(b"$(touch x)")
def test_a_value_stays_one_piece_of_text_however_it_is_quoted(value):
    Path("for-stars-to-match").touch()
    printed = output_of("\nprintf '\\0'\n".join(QUOTINGS), value).split(b"\0")
    assert dict(zip(QUOTINGS, printed, strict=True)) == dict.fromkeys(QUOTINGS, b"<%s>" % value)
    assert not Path("x").exists()


@settings(derandomize=True, deadline=None, max_examples=25)
@given(nasty_values)
def test_the_line_that_is_shown_does_the_same_when_pasted(value):
    program, [values] = tasks_of("printf '<%s>' {item} '{item}' \"{item}\"", shell=True, each=[value])
    assert run(bash(os.fsencode(program.show(values))), program, values) == b"<%s>" % value * 3


def test_a_backslash_in_quotes_stays_before_the_value():
    assert output_of("printf %s \"C:\\{item}\" 'D:\\{item}'", "a b") == b"C:\\a bD:\\a b"


def test_hooks_get_values_the_same_way():
    program, [values] = tasks_of("true", each=["d/it's.txt"], pre="echo '{item.stem}'", cleanup="echo {item} {task}")
    assert run(bash(program.pre), program, values) == b"it's\n"
    assert run(bash(program.cleanup), program, values) == b"d/it's.txt 1\n"


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("echo $(({item} * 2))", "$((JOBYARD_TASK * 2))"),
        ('echo "$(( (1) + "{item}" ))"', "$(( ))"),
        ("echo $(( $(echo {item}) ))", "$(( ))"),
        ("cat <<EOF\n$(({item}))\nEOF", "$(( ))"),
        ("for ((i = 0; i < {item}; i++)); do :; done", "(( ))"),
        ("echo $[{item}]", "$[ ]"),
        ("if A=1 let x={item}; then :; fi", "let"),
        ("[[ -n a && ( {item} -eq 1 ) ]]", "[[ ]]"),
        ("[[ 1 -lt '{item}' ]]", "[[ ]]"),
        ("echo ${a[{item}]}", "subscript"),
        ("a[{item}]=1", "subscript"),
        ("a[1 + {item}]=1", "subscript"),
        ("a=([{item}]=1)", "subscript"),
        ("echo ${a:{item}:2}", "offset"),
        ("declare -i n={item}", "declare -i"),
        ("export {item}=1", "names of variables"),
        ("printf -v {item} x", "names of variables"),
        ("read -r {item}", "names of variables"),
        ("[[ -v {item} ]]", "names of variables"),
        ("true && eval 'echo {item}'", "eval runs its arguments as code"),
        ("echo `eval {item}`", "eval"),
        ("trap 'rm {item}' EXIT", "trap"),
        ("sh -c 'echo {item}'", "sh -c runs its script as code"),
        ('ls | xargs /bin/bash -o pipefail -ec "echo {item}"', "bash -c"),
        ("echo >& {item}", "twice"),
        ("cat <<'EOF'\n{item}\nEOF", "<<EOF without quotes"),
        ("echo " + "$(" * 2000 + "{item}", "nested too deeply"),
    ],
    ids=lambda text: text[:30],
)
def test_a_placeholder_is_refused_where_bash_would_evaluate_it(line, said):
    assert said in refusal(line, shell=True, array="1-3").partition(": ")[2]


@pytest.mark.parametrize(
    ("line", "printed"),
    [
        ("seq 8 > {item}; echo $(( $(wc -l < {item}) / 4 ))", b"2\n"),
        ("[ {item} -gt 1 ] && echo let eval {item}", b"let eval 3\n"),
        ("echo $((1 + 1)) {item} $(expr {item} + 1)", b"2 3 4\n"),
        ('eval "$(echo true)"; read -r x <<< {item}; export Y={item}; echo $x $Y', b"3 3\n"),
        ("echo a b | awk '{print $2, {item}}'", b"b 3\n"),
    ],
)
def test_a_placeholder_is_allowed_next_to_such_places(line, printed):
    assert output_of(line, "3") == printed


def test_the_item_is_appended_only_as_an_argument():
    assert output_of("true | printf '<%s>'\n", "a b") == b"<a b>"
    for line in ("echo;", "echo # note", "A=1", "if true; then echo; fi", "echo >", "(echo)"):
        assert "Write {item} where" in refusal(line, shell=True, each=["a"])


def test_a_line_that_reads_the_item_itself_need_not_take_it_as_an_argument():
    line = 'if true; then echo "$JOBYARD_ITEM"; fi'
    program, [values] = tasks_of(line, shell=True, each=["a"])
    assert program.show(values) == line


syntax = [*"'\"\\`$(){}[]<>&|;#\n ", "$(", "${", "$((", "<<", "<<E\n", "[[ ", "case ", "a", "{item}", "{item}"]


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.lists(st.sampled_from(syntax), min_size=1, max_size=12).map("".join))
def test_a_malformed_line_is_refused_or_left_for_bash_to_report(line):
    with suppress(Refused):
        program, [values] = tasks_of(line, shell=True, each=["secret"])
        assert b"secret" not in fill(program.argv[-1], values)
