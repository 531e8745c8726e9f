"""hide, protect and guard: what they stop, what they leave working, and that nothing stays behind."""

import os
import subprocess

import pytest

from support import ORDINARY_UID, give_folder, is_alive, wait_until
from support.schemas import validator

SECRET = "the hidden text"
GIT = "git -c user.name=a -c user.email=a@b -c safe.directory='*'"


def tree(folder):
    """Each entry's mode and contents."""
    return {
        str(path.relative_to(folder)): (path.lstat().st_mode, path.is_file() and path.read_bytes())
        for path in folder.rglob("*")
    }


class Project:
    def __init__(self, folder, make_daemon, uid):
        self.folder, self.uid = folder, uid
        self.daemon = make_daemon(uid=uid, grant={"write": [str(folder)]})
        self.client = self.daemon.connect()
        self.make(f"mkdir -p a/b/conf src; echo {SECRET} >a/b/key; echo old >a/b/conf/file; echo code >src/main")

    def make(self, command):
        subprocess.run(command, shell=True, cwd=self.folder, check=True)
        subprocess.run(
            ["chown", "-hR", f"{self.uid or ORDINARY_UID}:{self.uid or ORDINARY_UID}", self.folder], check=True
        )

    def scope(self, mode="rw", path="", **rules):
        return {"workspace": {"path": str(self.folder / path), "mode": mode}, **rules}

    def run(self, command, mode="rw", path="", **rules):
        result = self.client.run(command, **self.scope(mode, path, **rules))
        validator("result").validate(dict(result))
        assert SECRET.encode() not in result.stdout + b"".join(result.files.values())
        return result


@pytest.fixture
def project(folder, make_daemon, daemon_uid):
    if daemon_uid is not None:
        give_folder(folder, daemon_uid)
    return Project(folder, make_daemon, daemon_uid)


ATTEMPTS = [
    "cat a/b/key",
    "chmod 644 a/b/key",
    "echo new >a/b/key",
    "echo new >a/b/conf/file",
    "touch a/b/conf/added",
    "rm a/b/key",
    "rm a/b/conf/file",
    "mv a/b/key moved",
    "mv a/b/conf moved",
    "mv -T src/main a/b/key",
    "mv a/b moved",
    "mv a moved",
    "ln a/b/key linked",
    "ln a/b/conf/file linked",
    "ln -s /work/a/b/key /tmp/linked && cat /tmp/linked",
    "cat /proc/self/cwd/a/b/key",
    "ls /.sallyport/anchors/b",
]


@pytest.mark.parametrize("mode", ["rw", "overlay", "ro"])
def test_no_way_leads_to_a_hidden_or_a_protected_path(project, mode):
    before = tree(project.folder)
    script = "\n".join(f"({attempt}) 2>/dev/null && echo '{attempt}'" for attempt in ATTEMPTS) + "\ncat a/b/conf/file"
    result = project.run(script, mode, hide=["a/b/key"], protect=["a/b/conf"], collect=["a"])
    assert result.check() == "old\n"
    assert tree(project.folder) == before
    measured = result["controls"]["workspace"]
    assert (measured["hidden"], measured["protected"], "unmatched" in result) == (1, int(mode != "ro"), False)


def test_files_can_still_be_renamed_into_and_out_of_the_folders_above(project):
    rename = 'python3 -c \'import os; os.rename("src/main", "a/b/main"); os.rename("a/b/main", "a/main")\''
    project.run(rename, hide=["a/b/key"]).check()
    assert (project.folder / "a/main").exists()


@pytest.mark.parametrize("pattern", ["a", "a/b/", "./a/*/k?y", "**/key", "a/**", "/work/a/b/key", "{folder}/a/b/key"])
def test_each_way_to_name_a_path_hides_it(project, pattern):
    result = project.run("cat a/b/key src/main", hide=[pattern.format(folder=project.folder)])
    assert (result.stdout, "unmatched" in result) == (b"code\n", False)


def test_hard_links_that_are_there_already_are_guarded_too(project):
    project.make("ln a/b/key src/alias; ln a/b/conf/file src/other")
    before = tree(project.folder)
    project.run("cat src/alias; echo new >src/other; mv src moved", hide=["a/b/key"], protect=["a/b/conf"])
    assert tree(project.folder) == before


@pytest.mark.parametrize("target", ["a/b", "src/../a/b", "{folder}/a/b", "../{name}/a/b"])
def test_a_symlink_is_held_in_place_with_what_it_leads_to(project, target):
    project.make(f"ln -s {target.format(folder=project.folder, name=project.folder.name)} link")
    before = tree(project.folder)
    command = "cat a/b/key; echo new >a/b/conf/file; rm link; ln -sfn src link; mv a moved"
    for rules in ({"hide": ["link/key"], "protect": ["link/conf"]}, {"hide": ["link/k*"], "protect": ["l*/conf"]}):
        assert "unmatched" not in project.run(command, **rules)
        assert tree(project.folder) == before
        assert (project.folder / "link/key").exists()


