<?php

declare(strict_types=1);

namespace Yoke\Bench;

/** A request and its only right answer, which has status 200. */
final class Route
{
    /**
     * @param array<string, string> $headers The request's.
     * @param string $payload The request's body. With one it is a POST.
     * @param ?Route $first A request that has to come once before it, such as a login.
     */
    public function __construct(
        public readonly string $target,
        public readonly string $body = 'done',
        public readonly string $contentType = 'text/plain; charset=utf-8',
        public readonly array $headers = [],
        public readonly string $payload = '',
        public readonly ?Route $first = null,
    ) {
    }

    public function method(): string
    {
        return $this->payload === '' ? 'GET' : 'POST';
    }

    public function answeredWith(string $body): self
    {
        return new self($this->target, $body, $this->contentType, $this->headers, $this->payload);
    }
}
