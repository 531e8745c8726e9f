"""The judge in docs/examples/, on small problem packages."""

import re
import runpy
import sys

import pytest
from test_examples import EXAMPLES, run_example

from support import MIB, REPOSITORY
from support.trees import write_tree

pytestmark = [pytest.mark.cgroup, pytest.mark.release_only]

HALVES = {
    "problem.yaml": "validator_flags: float_tolerance 1e-3\nlimits: {time_limit: 0.3, memory: '64', output: 1}\n",
    "data/sample/1.in": "1\n",
    "data/sample/1.ans": "Half 0.5\n",
    "data/secret/strict/testdata.yaml": "output_validator_flags: case_sensitive\n",
    "data/secret/strict/deeper/1.in": "3\n",
    "data/secret/strict/deeper/1.ans": "Half 1.5\n",
    "submissions/accepted/mapped.c": r"""
        #include <stdio.h>
        #include <sys/mman.h>
        int main(void) {
            char *input = mmap(0, 1, PROT_READ, MAP_PRIVATE, 0, 0);
            static char noise[2 << 20];
            fwrite(noise, 1, sizeof noise, stderr);
            printf("Half %f\n", (*input - '0') / 2.0 + 1e-4);
        }""",
    "submissions/accepted/two/main.py": "from half import half\nprint('Half', half(int(input())))",
    "submissions/accepted/two/half.py": "def half(n): return n / 2",
    "submissions/accepted/other.rb": "",
    "submissions/wrong_answer/lower.py": "print('half', int(input()) / 2)",
    "submissions/wrong_answer/rough.py": "print('Half', int(input()) / 2 + 0.01)",
    "submissions/run_time_error/writes.py": "open('note', 'w'); print('Half', int(input()) / 2)",
    "submissions/time_limit_exceeded/spin.c": "int main(void) { for (;;); }",
    "submissions/compiler_error/broken.py": "print(",
}
# Any divisor of the input but 1 is right.
DIVISOR = {
    "problem.yaml": "validation: custom\nvalidator_flags: 2\n",
    "data/secret/1.in": "15\n",
    "data/secret/1.ans": "3\n",
    "output_validators/check/check.py": """
import sys
number, least, given = int(open(sys.argv[1]).read()), int(sys.argv[4]), int(input())
open(sys.argv[3] + "judgemessage.txt", "w").write(f"{given} will not do")
sys.exit(42 if given >= least and number % given == 0 else 43)
""",
    "submissions/accepted/five.py": "print(5)",
    "submissions/wrong_answer/one.py": "print(1)",
    "submissions/wrong_answer/upsets.py": "print('five')",
}
# The validator says a number, and wants its successor.
SUCCESSOR = {
    "problem.yaml": "problem_format_version: 2023-07-draft\ntype: interactive\nlimits: {time_limit: 0.3}\n",
    "data/secret/1.in": "7\n",
    "data/secret/1.ans": "",
    "output_validator/talk.c": r"""
        #include <stdio.h>
        int main(int argc, char **argv) {
            int number, reply;
            fscanf(fopen(argv[1], "r"), "%d", &number);
            printf("%d\n", number);
            fflush(stdout);
            return scanf("%d", &reply) == 1 && reply == number + 1 ? 42 : 43;
        }""",
    "submissions/accepted/next.py": "print(int(input()) + 1)",
    "submissions/wrong_answer/wrong_then_crash.py": "input(); print(0, flush=True); input()",
    "submissions/run_time_error/crash.py": "raise SystemExit(3)",
    "submissions/run_time_error/right_then_crash.py": "print(int(input()) + 1, flush=True); input()",
    "submissions/time_limit_exceeded/silent.py": "while True: pass",
}


def judge(daemon, *arguments):
    done = run_example(daemon, sys.executable, EXAMPLES / "judge.py", *arguments)
    assert done.stderr == ""
    return done.returncode, re.sub(r" \([\d.]+ s, \d+ KiB\)", "", done.stdout).splitlines()


