/* What a workload tells its supervisor between release and exec. */
#pragma once

#include "proto/base/util.h"
#include "proto/messages/report.h"

struct exec_failure {
    uint32_t type, step;
    int32_t errnum;
};

/* The supervisor answers with the bare type once it has started the clock, and told the daemon so for its backstop. */
struct files_written {
    uint32_t type, padding;
    uint64_t cpu_us;
    struct stdin_file stdin_file;
};

/* The channel closes on exec, so none of it comes from the program. */
union workload_word {
    uint32_t type;
    struct files_written written;
    struct exec_failure failure;
};
