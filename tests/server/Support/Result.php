<?php

namespace Yoke\Tests;

/** How a program ended. Death by a signal gives the exit code 128 + its number. */
final class Result
{
    public function __construct(
        public readonly int $exitCode,
        public readonly string $stdout,
        public readonly string $stderr,
    ) {
    }

    public function output(): string
    {
        return $this->stdout . $this->stderr;
    }

    /** @return LogLine[] */
    public function logs(string $pattern = '', ?string $level = null): array
    {
        return LogLine::select(LogLine::parseAll($this->stdout), $pattern, $level);
    }
}
