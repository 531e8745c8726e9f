"""The programs in docs/examples/, and those on the Python page, run as a reader would run them."""

import json
import re
import subprocess
import sys

import pytest

from support import IS_ROOT, REPOSITORY, give_folder, patience, programs
from support.programs import clean_environment
from support.trees import snapshot, write_tree

EXAMPLES = REPOSITORY / "docs/examples"

# Each case's input chooses how it ends.
SOLUTION = r"""
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    int a, b;
    if (scanf("%d %d", &a, &b) != 2) abort();
    while (a == -1) ;
    for (int i = 0; a == -2 && i < 65536; i++) *(volatile char *)malloc(4096) = 1;
    while (a == -3) puts("again and again and again and again and again and again");
    printf("%d\n", a + b);
    return a == -4;
}
"""

pytestmark = [pytest.mark.cgroup, pytest.mark.release_only]


def run_example(daemon, *command, input=""):
    env = clean_environment({"SALLYPORT_SOCKET": daemon.socket, "SALLYPORT_KEY": daemon.key_file})
    env |= {"PYTHONPATH": str(REPOSITORY / "client/python"), "PATH": f"{programs().daemon.parent}:{env['PATH']}"}
    return subprocess.run(
        command, input=input, env=env, capture_output=True, text=True, timeout=patience(120), check=False
    )


@pytest.mark.needs("cc")
def test_judge(daemon, folder):
    verdicts = {
        "1 2": "accepted",
        "2 2": "wrong answer",
        "-1 0": "time limit exceeded",
        "-2 0": "memory limit exceeded",
        "-3 0": "output limit exceeded",
        "-4 7": "runtime error",
        "x": "runtime error",
    }
    for number, given in enumerate(verdicts):
        (folder / f"{number}.in").write_text(given)
        (folder / f"{number}.out").write_text("3")

    def judge(source):
        (folder / "solution.c").write_text(source)
        done = run_example(daemon, sys.executable, EXAMPLES / "judge.py", folder / "solution.c", folder)
        assert done.stderr == ""
        return done.returncode, re.findall(r"^\d: (.*) \(|^(compile error)$", done.stdout, re.M)

    assert judge(SOLUTION) == (1, [(verdict, "") for verdict in verdicts.values()])
    assert judge('int puts(const char *); int main(void) { puts("3"); }') == (0, [("accepted", "")] * 7)
    assert judge("not C") == (1, [("", "compile error")])


def test_agent(make_daemon, folder, ordinary_uid):
    before = {"calc.sh": "echo $(($1 - $2))", "old/notes": "stale", ".git/config": ""}
    for name, text in before.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    give_folder(folder, ordinary_uid)
    daemon = make_daemon(grant={"read": [folder]})

    def tree():
        return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}

    def agent(edit):
        check = "test $(sh calc.sh 2 3) = 5 && ! test -e old/notes"
        return run_example(daemon, sys.executable, EXAMPLES / "agent.py", folder, edit, check)

    fix = "sed -i s/-/+/ calc.sh; rm -r old; echo fixed >NEWS"
    for edit, why in [
        ("rm -r *", "the check"),
        (f"{fix}; echo >.git/config", ".git"),
        (f"{fix}; ln -s / l", "symlink"),
    ]:
        done = agent(edit)
        assert (done.returncode, tree()) == (1, before)
        assert done.stderr.startswith("rejected")
        assert why in done.stderr
    done = agent(fix)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("added NEWS\nchanged calc.sh\ndeleted old")
    assert tree() == {"calc.sh": "echo $(($1 + $2))", "NEWS": "fixed\n", ".git/config": ""}


@pytest.mark.needs("git")
def test_agent_on_a_real_repository(make_daemon, folder, ordinary_uid):
    git = "git -c user.name=t -c user.email=t@example.org"
    setup = f"git init -q; mkdir lib; echo 1 > lib/a; echo 2 > b; git add .; {git} commit -qm one"
    subprocess.run(["sh", "-ec", setup], cwd=folder, check=True)
    give_folder(folder, ordinary_uid)
    daemon, index = make_daemon(grant={"read": [folder]}), (folder / ".git/index").read_bytes()
    move = "git mv" if IS_ROOT else "mv"

    edit = f"git status && {move} lib src && echo 3 > b && git diff && git add -A"
    done = run_example(daemon, sys.executable, EXAMPLES / "agent.py", folder, edit, "git status && test -e src/a")
    assert (done.stdout, done.stderr) == ("added src\nadded src/a\nchanged b\ndeleted lib\ndeleted lib/a\n", "")
    assert ((folder / "src/a").read_text(), (folder / "lib").exists()) == ("1\n", False)
    assert (folder / ".git/index").read_bytes() == index


