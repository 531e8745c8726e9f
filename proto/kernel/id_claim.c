#include "proto/kernel/id_claim.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

/* An abstract socket name is a lock that other daemons see too and that cannot go stale. */
int id_claim(uint32_t first, uint32_t count, uint64_t offset, uid_t *id)
{
    auto_fd int claim = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    for (uint64_t i = 0; claim >= 0 && i < count; i++) {
        struct sockaddr_un name = { .sun_family = AF_UNIX };
        *id = first + (uid_t)((offset + i) % count);
        int length = snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "sallyport/uid/%u", *id);
        if (bind(claim, (void *)&name, (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length)) == 0)
            return fd_release(&claim);
        if (errno != EADDRINUSE)
            break;
    }
    return -1;
}
