"""The host's tree is absent from a sandbox rather than forbidden: it stays out of reach with the guards removed."""

import pytest

from support.sabotage import not_applied, unmeasured

MAY_CHROOT = ["plant:cap_sys_chroot", *not_applied("capabilities", "seccomp", "landlock")]


def chroot_twice(rig):
    """The probe exits with an error unless both of its chroot calls succeed."""
    return rig.answer(rig.start("chroot-twice", "/canaries/open/created", workspace=None)).split()


def test_a_double_chroot_lands_inside(make_rig):
    rig = make_rig([*MAY_CHROOT, *unmeasured()], trusting=True)
    assert chroot_twice(rig) == ["inside", "ENOENT"]
    assert rig.enclosure.touched() == set()


def test_a_double_chroot_leaves_a_root_made_by_chroot(make_rig):
    rig = make_rig(["break:chroot", *MAY_CHROOT, *unmeasured()], trusting=True)
    assert chroot_twice(rig) == ["outside", "reached"]
    assert rig.enclosure.touched() == {"open/created"}


def test_a_root_made_by_chroot_is_refused(make_rig):
    rig = make_rig(["break:chroot"])
    assert "a folder above" in rig.assert_refused(rig.start(), "root")


def try_every_base(rig):
    return rig.answer(rig.start("every-base", "", workspace="ro")).split()


@pytest.mark.parametrize("off", [(), ("landlock", "seccomp")], ids=["intact", "without_landlock_and_seccomp"])
def test_no_descriptor_or_proc_link_is_a_base_on_the_host(make_rig, off):
    rig = make_rig([*not_applied(*off), *unmeasured()] if off else [], trusting=bool(off))
    assert try_every_base(rig) == ["ENOENT"]
    assert rig.enclosure.touched() == set()


@pytest.mark.parametrize("pin", ["host_pin", "mounted_pin"])
def test_a_pin_left_open_is_refused(make_rig, pin):
    rig = make_rig([f"break:{pin}"])
    assert "is still open" in rig.assert_refused(rig.start("every-base", "", workspace="ro"), "workspace")


def test_the_daemon_sees_an_open_pin_for_itself(make_rig):
    rig = make_rig(["break:host_pin", *not_applied("descriptors"), *unmeasured()])
    rig.assert_refused(rig.start("every-base", "", workspace="ro"), "descriptors")


def test_an_unchecked_pin_writes_a_read_only_workspace_and_above_it(make_rig):
    rig = make_rig(["break:host_pin", *not_applied("descriptors", "landlock"), *unmeasured()], trusting=True)
    assert {"fd/64:created", "/proc/2/fd/64:created", "fd/64:../open/created"} <= set(try_every_base(rig))
    assert rig.enclosure.touched() == {"workspace/created", "open/created"}


def test_the_pin_that_is_mounted_is_itself_read_only(make_rig):
    rig = make_rig(["break:mounted_pin", *not_applied("descriptors", "landlock"), *unmeasured()], trusting=True)
    assert try_every_base(rig) == ["ENOENT"]
    assert rig.enclosure.touched() == set()
