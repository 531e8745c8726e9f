"""The man pages and the completion keep up with the programs."""

import re
import subprocess

import pytest

from support import REPOSITORY, programs

pytestmark = pytest.mark.release_only
LONG_FLAG = r"(?<![\w-])--[a-z][a-z-]*"


def page(name):
    return (REPOSITORY / "packaging/man" / name).read_text().replace("\\-", "-").replace("\\fB", " ")


def help_of(program, *command):
    return subprocess.run([program, *command, "--help"], capture_output=True, text=True, check=True).stdout


def flags_in(text):
    return set(re.findall(r"^  (--[a-z-]+)", text, re.MULTILINE))


@pytest.fixture(scope="module")
def commands():
    """Each command's long flags."""
    listing = help_of(programs().cli).split("Commands:\n")[1].split("\n\n")[0]
    names = [line.split()[0] for line in listing.splitlines()]
    assert "run" in names
    return {name: flags_in(help_of(programs().cli, name)) for name in names}


def test_the_command_lines_page_names_every_command_and_flag(commands):
    text = page("sallyport.1")
    assert set(commands) <= set(re.findall(r"^\.SS sallyport (\w+)", text, re.MULTILINE))
    assert set(re.findall(LONG_FLAG, text)) >= set().union(*commands.values(), {"--version"})


def test_the_daemons_page_names_every_flag_and_control(client):
    text = page("sallyportd.8")
    assert set(re.findall(LONG_FLAG, text)) == set(re.findall(LONG_FLAG, help_of(programs().daemon)))
    assert set(client.run("true")["controls"]) <= set(re.findall(r"\w+", text.split(".SH CONTROLS")[1]))


@pytest.mark.parametrize("source", ["settings_parse.c", "grant_parse.c"])
def test_every_field_of_the_configuration_is_documented(source):
    lists = re.findall(r"known\[\] = \{(.*?)\}", (REPOSITORY / "daemon/config" / source).read_text(), re.DOTALL)
    fields = set(re.findall(r'"(\w+)"', "".join(lists)))
    assert "max_running" in fields
    for text in (page("sallyportd.json.5"), (REPOSITORY / "docs/operating.md").read_text()):
        assert fields <= set(re.findall(r"\w+", text))


@pytest.mark.needs("groff")
@pytest.mark.parametrize("name", ["sallyport.1", "sallyportd.8", "sallyportd.json.5"])
def test_a_page_renders_without_warnings(name):
    command = ["groff", "-man", "-Tutf8", "-ww", REPOSITORY / "packaging/man" / name]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert ("SEE ALSO" in re.sub(".\b", "", done.stdout), done.stderr) == (True, "")


def complete(*words, program=None, cwd=None):
    """What bash offers for the last word."""
    script = '. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _sallyport "$1" "${@: -1}"; echo "${COMPREPLY[@]}"'
    command = ["bash", "-c", script, REPOSITORY / "packaging/completion/sallyport.bash", program or programs().cli]
    done = subprocess.run([*command, *words], capture_output=True, text=True, check=True, cwd=cwd)
    assert done.stderr == ""
    return set(done.stdout.split())


def test_completion_offers_every_command_and_flag(commands):
    assert complete("") == {*commands, "--help", "--version"}
    for name, flags in commands.items():
        assert complete(name, "--") == flags
    assert complete("--c", program=programs().daemon) == {"--config-dir", "--check-config"}


def test_completion_knows_what_a_word_is_for(folder):
    (folder / "a-folder").mkdir()
    (folder / "a-file").touch()
    assert complete("run", "--workspace", "a", cwd=folder) == {"a-folder"}
    assert complete("run", "--key", "=", "a", cwd=folder) == {"a-folder", "a-file"}
    assert complete("run", "--memory", "", cwd=folder) == set()
    assert complete("run", "--syscalls", "") == {"debug"}
    assert "uname" in complete("run", "--env", "A", "=", "1", "--", "unam")
    assert complete("run", "--", "ls", "--") == set()
    assert complete("send", "a-fi", cwd=folder) == {"a-file"}
