/*
 * A daemon whose core has a clock and a disk of its own. Files in the log's folder, where the core works, set them:
 * `clock` holds the seconds to add to the time of day, and no sync succeeds while `no-sync` exists.
 * While `stall` exists there, a request of 4 MiB is never done with; likewise a reload, with `.stall` in its folder.
 * If FREEZER_FAULT is set, the monitor logs each freeze and thaw, and none succeeds while the file of that name exists.
 */
#include "daemon/common/log.h"
#include "daemon/config/load.h"
#include "daemon/core/replay/replay_cache.h"
#include "proto/base/locations.h"
#include "proto/kernel/kernel_file.h"
#include "tests/sabotage/wrap.h"

#include <fcntl.h>
#include <poll.h>

WRAPPED(time);
WRAPPED(clock_gettime);
WRAPPED(fdatasync);
WRAPPED(kernel_file_write);
WRAPPED(replay_cache_find);
WRAPPED(request_decode);
WRAPPED(config_load);

static time_t step(void)
{
    char text[32] = "";
    int saved = errno;
    auto_fd int fd = openat(AT_FDCWD, "clock", O_RDONLY | O_CLOEXEC);
    bool is_set = fd >= 0 && read(fd, text, sizeof text - 1) > 0;

    errno = saved;
    return is_set ? strtol(text, NULL, 10) : 0;
}

time_t __wrap_time(time_t *out)
{
    time_t now = __real_time(NULL) + step();

    if (out)
        *out = now;
    return now;
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *out)
{
    int status = __real_clock_gettime(clock, out);

    if (clock == CLOCK_REALTIME)
        out->tv_sec += step();
    return status;
}

int __wrap_fdatasync(int fd)
{
    if (faccessat(AT_FDCWD, "no-sync", F_OK, 0) < 0)
        return __real_fdatasync(fd);
    errno = EIO;
    return -1;
}

int __wrap_kernel_file_write(int folder, const char *path, const char *text)
{
    const char *flag = getenv("FREEZER_FAULT");

    if (!flag || (strcmp(path, "freezer.state") != 0 && strcmp(path, "cgroup.freeze") != 0))
        return __real_kernel_file_write(folder, path, text);
    bool fails = access(flag, F_OK) == 0;
    int status = fails ? -1 : __real_kernel_file_write(folder, path, text), cause = fails ? EMFILE : errno;
    log_line("%s %s", strcmp(text, "FROZEN") == 0 || strcmp(text, "1") == 0 ? "freeze" : "thaw",
             status < 0 ? "failed" : "written");
    errno = cause;
    return status;
}

/* Asking for the run whose id is all zeros brings the sweep that is REPLAY_REMEMBER_S away, to spare the wait. */
struct replay_entry *__wrap_replay_cache_find(const struct replay_cache *cache, const char *id)
{
    if (strspn(id, "0") == RUN_ID_BYTES - 1)
        replay_cache_sweep((struct replay_cache *)cache, __wrap_time(NULL),
                           monotonic_us() + REPLAY_REMEMBER_S * 1000000ULL);
    return __real_replay_cache_find(cache, id);
}

static void stall(const char *flag)
{
    if (faccessat(AT_FDCWD, flag, F_OK, 0) == 0)
        log_line("stalling");
    while (faccessat(AT_FDCWD, flag, F_OK, 0) == 0)
        poll(NULL, 0, 5);
}

int __wrap_request_decode(const void *payload, size_t size, struct request *out, struct error *error)
{
    if (size > 4 * MIB)
        stall("stall");
    return __real_request_decode(payload, size, out, error);
}

struct config *__wrap_config_load(const char *folder, struct error *error)
{
    struct config *config = __real_config_load(folder, error);
    auto_free char *flag = path_join(folder, ".stall");

    stall(flag);
    return config;
}
