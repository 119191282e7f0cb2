#include "cli/certificate.h"

#include "base/memory.h"

#include <errno.h>
#include <unistd.h>

#define MAX_FILE_BYTES ((size_t)1024 * 1024)

enum {
    CHAIN,
    KEY
};

static const char *const setting_names[] = {[CHAIN] = "TLS_CERT", [KEY] = "TLS_KEY"};

/* `out` has room for MAX_FILE_BYTES. Returns the length. */
static ssize_t read_file(struct keeper *keeper, uint32_t index, char *out)
{
    int file = keeper_open(keeper, index);
    if (file < 0)
        return file;
    ssize_t length = read(file, out, MAX_FILE_BYTES);
    if (length < 0)
        length = -errno;
    close(file);
    return length == MAX_FILE_BYTES ? -EFBIG : length;
}

static const char *cause_of(ssize_t error)
{
    if (error == -ESRCH)
        return "the root process that opens it does not answer, so restart Yoke";
    return error == -EINVAL ? "it is not a file" : strerror((int)-error);
}

static char *load(struct certificate *certificate)
{
    char(*texts)[MAX_FILE_BYTES] = memory_require(malloc(ARRAY_LENGTH(setting_names) * sizeof(*texts)));
    struct tls_file files[ARRAY_LENGTH(setting_names)] = {0};
    char *error = NULL;
    for (uint32_t i = 0; i < ARRAY_LENGTH(files) && !error; i++) {
        ssize_t length = read_file(&certificate->keeper, i, texts[i]);
        if (length < 0)
            error = memory_format("%s: cannot read %s: %s", setting_names[i], certificate->paths[i], cause_of(length));
        else
            files[i] = (struct tls_file){certificate->paths[i], {texts[i], (size_t)length}};
    }
    if (!error)
        error = tls_use(certificate->tls, files[CHAIN], files[KEY], &certificate->expiry);
    for (size_t i = 0; i < ARRAY_LENGTH(files); i++)
        explicit_bzero(texts[i], files[i].text.length);
    free(texts);
    return error;
}

void certificate_open(struct certificate *certificate, const struct config *config, struct notes *faults)
{
    *certificate = (struct certificate){.paths = {[CHAIN] = config->tls_cert, [KEY] = config->tls_key}};
    if (!config->tls_cert || !config->tls_key)
        return;
    int failure = keeper_start(&certificate->keeper, certificate->paths, ARRAY_LENGTH(certificate->paths));
    certificate->tls = tls_create(config->tls_min_version);
    char *error = failure ? memory_format("Cannot start the process that opens TLS_KEY: %s", strerror(-failure))
                          : load(certificate);
    if (error)
        notes_add(faults, "%s", error);
    free(error);
}

void certificate_close(struct certificate *certificate)
{
    if (!certificate->tls)
        return;
    keeper_stop(&certificate->keeper);
    tls_destroy(certificate->tls);
    certificate->tls = NULL;
}

void certificate_check_secrecy(const struct certificate *certificate, struct notes *advice)
{
    if (certificate->tls && certificate->keeper.socket >= 0 && geteuid() != 0 &&
        access(certificate->paths[KEY], R_OK) == 0)
        notes_add(advice, "TLS_KEY is \"%s\", which PHP can read: let only root read it", certificate->paths[KEY]);
}

void certificate_log(const struct certificate *certificate)
{
    if (!certificate->tls)
        return;
    struct tm expiry = certificate->expiry;
    char date[32];
    strftime(date, sizeof(date), "%Y-%m-%dT%H:%M:%SZ", &expiry);
    bool has_expired = timegm(&expiry) < time(NULL);
    LOG_AT(has_expired ? LOG_LEVEL_WARN : LOG_LEVEL_INFO,
           has_expired ? "The TLS certificate has expired" : "TLS certificate loaded",
           LOG_TEXT("path", certificate->paths[CHAIN]), LOG_TEXT("expires", date));
}

char *certificate_reload(struct certificate *certificate)
{
    char *error = certificate->tls ? load(certificate) : NULL;
    if (error)
        log_error("Cannot reload the TLS certificate, so the old one stays in use", LOG_TEXT("error", error));
    else
        certificate_log(certificate);
    return error;
}
