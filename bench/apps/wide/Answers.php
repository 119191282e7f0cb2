<?php

declare(strict_types=1);

namespace Yoke\Bench\App;

/** The work of the wide workloads, apart from how a server hands over a request. An answer depends on all the input. */
final class Answers
{
    public const CONTENT_TYPE = 'text/plain; charset=utf-8';

    /** @param array<mixed> $values Strings. */
    public static function digest(array $values): string
    {
        $hash = hash_init('xxh3');
        foreach ($values as $name => $value) {
            hash_update($hash, (string) $name);
            hash_update($hash, is_string($value) ? $value : '');
        }

        return hash_final($hash);
    }

    public static function json(string $body): string
    {
        return count((array) json_decode($body, true, flags: JSON_THROW_ON_ERROR)) . ' ' . hash('xxh3', $body);
    }

    /** @param array<mixed> $files */
    public static function upload(array $files): string
    {
        /** @var array{name: string, tmp_name: string} $file */
        $file = $files['file'];

        return "{$file['name']} " . hash_file('xxh3', $file['tmp_name']);
    }

    public static function filler(int $bytes): string
    {
        return str_repeat('0123456789abcdef', intdiv($bytes, 16));
    }

    /** JSON of about that size, which compresses as an API's answer does. */
    public static function records(int $bytes): string
    {
        $records = [];
        for ($id = 1; $id <= intdiv($bytes, 128); $id++) {
            $records[] = [
                'id' => $id, 'token' => md5("$id"), 'email' => "user$id@example.com", 'tags' => ['new', 'paid', 'trial'],
                'active' => true,
            ];
        }

        return json_encode($records, JSON_THROW_ON_ERROR);
    }
}
