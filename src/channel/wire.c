#include "channel/wire.h"

#include <errno.h>

struct request_record {
    struct wire_request_facts facts;
    uint32_t length;
    uint32_t text_lengths[WIRE_TEXT_COUNT];
};

struct head_record {
    uint32_t length;
    uint16_t status;
    uint8_t reason_length;
    uint8_t has_reason;
};

struct field_record {
    uint32_t name_length;
    uint32_t value_length;
};

static size_t field_size(struct field field)
{
    return sizeof(struct field_record) + field.name.length + field.value.length;
}

static char *put(char *out, struct span text)
{
    return text.length > 0 ? mempcpy(out, text.data, text.length) : out;
}

static char *put_field(char *out, struct field field)
{
    struct field_record record = {(uint32_t)field.name.length, (uint32_t)field.value.length};
    return put(put(mempcpy(out, &record, sizeof(record)), field.name), field.value);
}

size_t wire_request_encode(char *out, size_t room, const struct wire_request *request, const struct field *fields,
                           size_t field_count)
{
    size_t length = sizeof(struct request_record);
    for (size_t i = 0; i < WIRE_TEXT_COUNT; i++)
        length += request->texts[i].length + 1;
    for (size_t i = 0; i < field_count; i++)
        length += field_size(fields[i]);
    if (length > room)
        return 0;

    struct request_record record = {.facts = request->facts, .length = (uint32_t)length};
    char *next = out + sizeof(record);
    for (size_t i = 0; i < WIRE_TEXT_COUNT; i++) {
        record.text_lengths[i] = (uint32_t)request->texts[i].length;
        next = put(next, request->texts[i]);
        *next++ = '\0';
    }
    for (size_t i = 0; i < field_count; i++)
        next = put_field(next, fields[i]);
    memcpy(out, &record, sizeof(record));
    return length;
}

size_t wire_request_length(const char *encoded)
{
    uint32_t length;
    memcpy(&length, encoded + offsetof(struct request_record, length), sizeof(length));
    return length;
}

struct wire_fields wire_request_decode(const char *encoded, struct wire_request *request)
{
    struct request_record record;
    memcpy(&record, encoded, sizeof(record));
    request->facts = record.facts;
    size_t offset = sizeof(record);
    for (size_t i = 0; i < WIRE_TEXT_COUNT; i++) {
        request->texts[i] = (struct span){encoded + offset, record.text_lengths[i]};
        offset += (size_t)record.text_lengths[i] + 1;
    }
    return (struct wire_fields){{encoded + offset, record.length - offset}};
}

static void set_head_length(struct wire_head_writer *writer, size_t length)
{
    uint32_t encoded = (uint32_t)length;
    memcpy(writer->out + offsetof(struct head_record, length), &encoded, sizeof(encoded));
    writer->length = length;
}

void wire_head_begin(struct wire_head_writer *writer, uint16_t status, struct span reason)
{
    if (reason.length > UINT8_MAX)
        reason.length = UINT8_MAX;
    struct head_record record = {.status = status, .reason_length = (uint8_t)reason.length, .has_reason = 1};
    writer->length = 0;
    if (sizeof(record) + reason.length > writer->room)
        return;
    put(mempcpy(writer->out, &record, sizeof(record)), reason);
    set_head_length(writer, sizeof(record) + reason.length);
}

void wire_head_add(struct wire_head_writer *writer, struct field field)
{
    if (writer->length == 0 || field_size(field) > writer->room - writer->length) {
        writer->length = 0;
        return;
    }
    put_field(writer->out + writer->length, field);
    set_head_length(writer, writer->length + field_size(field));
}

void wire_head_replace_status(char *encoded, uint16_t status)
{
    memcpy(encoded + offsetof(struct head_record, status), &status, sizeof(status));
    encoded[offsetof(struct head_record, has_reason)] = 0;
}

int wire_head_decode(struct span output, struct wire_head *head)
{
    struct head_record record;
    if (output.length < sizeof(record))
        return -EPROTO;
    memcpy(&record, output.data, sizeof(record));
    size_t fields_start = sizeof(record) + record.reason_length;
    if (record.length < fields_start || record.length > output.length || record.length > INT32_MAX ||
        record.status < 100 || record.status > 999)
        return -EPROTO;
    *head = (struct wire_head){
        .status = record.status,
        .reason = {output.data + sizeof(record), record.has_reason ? record.reason_length : 0},
        .fields = {{output.data + fields_start, record.length - fields_start}},
    };
    return (int)record.length;
}

int wire_fields_next(struct wire_fields *fields, struct field *field)
{
    struct field_record record;
    if (fields->rest.length == 0)
        return 0;
    if (fields->rest.length < sizeof(record))
        return -EPROTO;
    memcpy(&record, fields->rest.data, sizeof(record));
    size_t size = sizeof(record) + record.name_length + record.value_length;
    if (size > fields->rest.length)
        return -EPROTO;
    field->name = (struct span){fields->rest.data + sizeof(record), record.name_length};
    field->value = (struct span){field->name.data + record.name_length, record.value_length};
    fields->rest = (struct span){fields->rest.data + size, fields->rest.length - size};
    return 1;
}
