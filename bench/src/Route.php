<?php

declare(strict_types=1);

namespace Yoke\Bench;

/** A GET request and its only right answer, which has status 200. */
final class Route
{
    public function __construct(
        public readonly string $target,
        public readonly string $body = 'done',
        public readonly string $contentType = 'text/plain; charset=utf-8',
    ) {
    }
}
