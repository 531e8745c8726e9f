#include "launcher/controls/used_network.h"

#include "proto/kernel/kernel_file.h"

#include <ctype.h>
#include <fcntl.h>

/* Whatever outlives a socket, such as a closing connection or a cached route, took a packet or a flow label. */
static const struct {
    const char *name;
    bool may_be_absent; /* with IPv6 */
} counts[] = { { "dev" }, { "snmp" }, { "netstat" }, { "snmp6", true }, { "ip6_flowlabel", true } };

/* Two rows of `snmp` begin with settings, which no workload can change. */
static unsigned settings_in(const char *line)
{
    return strncmp(line, "Ip: ", 4) == 0 ? 2 : strncmp(line, "Tcp: ", 5) == 0 ? 4 : 0;
}

static bool all_are_zero(char *text)
{
    for (char *line; (line = strsep(&text, "\n"));) {
        unsigned skipped = settings_in(line);

        /* The first word names the row. A flow label's row has the time that it lingers for. */
        for (const char *at = line + strcspn(line, " \t:"); *at; at += strcspn(at, " \t")) {
            at += strspn(at, " \t:");
            if (skipped > 0)
                skipped--;
            else if (isdigit((unsigned char)*at) && *at != '0')
                return false;
        }
    }
    return true;
}

const char *used_network_trace(unsigned own_sockets)
{
    static char text[16 * KIB];
    auto_fd int folder = open("/proc/self/net", O_PATH | O_CLOEXEC);
    uint64_t sockets;

    if (kernel_file_number(folder, "sockstat", "sockets: used", &sockets) < 0 || sockets > own_sockets)
        return "sockstat";
    for (size_t i = 0; i < COUNT(counts); i++)
        if (kernel_file_read(folder, counts[i].name, text, sizeof text) < 0
                ? errno != ENOENT || !counts[i].may_be_absent
                : !all_are_zero(text))
            return counts[i].name;
    return NULL;
}
