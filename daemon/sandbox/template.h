/* Keeps the mount namespace that launchers copy /dev, /etc and /sys from. The daemon never enters it. */
#pragma once

#include "proto/events.h"

struct template
{
    int namespace;       /* or -1 */
    uint64_t generation; /* one built before the last drop may have what that was meant to forget */
    struct event *expiry;
};

void template_init(struct template *template, struct event_base *base);
void template_clear(struct template *template);

/* Takes the descriptor, unless its launcher was started in an earlier generation. */
void template_offer(struct template *template, uint64_t generation, int *namespace);
void template_drop(struct template *template);
