#include "config/report.h"

#include "base/memory.h"
#include "base/utf8.h"

void notes_add(struct notes *notes, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *note;
    if (vasprintf(&note, format, arguments) < 0)
        abort();
    va_end(arguments);

    notes->items = memory_require(reallocarray(notes->items, notes->count + 1, sizeof(*notes->items)));
    notes->items[notes->count++] = utf8_printable(note, "");
    free(note);
}

char *notes_join(const struct notes *notes, const char *separator)
{
    char *text;
    size_t length;
    FILE *out = memory_require(open_memstream(&text, &length));
    for (size_t i = 0; i < notes->count; i++)
        fprintf(out, "%s%s", i > 0 ? separator : "", notes->items[i]);
    fclose(out);
    return text;
}

void notes_free(struct notes *notes)
{
    for (size_t i = 0; i < notes->count; i++)
        free(notes->items[i]);
    free(notes->items);
    *notes = (struct notes){0};
}

void config_report_free(struct config_report *report)
{
    notes_free(&report->faults);
    notes_free(&report->advice);
}
