/* Whatever the ranges, conditions and codings asked for, the range lies within the file and the coding is on offer. */
#include "gateway/coding.h"
#include "gateway/files/conditions.h"

#include "fields.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct http_request request;
    static const uint64_t file_sizes[] = {0, 1, 1000, INT64_MAX};
    const struct validators validators = {SPAN("\"a\""), size % 2, 784111777};
    fuzz_read_fields(&request, data, size);

    uint16_t status = conditions_check(&request, &validators);
    REQUIRE(status == 200 || status == 304 || status == 412);
    for (size_t i = 0; i < ARRAY_LENGTH(file_sizes); i++) {
        struct range range;
        status = conditions_choose_range(&request, &validators, file_sizes[i], &range);
        if (status == 206)
            REQUIRE(range.start < file_sizes[i] && range.length > 0 && range.length <= file_sizes[i] - range.start);
        else
            REQUIRE((status == 200 || status == 416) && range.start == 0 && range.length == file_sizes[i]);
    }
    REQUIRE(coding_choose(&request, (uint64_t[CODING_COUNT]){[CODING_ZSTD] = 1, [CODING_GZIP] = 1}, CODING_BROTLI) !=
            CODING_BROTLI);
    for (size_t i = 0; i < request.field_count; i++)
        coding_suits(request.fields[i].value, CODING_LEAST_BYTES);
    fuzz_free_fields(&request);
    return 0;
}
