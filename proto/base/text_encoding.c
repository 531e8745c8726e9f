#include "proto/base/text_encoding.h"

#include <iconv.h>

enum encoding encoding_detect(const void *start, size_t size)
{
    const uint8_t *first = start;

    if (size < ENCODING_SAMPLE_BYTES)
        return ENCODING_UTF8;
    /* Our files begin with ASCII, so one NUL among the first two bytes gives away UTF-16 that has no mark. */
    if (memcmp(first, "\xff\xfe", 2) == 0 || (first[0] != 0 && first[1] == 0))
        return ENCODING_UTF16LE;
    if (memcmp(first, "\xfe\xff", 2) == 0 || (first[0] == 0 && first[1] != 0))
        return ENCODING_UTF16BE;
    return ENCODING_UTF8;
}

int utf16_to_utf8(enum encoding from, const void *data, size_t size, struct bytes *out, struct error *error)
{
    if (size % 2 != 0)
        return error_invalid(error, "is UTF-16 that ends in half a character; save it as UTF-8");
    iconv_t converter = iconv_open("UTF-8", from == ENCODING_UTF16BE ? "UTF-16BE" : "UTF-16LE");
    if ((intptr_t)converter == -1)
        return error_invalid(error, "is UTF-16, and the C library's converter cannot be loaded; save it as UTF-8");

    size_t room = size / 2 * 3; /* two bytes become at most three */
    char *unread = (char *)data, *converted = must(malloc(room + 1)), *end = converted;
    bool failed = iconv(converter, &unread, &size, &end, &room) == (size_t)-1;
    iconv_close(converter);
    if (failed) {
        free(converted);
        return error_invalid(error, "is UTF-16 with a lone surrogate; save it as UTF-8");
    }
    *end = '\0';
    *out = (struct bytes){ (uint8_t *)converted, (size_t)(end - converted) };
    return 0;
}

int text_normalize(struct bytes *text, struct error *error)
{
    enum encoding encoding = encoding_detect(text->data, text->size);
    size_t mark_bytes = strlen(UTF8_MARK);

    if (encoding != ENCODING_UTF8) {
        uint8_t *original = text->data;
        if (utf16_to_utf8(encoding, original, text->size, text, error) < 0)
            return -1;
        free(original);
    }
    if (text->size >= mark_bytes && memcmp(text->data, UTF8_MARK, mark_bytes) == 0) {
        text->size -= mark_bytes;
        memmove(text->data, text->data + mark_bytes, text->size);
        text->data[text->size] = '\0';
    }
    return 0;
}
