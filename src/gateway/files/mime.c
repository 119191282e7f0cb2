#include "gateway/files/mime.h"

#include "base/memory.h"
#include "gateway/files/path.h"

#include <errno.h>

#define BLANKS " \t\r"

struct mime_row {
    struct span extension;
    const char *type;
};

static int compare_extensions(const void *left, const void *right)
{
    struct span a = ((const struct mime_row *)left)->extension;
    struct span b = ((const struct mime_row *)right)->extension;
    return a.length != b.length ? (a.length > b.length) - (a.length < b.length) : strncasecmp(a.data, b.data, a.length);
}

static int compare_rows(const void *left, const void *right)
{
    const char *a = ((const struct mime_row *)left)->type;
    const char *b = ((const struct mime_row *)right)->type;
    int order = compare_extensions(left, right);
    return order != 0 ? order : (a > b) - (a < b);
}

static void read_rows(struct mime_table *table)
{
    char *lines = table->text;
    for (char *line; (line = strsep(&lines, "\n")) != NULL;) {
        line[strcspn(line, "#")] = '\0';
        char *words;
        const char *type = strtok_r(line, BLANKS, &words);
        for (const char *extension; type != NULL && (extension = strtok_r(NULL, BLANKS, &words)) != NULL;)
            table->rows[table->count++] = (struct mime_row){span_of(extension), type};
    }
}

int mime_load(struct mime_table *table, const char *path)
{
    *table = (struct mime_table){0};
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return -errno;
    ssize_t length = getdelim(&table->text, &(size_t){0}, '\0', file);
    fclose(file);
    if (length <= 0) {
        mime_free(table);
        return -ENODATA;
    }
    /* An extension takes at least two bytes of the file. */
    table->rows = memory_require(reallocarray(NULL, (size_t)length / 2 + 1, sizeof(*table->rows)));
    read_rows(table);
    qsort(table->rows, table->count, sizeof(*table->rows), compare_rows);
    return 0;
}

void mime_free(struct mime_table *table)
{
    free(table->rows);
    free(table->text);
    *table = (struct mime_table){0};
}

struct span mime_type_of(const struct mime_table *table, struct span name)
{
    struct mime_row key = {.extension = path_extension(name)};
    const struct mime_row *row =
        table->count > 0 ? bsearch(&key, table->rows, table->count, sizeof(key), compare_extensions) : NULL;
    if (row == NULL)
        return SPAN("application/octet-stream");
    /* Of several types for one extension, the first in the file counts. */
    while (row > table->rows && compare_extensions(row - 1, row) == 0)
        row--;
    return span_of(row->type);
}