@pytest.mark.needs("cc", "python3")
def test_the_default_validator(daemon, folder):
    status, lines = judge(daemon, write_tree(folder, HALVES))
    assert (status, lines[-1]) == (0, "7 of 7 verdicts as expected, 1 skipped"), lines
    lines = ["sample/1: accepted", "secret/strict/deeper/1: wrong answer"]
    assert judge(daemon, folder, folder / "submissions/wrong_answer/lower.py") == (1, lines)


@pytest.mark.needs("python3")
def test_a_checker_and_a_time_limit_that_is_not_given(daemon, folder):
    status, (limit, *lines, total) = judge(daemon, write_tree(folder, DIVISOR))
    assert (status, limit, total) == (1, "time limit: 1 s", "2 of 3 verdicts as expected, 0 skipped")
    assert sorted(lines) == [
        "accepted/five.py: accepted",
        "wrong_answer/one.py: wrong answer '1 will not do'",
        "wrong_answer/upsets.py: judge error 'the validator exited with 1'; EXPECTED wrong answer",
    ]


@pytest.mark.needs("cc", "python3")
def test_an_interactive_problem(daemon, folder):
    status, lines = judge(daemon, write_tree(folder, SUCCESSOR))
    assert (status, lines[-1]) == (0, "5 of 5 verdicts as expected, 0 skipped"), lines


@pytest.mark.needs("python3")
def test_two_passes_and_a_large_input_with_a_private_daemon(daemon, folder):
    validator = """#!/bin/sh
        read -r said
        test -e "$3/once" || { test "$said" = 5242880 || exit 43; touch "$3/once"; echo ab >"$3/nextpass.in"; exit 42; }
        test "$said" = 3 && exit 42 || exit 43"""
    package = {
        "problem.yaml": "validation: custom multi-pass\n",
        ".timelimit": "1",
        "data/secret/1.in": "x" * 5 * MIB,
        "data/secret/1.ans": "",
        "output_validator/run": validator,
        "submissions/accepted/counts.py": "print(len(open(0).read()))",
        "submissions/wrong_answer/recites.py": "print(5242880)",
    }
    (write_tree(folder, package) / "output_validator/run").chmod(0o755)
    assert judge(daemon, "--standalone", folder)[1][-1] == "2 of 2 verdicts as expected, 0 skipped"


@pytest.mark.long
@pytest.mark.needs("c++", "javac")
def test_the_slower_compilers(daemon, folder):
    java = "package a; class Helper {} class B { public static void main(String[] s) { System.out.println(5); } }"
    package = {name: text for name, text in DIVISOR.items() if not name.startswith("submissions/")}
    package["submissions/accepted/any.java"] = java
    package["submissions/accepted/five.cc"] = "#include <iostream>\nint main() { std::cout << 5; }"
    lines = judge(daemon, "--time-limit", "5", write_tree(folder, package))[1]
    assert lines[-1] == "2 of 2 verdicts as expected, 0 skipped"


@pytest.mark.parametrize(
    ("output", "answer", "flags", "correct"),
    [
        ("a  B\n\n", "A b", "", True),
        ("a", "a b", "", False),
        ("a b", "a", "", False),
        ("a", "A", "case_sensitive", False),
        ("a  b\n", "a b\n", "space_change_sensitive", False),
        ("a b\n", "A b\n", "space_change_sensitive", True),
        ("1.0", "1", "", False),
        ("1e2", "100.5", "float_relative_tolerance 0.01", True),
        ("1e2", "100.5", "float_absolute_tolerance 0.01", False),
        ("0.001", "0", "float_relative_tolerance 0.01", False),
        ("0.001", "0", "float_tolerance 0.01", True),
        ("nan", "1", "float_tolerance 0.01", False),
        ("1_0", "10", "float_tolerance 0.01", False),
    ],
)
def test_comparing(output, answer, flags, correct):
    is_correct = runpy.run_path(EXAMPLES / "judge_compare.py")["is_correct"]
    assert is_correct(output.encode(), answer.encode(), flags.split()) == correct


@pytest.mark.needs("python3")
def test_the_judging_page(daemon):
    (example,) = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/judging.md").read_text(), re.S)
    done = run_example(daemon, sys.executable, "-c", example)
    assert (done.stdout, done.stderr) == ("b'3\\n'\nfirst 0 42\n", "")
