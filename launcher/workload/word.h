/* What a workload tells its supervisor between release and exec. */
#pragma once

#include "proto/base/util.h"
#include "proto/messages/report.h"

struct exec_failure {
    uint32_t type, step;
    int32_t errnum;
};

/* Measured by the workload, so that it need not wait for the supervisor and a late supervisor gives no time away. */
struct files_written {
    uint32_t type, padding;
    uint64_t at_us, cpu_us;
    struct stdin_file stdin_file;
};

/* The channel closes on exec, so none of it comes from the program. */
union workload_word {
    uint32_t type;
    struct files_written written;
    struct exec_failure failure;
};
