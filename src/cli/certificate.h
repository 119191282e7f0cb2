/* The files in TLS_CERT and TLS_KEY, from start-up through every reload. Without TLS, none of this does anything. */
#pragma once

#include "cli/keeper.h"
#include "config/report.h"
#include "http/tls.h"

struct certificate {
    struct tls *tls; /* NULL without TLS */
    const char *paths[2];
    struct keeper keeper;
    struct tm expiry;
};

/* Call before privileges are dropped. Close it even after a fault, and only once no connection is left. */
void certificate_open(struct certificate *certificate, const struct config *config, struct notes *faults);
void certificate_close(struct certificate *certificate);

/* Call after they are dropped: advises if PHP could read a key that it need not. */
void certificate_check_secrecy(const struct certificate *certificate, struct notes *advice);

/* Says which one is in use. */
void certificate_log(const struct certificate *certificate);

/* Reads the files again, and logs the outcome. Returns NULL, or why the old pair stays, for the caller to free. */
char *certificate_reload(struct certificate *certificate);
