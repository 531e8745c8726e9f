#include "launcher/workload/stdin_file.h"

#include "proto/messages/plan.h"
#include "proto/wire/digest.h"

#include <fcntl.h>
#include <sys/stat.h>

struct moment moment_now(void)
{
    struct timespec used = { 0 };

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (struct moment){ monotonic_us(), (uint64_t)used.tv_sec * 1000000 + (uint64_t)used.tv_nsec / 1000 };
}

/* It leaves a tenth of the free time for the last read, and for the supervisor's earlier start. */
static int check_cost(uint64_t bytes, struct moment began)
{
    struct moment now = moment_now();
    bool is_late = now.wall_us - began.wall_us > FILES_FREE_WALL_MS * 900ULL ||
                   now.cpu_us - began.cpu_us > FILES_FREE_CPU_MS * 900ULL;

    errno = bytes > STDIN_FILE_MAX_BYTES ? EFBIG : ETIME;
    return bytes > STDIN_FILE_MAX_BYTES || is_late ? -1 : 0;
}

int stdin_file_open(const char *path, struct moment began, struct stdin_file *out)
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
    while ((size = pread(file, chunk, sizeof chunk, (off_t)digest.size)) > 0) {
        digest_add(&digest, chunk, (size_t)size);
        if (check_cost(MAX(digest.size, (uint64_t)seen.st_size), began) < 0)
            return -1;
    }
    if (size < 0 || fcntl(file, F_SETFL, 0) < 0 || dup2(file, STDIN_FILENO) < 0)
        return -1;
    out->bytes = digest.size;
    digest_hex(&digest, out->sha256);
    return 0;
}
