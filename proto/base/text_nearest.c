/* Guessing what a mistyped name meant. */
#include "proto/base/text.h"

#include <ctype.h>

#define WORD_MAX_BYTES 48

static bool same_letter(char a, char b)
{
    return tolower((uint8_t)a) == tolower((uint8_t)b);
}

/* Insertions, deletions, replacements and swaps of neighbours, whatever the case. */
static size_t edits_between(const char *a, size_t a_size, const char *b, size_t b_size)
{
    size_t edits[WORD_MAX_BYTES + 1][WORD_MAX_BYTES + 1] = { 0 };

    for (size_t i = 0; i <= a_size; i++) {
        for (size_t j = 0; j <= b_size; j++) {
            size_t best = i + j;
            if (i > 0 && j > 0) {
                best = MIN(edits[i - 1][j], edits[i][j - 1]) + 1;
                best = MIN(best, edits[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            }
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]))
                best = MIN(best, edits[i - 2][j - 2] + 1);
            edits[i][j] = best;
        }
    }
    return edits[a_size][b_size];
}

const char *text_nearest(const char *word, const char *const *names)
{
    size_t size = strlen(word), fewest = SIZE_MAX;
    const char *nearest = NULL;

    for (; size <= WORD_MAX_BYTES && *names; names++) {
        size_t name_size = strnlen(*names, WORD_MAX_BYTES);
        size_t edits = edits_between(word, size, *names, name_size);
        bool mistyped = edits <= MAX(size, name_size) / 3;
        bool part = MIN(size, name_size) >= 3 && (strcasestr(*names, word) || strcasestr(word, *names));
        if ((mistyped || part) && edits < fewest) {
            fewest = edits;
            nearest = *names;
        }
    }
    return nearest;
}
