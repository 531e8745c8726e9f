/* One line of a batch's input: a request, and the id that its answer will carry. */
#pragma once

#include "client/cli/base/lines.h"
#include "proto/json/json.h"

struct entry {
    struct json_object *request; /* without the id; NULL if the line is bad */
    struct json_object *id;      /* NULL if it has none */
    struct error error;          /* why it is bad */
};

#define auto_entry __attribute__((cleanup(entry_clear)))

void entry_parse(const struct line *line, struct entry *entry);
void entry_clear(struct entry *entry);
