#include "launcher/workload/stdin_file.h"

#include "proto/wire/digest.h"

#include <fcntl.h>
#include <sys/stat.h>

int stdin_file_open(const char *path, struct stdin_file *out)
{
    static char chunk[64 * KIB];
    auto_fd int file = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct digest digest = { 0 };
    struct stat seen;
    ssize_t size;

    if (file < 0 || fstat(file, &seen) < 0)
        return -1;
    errno = S_ISDIR(seen.st_mode) ? EISDIR : ESPIPE;
    if (!S_ISREG(seen.st_mode))
        return -1;
    while ((size = pread(file, chunk, sizeof chunk, (off_t)digest.size)) > 0)
        digest_add(&digest, chunk, (size_t)size);
    if (size < 0 || fcntl(file, F_SETFL, 0) < 0 || dup2(file, STDIN_FILENO) < 0)
        return -1;
    out->bytes = digest.size;
    digest_hex(&digest, out->sha256);
    return 0;
}
