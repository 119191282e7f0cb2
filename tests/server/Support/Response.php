<?php

namespace Yoke\Tests;

use PHPUnit\Framework\AssertionFailedError;

final class Response
{
    public readonly string $version;
    public readonly int $status;
    public readonly string $reason;
    /** [name, value] pairs in the order and case received. */
    public readonly array $headers;
    /** Without the chunked framing. */
    public string $body = '';
    /** @var Response[] The 1xx responses that came first. */
    public array $interim = [];

    /** @param string $head the status line and header lines, without the empty line */
    public function __construct(public readonly string $head)
    {
        $lines = explode("\r\n", $head);
        if (!preg_match('~^HTTP/(1\.[01]) (\d{3})(?: ([^\r\n\0]*))?$~D', array_shift($lines), $match)) {
            throw new AssertionFailedError('Malformed status line: ' . Client::quote($head));
        }
        [$this->version, $this->status, $this->reason] = [$match[1], (int) $match[2], $match[3] ?? ''];
        $this->headers = array_map(
            fn ($line) => preg_match('/^([-!#$%&\'*+.^_`|~0-9A-Za-z]+):([^\r\n\0]*)$/D', $line, $field)
                ? [$field[1], trim($field[2], " \t")]
                : throw new AssertionFailedError('Malformed header line: ' . Client::quote($line)),
            $lines,
        );
    }

    /** The values of a header joined by ', ', or null if it is absent. */
    public function header(string $name): ?string
    {
        $values = $this->headerValues($name);
        return $values ? implode(', ', $values) : null;
    }

    public function headerValues(string $name): array
    {
        return array_column(array_filter($this->headers, fn ($header) => strcasecmp($header[0], $name) === 0), 1);
    }

    /** The value last set for a cookie, still encoded. */
    public function cookie(string $name): ?string
    {
        $found = preg_grep('/^' . preg_quote($name, '/') . '=/', $this->headerValues('Set-Cookie'));
        return $found ? substr(explode(';', end($found))[0], strlen($name) + 1) : null;
    }

    public function json(): mixed
    {
        $value = json_decode($this->body, true);
        if (json_last_error() !== JSON_ERROR_NONE) {
            throw new AssertionFailedError("The $this->status response is not JSON: " . Client::quote($this->body));
        }
        return $value;
    }
}
