/* Content codings: which one a client gets, and the compressors. Pure functions, for any thread. */
#pragma once

#include "config/config.h"
#include "http/message.h"

#define CODING_LEAST_BYTES 256
#define CODING_MOST_BYTES ((size_t)3 * 1024 * 1024)

struct span coding_name(enum coding coding);

/* Whether a body of this Content-Type and size is worth compressing. */
bool coding_suits(struct span type, uint64_t size);

/* The best by Accept-Encoding among those with a level above 0, or CODING_NONE. `favourite` wins a tie. */
enum coding coding_choose(const struct http_request *request, const uint64_t levels[CODING_COUNT],
                          enum coding favourite);

/* Returns the compressed length, or 0 if that would be more than `room`. */
size_t coding_compress(enum coding coding, int level, struct span input, char *out, size_t room);