@pytest.mark.needs("git")
def test_agent_in_a_session(daemon, folder):
    files = {"calc.sh": "echo $(($1 - $2))\n", "old": "stale\n", ".gitignore": "token\n", "token": "private"}
    repository = write_tree(folder / "project", files)
    setup = "git init -q; git add .; git -c user.name=t -c user.email=t@example.org commit -qm 'Add calc'"
    subprocess.run(["sh", "-ec", setup], cwd=repository, check=True)
    before, check = snapshot(repository), "test $(sh calc.sh 2 3) = 5"

    def agent(output, *steps):
        lines = "".join(json.dumps(step) + "\n" for step in steps)
        example = EXAMPLES / "session_agent.py"
        done = run_example(daemon, sys.executable, example, repository, check, folder / output, input=lines)
        return done, [json.loads(line) for line in done.stdout.splitlines()]

    done, _ = agent("idle")
    assert (done.returncode, done.stderr.splitlines()[0]) == (1, "rejected: the check exited with 1")
    assert not (folder / "idle/change.patch").exists()

    done, answers = agent(
        "fixed",
        {"tool": "run", "command": f"git log --format=%s; {check}"},
        {"tool": "read", "path": "token"},
        {"tool": "replace", "path": "calc.sh", "old": "$", "new": ""},
        {"tool": "replace", "path": "calc.sh", "old": " - ", "new": " + "},
        {"tool": "write", "path": "docs/NEWS", "text": "fixed\n"},
        {"tool": "run", "command": f"git rm -q old; {check}"},
        {"tool": "background", "command": "sleep 600"},
    )
    assert (done.returncode, done.stderr, snapshot(repository)) == (0, "", before)
    assert answers[:6] == [
        {"output": "Add calc\n[exited with 1]"},
        {"error": "[Errno 2] No such file or directory: 'token'"},
        {"error": "the text to replace is there 3 times"},
        {"output": "written"},
        {"output": "written"},
        {"output": "[exited with 0]"},
    ]
    script = f"git apply ../fixed/change.patch; {check}; git status --short"
    status = subprocess.check_output(["sh", "-ec", script], cwd=repository, text=True)
    assert status == " M calc.sh\n D old\n?? docs/\n"
    verified = daemon.cli("verify", "--key", daemon.state_dir / "receipt.pub", *(folder / "fixed").glob("*.json"))
    assert "The close seals it" in verified.stdout


@pytest.mark.needs("node")
def test_node_client(daemon):
    client = EXAMPLES / "client.mjs"
    assert len(client.read_text().splitlines()) <= 30
    done = run_example(daemon, "node", client, "sh", "-c", "echo é; uname -n >&2; exit 3")
    assert (done.returncode, done.stdout, done.stderr) == (3, "é\n", "sandbox\n")
    assert "INVALID_REQUEST: task.argv" in run_example(daemon, "node", client).stderr


@pytest.mark.needs("python3")
def test_python_page(daemon):
    first, second, third, fourth = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/python.md").read_text(), re.S)
    assert run_example(daemon, sys.executable, "-c", first).stdout.startswith("42\n exited Usage(")
    assert run_example(daemon, sys.executable, "-c", second).stdout == "[2, 4, 6]\nstdout HELLO\n"
    done = run_example(daemon, sys.executable, "-c", third)
    assert (done.stdout, done.stderr) == ("b'<h1>Hello</h1>'\nTrue\n", "")
    done = run_example(daemon, sys.executable, "-c", fourth)
    assert (done.stdout, done.stderr) == ("good\n", "")


def test_containment_page(daemon):
    (example,) = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/containment.md").read_text(), re.S)
    assert run_example(daemon, sys.executable, "-c", example).stdout == "EACCES\nENOSYS\n"
