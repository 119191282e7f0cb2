<?php

declare(strict_types=1);

namespace Yoke\Bench;

/** One request on a connection of its own. Making it sends the request; body() waits for the answer. */
final class Exchange
{
    private const TIMEOUT_SECONDS = 30;

    /** @var resource */
    private $socket;
    private readonly string $target;

    public function __construct(int $port, Route $route)
    {
        $this->target = $route->target;
        $this->socket = @stream_socket_client("tcp://127.0.0.1:$port", $code, $error, self::TIMEOUT_SECONDS)
            ?: throw new Failure("cannot connect for $this->target: $error");
        stream_set_timeout($this->socket, self::TIMEOUT_SECONDS);
        $length = $route->payload === '' ? [] : ['Content-Length' => strlen($route->payload)];
        // HTTP/1.0, so that the answer is never chunked.
        $head = "{$route->method()} $this->target HTTP/1.0\r\n";
        foreach (['Host' => "127.0.0.1:$port", ...$route->headers, ...$length] as $name => $value) {
            $head .= "$name: $value\r\n";
        }
        fwrite($this->socket, "$head\r\n$route->payload");
    }

    /** Fails unless the status is 200. */
    public function body(): string
    {
        $head = stream_get_line($this->socket, 65536, "\r\n\r\n") ?: throw new Failure("no answer to $this->target");
        $length = preg_match('/^Content-Length: *(\d+)/mi', $head, $match) === 1 ? (int) $match[1] : null;
        $body = (string) stream_get_contents($this->socket, $length);
        fclose($this->socket);
        if (preg_match('~^HTTP/1\.[01] 200 ~', $head) !== 1) {
            throw new Failure("$this->target was answered with:\n$head\n\n" . substr($body, 0, 500));
        }

        return $body;
    }

    public function expect(string $expected): void
    {
        $body = $this->body();
        if ($body !== $expected) {
            throw new Failure("$this->target should answer '" . substr($expected, 0, 500) . "', not '"
                . substr($body, 0, 500) . "'");
        }
    }
}