def test_what_a_link_in_a_protected_folder_leads_to_is_protected(project):
    project.make(
        "ln -s ../../../src/main a/b/conf/hook; ln -s ../../../src/later a/b/conf/dangling; ln -s loop a/b/conf/loop"
    )
    before = tree(project.folder)
    project.run("echo new >src/main; echo new >src/later", protect=["a/b/conf"])
    assert tree(project.folder) == before


def test_a_folder_that_an_earlier_task_closed_is_still_searched(project):
    project.run("chmod 0 a/b a").check()
    project.run("chmod 755 a a/b; cat a/b/key", hide=["**/key"])


@pytest.mark.parametrize("pattern", ["a/b/key", "**/key", "a/b"])
def test_a_folder_with_a_placeholders_mode_hides_nothing_from_the_search(project, pattern):
    project.run("chmod 1751 a a/b").check()
    assert "unmatched" not in project.run("cat a/b/key", hide=[pattern])


def test_a_closed_folder_of_anothers_cannot_be_put_aside(project):
    os.chown(project.folder / "a", 4321, 4321)
    (project.folder / "a").chmod(0o700)
    assert project.run("mv a old || echo held", protect=["a/b/conf"]).check() == "held\n"


def test_a_run_ends_when_the_host_removes_a_folder_that_is_held_in_place(project):
    project.make("mkdir empty; ln -s empty/../a/b/key link")
    run = project.client.hold(**project.scope(hide=["link"]))
    (project.folder / "empty").rmdir()
    assert run.result()["killed_by"] == "guard"


def test_a_task_that_leaves_as_soon_as_a_guard_is_gone_does_not_pass_for_a_plain_exit(project):
    for _ in range(5):
        run = project.client.start(
            "echo up; until [ -r a/b/key ]; do :; done", stream_output=True, **project.scope(hide=["a/b/key"])
        )
        run.wait_output(b"up")
        project.make("echo new >next; mv next a/b/key")
        assert run.result()["killed_by"] == "guard"


@pytest.mark.parametrize("mode", ["rw", "overlay"])
def test_a_missing_path_cannot_be_made_and_nothing_stays_behind(project, mode):
    before = tree(project.folder)
    command = (
        "for p in new/deep/file src/later; do rmdir $p || echo x >$p || touch $p/x || mv new old || echo held; done"
    )
    result = project.run(command, mode, protect=["new/deep/file", "src/later"])
    assert result.check() == "held\nheld\n"
    assert tree(project.folder) == before
    assert result["unmatched"] == [{"protect": "new/deep/file"}, {"protect": "src/later"}]
    assert mode == "rw" or result["changes"]["added"] == []


def test_a_folder_above_a_missing_path_stays_if_the_task_used_it(project):
    project.run("echo x >new/other; chmod 500 .", protect=["new/file", "top"]).check()
    assert (os.listdir(project.folder / "new"), (project.folder / "new").stat().st_mode & 0o7777) == (["other"], 0o755)
    assert not (project.folder / "top").exists()
    project.folder.chmod(0o755)


def test_sandboxes_share_a_placeholder_until_the_last_has_ended(project):
    scope = project.scope(protect=["new/file"])
    first = project.client.hold(**scope)
    second = project.client.start("cat; echo x >new/file || echo held", stream_stdin=True, **scope)
    second.wait_started()
    first.cancel()
    first.result()
    second.write(eof=True)
    assert second.result().check() == "held\n"
    assert not (project.folder / "new").exists()


def test_nothing_stays_behind_a_daemon_that_is_killed(project):
    project.client.hold(**project.scope(protect=["new/file"]))
    assert (project.folder / "new/file").exists()
    family = project.daemon.processes()
    project.daemon.kill()
    wait_until(lambda: not any(map(is_alive, family)))
    assert not (project.folder / "new").exists()
    project.daemon.start()


@pytest.mark.cgroup
def test_a_session_keeps_them_for_each_command_and_clears_up_at_its_close(project):
    before = tree(project.folder)
    session = project.client.open(**project.scope(hide=["a/b/key", "typo"], protect=["new"]))
    assert session.opening["unmatched"] == [{"hide": "typo"}, {"protect": "new"}]
    session.run("chmod 0 a").check()
    result = session.run("chmod 755 a; cat a/b/key || touch new/x || echo held")
    assert (result.check(), result["controls"]["workspace"]["hidden"]) == ("held\n", 1)
    session.close()
    assert tree(project.folder) == before


def test_a_run_ends_when_the_host_replaces_a_guarded_path(project):
    run = project.client.hold(**project.scope(hide=["a/b/key"]))
    (project.folder / "src/main").rename(project.folder / "a/b/key")
    result = run.result()
    assert (result["outcome"], result["killed_by"]) == ("cancelled", "guard")


@pytest.mark.cgroup
def test_a_session_ends_when_the_host_replaces_a_guarded_path(project):
    session = project.client.open(**project.scope(protect=["a/b/key"]))
    (project.folder / "src/main").rename(project.folder / "a/b/key")
    wait_until(lambda: project.daemon.status()["sessions"]["open"] == 0)
    assert session.close()["reason"] == "lost"


