/* What trusted proxies say of a request's client. Constant once made, so any thread may ask. */
#pragma once

#include "config/config.h"
#include "config/trust.h"
#include "http/message.h"

struct proxies {
    struct trust_list trusted;
    enum proxy_header header;
};

/* Room for the texts that proxies_apply() makes. */
struct proxied {
    char address[INET6_ADDRSTRLEN];
    char authority[272];
};

void proxies_init(struct proxies *proxies, const struct config *config);
void proxies_free(struct proxies *proxies);

/* If the peer in `request` is trusted, replaces its address, scheme and authority by the client's. */
void proxies_apply(const struct proxies *proxies, const struct http_request *head, struct wire_request *request,
                   struct proxied *texts);
