#include "gateway/coding.h"

#include "http/syntax.h"

#include <brotli/encode.h>
#include <libdeflate.h>
#include <zstd.h>

#define FULL_WEIGHT 1000
#define NOT_NAMED (-1)

struct span coding_name(enum coding coding)
{
    return coding == CODING_ZSTD ? SPAN("zstd") : coding == CODING_BROTLI ? SPAN("br") : SPAN("gzip");
}

/* Splits at the first semicolon, and leaves what follows it in `text`. */
static struct span take_before_parameters(struct span *text)
{
    const char *semicolon = memchr(text->data, ';', text->length);
    struct span before = span_before(*text, semicolon != NULL ? (size_t)(semicolon - text->data) : text->length);
    *text = http_trim(span_after(*text, before.length + (semicolon != NULL)));
    return http_trim(before);
}

static bool has_suffix(struct span text, struct span lower)
{
    return text.length > lower.length && span_equals_folded(span_after(text, text.length - lower.length), lower);
}

bool coding_suits(struct span type, uint64_t size)
{
    static const char *const types[] = {
        "text/html",
        "application/json",
        "text/css",
        "text/javascript",
        "text/plain",
        "text/xml",
        "text/csv",
        "text/markdown",
        "application/javascript",
        "application/xml",
        "application/wasm",
        "font/ttf",
        "font/otf",
        "application/x-font-ttf",
        "application/x-font-opentype",
        "application/vnd.ms-fontobject",
    };
    if (size < CODING_LEAST_BYTES || size > CODING_MOST_BYTES)
        return false;
    struct span essence = take_before_parameters(&type);
    for (size_t i = 0; i < ARRAY_LENGTH(types); i++) {
        if (span_equals_folded(essence, span_of(types[i])))
            return true;
    }
    return has_suffix(essence, SPAN("+json")) || has_suffix(essence, SPAN("+xml"));
}

/* In thousandths. What cannot be read refuses the coding. */
static int parse_weight(struct span text)
{
    if (text.length == 0)
        return FULL_WEIGHT;
    if (text.length < 3 || text.length > 7 || !span_equals_folded(span_before(text, 2), SPAN("q=")) ||
        (text.length > 3 && text.data[3] != '.'))
        return 0;
    int weight = 0;
    int unit = FULL_WEIGHT;
    for (size_t i = 2; i < text.length; i += i == 2 ? 2 : 1, unit /= 10) {
        if (text.data[i] < '0' || text.data[i] > '9')
            return 0;
        weight += (text.data[i] - '0') * unit;
    }
    return weight <= FULL_WEIGHT ? weight : 0;
}

struct wishes {
    int codings[CODING_COUNT];
    int identity;
    int others;
};

static void read_wishes(struct span list, struct wishes *wishes)
{
    for (struct span element; http_list_next(&list, &element);) {
        struct span name = take_before_parameters(&element);
        int weight = parse_weight(element);
        if (span_equals(name, SPAN("*")))
            wishes->others = weight;
        else if (span_equals_folded(name, SPAN("identity")))
            wishes->identity = weight;
        for (enum coding coding = 0; coding < CODING_COUNT; coding++) {
            if (span_equals_folded(name, coding_name(coding)))
                wishes->codings[coding] = weight;
        }
    }
}

enum coding coding_choose(const struct http_request *request, const uint64_t levels[CODING_COUNT],
                          enum coding favourite)
{
    struct wishes wishes = {.codings = {NOT_NAMED, NOT_NAMED, NOT_NAMED}};
    for (size_t i = 0; i < request->field_count; i++) {
        if (span_equals_folded(request->fields[i].name, SPAN("accept-encoding")))
            read_wishes(request->fields[i].value, &wishes);
    }
    enum coding best = CODING_NONE;
    int best_weight = 0;
    for (enum coding coding = 0; coding < CODING_COUNT; coding++) {
        int weight = wishes.codings[coding] != NOT_NAMED ? wishes.codings[coding] : wishes.others;
        if (levels[coding] > 0 && weight > 0 && weight + (coding == favourite) > best_weight) {
            best = coding;
            best_weight = weight;
        }
    }
    return best_weight >= wishes.identity ? best : CODING_NONE;
}

/* Brotli clears tables as large as its window, which for a small body would be most of the work. */
static int window_bits(size_t length)
{
    int bits = BROTLI_MIN_WINDOW_BITS;
    while (bits < BROTLI_DEFAULT_WINDOW && (size_t)1 << bits < 2 * length)
        bits++;
    return bits;
}

static size_t compress_gzip(int level, struct span input, char *out, size_t room)
{
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(level);
    size_t length = compressor != NULL ? libdeflate_gzip_compress(compressor, input.data, input.length, out, room) : 0;
    libdeflate_free_compressor(compressor);
    return length;
}

size_t coding_compress(enum coding coding, int level, struct span input, char *out, size_t room)
{
    if (coding == CODING_GZIP)
        return compress_gzip(level, input, out, room);
    if (coding == CODING_BROTLI) {
        int window = window_bits(input.length);
        bool fits = BrotliEncoderCompress(level, window, BROTLI_MODE_GENERIC, input.length, (const uint8_t *)input.data,
                                          &room, (uint8_t *)out);
        return fits ? room : 0;
    }
    size_t length = ZSTD_compress(out, room, input.data, input.length, level);
    return ZSTD_isError(length) ? 0 : length;
}