def test_guard_covers_the_usual_and_git_still_works(project):
    project.make(
        f"echo {SECRET} | tee .env a/.env.local >/dev/null; echo sample >.env.example; "
        "touch -d '1 hour ago' .env.example; "
        f"git init -q -b main; {GIT} add src .env.example; {GIT} commit -qm first"
    )
    config = (project.folder / ".git/config").read_text()
    stopped = ["cat .env", "cat a/.env.local", "touch .git/hooks/pre-commit", "git config a.b c", "mv .git old"]
    stopped += ["touch .vscode/tasks.json", "echo {} >.mcp.json", "touch .claude/settings.json"]
    script = "".join(f"({attempt}) 2>/dev/null && echo '{attempt}'\n" for attempt in stopped)
    script += f"set -e; git checkout -qb work; echo more >>src/main; git add -A; {GIT} commit -qam second\n"
    result = project.run(script + "git checkout -q main; git status --short; git diff --name-only work", guard=True)
    assert result.check() == "a/b/conf/file\na/b/key\nsrc/main\n"
    assert (result.stderr, "unmatched" in result) == (b"", False)
    assert sorted(os.listdir(project.folder)) == [".env", ".env.example", ".git", "a", "src"]
    assert (project.folder / ".git/config").read_text() == config


def test_guard_protects_a_git_file_that_points_elsewhere(project):
    project.make("echo 'gitdir: /elsewhere' >.git")
    assert project.run("echo x >.git || rm .git || echo held", guard=True).check() == "held\n"


@pytest.fixture
def imposing(project):
    project.daemon.set_grant({"write": [str(project.folder)], "hide": ["a/b/key"], "protect": ["conf"]})
    project.daemon.reload()
    return project


def test_a_grant_imposes_them_however_the_folder_is_reached(imposing):
    before = tree(imposing.folder)
    for path, key in (("", "a/b/key"), ("a", "b/key"), ("a/b", "key")):
        assert b"Permission denied" in imposing.run(f"cat {key}", path=path).stderr
    assert b"Read-only" in imposing.run("touch conf/x", path="a/b").stderr
    mounted = imposing.client.run("cat /m/b/key", mounts=[{"path": str(imposing.folder / "a"), "target": "/m"}])
    assert b"Permission denied" in mounted.stderr
    assert tree(imposing.folder) == before


def test_a_grants_patterns_hold_from_a_higher_folder_and_in_a_grant_within_another(project):
    project.daemon.set_grant({"read": [str(project.folder)], "write": [str(project.folder / "a/b")], "hide": ["b/key"]})
    project.daemon.reload()
    assert b"Permission denied" in project.run("cat a/b/key", "ro").stderr
    assert b"Permission denied" in project.run("cat key", "rw", "a/b").stderr


def test_a_grants_paths_cannot_themselves_be_mounted(imposing):
    imposing.make("ln -s a/b link")
    scopes = [
        {"mounts": [{"path": str(imposing.folder / "a/b/key"), "target": "/key"}]},
        {"root": str(imposing.folder)},
    ]
    for scope in (*scopes, imposing.scope(path="a/b/conf"), imposing.scope(path="link")):
        assert imposing.client.refused("true", **scope).reason == "SCOPE_DENIED"
    imposing.run("cat file", "ro", "a/b/conf").check()


def test_a_reload_that_imposes_one_ends_the_runs_that_lack_it(project):
    run = project.client.hold(**project.scope())
    project.daemon.set_grant({"write": [str(project.folder)], "guard": True})
    project.daemon.reload()
    assert run.result()["killed_by"] == "revocation"
    assert project.client.call("keys")["keys"][0]["grant"]["guard"] is True


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"hide": ["../x"]}, '".."'),
        ({"hide": ["/etc/passwd"]}, "not in the workspace"),
        ({"protect": ["."]}, 'mode "ro"'),
        ({"hide": ["x" * 200 + "/" + "y" * 200]}, "too long"),
        ({"hide": ["a"] * 30, "protect": ["b"] * 30}, "the most is 48"),
        ({"hide": ["many/*"]}, "over 800 paths"),
    ],
)
def test_a_rule_that_cannot_hold_is_refused(project, rules, cause):
    project.make("mkdir many; cd many; touch $(seq 801)")
    assert cause in project.client.refused("true", **project.scope(**rules)).message


def test_the_command_line_has_the_flags_and_reports_what_matches_nothing(project):
    flags = ["--workspace", project.folder, "--guard", "--hide", "a/b/key", "--hide", "*.pem", "--protect", "src"]
    done = project.daemon.cli("run", *flags, "--", "sh", "-c", "cat a/b/key || touch src/x || true")
    assert (done.returncode, done.stdout) == (0, "")
    assert done.stderr.endswith("sallyport: nothing in the workspace matches --hide *.pem\n")
    assert "scope.workspace" in project.daemon.cli("run", "--guard", "--", "true").stderr
