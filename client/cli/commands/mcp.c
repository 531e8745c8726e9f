#include "client/cli/base/fields.h"
#include "client/cli/commands/commands.h"
#include "client/cli/flags/request_flags.h"
#include "client/cli/mcp/scratch.h"
#include "client/cli/mcp/server.h"
#include "client/cli/print/terminal.h"
#include "proto/base/text.h"

#define SHOWN_USUAL_BYTES (16 * KIB)
#define SHOWN_MIN_BYTES 256
#define SHOWN_MAX_BYTES (256 * KIB)
#define TTL_USUAL_MS 120000
#define TTL_MIN_MS 1000
#define TTL_MAX_MS 3600000

static int set_shown(void *tool, UNUSED const struct flag *flag, const char *value, struct error *error)
{
    uint64_t bytes = 0;

    if (size_parse(value, &bytes, error) < 0)
        return -1;
    if (bytes < SHOWN_MIN_BYTES || bytes > SHOWN_MAX_BYTES)
        return error_invalid(error, "%s is out of range: give 256B to 256K", value);
    ((struct tool *)tool)->shown_bytes = bytes;
    return 0;
}

static int set_ttl(void *tool, UNUSED const struct flag *flag, const char *value, struct error *error)
{
    uint64_t ms = 0;

    if (duration_parse(value, 1000, &ms, error) < 0)
        return -1;
    if (ms < TTL_MIN_MS || ms > TTL_MAX_MS)
        return error_invalid(error, "%s is out of range: give 1s to 1h", value);
    ((struct tool *)tool)->ttl_ms = ms;
    return 0;
}

static const struct flag mcp_flags[] = {
    { "--session", NULL, "keep one sandbox for all calls, with tools for files, jobs and Python", flag_set_true,
      offsetof(struct tool, has_session) },
    { "--ttl", "TIME", "how long the session outlives a server that is killed (default 2m)", set_ttl },
    { "--show", "SIZE", "how much of each stream or file the model sees (default 16K)", set_shown },
    { 0 },
};

static int add_scratch(struct tool *tool, struct scratch *scratch, struct error *error)
{
    if (scratch_create(scratch, error) < 0)
        return -1;
    struct json_object *workspace = put_object(tool_scope(tool), "workspace");
    put_string(workspace, "path", scratch->workspace);
    put_string(workspace, "mode", "rw");
    tool->has_scratch = true;
    return 0;
}

/* The model is told the image's folder and user. A wrong name is also best found while the person is looking. */
static int find_image(struct client *client, const char *name, struct json_object **image, struct error *error)
{
    auto_json struct json_object *request = must(json_object_new_object());
    auto_json struct json_object *answer = NULL;
    struct json_object *found = NULL;

    put_string(request, "action", "images");
    if (client_act(client, request, &answer, error) < 0)
        return -1;
    for (size_t i = 0; i < list_length(get_field(answer, "images")); i++) {
        struct json_object *next = json_object_array_get_idx(get_field(answer, "images"), i);
        bool is_own = !json_object_get_boolean(get_field(next, "shared"));
        if ((has_text(next, "name", name) || has_text(next, "digest", name)) && (!found || is_own))
            found = next;
    }
    if (!found)
        return error_invalid(error, "--image: there is no image %s; `sallyport image list` shows yours", name);
    *image = json_object_get(found);
    return 0;
}

static int mcp_main(int argc, char **argv)
{
    /* Declared first, so removed last: by then the daemon and its runs are gone. */
    __attribute__((cleanup(scratch_remove))) struct scratch scratch = SCRATCH_INIT;
    auto_client struct client client = CLIENT_INIT;
    auto_json struct json_object *defaults = request_new();
    struct tool tool = { .defaults = defaults, .shown_bytes = SHOWN_USUAL_BYTES };
    const struct flag_group groups[] = {
        { socket_flags, &client },     { key_flags, &client },
        { standalone_flags, &client }, { limit_flags, defaults },
        { scope_flags, defaults },     { cgroup_flags, defaults },
        { start_flags, defaults },     { task_flags, defaults },
        { mcp_flags, &tool },          { 0 },
    };
    struct error error;

    arguments_parse(&command_mcp, groups, argc, argv);
    if (tool.ttl_ms && !tool.has_session)
        usage_error(&command_mcp, "--ttl is for --session");
    if (tool.has_session && get_field(tool_scope(&tool), "cgroup"))
        usage_error(&command_mcp, "a session needs cgroups: drop --session or --no-cgroup");
    tool.ttl_ms = tool.ttl_ms ? tool.ttl_ms : TTL_USUAL_MS;
    if (client.standalone && !get_field(tool_scope(&tool), "workspace") && add_scratch(&tool, &scratch, &error) < 0)
        return fail(&error);
    auto_json struct json_object *granted = tool_granted(&tool);
    if (client_open(&client, granted, &error) < 0)
        return fail(&error);
    const char *image_name = get_string(tool_scope(&tool), "image");
    auto_json struct json_object *image = NULL;
    if (image_name && find_image(&client, image_name, &image, &error) < 0)
        return fail(&error);
    tool_take_image(&tool, image);
    if (isatty(STDIN_FILENO))
        say("waiting for an MCP client on stdin; an agent's configuration usually starts this command");
    return mcp_serve(&tool, &client, granted);
}

const struct command command_mcp = {
    .name = "mcp",
    .synopsis = "[OPTIONS]",
    .summary = "give an agent a sandbox, as an MCP server on stdio",
    .details = "Serves the tool `run` over the Model Context Protocol. The flags fix the scope: the model can\n"
               "narrow it for a call and never widen it. Files last between calls in an rw --workspace;\n"
               "--standalone makes a temporary one if you name none.\n\n"
               "With --session all calls share one sandbox, and there are also tools to read and write files,\n"
               "to run programs in the background, and to run Python that keeps its variables and shows plots.",
    .examples = "  sallyport mcp --standalone\n"
                "  sallyport mcp --standalone --session --memory 2G\n"
                "  sallyport mcp --standalone --workspace ~/project --guard --secret API_TOKEN@example.org:443\n",
    .main = mcp_main,
};
