"""The .deb, as installed when the guest booted."""

from pathlib import Path

import pytest
from machine import PACKAGE, add_user, shell

from support import Client

pytestmark = pytest.mark.xdist_group("machine")


def test_the_socket_is_enabled_and_systemd_finds_no_fault_in_the_units():
    assert shell("systemctl is-enabled sallyport.socket").stdout == "enabled\n"
    assert shell("systemd-analyze verify --man=no /usr/lib/systemd/system/sallyport*").stderr == ""


def test_only_members_of_the_group_reach_the_socket(system):
    member, stranger = add_user("member", "sallyport"), add_user("stranger")
    for user in (member, stranger):
        shell("sallyport keygen", user)
        shell(f"cp {user.pw_dir}/.config/sallyport/client.pub /etc/sallyport/keys/{user.pw_name}.pub")
    assert shell("sallyport run -- echo 42", member).stdout == "42\n"
    assert "FORBIDDEN" in shell("sallyport status", member, check=False).stderr
    assert "socket's group" in shell("sallyport run -- echo 42", stranger, check=False).stderr


def test_apparmor_is_given_the_profile_only_if_it_can_parse_it():
    parse = "apparmor_parser --skip-kernel-load --skip-cache"
    parses = shell(f"{parse} /usr/share/sallyport/apparmor/sallyport-launcher", check=False).returncode == 0
    assert Path("/etc/apparmor.d/sallyport-launcher").exists() == parses
    shell(f"{parse} /etc/apparmor.d")


def test_an_upgrade_restarts_the_daemon_and_keeps_keys_and_identity(system):
    with system.connect() as client:
        pid = system.show("MainPID")
        shell(f"dpkg --install {PACKAGE}")
    assert system.show("MainPID") not in ("0", pid)
    with Client(system.socket, client.key) as again:
        assert again.hello == client.hello
        again.run("true").check()
