#include "client/cli/batch/progress.h"

#include "client/cli/base/fields.h"
#include "client/cli/print/terminal.h"
#include "client/cli/runs/dispatcher.h"

#include <inttypes.h>
#include <sys/ioctl.h>

#define MAX_KINDS 64
#define BAR_MAX_CELLS 30
#define BAR_MIN_CELLS 5

struct progress progress_new(void)
{
    const char *terminal = getenv("TERM");

    return (struct progress){
        .has_bar = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0),
        .kinds = must(json_object_new_object()),
        .began_us = monotonic_us(),
    };
}

void progress_clear(struct progress *progress)
{
    json_object_put(progress->kinds);
}

void progress_add(struct progress *progress, struct json_object *result, struct json_object *refusal)
{
    bool exited = has_text(result, "outcome", "exited"), succeeded = exited && get_integer(result, "exit_code") == 0;
    char kind[64];

    if (refusal)
        snprintf(kind, sizeof kind, "error %s", refusal_reason(refusal));
    else if (exited)
        snprintf(kind, sizeof kind, "exited %s", succeeded ? "0" : "non-zero");
    else
        snprintf(kind, sizeof kind, "%s", text_or(result, "outcome", "unknown"));
    const char *name = get_field(progress->kinds, kind) || field_count(progress->kinds) < MAX_KINDS ? kind : "other";
    put_integer(progress->kinds, name, get_integer(progress->kinds, name) + 1);
    progress->answered++;
    progress->errors += refusal != NULL;
    progress->failed += !refusal && !succeeded;
}

static double elapsed_s(const struct progress *progress)
{
    return (double)(monotonic_us() - progress->began_us + 1) / 1e6;
}

static void describe(const struct progress *progress, FILE *out)
{
    uint64_t done = progress->answered + progress->skipped;
    double rate = (double)progress->answered / elapsed_s(progress);

    fprintf(out, "%" PRIu64, done);
    if (progress->total)
        fprintf(out, "/%" PRIu64, progress->total);
    else
        fprintf(out, " done");
    fprintf(out, "  %.*f/s", rate < 10, rate);
    if (progress->total > done && progress->answered > 0) {
        uint64_t left_s = (uint64_t)((double)(progress->total - done) / rate) + 1;
        fprintf(out, "  %" PRIu64 ":%02" PRIu64 " left", left_s / 60, left_s % 60);
    }
    if (progress->failed)
        fprintf(out, "  failed: %" PRIu64, progress->failed);
    if (progress->errors)
        fprintf(out, "  errors: %" PRIu64, progress->errors);
}

void progress_draw(struct progress *progress)
{
    struct winsize window = { 0 };
    char figures[192] = "", bar[BAR_MAX_CELLS + 4] = "", line[sizeof bar + sizeof figures];

    if (!progress->has_bar || monotonic_us() - progress->drawn_us < BAR_INTERVAL_MS * 1000ULL)
        return;
    FILE *out = must(fmemopen(figures, sizeof figures - 1, "w"));
    describe(progress, out);
    (void)fclose(out);

    int columns = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 ? window.ws_col : 80;
    int cells = MIN(BAR_MAX_CELLS, columns - 58); /* not by the figures' length, or the bar would jitter */
    if (progress->total && cells >= BAR_MIN_CELLS) {
        uint64_t filled =
            MIN(progress->answered + progress->skipped, progress->total) * (uint64_t)cells / progress->total;
        snprintf(bar, sizeof bar, "[%*s] ", cells, "");
        memset(bar + 1, '#', filled);
    }
    snprintf(line, sizeof line, "%s%s", bar, figures);
    fprintf(stderr, "\r%.*s\033[K", columns - 1, line);
    progress->bar_is_shown = true;
    progress->drawn_us = monotonic_us();
}

void progress_erase(struct progress *progress)
{
    if (progress->bar_is_shown)
        (void)fputs("\r\033[K", stderr);
    progress->bar_is_shown = false;
}

void progress_summarize(struct progress *progress)
{
    progress_erase(progress);
    say("%" PRIu64 " line%s answered in %.1fs", progress->answered, progress->answered == 1 ? "" : "s",
        elapsed_s(progress));
    json_object_object_foreach(progress->kinds, name, count)
        say("%8" PRId64 "  %s", json_object_get_int64(count), name);
    if (progress->skipped)
        say("%" PRIu64 " more answered earlier, %" PRIu64 " of them with an error", progress->skipped,
            progress->skipped_errors);
}
