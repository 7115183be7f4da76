// tutti-trace: turns the events that a process has left into its timeline.
#include <tutti/tutti.h>

#include <getopt.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WHOLE, FAILED, MISUSED, PARTIAL };

static const char usage[] =
    "usage: tutti-trace [-o TIMELINE] [--graph FILE] [--summary FILE] EVENTS\n"
    "\n"
    "Writes the trace of a program that did not end normally, from the events that it left.\n"
    "With no options, trace.json.events gives the timeline trace.json. A FILE of - is the standard error.\n"
    "\n"
    "If the events are truncated, damaged or still being written, it says so, writes what there is,\n"
    "by default to trace.partial.json, and exits with 3.\n";

static size_t without(const char *suffix, const char *text, size_t length) {
    const size_t own = strlen(suffix);
    return length > own && memcmp(text + length - own, suffix, own) == 0 ? length - own : length;
}

/// With no output named, the timeline goes to a name like that of the events, with this `ending`.
static tutti_status convert(const char *events, tutti_trace_options options, const char *ending,
                            uint32_t flags) {
    if (options.timeline_path != NULL || options.graph_path != NULL || options.summary_path != NULL) {
        return tutti_trace_convert(events, &options, flags);
    }
    const size_t stem = without(".json", events, without(".events", events, strlen(events)));
    const size_t bytes = stem + strlen(ending) + 1;
    char *path = malloc(bytes);
    if (path == NULL) {
        return tutti_set_last_error(TUTTI_OUT_OF_RESOURCES, "out of memory");
    }
    snprintf(path, bytes, "%.*s%s", (int)stem, events, ending);
    options.timeline_path = path;
    const tutti_status status = tutti_trace_convert(events, &options, flags);
    if (status == TUTTI_OK) {
        printf("wrote %s\n", path);
    }
    free(path);
    return status;
}

int main(int count, char **words) {
    static const struct option known[] = {{"timeline", required_argument, NULL, 'o'},
                                          {"graph", required_argument, NULL, 'g'},
                                          {"summary", required_argument, NULL, 's'},
                                          {"help", no_argument, NULL, 'h'},
                                          {NULL, 0, NULL, 0}};
    tutti_trace_options options = {.struct_size = sizeof options};
    bool is_misused = false;
    for (int letter = 0; (letter = getopt_long(count, words, "o:h", known, NULL)) != -1;) {
        if (letter == 'h') {
            fputs(usage, stdout);
            return WHOLE;
        }
        if (letter == '?' || *optarg == '\0') {
            is_misused = true;
        } else {
            *(letter == 'o'   ? &options.timeline_path
              : letter == 'g' ? &options.graph_path
                              : &options.summary_path) = optarg;
        }
    }
    if (is_misused || optind != count - 1) {
        fputs(usage, stderr);
        return MISUSED;
    }

    tutti_status status = convert(words[optind], options, ".json", 0);
    if (status == TUTTI_OK) {
        return WHOLE;
    }
    if (status == TUTTI_INVALID_STATE) {
        fprintf(stderr, "tutti-trace: %s; the trace shows only a part\n", tutti_last_error());
        status = convert(words[optind], options, ".partial.json", TUTTI_TRACE_CONVERT_PARTIAL);
    }
    if (status == TUTTI_OK) {
        return PARTIAL;
    }
    fprintf(stderr, "tutti-trace: %s\n", tutti_last_error());
    return FAILED;
}
