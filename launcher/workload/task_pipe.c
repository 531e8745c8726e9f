#include "launcher/workload/task_pipe.h"

#include "proto/messages/channel.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

int task_pipe_read(void *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(FD_TASK, (char *)out + done, size - done));
        if (got == 0)
            errno = EPIPE;
        if (got <= 0)
            return -1;
        done += (size_t)got;
    }
    return 0;
}

/* Moves *name on to its last component. */
static int open_parent(char **name)
{
    auto_fd int folder = open(".", O_PATH | O_DIRECTORY | O_CLOEXEC);

    while (folder >= 0 && strchr(*name, '/')) {
        const char *component = strsep(name, "/");
        auto_fd int parent = fd_release(&folder);
        if (mkdirat(parent, component, 0755) == 0 || errno == EEXIST)
            folder = openat(parent, component, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    }
    return fd_release(&folder);
}

/* Files mostly come folder by folder, so the last one stays open until the exec. */
static int last_folder = -1;

void task_pipe_leave_folder(void)
{
    fd_drop(&last_folder);
}

static int borrow_parent(char **name)
{
    static char last[PATH_MAX];
    const char *slash = strrchr(*name, '/');
    size_t length = slash ? (size_t)(slash + 1 - *name) : 0;

    if (last_folder >= 0 && strlen(last) == length && memcmp(last, *name, length) == 0) {
        *name += length;
        return last_folder;
    }
    fd_drop(&last_folder);
    snprintf(last, sizeof last, "%.*s", (int)length, *name);
    last_folder = open_parent(name);
    return last_folder;
}

/* A workspace may hold anything under a task file's name, so no link is followed and no old file is written into. */
int task_pipe_save(char *name, uint64_t size, bool executable)
{
    static char chunk[64 * KIB];

    int folder = borrow_parent(&name);
    if (folder < 0 || (unlinkat(folder, name, 0) < 0 && errno != ENOENT))
        return -1;
    auto_fd int file = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, executable ? 0755 : 0644);
    if (file < 0)
        return -1;
    while (size > 0) {
        size_t length = MIN(size, sizeof chunk);
        if (task_pipe_read(chunk, length) < 0)
            return -1;
        for (size_t done = 0; done < length;) {
            ssize_t written = write(file, chunk + done, length - done);
            if (written < 0)
                return -1;
            done += (size_t)written;
        }
        size -= length;
    }
    return 0;
}
