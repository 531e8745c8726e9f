/* Freezing a session and killing a command in it, with plain files in the place of the kernel's. */
#include "launcher/supervisor/command_kill.h"
#include "launcher/supervisor/views.h"
#include "proto/kernel/kernel_file.h"
#include "tests/sabotage/wrap.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

/* Above any pid that Linux gives out. */
#define PID_LIMIT (1 << 22)
#define FIRST "5000001"
#define SECOND "5000002"

WRAPPED(kill);

static int deeds = -1; /* a kill appends "[PID]", and a move the bare pid */

int __wrap_kill(pid_t process, int signal)
{
    char text[16];

    if (process <= PID_LIMIT)
        return __real_kill(process, signal);
    ck_assert_int_eq(signal, SIGKILL);
    ck_assert_int_gt(write(deeds, text, (size_t)snprintf(text, sizeof text, "[%d]", process)), 0);
    return 0;
}

#define KILLED(pid) "[" pid "]"
#define MOVED(pid) KILLED(pid) pid KILLED(pid)

static const struct pass {
    uint32_t beside_freezer;     /* the roles that are mounted with it */
    const char *state, *members; /* of the freezer; NULL if it cannot be read */
    const char *deeds;
} passes[] = {
    { 0, "THAWED\n", FIRST "\n" SECOND "\n", KILLED(FIRST) KILLED(SECOND) },
    { 0, "FROZEN\n", "7\n" FIRST "\n" SECOND "\n", MOVED(FIRST) MOVED(SECOND) },
    { 0, "FREEZING\n", SECOND "\n" FIRST "\n", MOVED(FIRST) MOVED(SECOND) },
    /* Those that an earlier pass has moved, and that are slow to die. */
    { 0, "FROZEN\n", FIRST "0\n" SECOND "\n", KILLED(FIRST) MOVED(SECOND) },
    { 0, "FROZEN\n", "", KILLED(FIRST) KILLED(SECOND) },
    { 0, NULL, FIRST "\n", MOVED(FIRST) KILLED(SECOND) },
    { 0, "FROZEN\n", NULL, MOVED(FIRST) MOVED(SECOND) },
    { 1U << CGROUP_CPUACCT, "FROZEN\n", FIRST "\n", MOVED(FIRST) KILLED(SECOND) },
};

START_TEST(only_what_is_frozen_is_moved_and_it_is_killed_before_and_after)
{
    static struct sandbox sandbox;
    const struct pass *pass = &passes[_i];
    const char *folder = pass->beside_freezer ? "freezer/command-3" : "freezer";
    char done[128];

    sandbox.plan.cgroup =
        (struct cgroup_place){ 1,
                               2,
                               { { 1U << CGROUP_PIDS, .name = "pids" },
                                 { 1U << CGROUP_FREEZER | pass->beside_freezer, .name = "freezer" } } };
    ck_assert(!mkdir("pids", 0700) && !mkdir("pids/command-3", 0700));
    ck_assert(!mkdir("freezer", 0700) && !mkdir("freezer/command-3", 0700));
    write_text("pids/command-3/cgroup.procs", FIRST "\n" SECOND "\n");
    if (pass->state)
        write_text(quoted("%s/freezer.state", folder), pass->state);
    if (pass->members)
        write_text(quoted("%s/cgroup.procs", folder), pass->members);
    views.cgroups = AT_FDCWD;
    deeds = open("deeds", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    ck_assert(command_kill(&sandbox, 3, &(struct cgroup_switches){ .stop = -1, .thaw = deeds }));
    ck_assert_int_gt(kernel_file_read(AT_FDCWD, "deeds", done, sizeof done), 0);
    ck_assert_str_eq(done, pass->deeds);
}

static const struct version {
    uint32_t number;
    const char *file, *freezing, *frozen;
} versions[] = {
    { 1, "session/freezer.state", "FREEZING\n", "FROZEN\n" },
    { 2, "session/cgroup.events", "populated 1\nfrozen 0\n", "populated 1\nfrozen 1\n" },
};

static struct cgroup_place place_of(const struct version *version)
{
    return (struct cgroup_place){ version->number, 1, { { 1U << CGROUP_FREEZER, .path = "session" } } };
}

START_TEST(a_state_that_cannot_be_read_is_not_taken_for_frozen)
{
    const struct version *version = &versions[_i];
    const struct cgroup_place place = place_of(version);

    ck_assert_int_eq(mkdir("session", 0700), 0);
    write_text(version->file, version->frozen);
    ck_assert(!cgroup_is_freezing(&place));
    write_text(version->file, version->freezing);
    ck_assert(cgroup_is_freezing(&place));
    ck_assert(!unlink(version->file) && !symlink(strchr(version->file, '/') + 1, version->file));
    ck_assert_msg(cgroup_is_freezing(&place), "it cannot be opened");
    ck_assert(!unlink(version->file) && !mkdir(version->file, 0700));
    ck_assert_msg(cgroup_is_freezing(&place), "it can be opened, but not read");
}

START_TEST(only_a_cgroup_that_is_gone_needs_no_write)
{
    const struct cgroup_place place = place_of(&versions[_i]);

    ck_assert_int_eq(cgroup_freeze(&place, true), 0);
    ck_assert(!cgroup_is_freezing(&place));
    ck_assert_int_eq(symlink("session", "session"), 0);
    ck_assert_int_eq(cgroup_freeze(&place, true), -1);
}

void add_tests(TCase *tests)
{
    add_table_test(tests, only_what_is_frozen_is_moved_and_it_is_killed_before_and_after, passes);
    add_table_test(tests, a_state_that_cannot_be_read_is_not_taken_for_frozen, versions);
    add_table_test(tests, only_a_cgroup_that_is_gone_needs_no_write, versions);
}
