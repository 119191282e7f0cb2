<?php

namespace Yoke\Tests;

/**
 * One line of the server's stdout. A line that is not a JSON log record has the level INVALID.
 *
 * Wherever the harness takes a pattern, it is a substring or a regular expression between tildes ('~^PHP: .*x~i').
 * For a log line it is tried on the message followed by the other fields: 'Server listening addr=127.0.0.1:80'.
 */
final class LogLine
{
    public readonly string $level;
    public readonly string $message;
    public readonly string $timestamp;
    public readonly array $fields;

    public function __construct(public readonly string $raw)
    {
        $record = json_decode($raw, true);
        $valid = isset($record['timestamp'], $record['level'], $record['fields']['message']);
        $this->level = $valid ? $record['level'] : 'INVALID';
        $this->timestamp = $valid ? $record['timestamp'] : '';
        $this->fields = $valid ? $record['fields'] : [];
        $this->message = $this->fields['message'] ?? $raw;
    }

    /** Leaves out a last line that is still being written. */
    public static function parseAll(string $output): array
    {
        return array_map(fn ($line) => new self($line), explode("\n", $output, -1));
    }

    public static function select(array $lines, string $pattern, ?string $level = null): array
    {
        return array_values(array_filter($lines, fn ($line) => $line->matches($pattern, $level)));
    }

    public static function textMatches(string $pattern, string $text): bool
    {
        return preg_match('/^~.*~[a-zA-Z]*$/s', $pattern) ? preg_match($pattern, $text) : str_contains($text, $pattern);
    }

    public function matches(string $pattern, ?string $level = null): bool
    {
        return ($level === null || $level === $this->level) && self::textMatches($pattern, $this->text());
    }

    public function isAlarming(): bool
    {
        return !in_array($this->level, ['TRACE', 'DEBUG', 'INFO'], true);
    }

    public function text(): string
    {
        $text = $this->message;
        foreach (array_diff_key($this->fields, ['message' => true]) as $name => $value) {
            $text .= " $name=" . (is_string($value) ? $value : json_encode($value));
        }
        return $text;
    }
}
