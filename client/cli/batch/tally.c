#include "client/cli/batch/tally.h"

#include "client/cli/dispatcher.h"
#include "client/cli/fields.h"
#include "client/cli/terminal.h"

#include <inttypes.h>
#include <sys/ioctl.h>

#define MAX_KINDS 64
#define BAR_MAX_CELLS 30
#define BAR_MIN_CELLS 5

struct tally tally_new(void)
{
    const char *terminal = getenv("TERM");

    return (struct tally){
        .has_bar = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0),
        .kinds = must(json_object_new_object()),
        .began_us = monotonic_us(),
    };
}

void tally_clear(struct tally *tally)
{
    json_object_put(tally->kinds);
}

void tally_add(struct tally *tally, struct json_object *result, struct json_object *refusal)
{
    bool exited = has_text(result, "outcome", "exited"), succeeded = exited && get_integer(result, "exit_code") == 0;
    char kind[64];

    if (refusal)
        snprintf(kind, sizeof kind, "error %s", refusal_reason(refusal));
    else if (exited)
        snprintf(kind, sizeof kind, "exited %s", succeeded ? "0" : "non-zero");
    else
        snprintf(kind, sizeof kind, "%s", text_or(result, "outcome", "unknown"));
    const char *name = get_field(tally->kinds, kind) || field_count(tally->kinds) < MAX_KINDS ? kind : "other";
    put_integer(tally->kinds, name, get_integer(tally->kinds, name) + 1);
    tally->answered++;
    tally->errors += refusal != NULL;
    tally->failed += !refusal && !succeeded;
}

static double elapsed_s(const struct tally *tally)
{
    return (double)(monotonic_us() - tally->began_us + 1) / 1e6;
}

static void describe(const struct tally *tally, FILE *out)
{
    uint64_t done = tally->answered + tally->skipped;
    double rate = (double)tally->answered / elapsed_s(tally);

    fprintf(out, "%" PRIu64, done);
    if (tally->total)
        fprintf(out, "/%" PRIu64, tally->total);
    else
        fprintf(out, " done");
    fprintf(out, "  %.*f/s", rate < 10, rate);
    if (tally->total > done && tally->answered > 0) {
        uint64_t left_s = (uint64_t)((double)(tally->total - done) / rate) + 1;
        fprintf(out, "  %" PRIu64 ":%02" PRIu64 " left", left_s / 60, left_s % 60);
    }
    if (tally->failed)
        fprintf(out, "  failed: %" PRIu64, tally->failed);
    if (tally->errors)
        fprintf(out, "  errors: %" PRIu64, tally->errors);
}

void tally_draw(struct tally *tally)
{
    struct winsize window = { 0 };
    char figures[192] = "", bar[BAR_MAX_CELLS + 4] = "", line[sizeof bar + sizeof figures];

    if (!tally->has_bar || monotonic_us() - tally->drawn_us < BAR_INTERVAL_MS * 1000ULL)
        return;
    FILE *out = must(fmemopen(figures, sizeof figures - 1, "w"));
    describe(tally, out);
    (void)fclose(out);

    int columns = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 ? window.ws_col : 80;
    int cells = MIN(BAR_MAX_CELLS, columns - 58); /* not by the figures' length, or the bar would jitter */
    if (tally->total && cells >= BAR_MIN_CELLS) {
        uint64_t filled = MIN(tally->answered + tally->skipped, tally->total) * (uint64_t)cells / tally->total;
        snprintf(bar, sizeof bar, "[%*s] ", cells, "");
        memset(bar + 1, '#', filled);
    }
    snprintf(line, sizeof line, "%s%s", bar, figures);
    fprintf(stderr, "\r%.*s\033[K", columns - 1, line);
    tally->bar_is_shown = true;
    tally->drawn_us = monotonic_us();
}

void tally_erase(struct tally *tally)
{
    if (tally->bar_is_shown)
        (void)fputs("\r\033[K", stderr);
    tally->bar_is_shown = false;
}

void tally_summarize(struct tally *tally)
{
    tally_erase(tally);
    say("%" PRIu64 " line%s answered in %.1fs", tally->answered, tally->answered == 1 ? "" : "s", elapsed_s(tally));
    json_object_object_foreach(tally->kinds, name, count)
        say("%8" PRId64 "  %s", json_object_get_int64(count), name);
    if (tally->skipped)
        say("%" PRIu64 " more answered earlier, %" PRIu64 " of them with an error", tally->skipped,
            tally->skipped_errors);
}
