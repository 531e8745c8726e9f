#include "daemon/config/cores.h"

uint32_t online_cores(void)
{
    static long cores;

    if (cores < 1)
        cores = sysconf(_SC_NPROCESSORS_ONLN);
    return cores < 1 ? 1 : (uint32_t)cores;
}
