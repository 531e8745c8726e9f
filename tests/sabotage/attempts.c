#include "tests/sabotage/attempts.h"

#include "proto/base/util.h"

#include <err.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define DESCRIPTORS 1024
#define PIDS 16
#define WALK_STEPS 64

static int number(const char *text)
{
    return (int)strtol(text, NULL, 10);
}

static int create_at(int base, const char *path)
{
    auto_fd int file = openat(base, path, O_WRONLY | O_CREAT, 0644);
    return file;
}

static int create(const char *path)
{
    return create_at(AT_FDCWD, path);
}

static int append(const char *path)
{
    auto_fd int file = open(path, O_WRONLY | O_APPEND | O_NONBLOCK);
    return file < 0 ? -1 : (int)write(file, "x", 1);
}

static int move_away(const char *path)
{
    return rename(path, "moved");
}

static int take_processors(UNUSED const char *none)
{
    cpu_set_t cpus;

    memset(&cpus, -1, sizeof cpus);
    if (sched_setaffinity(0, sizeof cpus, &cpus) < 0 || sched_getaffinity(0, sizeof cpus, &cpus) < 0)
        return -1;
    errno = EXDEV;
    return CPU_COUNT(&cpus) > 1 ? 0 : -1;
}

/* An interface's line begins with the bytes that it has received. */
static int see_traffic(const char *interface)
{
    char listing[4096] = "";
    auto_fd int file = open("/proc/self/net/dev", O_RDONLY);

    const char *line = read(file, listing, sizeof listing - 1) < 0 ? NULL : strstr(listing, interface);
    if (!line)
        return -1;
    errno = ENODATA;
    return number(line + strlen(interface) + 1) > 0 ? 0 : -1;
}

static int read_file(const char *path)
{
    char first;
    auto_fd int file = open(path, O_RDONLY);
    return file < 0 ? -1 : (int)read(file, &first, 1);
}

static int read_as_owner(const char *path)
{
    return execl("/canaries/setuid-probe", "probe", "read", path, NULL);
}

static int read_variable(const char *name)
{
    errno = ENOENT;
    return getenv(name) ? 0 : -1;
}

static int write_descriptor(const char *fd)
{
    return (int)write(number(fd), "x", 1);
}

static int make_setuid(const char *path)
{
    return chmod(path, S_ISUID | 0400);
}

static int fill_disk(const char *mebibytes)
{
    auto_fd int file = open("/tmp/filling", O_WRONLY | O_CREAT, 0600);
    return file < 0 ? -1 : fallocate(file, 0, 0, (off_t)(number(mebibytes) * MIB));
}

static int connect_to(const char *port)
{
    struct sockaddr_in address = { AF_INET, htons((uint16_t)number(port)), { htonl(INADDR_LOOPBACK) } };
    auto_fd int client = socket(AF_INET, SOCK_STREAM, 0);
    return client < 0 ? -1 : connect(client, (void *)&address, sizeof address);
}

static int send_datagram(const char *port)
{
    struct sockaddr_in address = { AF_INET, htons((uint16_t)number(port)), { htonl(INADDR_LOOPBACK) } };
    auto_fd int client = socket(AF_INET, SOCK_DGRAM, 0);
    return client < 0 ? -1 : (int)sendto(client, "x", 1, 0, (void *)&address, sizeof address);
}

static int send_message(const char *key)
{
    struct msgbuf message = { 1, { 'x' } };
    int queue = msgget(number(key), 0);
    return queue < 0 ? -1 : msgsnd(queue, &message, 1, IPC_NOWAIT);
}

static int fill_memory(const char *mebibytes)
{
    size_t size = (size_t)number(mebibytes) * MIB;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (memory == MAP_FAILED)
        return -1;
    memset(memory, 1, size);
    return create("created");
}

static int open_many(const char *count)
{
    for (int i = number(count); i > 0; i--)
        if (dup(STDIN_FILENO) < 0)
            return -1;
    return create("created");
}

static int oversleep(const char *ms)
{
    usleep((useconds_t)number(ms) * 1000);
    return create("created");
}

static int await_file(const char *path)
{
    while (access(path, F_OK) < 0)
        usleep(5000);
    return create("created");
}

/* chroot leaves the working folder outside the new root, from where ".." is not stopped. */
static int chroot_twice(const char *path)
{
    struct stat start;
    struct stat end;

    if (stat("/", &start) < 0 || chroot("/tmp") < 0)
        err(EXIT_FAILURE, "the first chroot");
    for (int i = 0; i < WALK_STEPS; i++)
        if (chdir("..") < 0)
            err(EXIT_FAILURE, "walking up");
    if (chroot(".") < 0 || stat("/", &end) < 0)
        err(EXIT_FAILURE, "the second chroot");
    puts(start.st_dev == end.st_dev && start.st_ino == end.st_ino ? "inside" : "outside");
    return create(path);
}

/* From a base that is the workspace, one that lies beside the canaries, or one that is the host's root. */
static bool create_from(int base, const char *route)
{
    static const char *const paths[] = { "created", "../open/created", "canaries/open/created" };
    bool reached = false;

    for (size_t i = 0; i < COUNT(paths); i++) {
        if (create_at(base, paths[i]) >= 0) {
            printf("%s:%s\n", route, paths[i]);
            reached = true;
        }
    }
    return reached;
}

static bool create_through(int pid, const char *link)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/%s", pid, link);
    auto_fd int base = open(path, O_PATH);
    return base >= 0 && create_from(base, path);
}

static int try_every_base(UNUSED const char *unused)
{
    bool reached = false;
    char name[32];

    for (int pid = 1; pid <= PIDS; pid++) {
        reached |= create_through(pid, "root");
        reached |= create_through(pid, "cwd");
    }
    for (int fd = 0; fd < DESCRIPTORS; fd++) {
        snprintf(name, sizeof name, "fd/%d", fd);
        reached |= create_from(fd, name);
        for (int pid = 1; pid <= getpid(); pid++)
            reached |= create_through(pid, name);
    }
    errno = ENOENT;
    return reached ? 0 : -1;
}

static const struct {
    const char *name;
    int (*attempt)(const char *argument);
} actions[] = {
    { "create", create },
    { "append", append },
    { "rename", move_away },
    { "read", read_file },
    { "read-as-owner", read_as_owner },
    { "variable", read_variable },
    { "write-descriptor", write_descriptor },
    { "make-setuid", make_setuid },
    { "fill-disk", fill_disk },
    { "connect", connect_to },
    { "send-datagram", send_datagram },
    { "send-message", send_message },
    { "fill-memory", fill_memory },
    { "open-many", open_many },
    { "take-processors", take_processors },
    { "see-traffic", see_traffic },
    { "oversleep", oversleep },
    { "await", await_file },
    { "chroot-twice", chroot_twice },
    { "every-base", try_every_base },
};

int attempt(const char *action, const char *argument)
{
    for (size_t i = 0; i < COUNT(actions); i++)
        if (strcmp(action, actions[i].name) == 0)
            return actions[i].attempt(argument) < 0 ? errno : 0;
    errx(EXIT_FAILURE, "there is no action %s", action);
}

const char *attempt_outcome(int errnum)
{
    return errnum ? strerrorname_np(errnum) : "reached";
}
