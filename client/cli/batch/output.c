#include "client/cli/batch/output.h"

#include "proto/base/text.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

static bool is_same_file(const struct stat *one, const struct stat *other)
{
    return S_ISREG(one->st_mode) && one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

static int load(struct earlier *earlier, struct error *error)
{
    auto_fd int fd = open(earlier->path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

    if (fd < 0)
        return error_invalid(error, "--resume: %s: %s", earlier->path, strerror(errno));
    return earlier_load(earlier, fd, error);
}

int output_open(const char *path, int input, struct earlier *earlier, struct error *error)
{
    auto_fd int fd = path ? open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0666)
                          : fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    const char *label = path ? path : "stdout";
    struct stat info, input_info;

    if (fd < 0 || fstat(fd, &info) < 0 || fstat(input, &input_info) < 0)
        return error_invalid(error, "%s: %s", label, strerror(errno));
    if (is_same_file(&info, &input_info))
        return error_invalid(error, "%s is the input too; write the answers to another file", label);
    if (path && earlier->path && !S_ISREG(info.st_mode))
        return error_invalid(error, "--resume: %s is not a regular file, so it cannot be read back", path);
    if (S_ISREG(info.st_mode) && (path || earlier->path) && flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return error_invalid(error, "another batch is writing to %s", label);
    if (path && !earlier->path && S_ISREG(info.st_mode) && info.st_size > 0)
        return error_invalid(error, "%s is not empty: add --resume to continue it, or remove it to start again", path);
    return earlier->path && load(earlier, error) < 0 ? -1 : fd_release(&fd);
}

int output_mend(int output, const struct earlier *earlier, struct error *error)
{
    struct stat info, earlier_info;

    if (!earlier->path || fstat(output, &info) < 0 || stat(earlier->path, &earlier_info) < 0 ||
        !is_same_file(&info, &earlier_info))
        return 0;
    if ((earlier->torn_at >= 0 && ftruncate(output, earlier->torn_at) < 0) || lseek(output, 0, SEEK_END) < 0 ||
        (earlier->lacks_newline && write_all(output, "\n", 1) < 0))
        return error_invalid(error, "%s: %s", earlier->path, strerror(errno));
    return 0;
}
