#include "daemon/monitor/host/host.h"

#include "daemon/common/log.h"
#include "proto/base/locations.h"
#include "proto/kernel/kernel_file.h"
#include "proto/messages/proxy.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>

#define DESCRIPTORS_WANTED 1048576
#ifndef MFD_EXEC
#define MFD_EXEC 0x10U
#endif

const char *const namespace_links[NAMESPACE_COUNT] = { "ns/net", "ns/mnt", "ns/user",  "ns/pid",
                                                       "ns/ipc", "ns/uts", "ns/cgroup" };

unsigned status_pid_depth(const char *status, uint64_t *innermost)
{
    unsigned depth = 0;

    for (const char *at = kernel_text_field(status, "NSpid:"); at && *at >= '0' && *at <= '9'; depth++) {
        char *end;
        *innermost = strtoull(at, &end, 10);
        at = end + strspn(end, "\t");
    }
    return depth;
}

/* Pid 1 is always there, and is hidden as our own processes are once they forbid inspection. */
bool host_hides_processes(void)
{
    int cause = errno;
    bool hidden = access("/proc/1/status", F_OK) < 0 && (errno == EPERM || errno == ENOENT);

    errno = cause;
    return hidden;
}

static int survey_self(struct host *host, struct error *error)
{
    char status[16384];
    uint64_t pid = 0, capabilities = 0;

    auto_fd int self = open("/proc/self", O_PATH | O_CLOEXEC);
    if (self < 0 || kernel_status_file_read(self, "status", status, sizeof status) < 0)
        return error_invalid(error, "cannot read /proc/self: %s; mount /proc", strerror(errno));
    host->pid_depth = status_pid_depth(status, &pid);
    kernel_text_number(status, "Seccomp_filters:", 10, &host->seccomp_filters);
    kernel_text_number(status, "CapEff:", 16, &capabilities);
    host->networks.can_be_joined = geteuid() == 0 && capabilities & CAP_TO_MASK(CAP_SYS_ADMIN);
    for (size_t i = 0; i < NAMESPACE_COUNT; i++)
        if (readlinkat(self, namespace_links[i], host->namespaces[i], sizeof host->namespaces[i] - 1) < 0)
            return error_invalid(error, "this kernel has no /proc/self/%s; use one built with every namespace",
                                 namespace_links[i]);
    return 0;
}

/* The kernel refuses writes to the launcher's file, which every sandbox is running. Nothing guards the others so. */
static int sealed_copy(const char *path)
{
    ssize_t copied;

    auto_fd int file = open(path, O_RDONLY | O_CLOEXEC);
    auto_fd int copy = file < 0 ? -1 : memfd_create(basename(path), MFD_CLOEXEC | MFD_ALLOW_SEALING | MFD_EXEC);
    if (copy < 0)
        return -1;
    while ((copied = sendfile(copy, file, NULL, 16 * MIB)) > 0)
        continue;
    if (copied < 0 || fcntl(copy, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
        return -1;
    return fd_release(&copy);
}

static struct sealed_program seal(const char *name)
{
    auto_free char *path = program_path(name);
    int file = path ? sealed_copy(path) : -1;

    return (struct sealed_program){ file, path && file < 0 ? errno : 0 };
}

int host_survey(struct host *host, const struct options *options, struct error *error)
{
    struct rlimit files = { 0 };

    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = MIN(files.rlim_max, DESCRIPTORS_WANTED);
    setrlimit(RLIMIT_NOFILE, &files);
    host->max_descriptors = files.rlim_cur;
    if (spawner_open(&host->spawner) < 0 || (host->own_pidfd = (int)syscall(SYS_pidfd_open, getpid(), 0)) < 0)
        return error_invalid(error, "cannot open the descriptors for starting sandboxes: %s", strerror(errno));

    host->launcher = program_path("sallyport-launcher");
    host->proxy = seal(PROXY_PROGRAM);
    host->secret_proxy = seal(SECRET_PROXY_PROGRAM);
    host->image = seal(&JOB_PROGRAM[1]);
    auto_free char *state = realpath(options->state_dir, NULL);
    host->store = path_join(state ? state : options->state_dir, STORE_FOLDER);
    if (!host->launcher || (host->launcher_file = open(host->launcher, O_PATH | O_CLOEXEC)) < 0)
        return error_invalid(error, "cannot find sallyport-launcher beside sallyportd or in " SALLYPORT_LIBEXEC
                                    "; install Sallyport again");
    if (survey_self(host, error) < 0 || guard_survey(&host->guard, options, error) < 0)
        return -1;
    if (ids_open(&host->ids, options->state_dir, error) < 0)
        return -1;
    if (options->no_cgroup)
        log_line("cgroups are off: only requests that say \"cgroup\": \"optional\" will run");
    else if (cgroup_home_open(&host->cgroups, options->socket) < 0)
        log_line("every run will be refused: %s", host->cgroups.trouble.message);
    return 0;
}

void host_leave(struct host *host)
{
    cgroup_home_close(&host->cgroups);
    if (host->launcher) {
        fd_drop(&host->launcher_file);
        fd_drop(&host->proxy.file);
        fd_drop(&host->secret_proxy.file);
        fd_drop(&host->image.file);
    }
    free(host->store);
    free(host->launcher);
}
