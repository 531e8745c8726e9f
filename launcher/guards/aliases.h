/* The other names in a folder by which what is hidden or protected could be reached. */
#pragma once

#include "launcher/guards/search.h"

/* Guards the hard links to each file that is guarded, and what the symlinks in a protected folder lead to. */
int guards_add_aliases(struct search *search);
