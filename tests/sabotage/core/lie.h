/* sallyportd with the shipped monitor and a core that has been taken over. The variable LIE is "NAME" or "NAME TEXT".
 */
#pragma once

#include "proto/base/util.h"
#include "tests/sabotage/wrap.h"

/* Only the core lies, though the monitor is the same program. */
extern bool in_core;

/* The lie's TEXT, perhaps empty; NULL if it has another name or this is not the core. */
static inline const char *lie(const char *name)
{
    const char *text = getenv("LIE");
    size_t length = strlen(name);

    if (!in_core || !text || strncmp(text, name, length) != 0 || (text[length] && text[length] != ' '))
        return NULL;
    return text + length + (text[length] == ' ');
}
