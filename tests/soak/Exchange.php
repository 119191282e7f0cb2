<?php

namespace Yoke\Tests\Soak;

use Yoke\Tests\Response;

/** One request, and the only right answer to it. */
final class Exchange
{
    public const MAX_BYTES = 10 << 20;
    /** The static files, with their sizes. */
    public const FILES = ['tiny.txt' => 100, 'style.css' => 30_000, 'app.js' => 400_000, 'video.bin' => self::MAX_BYTES];

    private const FAILING = ['exception' => 500, 'fatal' => 500, 'memory' => 500, 'timeout' => 504];

    public readonly string $target;
    public array $headers;
    public ?string $body = null;
    /** When its client leaves: 'sending', 'waiting', 'reading', or null for never. */
    public ?string $departure = null;

    private int $status;
    private string $answer;
    private array $cookies = [];
    private array $form = [];
    private array $files = [];

    /** @param string $fileServer the address from which the application fetches static files */
    public function __construct(public readonly string $id, public readonly string $kind, string $session, string $fileServer)
    {
        $size = self::size(match ($kind) {
            'download' => self::MAX_BYTES,
            'tasks' => 2 << 20,
            'echoes', 'events' => 300_000,
            default => 4000,
        });
        $query = ['id' => $id, 'do' => $kind, 'size' => "$size"];
        $this->headers = ['x-request-id' => $id, 'accept-encoding' => self::pick([null, null, 'gzip', 'br', 'zstd'])];
        $this->status = self::FAILING[$kind] ?? 200;
        if ($kind === 'endless' || mt_rand(0, 24) === 0) {
            $this->departure = $kind === 'endless' ? 'reading' : self::pick(['sending', 'waiting', 'reading']);
        }
        if ($kind === 'static') {
            $this->askForFile();
            return;
        }
        if ($kind === 'hooks') {
            $query += ['from' => $fileServer, 'file' => self::pick(['tiny.txt', 'style.css', 'app.js'])];
        }
        match ($kind) {
            'headers' => $this->addHeaders(),
            'session' => $this->cookies = ['PHPSESSID' => $session],
            'json', 'form', 'upload' => $this->addBody(content("$id body", self::size(self::MAX_BYTES))),
            default => null,
        };
        $this->headers['cookie'] = http_build_query($this->cookies, arg_separator: '; ') ?: null;
        $this->target = '/?' . http_build_query($query);
        $this->answer = $this->output($query, $size) . $this->receipt($query);
    }

    public static function pick(array $choices): mixed
    {
        return $choices[array_rand($choices)];
    }

    /** 'right', 'wrong: ...', or 'failed: ...' for what the end of a worker can do to a request. */
    public function judge(Response $response): string
    {
        if ($response->header('X-Request-ID') !== $this->id) {
            return "wrong: the answer to {$response->header('X-Request-ID')}";
        }
        $body = Decoder::decode($response->header('Content-Encoding'), $response->body);
        return match (true) {
            $response->status !== $this->status => "failed: $response->status " . substr($body ?? '', 0, 200),
            !in_array($response->header('Content-Encoding'), [null, $this->headers['accept-encoding']]) => 'wrong: the coding',
            isset(self::FAILING[$this->kind]), $body === $this->answer => 'right',
            default => $this->describeDifference($body ?? ''),
        };
    }

    /** What came before the cut must still be its own. */
    public function judgeCut(?Response $response): string
    {
        $isComparable = $response?->status === 200 && $response->header('Content-Encoding') === null;
        return $isComparable && !str_starts_with($this->answer, $response->body)
            ? $this->describeDifference($response->body)
            : 'failed: cut';
    }

    private function describeDifference(string $body): string
    {
        $offset = strspn($body ^ $this->answer, "\0");
        return sprintf(
            'wrong: %d bytes for %d, and at %d %s',
            strlen($body), strlen($this->answer), $offset, \Yoke\Tests\Client::quote(substr($body, $offset, 80)),
        );
    }

    /** Each order of magnitude is as likely as the next, and the largest size comes up too. */
    private static function size(int $largest): int
    {
        return min($largest, (int) (100 * (1.5 * $largest / 100) ** (mt_rand() / mt_getrandmax())));
    }

    private function askForFile(): void
    {
        $name = array_rand(self::FILES);
        $this->target = "/$name";
        $this->answer = content($name, self::FILES[$name]);
        if (mt_rand(0, 1)) {
            $first = mt_rand(0, self::FILES[$name] - 1);
            $last = mt_rand($first, self::FILES[$name] - 1);
            $this->headers = ['range' => "bytes=$first-$last", 'accept-encoding' => null] + $this->headers;
            [$this->status, $this->answer] = [206, substr($this->answer, $first, $last - $first + 1)];
        }
    }

    private function addHeaders(): void
    {
        foreach (range(0, mt_rand(0, 40)) as $n) {
            $this->headers["x-field-$n"] = content("$this->id field $n", mt_rand(1, 600));
            $this->cookies["cookie$n"] = content("$this->id cookie $n", mt_rand(1, 600));
        }
    }

    private function addBody(string $text): void
    {
        $fields = ['id' => $this->id, 'parts' => str_split($text, intdiv(strlen($text), mt_rand(1, 50)) + 1)];
        $part = fn ($names, $value) => "--boundary\r\nContent-Disposition: form-data; $names\r\n\r\n$value\r\n";
        [$this->headers['content-type'], $this->body, $this->form, $this->files] = match ($this->kind) {
            'json' => ['application/json', json_encode($fields), [], []],
            'form' => ['application/x-www-form-urlencoded', http_build_query($fields), $fields, []],
            'upload' => [
                'multipart/form-data; boundary=boundary',
                $part('name="id"', $this->id) . $part('name="file"; filename="file.txt"', $text) . "--boundary--\r\n",
                ['id' => $this->id],
                ['file' => hash('xxh128', $text)],
            ],
        };
    }

    private function output(array $query, int $size): string
    {
        return match ($this->kind) {
            'session' => '',
            'settings' => "$this->id Asia/Tokyo",
            'events' => 'data: ' . implode("\n\ndata: ", str_split(content($this->id, $size), intdiv($size, 5) + 1)) . "\n\n",
            'hooks' => content($query['file'], self::FILES[$query['file']]),
            'tasks' => strrev(content("{$this->id}1", $size)) . strrev(content("{$this->id}2", $size)),
            default => content($this->id, $size),
        };
    }

    private function receipt(array $query): string
    {
        $variables = [];
        foreach (preg_grep('/^x-/', array_keys($this->headers)) as $name) {
            $variables['HTTP_' . strtoupper(strtr($name, '-', '_'))] = $this->headers[$name];
        }
        return receipt($query, $variables, $this->cookies, $this->form, $this->files, $this->files ? '' : $this->body ?? '');
    }
}
