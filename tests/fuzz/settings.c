/* Any command line, an argument on each line, is loaded or refused. The same parsers read the environment. */
#include "config/describe.h"
#include "config/load.h"
#include "fuzz.h"

#include <jansson.h>
#include <netdb.h>

#define MAX_ARGUMENTS 16

/* The build wraps getaddrinfo(), so that no name which a fuzzer made up is ever looked up. */
__typeof__(getaddrinfo) __real_getaddrinfo, __wrap_getaddrinfo;

int __wrap_getaddrinfo(const char *host, const char *port, const struct addrinfo *hints, struct addrinfo **found)
{
    struct addrinfo numeric = *hints;
    numeric.ai_flags |= AI_NUMERICHOST;
    return __real_getaddrinfo(host, port, &numeric, found);
}

static void check_description(const struct config *config)
{
    char *text;
    size_t length;
    FILE *out = memory_require(open_memstream(&text, &length));
    describe_values(out, config);
    fclose(out);
    json_t *values = json_loadb(text, length, 0, NULL);
    REQUIRE(json_is_object(values));
    json_decref(values);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = memory_require(strndup((const char *)data, size));
    char *arguments[MAX_ARGUMENTS + 1] = {0};
    char *rest = text;
    for (size_t i = 0; i < MAX_ARGUMENTS; i++)
        arguments[i] = strtok_r(i == 0 ? text : NULL, "\n", &rest);

    struct config config = {0};
    struct config_report report = {0};
    if (config_load(&config, arguments, &report) < 0) {
        REQUIRE(report.faults.count == 1);
    } else if (report.faults.count == 0) {
        REQUIRE(config.workers_min >= 1 && config.workers_min <= config.workers_max && config.gateway_threads >= 1);
        check_description(&config);
    }
    for (size_t i = 0; i < report.faults.count; i++)
        REQUIRE(!strpbrk(report.faults.items[i], "\r\n\033"));
    config_free(&config);
    config_report_free(&report);
    free(text);
    return 0;
}
