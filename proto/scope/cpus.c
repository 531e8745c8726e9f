#include "proto/scope/cpus.h"

#include <stdio.h>

static bool take_number(const char **at, unsigned long *out)
{
    char *end;

    *at += strspn(*at, " \t");
    if (**at < '0' || **at > '9')
        return false;
    *out = strtoul(*at, &end, 10);
    *at = end + strspn(end, " \t");
    return *out < CPU_SETSIZE;
}

bool cpus_parse(const char *text, cpu_set_t *out)
{
    CPU_ZERO(out);
    do {
        unsigned long first, last;

        if (!take_number(&text, &first))
            return false;
        last = first;
        if (*text == '-' && (text++, !take_number(&text, &last) || last < first))
            return false;
        for (; first <= last; first++)
            CPU_SET(first, out);
    } while (*text++ == ',');
    return text[-1] == '\0' || text[-1] == '\n';
}

const char *cpus_text(const cpu_set_t *cpus)
{
    static char text[CPUS_TEXT_BYTES];
    char *end = text;

    *end = '\0';
    for (int first = 0, last; first < CPU_SETSIZE; first = last + 1) {
        last = first;
        if (!CPU_ISSET(first, cpus))
            continue;
        while (last + 1 < CPU_SETSIZE && CPU_ISSET(last + 1, cpus))
            last++;
        end += sprintf(end, "%s%d", end == text ? "" : ",", first);
        if (last > first)
            end += sprintf(end, "-%d", last);
    }
    return text;
}
